"""Detection of slices on which two models disagree, each named by the words or trait behind it."""

import math
from collections.abc import Iterator

import attrs
import numpy as np
from scipy import special

from topiclens import Detection, Finding, Masks, Scored, ScoreRequest
from topiclens.toolkit import at_least, metrics
from topiclens_plugins.detector.common.candidates import Candidate, Candidates
from topiclens_plugins.detector.common.edits import AblationResult, Ablator
from topiclens_plugins.detector.common.prediction_shifts import PredictionShifts
from topiclens_plugins.detector.slices.findings import FindingBuilder
from topiclens_plugins.detector.slices.insertion_effects import InsertionSearch
from topiclens_plugins.detector.slices.search import Slice, SliceSearch

# Calibrated on pairs of transformers that differ only in their seed: docs/validation.md.
_MIN_EXCESS_SHIFT = 0.15  # a slice's mean shift minus that of the texts outside it
_MIN_OUTSIDE_RATIO = 3  # a slice's mean shift or accuracy loss over that of the texts outside it
_MIN_PENALIZED_SCORE = 3.0  # a corrected p-value of 0.05
_CONCLUSIVE_PENALIZED_SCORE = 15.0  # needs no ablation, which fails when words are redundant
_MIN_EXCESS_LOSS = 0.03  # of accuracy, for a predefined candidate whose shifts are small
_MIN_EXCESS_LOSS_LOWER_BOUND = 0.05  # the same for any slice, at the low end of its interval
_SIGNIFICANCE_LEVEL = 0.05
_MAX_SLICE_COUNT, _MAX_LISTED_TOPICS = 5, 10
_MIN_ABLATION_BUDGET = 500  # edited texts
_AcceptedSlice = tuple[Slice, AblationResult, float]  # the last item is the p-value


@attrs.frozen(kw_only=True)
class Slices:
    """Finds the kinds of text on which predictions change, or on which one model is wrong.

    It tests single words, sets and pairs of words, the run's topics and groups, and length,
    capitals, digits and negation. A slice that loses accuracy counts for the gate by that loss.
    With no loaded model it edits no texts, so a slice needs stronger evidence from the scores.
    """

    budget: float = attrs.field(
        default=0.5,
        validator=at_least(0),
        metadata={"help": "edited texts for each scored one, after which the search stops"},
    )

    def detect_in_scores(self, request: ScoreRequest) -> Detection:
        scored, findings, rejected_findings = request.scored, [], []
        comparisons: list[tuple[int | None, int | None, int]] = [
            (pair, a, b) for pair, (a, b) in enumerate(request.pairs)
        ]
        if not comparisons and not scored.labelled.any():
            return Detection()
        candidates = Candidates(request)
        budget = max(_MIN_ABLATION_BUDGET, round(self.budget * len(scored.rows)))
        for pair, old_index, new_index in comparisons or [(None, None, 0)]:
            shifts = PredictionShifts(request, old_index, new_index)
            ablator = Ablator(candidates, shifts, budget, request.seed)
            builder = FindingBuilder(
                scored, candidates, shifts.usable_mask, pair, old_index, new_index
            )
            comparison = _Comparison(request, candidates, shifts, old_index, new_index)
            results = list(comparison.find_slices(ablator, builder))
            findings += [finding for finding, is_accepted in results if is_accepted]
            rejected_findings += [finding for finding, is_accepted in results if not is_accepted]
        return Detection(findings, candidates=rejected_findings)


@attrs.frozen(eq=False)
class _Comparison:
    """One pair of models or, if `old_index` is None, one model against the truth."""

    request: ScoreRequest
    candidates: Candidates
    shifts: PredictionShifts
    old_index: int | None
    new_index: int

    @property
    def scored(self) -> Scored:
        return self.request.scored

    def find_slices(
        self, ablator: Ablator, builder: FindingBuilder
    ) -> Iterator[tuple[Finding, bool]]:
        """Yield each slice as a finding from `builder`, and whether it is accepted.

        The texts of an accepted slice are excluded from the later searches.
        """
        usable_mask = remaining_mask = self.shifts.usable_mask
        accepted_names = set()
        for _ in range(_MAX_SLICE_COUNT):
            if ablator.is_exhausted or not self.shifts.magnitudes[remaining_mask].any():
                break
            searches = [
                SliceSearch(self.candidates, signal, remaining_mask)
                for signal in self.shifts.iter_signals()
            ]
            best_search = max(searches, key=lambda search: search.max_unverified_score)
            accepted = (
                self._find_large_shift_slice(best_search, ablator, remaining_mask)
                or self._find_rare_word_slice(ablator, remaining_mask)
                or self._find_accuracy_loss_slice(ablator, remaining_mask)
            )
            if not accepted:
                for slice_ in best_search.get_top_unverified_slices():
                    yield builder.build_finding(remaining_mask, slice_), False
                break
            yield builder.build_finding(remaining_mask, *accepted), True
            remaining_mask = remaining_mask & ~accepted[0].candidate.text_mask
            accepted_names.add(accepted[0].candidate.name)
        full_search = SliceSearch(self.candidates, self.shifts.magnitudes, usable_mask)
        topic_slices = [
            full_search.score_candidate(candidate)
            for candidate in self.candidates.topic_candidates
            if candidate.name not in accepted_names
        ]
        topic_slices.sort(key=lambda slice_: -slice_.penalized_score)
        for slice_ in topic_slices[:_MAX_LISTED_TOPICS]:
            yield builder.build_finding(usable_mask, slice_), False

    def _find_large_shift_slice(
        self, search: SliceSearch, ablator: Ablator, text_mask: Masks
    ) -> _AcceptedSlice | None:
        """Return a slice from `search` that shifts far more than the other texts in `text_mask`."""
        if search.max_unverified_score < _MIN_PENALIZED_SCORE - 1:
            return None
        for slice_ in search.rank_slices(ablator):
            candidate, score = slice_.candidate, slice_.penalized_score
            outside_signal = slice_.signal[text_mask & ~candidate.text_mask]
            outside_mean = outside_signal.mean() if len(outside_signal) else 0
            has_excess_shift = slice_.mean >= outside_mean + _MIN_EXCESS_SHIFT
            is_large = has_excess_shift or self._has_excess_loss(candidate, text_mask)
            is_outlier = is_large and slice_.mean >= _MIN_OUTSIDE_RATIO * outside_mean
            if score < _MIN_PENALIZED_SCORE or not is_outlier or self._recurs_in_retrain(candidate):
                continue
            refined = search.widen_slice(search.narrow_slice(slice_, ablator), ablator)
            refined = self._drop_divergent_words(search, refined)
            if self.old_index is None and not self._is_less_accurate(refined.candidate):
                continue
            signal = np.where(text_mask, slice_.signal, 0)
            ablation = ablator.run_sign_test(refined.candidate, signal)
            if score >= _CONCLUSIVE_PENALIZED_SCORE or refined.candidate.edit is None:
                return refined, ablation, math.exp(-score)
            if ablation.p_value <= _SIGNIFICANCE_LEVEL:
                return refined, ablation, max(ablation.p_value, math.exp(-score))
        return None

    def _is_less_accurate(self, candidate: Candidate) -> bool:
        """Return whether the only model is less accurate on `candidate` than on the other texts."""
        is_correct, usable_mask = self.scored.right(self.new_index), self.shifts.usable_mask
        inside = is_correct[usable_mask & candidate.text_mask]
        outside = is_correct[usable_mask & ~candidate.text_mask]
        return bool(len(inside) and len(outside) and inside.mean() < outside.mean())

    def _has_excess_loss(self, candidate: Candidate, text_mask: Masks) -> bool:
        """Return whether `candidate` loses more accuracy, in `text_mask`, than a seed explains."""
        scored, labelled_mask = self.scored, text_mask & self.scored.labelled
        outside_mask = labelled_mask & ~candidate.text_mask
        if self.old_index is None or not outside_mask.any():
            return False
        losses = metrics.lost(scored, self.old_index, self.new_index)
        loss = metrics.mean_of(scored, losses, labelled_mask & candidate.text_mask)
        return bool(loss.low >= _MIN_EXCESS_LOSS_LOWER_BOUND + max(0, losses[outside_mask].mean()))

    def _find_rare_word_slice(self, ablator: Ablator, text_mask: Masks) -> _AcceptedSlice | None:
        """Return a slice of words, rare in `text_mask`, whose insertion shifts only one model."""
        if self.old_index is None or not self.request.can_score:
            return None
        insertion_search = InsertionSearch(self.candidates, self.shifts, self.request.seed)
        if not (result := insertion_search.find_words(text_mask)):
            return None
        words, p_value = result
        candidate = self.candidates.build_from_words(words)
        if p_value > _SIGNIFICANCE_LEVEL or self._recurs_in_retrain(candidate):
            return None
        signal = np.where(text_mask, self.shifts.magnitudes, 0)
        slice_ = SliceSearch(self.candidates, signal, text_mask).score_candidate(candidate)
        return slice_, ablator.run_sign_test(candidate, signal), p_value

    def _drop_divergent_words(self, search: SliceSearch, slice_: Slice) -> Slice:
        """Return `slice_` without the words that shift in another direction than its first word.

        Those are a separate fault, which the next search can find.
        """
        if slice_.candidate.kind != "words" or slice_.candidate.needs_all:
            return slice_
        words = slice_.candidate.words
        masks_by_word = {word: self.candidates.build_from_words([word]).text_mask for word in words}
        retained_words = [
            word
            for word, text_mask in masks_by_word.items()
            if not self.shifts.have_different_directions(masks_by_word[words[0]], text_mask)
        ]
        return search.score_candidate(self.candidates.build_from_words(retained_words))

    def _find_accuracy_loss_slice(
        self, ablator: Ablator, text_mask: Masks
    ) -> _AcceptedSlice | None:
        """Return a predefined slice whose many small shifts explain the loss in `text_mask`."""
        scored, labelled_mask = self.scored, text_mask & self.scored.labelled
        if self.old_index is None or not labelled_mask.any():
            return None
        losses = metrics.lost(scored, self.old_index, self.new_index)
        tests = []
        for candidate in self.candidates.predefined_candidates:
            inside_mask = labelled_mask & candidate.text_mask
            outside_mask = labelled_mask & ~candidate.text_mask
            if not (inside_mask.any() and outside_mask.any()):
                continue
            outside_loss = max(0, losses[outside_mask].mean())
            min_loss = max(outside_loss + _MIN_EXCESS_LOSS, _MIN_OUTSIDE_RATIO * outside_loss)
            if losses[inside_mask].mean() >= min_loss:
                loss = metrics.mean_of(scored, losses, inside_mask)
                standard_error = (loss.value - loss.low) / 1.96
                raw_p_value = special.ndtr((outside_loss - loss.value) / standard_error)
                tests.append((raw_p_value * math.exp(candidate.penalty), candidate))
        p_value, best = min(tests, key=lambda test: test[0], default=(1, None))
        if best is None or p_value > _SIGNIFICANCE_LEVEL / 5 or self._recurs_in_retrain(best):
            return None
        signal = np.where(text_mask & (losses > 0), self.shifts.magnitudes, 0)
        ablation = ablator.run_sign_test(best, signal)
        if best.edit and ablation.p_value > _SIGNIFICANCE_LEVEL:
            return None
        return (
            SliceSearch(self.candidates, signal, text_mask).score_candidate(best),
            ablation,
            max(p_value, ablation.p_value if best.edit else 0),
        )

    def _recurs_in_retrain(self, candidate: Candidate) -> bool:
        """Return whether a retrain of either model shifts `candidate` at least half as much."""
        mean_shift = self.shifts.magnitudes[candidate.text_mask].mean()
        retrain_shifts = (
            PredictionShifts(self.request, instance.family, index)
            for index, instance in enumerate(self.scored.checkpoints)
            if index != instance.family and instance.family in (self.old_index, self.new_index)
        )
        return any(
            shifts.magnitudes[candidate.text_mask].mean() >= mean_shift / 2
            for shifts in retrain_shifts
        )
