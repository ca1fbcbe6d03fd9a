"""The synthetic texts, model and topics that the checks use."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import attrs
import numpy as np

from topiclens.common.digests import digest
from topiclens.interfaces.segmentation import segment, word_keys
from topiclens.interfaces.values import Activation, Fingerprint, Floats, Item, Topics
from topiclens.stages.topic_statistics.fitting import TopicRequest

LABELS = ("bad", "good")
# Each word's contribution: added to the score of `good`, and subtracted from that of `bad`.
WEIGHTS = {"tasty": 0.9, "kind": 0.6, "cosy": 0.4, "stale": -0.8, "rude": -0.7, "noisy": -0.5}
THEMES = {
    "food": "tasty stale soup bread salad pasta steak fries cake rice fish cheese",
    "service": "kind rude waiter staff host manager bill order tip booking chef server",
    "room": "cosy noisy table chair music window light patio floor wall door garden",
}
AWKWARD = (
    "?!...",
    "tasty 😀👍🏽 :) ❤️",
    'I don’t think it’s “rude”, or "stale"',
    "Café naïve, cafe\u0301",
    "这家餐厅很好吃。الطعام لذيذ",
    "first line\nsecond\n\nthird",
    "kind " + "x" * 2000,
    "</script> =1+1 %_& $x$ | [red] \x1b[2J [SEP] <mask>",
)


def _generate_text(index: int) -> str:
    words = list(THEMES.values())[index % 3].split()
    first, *remaining = np.random.default_rng(index).permutation(words[2:])[: 2 + index % 4]
    return f"The {first} was {words[index // 3 % 2]}, like the {' and '.join(remaining)}."


TEXTS = tuple(map(_generate_text, range(90)))


def build_items(*, edge_cases: bool = False) -> list[Item]:
    """Return items whose rows index `TEXTS + AWKWARD`: from `AWKWARD` if `edge_cases` is true."""
    rows = range(len(TEXTS), len(TEXTS) + len(AWKWARD)) if edge_cases else range(6)
    return [Item(segment((TEXTS + AWKWARD)[row]), row, row) for row in rows]


@attrs.frozen(kw_only=True)
class Example:
    """The `options` that a component is checked with, and for a corpus the `texts` in its source.
    An attribution that cannot explain `LinearModel` supplies a `model` with `LABELS` and `WEIGHTS`.
    """

    options: Mapping[str, Any] = attrs.field(factory=dict)
    model: Any = None
    texts: Sequence[str] | None = None


@attrs.frozen(kw_only=True)
class LinearModel:
    """Scores that are sums of `WEIGHTS`, each raised to a `power`. It is its own predictor."""

    labels: ClassVar[Sequence[str]] = LABELS
    activation: ClassVar[Activation] = "none"

    power: int = attrs.field(default=1, metadata={"help": "an odd number"})

    @property
    def fingerprint(self) -> Fingerprint:
        return Fingerprint(digest(self.power), conclusive=True)

    def load(self, device: str) -> LinearModel:
        return self

    def fits(self, text: str) -> bool:
        return True

    def predict(self, texts: list[str]) -> Floats:
        documents = map(word_keys, texts)
        sums = [sum(WEIGHTS.get(word, 0) ** self.power for word in words) for words in documents]
        return np.outer(sums, [-1.0, 1.0])


@attrs.frozen(kw_only=True)
class Themes:
    """A topic source with `THEMES` as its topics, named `names`."""

    names: tuple[str, ...] = tuple(THEMES)

    def fit(self, request: TopicRequest) -> Topics:
        word_lists = [words.split() for words in THEMES.values()]
        weights = np.eye(len(word_lists)).repeat(list(map(len, word_lists)), axis=0)
        return Topics(self.names, [word for words in word_lists for word in words], weights)
