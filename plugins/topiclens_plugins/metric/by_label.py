"""Metrics with a value for each label."""

from collections.abc import Iterator

import attrs

from topiclens import Masks, Measurement, Scored
from topiclens.toolkit import jackknife
from topiclens_plugins.metric.blocks import BlockSums


@attrs.frozen(kw_only=True)
class Predicted:
    """For each label, the fraction of texts for which it is predicted."""

    def measure(self, scored: Scored, model_index: int) -> Iterator[Measurement]:
        sums, predicted = BlockSums(scored), scored.models[model_index].predicted
        for label_index, is_predicted in enumerate(() if predicted is None else predicted.T):
            yield from sums.measure_fraction(is_predicted, None, label_index)


@attrs.frozen(kw_only=True)
class Precision:
    """For each label, the fraction of its predictions that are true."""

    def measure(self, scored: Scored, model_index: int) -> Iterator[Measurement]:
        sums = BlockSums(scored)
        for label_index, is_true, is_predicted in _iterate_labels(scored, model_index):
            yield from sums.measure_fraction(is_true, is_predicted, label_index)


@attrs.frozen(kw_only=True)
class Recall:
    """For each label, the fraction of its true texts for which it is predicted."""

    def measure(self, scored: Scored, model_index: int) -> Iterator[Measurement]:
        sums = BlockSums(scored)
        for label_index, is_true, is_predicted in _iterate_labels(scored, model_index):
            yield from sums.measure_fraction(is_predicted, is_true, label_index)


@attrs.frozen(kw_only=True)
class F1:
    """For each label, the harmonic mean of precision and recall."""

    def measure(self, scored: Scored, model_index: int) -> Iterator[Measurement]:
        sums = BlockSums(scored)
        for label_index, is_true, is_predicted in _iterate_labels(scored, model_index):
            if is_true.any():
                true_positives = sums.compute_sum(is_true & is_predicted)
                total = sums.compute_sum(is_true) + sums.compute_sum(is_predicted)
                replicates = jackknife.ratio(2 * true_positives, total)
                yield Measurement(replicates, label_index, int(is_true.sum()))


def _iterate_labels(scored: Scored, model_index: int) -> Iterator[tuple[int, Masks, Masks]]:
    """Yield each label of `scored`, its true texts, and those that `model_index` predicts."""
    predicted = scored.models[model_index].predicted
    if scored.truth and predicted is not None:
        for index, is_true in enumerate(scored.truth.labels.T):
            yield index, is_true & scored.labelled, predicted[:, index] & scored.labelled
