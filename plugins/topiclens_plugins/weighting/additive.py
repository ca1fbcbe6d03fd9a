"""The `additive` weighting."""

from collections.abc import Iterable

import attrs
import numpy as np
from scipy import sparse

from topiclens import Chunk, Floats, Layout


@attrs.frozen(kw_only=True)
class Additive:
    """Signed values are summed by topic in each text before any absolute value (TopEx Eq. 5-7)."""

    def prepare(self, chunks: Iterable[Chunk], layout: Layout) -> TextScorer:
        return TextScorer(chunks, layout)


class TextScorer:
    def __init__(self, chunks: Iterable[Chunk], layout: Layout) -> None:
        memberships = layout.matrix
        self._chunk_scores: list[tuple[slice, list[sparse.csr_array | Floats]]] = []
        word_importances = []
        for chunk in filter(lambda chunk: len(chunk.texts), chunks):
            text_slice = slice(chunk.texts[0], chunk.texts[-1] + 1)
            local_scores = [
                abs(sums @ memberships)
                for sums in _sum_by_text(chunk, chunk.terms, memberships.shape[0])
            ]
            self._chunk_scores.append((text_slice, local_scores))
            word_importances.append(
                [abs(sums).sum(axis=0) for sums in _sum_by_text(chunk, chunk.words, layout.words)]
            )
        self._word_importances: Floats = np.sum(word_importances, axis=0)

    def topics(self, weights: Floats) -> Floats:
        weighted_scores = [
            [weights[:, text_slice] @ label_scores for label_scores in local_scores]
            for text_slice, local_scores in self._chunk_scores
        ]
        scores: Floats = np.sum(weighted_scores, axis=0).swapaxes(0, 1)
        return scores

    def words(self) -> Floats:
        return self._word_importances


def _sum_by_text(chunk: Chunk, columns: object, column_count: int) -> list[sparse.csr_array]:
    """Return, for each label, the signed values of `chunk` summed by text and `columns` (Eq. 5)."""
    rows = chunk.texts - chunk.texts[0]
    return [
        sparse.csr_array((label_values, (rows, columns)), (rows[-1] + 1, column_count))
        for label_values in chunk.values.T
    ]
