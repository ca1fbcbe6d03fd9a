"""Replicates of unweighted sums over word positions."""

from collections.abc import Iterable

import numpy as np

from topiclens.common.jackknife import from_sums, ratio, sum_by
from topiclens.interfaces.values import Floats, Ints, Masks
from topiclens.stages.topic_statistics.statistics_input import StatisticsInput

_MIN_BLOCK_COUNT = 20  # in which a topic, word or label must occur to be a finding
_MIN_WORD_COUNT = 30


class Sums:
    """Sums `columns`, one for each label, into replicates by labels by topics or words."""

    def __init__(self, inputs: StatisticsInput, blocks: Ints) -> None:
        self._inputs, self._block_count = inputs, int(blocks.max()) + 1
        self._blocks = blocks.repeat(np.diff(inputs.tokens.offsets))
        self._memberships = inputs.layout.matrix

    def _sum_blocks(
        self, keys: Ints, key_count: int, columns: Iterable[Floats | None]
    ) -> Iterable[Floats]:
        bins = self._blocks * key_count + keys
        for column in columns:
            yield sum_by(bins, column, self._block_count * key_count).reshape(-1, key_count)

    def _sum_topic_blocks(self, columns: Iterable[Floats | None]) -> Floats:
        terms = self._sum_blocks(self._inputs.topics.terms, self._memberships.shape[0], columns)
        return np.stack([sums @ self._memberships for sums in terms], axis=1)

    def _sum_word_blocks(self, words: Ints, columns: Iterable[Floats | None]) -> Floats:
        word_indices = np.full(len(self._inputs.tokens.vocabulary), len(words))
        word_indices[words] = np.arange(len(words))
        sums = self._sum_blocks(word_indices[self._inputs.tokens.ids], len(words) + 1, columns)
        return np.stack(list(sums), axis=1)[..., :-1]

    def sum_by_topic(self, columns: Iterable[Floats]) -> Floats:
        return from_sums(self._sum_topic_blocks(columns))

    def sum_by_word(self, words: Ints, columns: Iterable[Floats]) -> Floats:
        return from_sums(self._sum_word_blocks(words, columns))

    def find_rare_topics(self) -> Masks:
        block_counts: Floats = self._sum_topic_blocks([None])[:, 0].clip(max=1).sum(axis=0)
        return block_counts < _MIN_BLOCK_COUNT - 1e-6

    def find_rare_words(self, words: Ints) -> Masks:
        return (self._sum_word_blocks(words, [None])[:, 0] > 0).sum(axis=0) < _MIN_BLOCK_COUNT

    def find_rare_labels(self) -> Masks:
        """Return a mask of the labels whose attribution is in few texts under every model."""
        block_counts = [
            [_compute_effective_count(sum_by(self._blocks, abs(column))) for column in values.T]
            for values in self._inputs.values[: self._inputs.models]
        ]
        return np.max(block_counts, axis=0) < _MIN_BLOCK_COUNT

    def find_narrow_topics(self) -> Masks:
        """Return a mask of the topics with few distinct words: intervals omit unseen ones."""
        topics = self._inputs.topics
        weights, term_count = topics.weights, topics.weights.shape[0]
        pair_ids = np.unique(self._inputs.tokens.ids * term_count + topics.terms)
        counts = np.bincount(pair_ids % term_count, minlength=term_count)
        return ratio((counts @ weights) ** 2, counts @ weights.power(2)) < _MIN_WORD_COUNT - 1e-6


def _compute_effective_count(weights: Floats) -> float:
    """Return Kish's effective sample size of `weights`."""
    return float(ratio(weights.sum() ** 2, (weights**2).sum()))
