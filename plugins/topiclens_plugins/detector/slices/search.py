"""The search for the slice that best accounts for the prediction shifts."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import attrs
import numpy as np

from topiclens import Floats, Ints, Masks
from topiclens_plugins.detector.common.candidates import Candidate, Candidates, compute_tail_score
from topiclens_plugins.detector.common.edits import Ablator

_TOP_WORD_COUNT, _ABLATED_TEXTS_PER_WORD = 24, 6
_PAIRED_WORD_COUNT = 8  # the top words for which a second word is searched
_TOP_PREDEFINED_COUNT = 3
_MAX_SLICE_WORD_COUNT = 15
_MAX_WORD_TEXT_FRACTION = 0.6  # more frequent words are predefined candidates instead
_MIN_REVERT_RATE = 0.5  # for a word to count as causal
_MIN_SIMILAR_MEAN_RATIO = 0.45  # a word joins a slice if its texts reach this ratio of its mean
_MIN_COMPANION_MEAN_RATIO = 0.8  # the same for a companion word, which need not be causal alone
_MIN_REVERT_RATE_GAIN = 0.15  # from deleting a companion too, if the slice's words already suffice
_MIN_ADDED_WORD_TOTAL = 2.5  # of the signal, for a word that shares no stem with the slice's words
_SUFFICIENT_SAME_STEM_MEAN = 0.15  # of the signal, for a word that does
_UNVERIFIED_SCORE_FACTOR = 0.75  # discounts, in the ranking, words that ablation has not verified
# The evidence needed to add a required second word: a tail score, and the ablation's p-value.
_MIN_PARTNER_TAIL_SCORE, _MAX_PARTNER_P_VALUE = 4.0, 0.01
_MIN_PARTNER_SIGNAL_FRACTION = 0.7  # of the first word's total, in the texts with both words
_STEM_LENGTH = 4  # characters


@attrs.frozen(eq=False)
class Slice:
    """A `candidate` with the `total` of `signal` over its `count` of clusters.

    `baseline_mean` is the mean of `signal` over all the searched texts.
    """

    candidate: Candidate
    signal: Floats
    total: float
    count: float
    baseline_mean: float

    @property
    def mean(self) -> float:
        return self.total / max(self.count, 1e-9)

    @cached_property
    def penalized_score(self) -> float:
        """Minus the log of the p-value of `total`, corrected for the candidates searched."""
        tail_score = compute_tail_score(self.total, self.count, self.baseline_mean)
        return float(tail_score) - self.candidate.penalty


class SliceSearch:
    """Searches the texts in `text_mask` for slices with a high `signal`, of shape (texts,)."""

    def __init__(self, candidates: Candidates, signal: Floats, text_mask: Masks) -> None:
        self._candidates, self._signal, self._text_mask = candidates, signal, text_mask
        total, count = candidates.sum_signal(signal, text_mask)
        self._baseline_mean = float(np.clip(total / max(count, 1e-9), 1e-6, 1 - 1e-6))
        self._max_word_frequency = _MAX_WORD_TEXT_FRACTION * count
        self._top_words = self._find_top_words(text_mask, _TOP_WORD_COUNT)

    def score_candidate(self, candidate: Candidate) -> Slice:
        text_mask = candidate.text_mask & self._text_mask
        total, count = self._candidates.sum_signal(self._signal, text_mask)
        return Slice(candidate, self._signal, total, count, self._baseline_mean)

    @cached_property
    def max_unverified_score(self) -> float:
        """The highest penalized score of any slice, before ablation."""
        return max((slice_.penalized_score for slice_ in self._unverified_slices), default=-np.inf)

    @cached_property
    def _unverified_slices(self) -> list[Slice]:
        predefined = map(self.score_candidate, self._candidates.predefined_candidates)
        word_sets = self._grow_word_sets(self._top_words)
        return _sort_by_score([*predefined, *word_sets, *self._word_pairs])

    def get_top_unverified_slices(self) -> list[Slice]:
        """Return the 3 best slices other than topics, to list when none is a finding."""
        slices_by_words = {
            frozenset(slice_.candidate.words): slice_
            for slice_ in reversed(self._unverified_slices)
        }
        return _sort_by_score(
            slice_
            for slice_ in slices_by_words.values()
            if slice_.total and slice_.candidate.kind != "topic"
        )[:3]

    def rank_slices(self, ablator: Ablator) -> list[Slice]:
        """Return the slices to test, best first, preferring words that `ablator` shows causal."""
        predefined = map(self.score_candidate, self._candidates.predefined_candidates)
        slices = _sort_by_score(predefined)[:_TOP_PREDEFINED_COUNT]
        slices += self._grow_word_sets(self._filter_causal_words(self._top_words, ablator))
        for pair in _sort_by_score(self._word_pairs)[:1]:
            # Both words must be causal, or one is the cause and the other only co-occurs with it.
            words, text_mask = pair.candidate.words, pair.candidate.text_mask
            if len(self._filter_causal_words(words, ablator, text_mask)) == 2:
                slices.append(pair)
        scores = {slice_: slice_.penalized_score for slice_ in slices}
        scores |= {
            slice_: _UNVERIFIED_SCORE_FACTOR * slice_.penalized_score
            for slice_ in _sort_by_score(self._grow_word_sets(self._top_words))[:1]
        }
        return sorted(scores, key=scores.__getitem__, reverse=True)

    def narrow_slice(self, slice_: Slice, ablator: Ablator) -> Slice:
        """Add a required second word to a one-word `slice_`, if texts without it shift far less."""
        if slice_.candidate.kind != "words" or len(slice_.candidate.words) > 1:
            return slice_
        slice_mask = slice_.candidate.text_mask & self._text_mask
        totals, counts = self._candidates.sum_signal_by_word(self._signal, slice_mask)
        absent_totals, absent_counts = slice_.total - totals, slice_.count - counts
        # For each word, the evidence that the slice's texts shift more with it than without it.
        scores = compute_tail_score(totals, counts, slice_.mean)
        scores += compute_tail_score(absent_counts - absent_totals, absent_counts, 1 - slice_.mean)
        scores[absent_totals * counts > _MIN_SIMILAR_MEAN_RATIO * totals * absent_counts] = 0
        scores[totals < _MIN_PARTNER_SIGNAL_FRACTION * slice_.total] = 0
        if scores.max() < _MIN_PARTNER_TAIL_SCORE:
            return slice_
        partner = self._candidates.vocabulary[scores.argmax()]
        ablation = ablator.run_sign_test(
            self._candidates.build_from_words([partner]), np.where(slice_mask, self._signal, 0)
        )
        if ablation.p_value > _MAX_PARTNER_P_VALUE:
            return slice_
        return self._score_words([*slice_.candidate.words, partner], needs_all=True)

    def widen_slice(self, slice_: Slice, ablator: Ablator) -> Slice:
        """Add to `slice_` the words that have the same effect but are not significant alone."""
        words = list(slice_.candidate.words)
        if slice_.candidate.kind != "words" or slice_.candidate.needs_all:
            return slice_
        outside_mask = self._text_mask & ~slice_.candidate.text_mask
        vocabulary = self._candidates.vocabulary
        totals, counts = self._candidates.sum_signal_by_word(self._signal, outside_mask)

        def rank_word_ids(min_mean: float) -> Ints:
            return _get_top_indices(np.where(totals >= min_mean * counts, totals, 0), len(totals))

        min_similar_mean = _MIN_SIMILAR_MEAN_RATIO * slice_.mean
        similar_words = [
            vocabulary[word_id]
            for word_id in rank_word_ids(min_similar_mean)
            if totals[word_id] >= _MIN_ADDED_WORD_TOTAL
        ]
        words += self._filter_causal_words(similar_words[:_TOP_WORD_COUNT], ablator, outside_mask)
        word_ids = rank_word_ids(min(min_similar_mean, _SUFFICIENT_SAME_STEM_MEAN))
        same_stem_words = [
            word
            for word in map(vocabulary.__getitem__, word_ids)
            if word not in words and any(_have_same_stem(word, member) for member in words)
        ]
        words += self._filter_causal_words(same_stem_words[:_TOP_WORD_COUNT], ablator, outside_mask)
        revert_rate = self._measure_revert_rate(words, self._text_mask, ablator)
        is_sufficient = revert_rate >= _MIN_REVERT_RATE
        for companion in self._find_companions(slice_):
            (word,) = companion.candidate.words
            if word in words or not _adds_similar_texts(
                self._score_words(words), self._score_words([*words, word])
            ):
                continue
            text_mask = companion.candidate.text_mask & self._text_mask
            if not is_sufficient or self._improves_revert_rate(word, words, text_mask, ablator):
                words.append(word)
        return self._score_words(words[:_MAX_SLICE_WORD_COUNT])

    def _score_words(self, words: Sequence[str], needs_all: bool = False) -> Slice:
        return self.score_candidate(self._candidates.build_from_words(words, needs_all))

    def _measure_revert_rate(
        self, words: Sequence[str], text_mask: Masks, ablator: Ablator
    ) -> float:
        signal = np.where(text_mask, self._signal, 0)
        candidate = self._candidates.build_from_words(words)
        return ablator.measure_revert_rates([candidate], signal, 2 * _ABLATED_TEXTS_PER_WORD)[0]

    def _improves_revert_rate(
        self, word: str, words: Sequence[str], text_mask: Masks, ablator: Ablator
    ) -> bool:
        rate_without_word = self._measure_revert_rate(words, text_mask, ablator)
        rate_with_word = self._measure_revert_rate([*words, word], text_mask, ablator)
        return rate_with_word >= rate_without_word + _MIN_REVERT_RATE_GAIN

    def _find_companions(self, slice_: Slice) -> list[Slice]:
        """Return one-word slices that may substitute for `slice_`, as "barrel" does for "oil"."""
        word_slices = (self._score_words([word]) for word in self._top_words)
        return [
            word_slice
            for word_slice in word_slices
            if word_slice.penalized_score > 0
            and word_slice.mean >= _MIN_COMPANION_MEAN_RATIO * slice_.mean
        ]

    def _find_top_words(self, text_mask: Masks, max_count: int) -> list[str]:
        totals, counts = self._candidates.sum_signal_by_word(self._signal, text_mask)
        tail_scores = compute_tail_score(totals, counts, self._baseline_mean)
        scores = np.where(counts <= self._max_word_frequency, tail_scores, 0)
        word_ids = _get_top_indices(scores, max_count)
        return [self._candidates.vocabulary[word_id] for word_id in word_ids]

    @cached_property
    def _word_pairs(self) -> list[Slice]:
        pairs = []
        for word in self._top_words[:_PAIRED_WORD_COUNT]:
            word_slice = self._score_words([word])
            top_words = self._find_top_words(self._text_mask & word_slice.candidate.text_mask, 2)
            for partner in [top_word for top_word in top_words if top_word != word][:1]:
                pair = self._score_words([word, partner], needs_all=True)
                pairs += [pair] if pair.penalized_score > word_slice.penalized_score else []
        return pairs

    def _filter_causal_words(
        self, words: Sequence[str], ablator: Ablator, text_mask: Masks | None = None
    ) -> list[str]:
        """Return those of `words` whose deletion reverts the shifts, within `text_mask` if any."""
        text_mask = self._text_mask if text_mask is None else text_mask & self._text_mask
        candidates = [self._candidates.build_from_words([word]) for word in words]
        rates = ablator.measure_revert_rates(
            candidates, np.where(text_mask, self._signal, 0), _ABLATED_TEXTS_PER_WORD
        )
        return [word for word, rate in zip(words, rates, strict=True) if rate >= _MIN_REVERT_RATE]

    def _grow_word_sets(self, words: Sequence[str]) -> list[Slice]:
        """Start from each of the first 3 `words`, and greedily add those that raise the score."""
        slices = []
        for first_word in words[:3]:
            slice_ = self._score_words([first_word])
            for word in words:
                if word not in slice_.candidate.words:
                    widened = self._score_words([*slice_.candidate.words, word])
                    is_better = widened.penalized_score > slice_.penalized_score
                    if is_better and _adds_similar_texts(slice_, widened):
                        slice_ = widened
            slices.append(slice_)
        return slices


def _adds_similar_texts(slice_: Slice, widened: Slice) -> bool:
    """Return whether the texts that `widened` adds, if any, shift like those of `slice_`."""
    added_total, added_count = widened.total - slice_.total, widened.count - slice_.count
    return added_total >= _MIN_SIMILAR_MEAN_RATIO * slice_.mean * added_count


def _sort_by_score(slices: Iterable[Slice]) -> list[Slice]:
    return sorted(slices, key=lambda slice_: -slice_.penalized_score)


def _get_top_indices(scores: Floats, max_count: int) -> Ints:
    """Return the indices of up to `max_count` positive `scores`, largest first."""
    order = np.argsort(-scores, kind="stable")[:max_count]
    return order[scores[order] > 0]


def _have_same_stem(first: str, second: str) -> bool:
    """Return whether `first` and `second` share a prefix, as "waiter" and "waitress" do."""
    prefix_length = min(_STEM_LENGTH, len(first), len(second))
    return prefix_length >= 3 and first[:prefix_length] == second[:prefix_length]
