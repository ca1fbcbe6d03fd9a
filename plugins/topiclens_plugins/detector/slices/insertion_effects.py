"""A test for words that are too rare to form a significant slice: insert them into other texts."""

import attrs
import numpy as np

from topiclens import Masks
from topiclens.toolkit import jackknife
from topiclens_plugins.detector.common.candidates import Candidates
from topiclens_plugins.detector.common.edits import insert_word, select_first_per_cluster
from topiclens_plugins.detector.common.prediction_shifts import PredictionShifts

# Calibrated on pairs of transformers that differ only in their seed: docs/validation.md.
_MIN_EFFECT_DIFFERENCE = 0.2  # between a word's mean insertion effects on the two models
_MIN_EFFECT_RATIO = 5  # seeds differ in the size of a word's effect, but seldom in its presence
_MIN_FIRST_WORD_TEXT_COUNT, _MIN_ADDED_WORD_TEXT_COUNT = 5, 2
_MIN_MEAN_SHIFT = 0.12  # of the texts that contain the first word
_MAX_CANDIDATE_COUNT, _HOST_TEXT_COUNT, _MAX_LABEL_COUNT = 16, 32, 30
_PSEUDOCOUNT = 3  # texts with no score difference, added to each word's count


@attrs.frozen
class _WordCandidate:
    """A `word` in whose texts the new model's score for `label` has changed with this `sign`."""

    word: str
    label: int
    sign: int
    text_count: float
    mean_shift: float


class InsertionSearch:
    """Inserts words at random positions of host texts: short ones, from distinct clusters."""

    def __init__(self, candidates: Candidates, shifts: PredictionShifts, seed: int) -> None:
        self._candidates, self._shifts = candidates, shifts
        lengths, rng = candidates.text_lengths, np.random.default_rng(seed)
        indices = np.flatnonzero(shifts.usable_mask & (lengths <= np.median(lengths)))
        indices = select_first_per_cluster(indices, candidates.clusters)
        self._host_indices = indices[:_HOST_TEXT_COUNT]
        self._positions = rng.integers(lengths[self._host_indices] + 1).tolist()

    def find_words(self, text_mask: Masks) -> tuple[list[str], float] | None:
        """Return words from `text_mask` that shift only one model, all in the same direction.

        The second item is the first word's p-value, with a Bonferroni correction.
        """
        if len(self._host_indices) < _HOST_TEXT_COUNT:
            return None
        candidates = self._rank_word_candidates(text_mask)
        for first in candidates:
            if first.text_count < _MIN_FIRST_WORD_TEXT_COUNT or first.mean_shift < _MIN_MEAN_SHIFT:
                continue
            if (p_value := self._test_insertion(first)) is None:
                continue
            added_words = [
                candidate.word
                for candidate in candidates
                if (candidate.label, candidate.sign) == (first.label, first.sign)
                if candidate != first and candidate.text_count >= _MIN_ADDED_WORD_TEXT_COUNT
                if self._test_insertion(candidate) is not None
            ]
            return [first.word, *added_words], min(1, p_value * len(candidates))
        return None

    def _rank_word_candidates(self, text_mask: Masks) -> list[_WordCandidate]:
        """Return the words whose texts in `text_mask` have the most significant score changes."""
        differences = self._shifts.compute_score_differences()
        differences = differences - differences[text_mask].mean(axis=0)
        labels = np.argsort(-differences[text_mask].std(axis=0), kind="stable")[:_MAX_LABEL_COUNT]
        shift_totals, counts = self._candidates.sum_signal_by_word(
            self._shifts.magnitudes, text_mask
        )
        scores = np.array(
            [
                self._candidates.sum_signal_by_word(differences[:, label], text_mask)[0]
                for label in labels
            ]
        )
        scores /= np.sqrt(counts + _PSEUDOCOUNT)
        top_label_indices = abs(scores).argmax(axis=0)
        scores = scores[top_label_indices, np.arange(len(top_label_indices))]
        return [
            _WordCandidate(
                self._candidates.vocabulary[word_id],
                int(labels[top_label_indices[word_id]]),
                int(np.sign(scores[word_id])),
                counts[word_id],
                shift_totals[word_id] / counts[word_id],
            )
            for word_id in np.argsort(-abs(scores), kind="stable")[:_MAX_CANDIDATE_COUNT]
            if scores[word_id]
        ]

    def _test_insertion(self, candidate: _WordCandidate) -> float | None:
        """Return the p-value for inserting `candidate`, or None unless its effects differ widely.

        The host texts are selected independently of `candidate`.
        """
        edited_texts = [
            insert_word(self._candidates.segment_text(index), position, candidate.word)
            for index, position in zip(self._host_indices.tolist(), self._positions, strict=True)
        ]
        effects = self._shifts.measure_edit_effects(self._host_indices, edited_texts)
        old_effects, new_effects = candidate.sign * effects[:, :, candidate.label]
        old_mean, new_mean = old_effects.mean(), new_effects.mean()
        weaker, stronger = sorted([abs(old_mean), abs(new_mean)])
        is_one_sided = stronger >= _MIN_EFFECT_RATIO * weaker or old_mean * new_mean < 0
        differences = new_effects - old_effects
        if differences.mean() < _MIN_EFFECT_DIFFERENCE or not is_one_sided:
            return None
        return float(jackknife.p_of_zero(jackknife.mean(differences, np.arange(len(differences)))))
