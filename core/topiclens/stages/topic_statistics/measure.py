"""The importances and differences of the sample and its groups, as the tables show them."""

from collections.abc import Iterable, Iterator, Sequence

import attrs
import numpy as np

from topiclens.common import jackknife
from topiclens.common.jackknife import Interval, ratio, sum_by
from topiclens.components.resolution import ConfiguredComponent
from topiclens.interfaces.protocols import Weighting
from topiclens.interfaces.values import Floats, Ints, Masks
from topiclens.stages.topic_statistics.replicates import Replicates
from topiclens.stages.topic_statistics.sections import (
    Differences,
    Disagreements,
    Importances,
    Section,
    WordDifferences,
)
from topiclens.stages.topic_statistics.statistics_input import StatisticsInput, are_labels_mirrored

COMMON_WORD_COUNT = 500
DIFFERING_WORD_COUNT = 30  # for each label and pair
# A group sets the size at which all are scored only if it has this many texts, and this fraction of
# the largest group's.
_MIN_GROUP_SIZE, _MIN_GROUP_FRACTION = 30, 1 / 20


class SectionBuilder:
    """Builds a section for the full sample, then for each of `groups`, which has each text's."""

    def __init__(
        self,
        inputs: StatisticsInput,
        weighting: ConfiguredComponent[Weighting],
        groups: Sequence[str] | None,
    ) -> None:
        self._inputs, self._weighting = inputs, weighting
        self._subsets = list(_list_subsets(len(inputs.tokens), groups))
        self._sample_replicates = Replicates(inputs, weighting, len(inputs.tokens))

    def get_replicates(self, section: int) -> Replicates:
        """Return the replicates of `section`. A group's are rebuilt each time, to bound memory."""
        if section == 0:
            return self._sample_replicates
        _, texts, size = self._subsets[section]
        return Replicates(self._inputs.take(texts), self._weighting, size)

    def compute_sections(self) -> tuple[Section, ...]:
        sections = [
            _compute_section(self.get_replicates(i), *subset)
            for i, subset in enumerate(self._subsets)
        ]
        return _correct_sections(sections, are_labels_mirrored(self._inputs.values))


def _list_subsets(
    count: int, groups: Sequence[str] | None
) -> Iterator[tuple[str | None, Ints, int]]:
    yield None, np.arange(count), count
    if groups is not None:
        names, group_ids, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        min_size = min(sizes.max(), max(_MIN_GROUP_SIZE, _MIN_GROUP_FRACTION * sizes.max()))
        for group_id, name in enumerate(names):
            size = min(sizes[group_id], sizes[sizes >= min_size].min())
            yield str(name), np.flatnonzero(group_ids == group_id), int(size)


def _compute_section(replicates: Replicates, group: str | None, texts: Ints, size: int) -> Section:
    """Return the section of `group`. Each `q` contains p until `_correct_sections` runs."""
    thin_labels = replicates.sums.find_rare_labels()
    return Section(
        group=group,
        texts=texts,
        size=size,
        thin=thin_labels[:, None] | replicates.rare_topics | replicates.sums.find_narrow_topics(),
        thin_labels=thin_labels,
        importances=_compute_importances(replicates),
        differences=_compute_differences(replicates),
        words=_compute_word_differences(replicates),
        disagreements=_compute_disagreements(replicates),
    )


def _correct_sections(sections: list[Section], is_mirrored: bool) -> tuple[Section, ...]:
    def compute_q_values(p: list[Floats]) -> list[Floats]:
        """Correct `p` as one family. Of two mirrored labels, only the second is a test."""
        tested = [array[:, 1:] if is_mirrored else array for array in p]
        flat = jackknife.false_discovery_rates(np.concatenate([array.ravel() for array in tested]))
        pieces = np.split(flat, np.cumsum([array.size for array in tested])[:-1])
        q = [piece.reshape(array.shape) for piece, array in zip(pieces, tested, strict=True)]
        return [array.repeat(2, axis=1) if is_mirrored else array for array in q]

    weights = compute_q_values([section.differences.q for section in sections])
    directions = compute_q_values([section.differences.signed_q for section in sections])
    words = compute_q_values([section.words.q for section in sections])
    return tuple(
        attrs.evolve(
            section,
            differences=attrs.evolve(section.differences, q=weights[i], signed_q=directions[i]),
            words=attrs.evolve(section.words, q=words[i]),
        )
        for i, section in enumerate(sections)
    )


def _compute_importances(replicates: Replicates) -> Importances:
    inputs = replicates.inputs
    models = range(inputs.models)
    replicated = np.stack([replicates.shares[model] for model in models], axis=1)
    interval = jackknife.compute_fraction_interval(replicated, inputs.cluster_count)
    return Importances(
        share=interval.value,
        low=interval.low,
        high=interval.high,
        direction=np.array(
            [ratio(replicates.net[model][0], replicates.gross[model][0]) for model in models]
        ),
        lift=ratio(interval.value, replicates.compute_uniform_shares()),
        words=np.array([replicates.weighting_outputs[model][1] for model in models]),
    )


def _compute_differences(replicates: Replicates) -> Differences:
    pairs, shares, gross = replicates.inputs.pairs, replicates.shares, replicates.gross
    shape = len(pairs), *shares[0].shape[1:]

    def compute_distance(a: int, b: int) -> Floats:
        return np.asarray(abs(shares[a][0] - shares[b][0]).sum(axis=1))

    def compute_noise(a: int, b: int) -> Floats:
        errors = jackknife.standard_error(shares[a] - shares[b]).sum(axis=1)
        return np.asarray(np.minimum(np.sqrt(2 / np.pi) * errors, 2))

    in_weight = ((shares[a] - shares[b], shares[a][0] + shares[b][0] > 0) for a, b in pairs)
    in_direction = (
        (replicates.direction_gap(a, b), (gross[a][0] > 0) & (gross[b][0] > 0)) for a, b in pairs
    )
    weight, p = _test_differences(in_weight, 1, shape)
    signed, signed_p = _test_differences(in_direction, 2, shape)
    retrain_distances = [replicates.between_retrains(a, b, compute_distance) for a, b in pairs]
    return Differences(
        pairs=np.array(pairs, np.int64).reshape(-1, 2),
        difference=weight.value,
        low=weight.low,
        high=weight.high,
        p=np.nan_to_num(p, nan=1),
        q=p,
        signed=signed,
        signed_q=signed_p,
        opposed=np.reshape([replicates.opposed(a, b)[0] for a, b in pairs], shape),
        noise=np.reshape([compute_noise(a, b) for a, b in pairs], shape[:2]),
        retrain_distance=np.reshape(retrain_distances, shape[:2]),
    )


def _compute_word_differences(replicates: Replicates) -> WordDifferences:
    inputs, words = replicates.inputs, _select_tested_words(replicates)
    is_common = ~replicates.rare_words(words)

    def generate_differences() -> Iterator[tuple[Floats, Masks]]:
        """Yield one label at a time, as the replicates of all their words would not fit."""
        for label in range(inputs.labels if inputs.pairs else 0):
            net, gross, totals = replicates.word_sums(words, label)
            for a, b in inputs.pairs:
                is_used = (gross[a][0] > 0) | (gross[b][0] > 0)
                yield ratio(net[a], totals[a]) - ratio(net[b], totals[b]), is_used & is_common

    shape = inputs.labels, len(inputs.pairs), len(words)
    interval, p = _test_differences(generate_differences(), 2, shape)
    by_pair = Interval(*(array.swapaxes(0, 1) for array in attrs.astuple(interval)))
    return WordDifferences(words=words, difference=by_pair, q=p.swapaxes(0, 1))


def _select_tested_words(replicates: Replicates) -> Ints:
    inputs = replicates.inputs
    tokens, counts = inputs.tokens, inputs.tokens.counts
    selected = [np.argsort(-counts, kind="stable")[:COMMON_WORD_COUNT]]
    for label in range(inputs.labels if inputs.pairs else 0):
        fractions = [
            ratio(sum_by(tokens.ids, values[:, label], len(counts)), total[0, label].sum())
            for values, total in zip(inputs.values, replicates.gross, strict=True)
        ]
        for a, b in inputs.pairs:
            order = np.argsort(-abs(fractions[a] - fractions[b]), kind="stable")
            selected.append(order[:DIFFERING_WORD_COUNT])
    words = np.unique(np.concatenate(selected))
    return words[counts[words] > 0]


def _compute_disagreements(replicates: Replicates) -> Disagreements:
    pairs, compute_rate = replicates.inputs.pairs, replicates.disagreement
    rates = np.reshape([compute_rate(*pair) for pair in pairs], (-1, replicates.blocks.max() + 2))
    rate = jackknife.interval(rates.T, 0, 1)
    retrain_rates = [replicates.between_retrains(*pair, compute_rate)[0] for pair in pairs]
    return Disagreements(
        rate=jackknife.with_unseen(rate, replicates.inputs.cluster_count),
        between_retrains=np.array(retrain_rates, np.float64),
    )


def _test_differences(
    differences: Iterable[tuple[Floats, Masks]], bound: float, shape: tuple[int, ...]
) -> tuple[Interval, Floats]:
    """Return the intervals within `bound`, and the p, of `differences`: (replicates, mask)."""
    rows = []
    for difference, is_tested in differences:
        interval = jackknife.interval(difference, -bound, bound)
        p = np.where(is_tested, jackknife.p_of_zero(difference), np.nan)
        rows.append([interval.value, interval.low, interval.high, p])
    value, low, high, p = (np.reshape([row[i] for row in rows], shape) for i in range(4))
    return Interval(value, low, high), p
