"""The word values and topic statistics of a run, before any detector reads them."""

from functools import cached_property
from itertools import combinations

import attrs
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from topiclens.errors import resolve_index
from topiclens.interfaces.scored import Scored, compute_accuracy, find_correct
from topiclens.interfaces.segmentation import Text
from topiclens.interfaces.values import Assignment, Attributed, Ints, Tokens, Traits, Truth
from topiclens.stages.topic_statistics.sections import Differences, Importances, Section
from topiclens.stages.topic_statistics.statistics_input import are_labels_mirrored


@attrs.frozen(eq=False, kw_only=True, repr=False)
class Analysis:
    """The texts that were explained, each model's values, and their statistics.

    Texts are in sample order, and known by their index in it; `rows` are their 0-based data rows.
    The first section is for the full sample, and each later one for a group. `scored` has the
    scores of many more texts; only a result that release 0.1.0 saved has none.
    """

    labels: tuple[str, ...]
    models: tuple[Attributed, ...]
    traits: Traits
    rows: Ints
    ids: tuple[str, ...] | None
    strings: tuple[str, ...]
    spans: NDArray[np.int32]
    tokens: Tokens
    topics: Assignment
    sections: tuple[Section, ...]
    truth: Truth | None = None
    scored: Scored | None = None

    @property
    def importances(self) -> Importances:
        """The importances of the full sample."""
        return self.sections[0].importances

    @property
    def differences(self) -> Differences:
        """The differences of the full sample."""
        return self.sections[0].differences

    @property
    def pairs(self) -> list[list[int]]:
        """Each pair of models, as indices into `models`."""
        return list(map(list, combinations(range(len(self.models)), 2)))

    @cached_property
    def distinct_labels(self) -> tuple[int, ...]:
        """The labels to report: of two that mirror each other, only the second."""
        is_mirrored = are_labels_mirrored([model.values for model in self.models])
        return (1,) if is_mirrored else tuple(range(len(self.labels)))

    @cached_property
    def view_indices(self) -> list[tuple[int, int | None]]:
        pairs: list[int | None] = [*range(len(self.pairs))] or [None]
        return [(label, pair) for label in self.distinct_labels for pair in pairs]

    @property
    def is_mirrored(self) -> bool:
        """Whether there are two labels, and one's values are the opposite of the other's."""
        return len(self.distinct_labels) < len(self.labels)

    def model_place(self, model: str | int) -> int:
        """Return the index of `model`, a name or an index."""
        return resolve_index("model", model, [attributed.name for attributed in self.models])

    def accuracy(self, model: str | int, section: int = 0) -> float | None:
        """Return the exact-match accuracy of `model` on the labelled texts of `section`."""
        predicted = self.models[self.model_place(model)].predicted
        if self.truth is None or predicted is None:
            return None
        indices = self.sections[section].texts
        is_correct = find_correct(predicted, self.truth)
        return compute_accuracy(is_correct[indices], self.truth.known[indices])

    @cached_property
    def coverage(self) -> tuple[float, ...]:
        """For each model, the fraction of its absolute word values that lies in any topic."""
        is_covered = self.topics.terms < self.topics.weights.shape[0] - 1
        sizes = (abs(model.values).sum(axis=1) for model in self.models)
        return tuple(float(size @ is_covered / (size.sum() or 1)) for size in sizes)

    def positions(self, index: int) -> slice:
        """Return the word positions of the text at `index` in the sample."""
        return slice(*self.tokens.offsets[index : index + 2])

    def text(self, index: int) -> Text:
        """Return the text at `index` in the sample."""
        return Text(self.strings[index], self.spans[self.positions(index)].astype(np.int64))

    @cached_property
    def word_topics(self) -> sparse.csc_array:
        """P(topic given word), averaged over each word's occurrences: words by topics."""
        words = self.tokens.ids
        shape = (len(self.tokens.vocabulary), self.topics.weights.shape[0])
        term_fractions = sparse.csr_array(
            (1 / self.tokens.counts[words], (words, self.topics.terms)), shape
        )
        return sparse.csc_array(term_fractions @ self.topics.weights)
