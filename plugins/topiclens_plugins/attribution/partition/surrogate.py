"""A surrogate for the model on one text, fitted to the coalitions that the model has scored."""

import numpy as np
from scipy import linalg, special

from topiclens import Floats, Masks

_NOISE_VARIANCE = 1e-3  # relative: covers rounding, and masks that the kernel barely distinguishes
_SHARED_WORD_WEIGHT = 2  # added to every intersection and union, so that short variants are similar
_DOMINANT_VALUE_RATIO = 5  # of a word's absolute value to the mean over all words
_PROBABILITY_EPSILON = 1e-7  # the resolution of float32 near 1


class Surrogate:
    """A Gaussian process on scores, or on the log-odds of probabilities.

    The similarity of two masks grows with their weighted Jaccard index, in which a word with a
    larger current value has more weight.
    """

    def __init__(self, masks: Masks, scores: Floats, values: Floats) -> None:
        self._scores = scores
        self._are_probabilities = are_probabilities = scores.min() >= 0 and scores.max() <= 1
        self._sum_to_one = are_probabilities and np.allclose(scores.sum(axis=1), 1)
        self._rows_by_key = {key: row for row, key in enumerate(_pack_masks(masks))}
        self._weights = _compute_word_weights(values)
        self._weighted_train_masks = masks * self._weights

        covariance = self._compute_similarity(masks).astype(float)
        covariance[np.diag_indices(len(masks))] += _NOISE_VARIANCE
        cholesky_factor = linalg.cholesky(
            covariance.T, lower=True, overwrite_a=True, check_finite=False
        )
        self._whitener, _ = linalg.lapack.strtri(cholesky_factor, lower=True)
        targets = (
            special.logit(scores.clip(_PROBABILITY_EPSILON, 1 - _PROBABILITY_EPSILON))
            if are_probabilities
            else scores
        )
        self._mean = targets.mean(axis=0)
        self._whitened = self._whitener @ (targets - self._mean).astype(np.float32)
        self._scale = np.sqrt((self._whitened**2).mean(axis=0))

    def predict(self, masks: Masks) -> tuple[Floats, Floats]:
        """Return the scores for `masks`, and their standard errors summed over labels.

        The error is 0 for a mask that the model has scored.
        """
        rows = np.array([self._rows_by_key.get(key, -1) for key in _pack_masks(masks)])
        scores, errors = self._scores[rows], np.zeros(len(masks))
        if (is_unscored := rows < 0).any():
            scores[is_unscored], errors[is_unscored] = self._predict_unscored(masks[is_unscored])
        return scores, errors

    def _predict_unscored(self, masks: Masks) -> tuple[Floats, Floats]:
        similarity = self._compute_similarity(masks).T
        whitened = linalg.blas.strmm(1, self._whitener, similarity, lower=True, overwrite_b=True).T
        residual_variance = 1 - np.einsum("ij,ij->i", whitened, whitened)
        scores = self._mean + whitened @ self._whitened
        errors = np.sqrt(residual_variance.clip(min=0) + _NOISE_VARIANCE)[:, None] * self._scale
        if self._are_probabilities:
            high, low = (special.expit(scores + sign * errors) for sign in (1, -1))
            scores, errors = special.expit(scores), (high - low) / 2
        if self._sum_to_one:
            scores /= scores.sum(axis=1, keepdims=True)
        return scores, errors.sum(axis=1)

    def _compute_similarity(self, masks: Masks) -> Floats:
        """Return 1 / (2 - Jaccard index), of shape (len(`masks`), training masks)."""
        float_masks = masks.astype(np.float32)
        intersection = float_masks @ self._weighted_train_masks.T
        union = (float_masks @ self._weights + _SHARED_WORD_WEIGHT)[
            :, None
        ] + self._weighted_train_masks.sum(axis=1)
        # In place, since these operations take much of the run time.
        union -= intersection
        intersection += _SHARED_WORD_WEIGHT
        intersection /= union
        np.subtract(2, intersection, out=intersection)
        similarity: Floats = np.reciprocal(intersection, out=intersection)
        return similarity


def _compute_word_weights(values: Floats) -> Floats:
    magnitudes = abs(values).sum(axis=1)
    magnitudes = magnitudes / (magnitudes.mean() or 1)
    # A word that determines the score must outweigh all the other words, even in a long text.
    weights = np.sqrt(magnitudes + 0.1) + (magnitudes - _DOMINANT_VALUE_RATIO).clip(min=0) ** 2
    return np.asarray(weights / weights.mean(), np.float32)


def _pack_masks(masks: Masks) -> list[bytes]:
    packed = np.packbits(masks, axis=1)
    keys: list[bytes] = packed.view(f"V{packed.shape[1]}").ravel().tolist()
    return keys
