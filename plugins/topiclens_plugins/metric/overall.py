"""Metrics over all labels."""

from collections.abc import Iterator

import attrs
import numpy as np

from topiclens import Measurement, Scored
from topiclens.toolkit import jackknife, metrics
from topiclens_plugins.metric.blocks import BlockSums

_BIN_COUNT = 10


@attrs.frozen(kw_only=True)
class Accuracy:
    """The fraction of labelled texts on which every label is correct."""

    def measure(self, scored: Scored, model_index: int) -> Iterator[Measurement]:
        yield from BlockSums(scored).measure_fraction(scored.right(model_index), scored.labelled)


@attrs.frozen(kw_only=True)
class MeanAbsoluteError:
    """A regression's mean absolute error."""

    def measure(self, scored: Scored, model_index: int) -> Iterator[Measurement]:
        if not np.isnan(errors := metrics.errors_of(scored, model_index)).all():
            yield Measurement(BlockSums(scored).compute_mean(errors))


@attrs.frozen(kw_only=True)
class RootMeanSquaredError:
    """A regression's root mean squared error."""

    def measure(self, scored: Scored, model_index: int) -> Iterator[Measurement]:
        if not np.isnan(errors := metrics.errors_of(scored, model_index)).all():
            yield Measurement(np.sqrt(BlockSums(scored).compute_mean(errors**2).clip(min=0)))


@attrs.frozen(kw_only=True)
class Changed:
    """The fraction of texts predicted differently from the first model."""

    def measure(self, scored: Scored, model_index: int) -> Iterator[Measurement]:
        if model_index:
            yield from BlockSums(scored).measure_fraction(scored.changed(0, model_index))


@attrs.frozen(kw_only=True)
class ScoreShift:
    """The mean, over texts, of the largest change in a score from the first model."""

    def measure(self, scored: Scored, model_index: int) -> Iterator[Measurement]:
        if model_index:
            shifts = abs(scored.models[model_index].scores - scored.models[0].scores)
            yield Measurement(BlockSums(scored).compute_mean(shifts.max(axis=1)))


@attrs.frozen(kw_only=True)
class Failed:
    """The fraction of texts on which the model fails, if there are any."""

    def measure(self, scored: Scored, model_index: int) -> Iterator[Measurement]:
        if (is_failed := scored.models[model_index].failed).any():
            yield from BlockSums(scored).measure_fraction(is_failed)


@attrs.frozen(kw_only=True)
class CalibrationError:
    """The expected calibration error in 10 bins: of the top label, or of each if multi-label."""

    def measure(self, scored: Scored, model_index: int) -> Iterator[Measurement]:
        model, blocks = scored.models[model_index], BlockSums(scored).blocks
        if not (scored.truth and scored.labelled.any() and model.is_probability):
            return
        indices = np.flatnonzero(scored.labelled & ~model.failed)
        probabilities, is_true = model.scores[indices], scored.truth.labels[indices]
        if model.problem == "single-label" and probabilities.shape[1] > 1:
            top_labels = probabilities.argmax(axis=1, keepdims=True)
            probabilities = np.take_along_axis(probabilities, top_labels, axis=1)
            is_true = np.take_along_axis(is_true, top_labels, axis=1)
        bins = np.minimum(probabilities * _BIN_COUNT, _BIN_COUNT - 1).astype(int)
        keys = (blocks[indices, None] * _BIN_COUNT + bins).ravel()
        size = int(blocks.max() + 1) * _BIN_COUNT
        errors, counts = (
            jackknife.from_sums(jackknife.sum_by(keys, values, size).reshape(-1, _BIN_COUNT))
            for values in ((probabilities - is_true).ravel(), None)
        )
        yield Measurement(jackknife.ratio(abs(errors).sum(axis=1), counts.sum(axis=1)))
