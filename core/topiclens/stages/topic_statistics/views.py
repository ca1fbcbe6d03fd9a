"""Lookup of the words and texts that contribute most to an analysis's statistics."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import attrs
import numpy as np
from scipy import sparse

from topiclens.common.jackknife import ratio, sum_by
from topiclens.interfaces.values import Floats, Ints, Layout
from topiclens.stages.topic_statistics.analysis import Analysis
from topiclens.stages.topic_statistics.sections import Section

_MAX_CANDIDATES = 20_000  # texts that examples are picked from


@attrs.frozen(eq=False)
class AnalysisView:
    """One label and one pair of models, in one section.

    `label`, `pair` and `section` index the `labels`, `pairs` and `sections` of `result`. With only
    one model, `pair` is None. Topics and words are passed as indices too.
    """

    result: Analysis
    label: int
    pair: int | None
    section: int = 0

    @property
    def of(self) -> Section:
        """The section at index `section`."""
        return self.result.sections[self.section]

    @property
    def models(self) -> list[int]:
        """The indices of the view's one or two models."""
        return [0] if self.pair is None else self.of.differences.pairs[self.pair].tolist()

    @property
    def names(self) -> list[str]:
        """The names of `models`."""
        return [self.result.models[model].name for model in self.models]

    def at(self, topic: int) -> tuple[int, int, int]:
        """Return the index of `topic` in the arrays of differences."""
        assert self.pair is not None
        return self.pair, self.label, topic

    def by_importance(self, model: int) -> Ints:
        """Return the topics by descending importance to `model`, omitting `(other)` and zeros."""
        shares = self.of.importances.share[model, self.label, :-1]
        order = np.argsort(-shares, kind="stable")
        return order[shares[order] > 0]

    def by_difference(self) -> Ints:
        """Return the topics by descending absolute difference, omitting those of no importance."""
        differences = self.of.differences.difference[self.pair, self.label]
        order = np.argsort(-abs(differences), kind="stable")
        total_shares = self.of.importances.share[self.models, self.label].sum(axis=0)
        return order[np.flatnonzero(total_shares[order])]

    def top_words(self, topic: int, model: int, count: int = 5) -> Ints:
        """Return the `count` words that contribute most to the importance of `topic` to `model`."""
        return self._select_top_words(topic, self.of.importances.words[model, self.label], count)

    def words_behind(self, topic: int, signed: bool, count: int = 5) -> Ints:
        """Return `count` words of `topic` that differ most: in value if `signed`, else weight."""
        if self.pair is None:
            return self.top_words(topic, 0, count)
        sign = self._get_difference_sign(topic)
        scores = self._signed_differences if signed else sign * self._weight_differences
        return self._select_top_words(topic, scores, count)

    def spelt(self, words: Ints) -> list[str]:
        """Return the strings of `words`, which are vocabulary indices."""
        return [self.result.tokens.vocabulary[word] for word in words]

    def texts_behind(self, topic: int, signed: bool, count: int = 3) -> Ints:
        """Return the sample indices of the `count` texts that best show how `topic` differs."""
        by_weight, by_sign = self._text_differences
        sign = self._get_difference_sign(topic)
        column = by_sign[:, [topic]] if signed else sign * by_weight[:, [topic]]
        scores = np.ravel(column.toarray() if sparse.issparse(column) else column)
        index_by_string: dict[str, int] = {}
        for index in self.of.texts[_find_top_indices(scores, 4 * count)]:
            index_by_string.setdefault(self.result.strings[index], index)
        return np.array(list(index_by_string.values())[:count], int)

    def examples_of(self, words: Ints) -> Ints:
        """Return, for each of `words`, the text in which its values differ most, or -1 if none."""
        positions, offsets, first, second = self._candidates
        ids, text_by_word = self.result.tokens.ids[positions], np.full(len(self.counts), -1)
        order = np.flatnonzero(np.isin(ids, words))
        order = order[np.argsort(-abs(first - second)[order], kind="stable")]
        word_ids, indices = np.unique(ids[order], return_index=True)
        text_indices = np.searchsorted(offsets, order[indices], side="right") - 1
        text_by_word[word_ids] = self.of.texts[text_indices]
        return np.asarray(text_by_word[words])

    def _get_difference_sign(self, topic: int) -> int:
        """Return -1 if `topic` is more important to model B, else 1."""
        is_negative = self.pair is not None and self.of.differences.difference[self.at(topic)] < 0
        return -1 if is_negative else 1

    @cached_property
    def counts(self) -> Ints:
        """The number of occurrences of each word in the section."""
        tokens = self.result.tokens
        return np.bincount(tokens.ids[self._positions], minlength=len(tokens.vocabulary))

    @cached_property
    def means(self) -> Floats:
        """Each word's mean signed value, for each of `models`."""
        word_ids = self.result.tokens.ids[self._positions]
        sums = [sum_by(word_ids, values, len(self.counts)) for values in self._select_values()]
        return ratio(np.array(sums), self.counts.astype(float))

    @cached_property
    def totals(self) -> Floats:
        """The sum of absolute values, for each of `models`."""
        return np.array([abs(values).sum() for values in self._select_values()])

    @cached_property
    def _positions(self) -> Ints | slice:
        return self.result.tokens.positions(self.of.texts)[0] if self.section else slice(None)

    def _select_values(self) -> Iterator[Floats]:
        for model in self.models:
            yield self.result.models[model].values[self._positions, self.label]

    @cached_property
    def _weight_differences(self) -> Floats:
        words = self.of.importances.words[self.models, self.label]
        return np.subtract(*ratio(words, words.sum(axis=1, keepdims=True)))  # type: ignore[no-any-return]

    @cached_property
    def _signed_differences(self) -> Floats:
        return abs(np.subtract(*ratio(self.means, self.totals[:, None]))) * self.counts  # type: ignore[no-any-return]

    @property
    def _candidates(self) -> tuple[Ints, Ints, Floats, Floats]:
        """Candidate positions and offsets, and both models' normalized values (0 if no B)."""
        positions, offsets = self.result.tokens.positions(self.of.texts[:_MAX_CANDIDATES])
        values = [
            ratio(self.result.models[model].values[positions, self.label], total)
            for model, total in zip(self.models, self.totals, strict=True)
        ]
        return positions, offsets, values[0], values[1] if values[1:] else 0 * values[0]

    @cached_property
    def _text_differences(self) -> list[Any]:
        """Texts by topics: the weight of A minus that of B, and the distance between values."""
        positions, offsets, first, second = self._candidates
        topics, text_count = self.result.topics, len(offsets) - 1
        memberships = Layout(text_count, len(self.counts), topics.weights).matrix
        shape = text_count, memberships.shape[0]
        matrices = []
        for differences in (abs(first) - abs(second), abs(first - second)):
            by_term = sparse.csr_array((differences, topics.terms[positions], offsets), shape)
            sums = by_term @ memberships
            is_sparse = sparse.issparse(sums)
            matrices.append(sums.tocsc() if is_sparse else np.asfortranarray(sums, np.float32))
        return matrices

    def _select_top_words(self, topic: int, scores: Floats, count: int) -> Ints:
        word_topics = self.result.word_topics
        entries = slice(*word_topics.indptr[topic : topic + 2])
        words: Ints = word_topics.indices[entries]
        return words[_find_top_indices(word_topics.data[entries] * scores[words], count)]


def _find_top_indices(scores: Floats, count: int) -> Ints:
    """Return the indices of the `count` highest positive `scores`, in descending order."""
    threshold = np.partition(scores, -count)[-count] if 0 < count < len(scores) else 0
    indices = np.flatnonzero((scores >= threshold) & (scores > 0))
    return indices[np.argsort(-scores[indices], kind="stable")[:count]]
