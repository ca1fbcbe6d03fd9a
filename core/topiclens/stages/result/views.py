"""A result, one label and pair of models at a time."""

from functools import cached_property

import attrs
import numpy as np

from topiclens.interfaces.findings import Finding
from topiclens.interfaces.values import Ints, Masks
from topiclens.stages.result.result import Result
from topiclens.stages.topic_statistics.views import AnalysisView


@attrs.frozen(eq=False)
class View(AnalysisView):
    """A view of a result. It has every member of `AnalysisView`, and knows the findings too."""

    result: Result  # type: ignore[assignment]  # it forwards every member of `Analysis`
    label: int
    pair: int | None
    section: int = 0

    @cached_property
    def by_topic(self) -> dict[int, Finding]:
        """Its findings about topics, largest first."""
        findings = filter(self.holds, self.result.findings)
        return {finding.topic: finding for finding in findings if finding.topic is not None}

    def holds(self, finding: Finding) -> bool:
        """Return whether `finding` applies to this view. Mirrored labels share their findings."""
        return (
            finding.section == self.section
            and finding.pair in (None, self.pair)
            and (self.result.is_mirrored or finding.label in (None, self.label))
        )

    def findings(self) -> list[int]:
        """Return the topics that have a finding, largest first."""
        return list(self.by_topic)

    def ranking(self) -> Ints:
        """Return the topics with findings, then the rest by difference or else by importance."""
        remaining = self.by_importance(0) if self.pair is None else self.by_difference()
        return np.array(list(dict.fromkeys([*self.findings(), *remaining])), np.int64)

    def reason(self, topic: int) -> str:
        """Return the reason of the finding on `topic`, such as `sign`. The default is `weight`."""
        return self.by_topic[topic].reason if topic in self.by_topic else "weight"

    def lean(self, topic: int) -> int:
        """Return -1 if `topic` differs in weight and model B relies on it more, and else 1."""
        return self._get_difference_sign(topic) if self.reason(topic) == "weight" else 1

    def driving_words(self, topic: int, count: int = 5) -> Ints:
        """Return the `count` words behind the difference in `topic`, or one model's top words."""
        return self.words_behind(topic, self.reason(topic) != "weight", count)

    def examples(self, topic: int, count: int = 3) -> Ints:
        """Return the sample indices of the `count` best examples of `topic` or its difference."""
        return self.texts_behind(topic, self.reason(topic) != "weight", count)

    @cached_property
    def word_findings(self) -> Masks:
        """The mask of `of.words.words` that differ significantly."""
        details = filter(self.holds, self.result.details)
        words = {word for detail in details if detail.kind == "word" for word in detail.words}
        return np.array([word in words for word in self.spelt(self.of.words.words)], bool)

    def different_words(self, count: int) -> Ints:
        """Return the indices in `of.words` of the `count` most different words, in any topic."""
        differences = abs(self.of.words.difference.value[self.pair, self.label])
        order = np.lexsort((-differences, ~self.word_findings))[:count]
        return order[differences[order] > 1e-6]


def views(result: Result) -> list[View]:
    """Return every view of `result`, the full sample's first."""
    return [
        View(result, label, pair, section)
        for section in range(len(result.sections))
        for label, pair in result.view_indices
    ]
