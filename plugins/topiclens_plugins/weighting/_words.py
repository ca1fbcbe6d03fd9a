"""Topic scores from global word importances (TopEx Eq. 1 and 3)."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from topiclens import Chunk, Floats, Layout

_MAX_BLOCK_SIZE = 20_000_000


class WordScorer:
    """Scores topics from units, which are (word, term) pairs.

    A term is a row of the memberships. A word inside a phrase has the phrase's term.
    """

    def __init__(self, chunks: Iterable[Chunk], layout: Layout, *, divide_by_count: bool) -> None:
        term_count, text_lengths = layout.memberships.shape[0], np.zeros(layout.texts, np.int64)
        chunk_pairs, chunk_values = [], []
        for chunk in chunks:
            pairs, pair_indices = np.unique(
                chunk.words * term_count + chunk.terms, return_inverse=True
            )
            chunk_pairs.append((pairs, pair_indices.astype(np.int32)))
            chunk_values.append(chunk.values)
            text_lengths += np.bincount(chunk.texts, minlength=layout.texts)
        pairs = np.unique(np.concatenate([local_pairs for local_pairs, _ in chunk_pairs]))
        units = np.concatenate(
            [
                np.searchsorted(pairs, local_pairs).astype(np.int32)[indices]
                for local_pairs, indices in chunk_pairs
            ]
        )
        offsets = np.append(0, np.cumsum(text_lengths)).astype(np.int32)

        def build_unit_matrix(position_values: Floats) -> sparse.csc_array:
            """Return `position_values` as (units, texts). Positions are already ordered by text."""
            return sparse.csc_array((position_values, units, offsets), (len(pairs), layout.texts))

        self._absolute_sums = [
            build_unit_matrix(np.concatenate([abs(values[:, label]) for values in chunk_values]))
            for label in range(chunk_values[0].shape[1])
        ]
        self._unit_counts = build_unit_matrix(np.ones(len(units))) if divide_by_count else None
        self._word_unit_matrix = sparse.csr_array(
            (np.ones(len(pairs)), (pairs // term_count, np.arange(len(pairs)))),
            (layout.words, len(pairs)),
        )
        self._memberships = layout.matrix[pairs % term_count]

    def _compute_unit_importances(self, weights: Floats) -> Iterable[Floats]:
        """Return an array (units, rows) for each label, given `weights` (rows, texts).

        A word with zero total weight counts as absent.
        """
        weight_columns, scale = np.ascontiguousarray(weights.T), np.ones(1)
        if self._unit_counts is not None:  # C(w), Eq. 4
            counts = self._word_unit_matrix.T @ (
                self._word_unit_matrix @ (self._unit_counts @ weight_columns)
            )
            scale = np.divide(1, counts, out=np.zeros_like(counts), where=counts > 0)
        return (sums @ weight_columns * scale for sums in self._absolute_sums)

    def topics(self, weights: Floats) -> Floats:
        block_count = 1 + len(weights) * self._word_unit_matrix.shape[1] // _MAX_BLOCK_SIZE
        scores = [
            [
                importances.T @ self._memberships
                for importances in self._compute_unit_importances(block)
            ]
            for block in np.array_split(weights, min(block_count, len(weights)))
        ]
        return np.concatenate(scores, axis=1).swapaxes(0, 1)

    def words(self) -> Floats:
        uniform_weights = np.ones((1, self._absolute_sums[0].shape[1]))
        return np.array(
            [
                self._word_unit_matrix @ importances[:, 0]
                for importances in self._compute_unit_importances(uniform_weights)
            ]
        )
