"""One document's evidence, formatted for the terminal and the figures."""

from collections.abc import Sequence

import attrs
import numpy as np

from topiclens import Floats, printable
from topiclens_plugins.topics.common.function_words import UNINFORMATIVE_WORDS

POOLED_TERM = "(small words)"


@attrs.frozen(eq=False, kw_only=True)
class DocumentEvidence:
    """The evidence in one document for `label` against `contrast_label`.

    `weights` and `theta` have one entry per topic, and `scores` one per entry of `terms`.
    """

    row: int
    content: str
    truth: str
    probabilities: dict[str, float]
    label: str
    contrast_label: str
    weights: Floats
    theta: Floats
    terms: Sequence[str]
    scores: Floats

    @property
    def prediction(self) -> str:
        return max(self.probabilities, key=self.probabilities.__getitem__)

    @property
    def topic_contributions(self) -> Floats:
        """Each topic's contribution to the log-odds of `label` against `contrast_label`."""
        return self.theta * self.weights

    def pool_function_words(self) -> DocumentEvidence:
        """Return a copy with function words summed into one term, so they take one rank."""
        is_function_word = np.array([term in UNINFORMATIVE_WORDS for term in self.terms], bool)
        if not is_function_word.any():
            return self
        terms = [term for term in self.terms if term not in UNINFORMATIVE_WORDS]
        scores = np.append(self.scores[~is_function_word], self.scores[is_function_word].sum())
        return attrs.evolve(self, terms=[*terms, POOLED_TERM], scores=scores)

    def get_top_terms(self, sign: int, count: int) -> list[tuple[str, float]]:
        """Return the top `count` terms: for `label` if `sign` is 1, for `contrast_label` if -1."""
        order = np.argsort(-sign * self.scores, kind="stable")[:count]
        return [
            (self.terms[index], self.scores[index])
            for index in order
            if sign * self.scores[index] > 0
        ]

    def format_heading(self) -> str:
        labels = dict.fromkeys([self.prediction, self.label, self.contrast_label])
        predicted, *alternatives = (
            f"{label} ({self.probabilities[label]:.0%})" for label in labels
        )
        suffix = f" The truth is {self.truth}." if self.truth else ""
        return f"Row {self.row}: predicted {predicted}, over {' and '.join(alternatives)}.{suffix}"

    def format_excerpt(self, max_length: int) -> str:
        text = printable(" ".join(self.content.split()))
        return f"“{text}”" if len(text) <= max_length else f"“{text[: max_length - 1]}…”"
