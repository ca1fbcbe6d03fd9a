"""The shift of each text's prediction between two models, or from the truth to one model."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import special

from topiclens import Floats, Ints, Masks, ScoreRequest

_MIN_SHIFTED_TEXT_COUNT = 5  # for a subset of the shifts to be searched as a separate signal
_DOMINANT_DIRECTION_FRACTION = 0.8  # of the total magnitude


class PredictionShifts:
    """The shifts from model `old_index`, or from the truth if that is None, to `new_index`.

    `magnitudes` is 0 for a text whose prediction is unchanged, and up to 1 for a confident change.
    So a borderline text, which another training seed could flip, has little weight.
    """

    def __init__(self, request: ScoreRequest, old_index: int | None, new_index: int) -> None:
        self._request, self._old_index, self._new_index = request, old_index, new_index
        scored = self.scored = request.scored
        new = scored.checkpoints[new_index]
        if old_index is None:
            assert scored.truth is not None
            self.usable_mask: Masks = scored.labelled & ~new.failed
            self._truth = old_predictions = scored.truth.labels.astype(float)
            is_changed, old_scores = self.usable_mask & ~scored.right(new_index), old_predictions
        else:
            old = scored.checkpoints[old_index]
            self.usable_mask = ~(old.failed | new.failed)
            old_predictions = old.scores if old.predicted is None else old.predicted.astype(float)
            is_changed = self.usable_mask & scored.changed(old_index, new_index)
            old_scores = self._get_unedited_scores(old_index)
        self._directions = np.sign(
            (new.scores if new.predicted is None else new.predicted) - old_predictions
        )
        self._directions[~is_changed] = 0
        shifts = _project_shifts(self._directions, old_scores, self._get_unedited_scores(new_index))
        self.magnitudes = np.nan_to_num(shifts).clip(0, 1)

    @property
    def can_score(self) -> bool:
        """Whether the models are loaded, as the methods that take `edited_texts` require."""
        return self._request.can_score

    def iter_signals(self) -> Iterator[Floats]:
        """Yield `magnitudes`, then copies that are 0 outside a subset that one fault could cause.

        The subsets are each label's gains, each label's losses, and the old model's correct texts.
        """
        yield self.magnitudes
        scored = self.scored
        subset_masks = [*(self._directions > 0).T, *(self._directions < 0).T]
        if self._old_index is not None and scored.labelled.any():
            subset_masks.append(scored.right(self._old_index))
        yielded_keys = {(self.magnitudes > 0).tobytes()}
        for subset_mask in subset_masks:
            is_shifted = subset_mask & (self.magnitudes > 0)
            key = is_shifted.tobytes()
            if is_shifted.sum() >= _MIN_SHIFTED_TEXT_COUNT and key not in yielded_keys:
                yielded_keys.add(key)
                yield np.where(subset_mask, self.magnitudes, 0)

    def have_different_directions(self, first_mask: Masks, second_mask: Masks) -> bool:
        """Return whether `first_mask` and `second_mask` have dominant directions, none shared."""
        first, second = map(self._find_dominant_directions, (first_mask, second_mask))
        return bool(first.any() and second.any() and not (first & second).any())

    def _find_dominant_directions(self, text_mask: Masks) -> Masks:
        """Return whether each label's gain, then each label's loss, dominates in `text_mask`."""
        directions, magnitudes = self._directions[text_mask], self.magnitudes[text_mask]
        totals = magnitudes @ np.hstack([directions > 0, directions < 0])
        return np.asarray(totals > _DOMINANT_DIRECTION_FRACTION * magnitudes.sum())

    def measure_residuals(self, text_indices: Ints, edited_texts: Sequence[str]) -> Floats:
        """Return the fraction of each shift at `text_indices` that remains in `edited_texts`."""
        new_scores = self._score_texts(self._new_index, edited_texts)
        if self._old_index is None:
            old_scores = self._truth[text_indices]
        else:
            old_scores = self._score_texts(self._old_index, edited_texts)
        shifts = _project_shifts(self._directions[text_indices], old_scores, new_scores)
        residuals: Floats = shifts.clip(0, 1) / self.magnitudes[text_indices]
        return np.nan_to_num(residuals, nan=1)

    def compute_score_differences(self) -> Floats:
        """Return the new model's normalized scores minus the old model's: (texts, labels)."""
        assert self._old_index is not None
        old_scores, new_scores = map(self._get_unedited_scores, (self._old_index, self._new_index))
        return np.nan_to_num(new_scores - old_scores)

    def measure_edit_effects(self, text_indices: Ints, edited_texts: Sequence[str]) -> Floats:
        """Return the scores of `edited_texts` minus those of the originals at `text_indices`.

        The shape is (2, texts, labels), with the old model first.
        """
        assert self._old_index is not None
        effects = [
            self._score_texts(model_index, edited_texts)
            - self._get_unedited_scores(model_index)[text_indices]
            for model_index in (self._old_index, self._new_index)
        ]
        return np.nan_to_num(np.array(effects))

    def _score_texts(self, model_index: int, texts: Sequence[str]) -> Floats:
        return self._normalize_scores(model_index, self._request.score(model_index, texts))

    def _get_unedited_scores(self, model_index: int) -> Floats:
        return self._normalize_scores(model_index, self.scored.checkpoints[model_index].scores)

    def _normalize_scores(self, model_index: int, scores: Floats) -> Floats:
        """Return `scores` on a scale where a difference of 1 is a complete change of prediction."""
        model = self.scored.checkpoints[model_index]
        if model.predicted is None:
            standard_deviations = np.where(self.scored.spread > 0, self.scored.spread, 1)
            return np.asarray(scores / (2 * standard_deviations))
        if model.is_probability:
            return scores
        if model.problem == "single-label" and scores.shape[1] > 1:
            return np.asarray(special.softmax(np.where(model.has_label, scores, -np.inf), axis=1))
        return np.asarray(special.expit(scores))


def _project_shifts(directions: Floats, old_scores: Floats, new_scores: Floats) -> Floats:
    """Return each text's mean of `new_scores - old_scores` along its nonzero `directions`."""
    label_counts = np.maximum(abs(directions).sum(axis=1), 1)
    shifts: Floats = (directions * (new_scores - old_scores)).sum(axis=1) / label_counts
    return shifts
