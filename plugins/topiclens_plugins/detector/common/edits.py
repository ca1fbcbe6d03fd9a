"""Ablation: scoring edited texts, within a budget, to test what causes a prediction shift."""

from collections.abc import Sequence

import attrs
import numpy as np

from topiclens import Floats, Ints, Text, segment
from topiclens_plugins.detector.common.candidates import Candidate, Candidates
from topiclens_plugins.detector.common.prediction_shifts import PredictionShifts

_MAX_REVERTED_RESIDUAL = 0.5  # an edit reverts a shift if less than this fraction of it remains
_SIGN_TEST_TEXT_COUNT = 40
_Edit = tuple[int, str]  # a text's index, and its edited version


def select_first_per_cluster(text_indices: Ints, clusters: Ints) -> Ints:
    """Return the first of `text_indices` in each of `clusters`, preserving their order.

    Texts of one cluster are not independent evidence.
    """
    return text_indices[np.sort(np.unique(clusters[text_indices], return_index=True)[1])]


def insert_word(text: Text, position: int, word: str) -> str:
    """Return `text` with `word` before the word at `position`, or at the end if there is none."""
    offset = text.spans[position, 0] if position < len(text) else len(text.string)
    return f"{text.string[:offset].rstrip()} {word} {text.string[offset:]}".strip()


@attrs.frozen
class AblationResult:
    """The counts of texts tested, and of shifts reverted by the edit and by the control edit."""

    text_count: int
    reverted_count: int
    control_reverted_count: int
    p_value: float


class Ablator:
    """Tests whether a candidate's edit reverts `shifts`. With no loaded models, it tests no texts.

    `budget` is the number of edited texts that each model may score before `is_exhausted`.
    """

    def __init__(
        self, candidates: Candidates, shifts: PredictionShifts, budget: int, seed: int
    ) -> None:
        self._candidates, self._shifts, self._budget = candidates, shifts, budget
        self._rng = np.random.default_rng(seed)
        self._residuals: dict[_Edit, float] = {}

    @property
    def is_exhausted(self) -> bool:
        return len(self._residuals) >= self._budget

    def measure_revert_rates(
        self, candidates: Sequence[Candidate], signal: Floats, text_count: int
    ) -> list[float]:
        """Return the fraction of shifts that the edit of each of `candidates` reverts.

        Each is tested on up to `text_count` of its texts, those with the largest `signal`.
        """
        edit_lists = [self._build_edits(candidate, signal, text_count) for candidate in candidates]
        self._score_edits([edit for edits in edit_lists for edit in edits])
        return [
            float(np.mean(list(map(self._is_reverted, edits)))) if edits else 0.0
            for edits in edit_lists
        ]

    def run_sign_test(self, candidate: Candidate, signal: Floats) -> AblationResult:
        """Test the edit of `candidate` against a control that deletes as many other words.

        It uses the texts with the largest `signal`.
        """
        edits = self._build_edits(candidate, signal, _SIGN_TEST_TEXT_COUNT)
        controls = [(index, self._build_control_text(index, edited)) for index, edited in edits]
        self._score_edits(edits + controls)
        is_reverted = np.array(list(map(self._is_reverted, edits)), bool)
        is_control_reverted = np.array(list(map(self._is_reverted, controls)), bool)
        p_value = _compute_sign_test_p_value(
            int((is_reverted & ~is_control_reverted).sum()),
            int((is_control_reverted & ~is_reverted).sum()),
        )
        return AblationResult(
            len(edits), int(is_reverted.sum()), int(is_control_reverted.sum()), p_value
        )

    def _is_reverted(self, edit: _Edit) -> bool:
        return self._residuals[edit] < _MAX_REVERTED_RESIDUAL

    def _build_edits(self, candidate: Candidate, signal: Floats, max_count: int) -> list[_Edit]:
        """Edit the `max_count` texts of `candidate` with the largest `signal`, one per cluster."""
        if candidate.edit is None or not self._shifts.can_score:
            return []
        indices: Ints = np.flatnonzero(candidate.text_mask & (signal > 0))
        indices = indices[np.argsort(-signal[indices], kind="stable")]
        indices = select_first_per_cluster(indices, self._candidates.clusters)[:max_count]
        return [
            (index, candidate.edit(self._candidates.segment_text(index)))
            for index in indices.tolist()
        ]

    def _build_control_text(self, text_index: int, edited_text: str) -> str:
        """Delete as many words as `edited_text` lacks, at random from those that it retains."""
        text: Text = self._candidates.segment_text(text_index)
        retained_words = set(segment(edited_text).words)
        positions = np.flatnonzero([word in retained_words for word in text.words])
        deleted_count = min(max(1, len(text) - len(positions)), len(positions))
        mask = np.ones((1, len(text)), bool)
        mask[0, self._rng.choice(positions, deleted_count, replace=False)] = False
        return text.variants(mask)[0]

    def _score_edits(self, edits: Sequence[_Edit]) -> None:
        if new_edits := [edit for edit in dict.fromkeys(edits) if edit not in self._residuals]:
            text_indices, edited_texts = zip(*new_edits, strict=True)
            residuals = self._shifts.measure_residuals(np.array(text_indices), edited_texts)
            self._residuals.update(zip(new_edits, residuals.tolist(), strict=True))


def _compute_sign_test_p_value(positive_count: int, negative_count: int) -> float:
    """Return the one-sided p-value for `positive_count` exceeding `negative_count`."""
    if not (trial_count := positive_count + negative_count):
        return 1.0
    from scipy import stats  # takes a second to import

    return float(stats.binomtest(positive_count, trial_count, alternative="greater").pvalue)
