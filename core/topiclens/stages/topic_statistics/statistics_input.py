"""The input of the topic statistics."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations, pairwise

import attrs
import numpy as np

from topiclens.interfaces.values import Assignment, Chunk, Floats, Ints, Layout, Masks, Tokens

_CHUNK_TEXTS = 20_000
Pair = tuple[int, int]


@attrs.frozen(eq=False, kw_only=True)
class StatisticsInput:
    """Each model instance's `values` (word positions by labels) and `predicted` (texts by labels).

    The named models come first. `parent_model_indices` has the model that each instance is, or is a
    retrain of. Texts with the same id in `clusters` are resampled as one.
    """

    values: tuple[Floats, ...]
    predicted: tuple[Masks | None, ...]
    parent_model_indices: tuple[int, ...]
    tokens: Tokens
    topics: Assignment
    clusters: Ints

    @property
    def models(self) -> int:
        return max(self.parent_model_indices) + 1

    @property
    def labels(self) -> int:
        return int(self.values[0].shape[1])

    @property
    def cluster_count(self) -> int:
        return len(np.unique(self.clusters))

    @property
    def pairs(self) -> list[Pair]:
        return list(combinations(range(self.models), 2))

    @cached_property
    def layout(self) -> Layout:
        return Layout(len(self.tokens), len(self.tokens.vocabulary), self.topics.weights)

    def retrains(self, pair: Pair) -> list[list[Pair]]:
        """Return, for each model of `pair` that has retrains, the pairs of its instances."""
        sides = (
            [i for i, parent in enumerate(self.parent_model_indices) if parent == model]
            for model in pair
        )
        return [list(combinations(side, 2)) for side in sides if len(side) > 1]

    def chunks(self, values: Floats) -> Iterator[Chunk]:
        tokens = self.tokens
        for first, last in pairwise([*range(0, len(tokens), _CHUNK_TEXTS), len(tokens)]):
            positions = slice(tokens.offsets[first], tokens.offsets[last])
            text_indices = np.arange(first, last).repeat(np.diff(tokens.offsets[first : last + 1]))
            yield Chunk(
                text_indices, tokens.ids[positions], self.topics.terms[positions], values[positions]
            )

    def take(self, texts: Ints) -> StatisticsInput:
        """Return the subset at the indices `texts`, in the same vocabulary."""
        positions, offsets = self.tokens.positions(texts)
        return attrs.evolve(
            self,
            values=tuple(array[positions] for array in self.values),
            predicted=tuple(None if array is None else array[texts] for array in self.predicted),
            tokens=Tokens(self.tokens.vocabulary, self.tokens.ids[positions], offsets),
            topics=attrs.evolve(self.topics, terms=self.topics.terms[positions]),
            clusters=self.clusters[texts],
        )


def are_labels_mirrored(values: Sequence[Floats]) -> bool:
    """Return whether all `values` have two complementary labels, which count as one test."""
    return all(
        array.shape[1] == 2 and abs(array.sum(axis=1)).sum() <= 2e-2 * abs(array[:, 1]).sum()
        for array in values
    )
