"""The records that detectors return, which the core corrects, ranks and saves."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, SupportsInt

import attrs
import numpy as np

from topiclens.interfaces.values import Floats


def _to_optional_int(value: SupportsInt | None) -> int | None:
    return None if value is None else int(value)


def _to_int_tuple(values: Iterable[SupportsInt]) -> tuple[int, ...]:
    return tuple(map(int, values))


def _to_str_tuple(values: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(str, values))


def _convert_scalars(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: np.asarray(value).tolist() for name, value in values.items()}


def _end_sentence(text: str) -> str:
    return text and f"{text.removesuffix('.')}."


@attrs.frozen(kw_only=True, repr=False)
class Finding:
    """A difference or a fault that a reader should act on.

    - `kind` says what it is about: by default `topic` with a topic, `words` with members, `about`
      for a detail, and else the detector's name. `values` has the JSON values behind its sentence.
    - `sentence` states it in one clause, to which reports add the label, the group and the `words`.
      `rest` has any further sentences. Neither they nor `values` may quote a text.
    - `texts` are the data rows of a few examples, from `analysis.rows`.
    - A slice has the data rows of all its scored texts as `members`. Each contains one of the
      `words`, or with `needs_all` every one. Its sentence names the words itself.
    - `harm`, such as the fraction of all texts that it breaks, ranks it instead of its effect.
    - `effect` is its size in its `unit`, never negative. `low` and `high` are its 95% interval.
    - With a `p`, it is retained only if it is significant at a false discovery rate of 5%.
    - The gate fails if `low` is above the threshold, and cannot pass if `high` is. `is_gated` false
      excludes it from the gate, and `threshold` overrides the gate's.
    - `pair`, `label` and `topic` are indices into `analysis.pairs`, `analysis.labels` and
      `analysis.topics.names`, or None. With a topic, give the label and pair of a view. With no
      topic, `about` names the subject in a word or two.
    - `reason` names the type of difference, by default the detector's name. `leans` is the name of
      the model that relies more on the subject, if one does.
    - `level` is `main` (listed first, largest first), `minor` (listed next) or `detail` (not
      listed). A detail of kind `word` or `predictions` is flagged in the table of words or of
      distances.

    The core sets `id` (a digest of its kind, models, label, group and subject, so the same in the
    next run), `section`, `detector`, `q` (the corrected p) and `also`. Findings about one topic in
    one view are merged into the earliest detector's, with the other reasons in its `also`.
    """

    sentence: str
    rest: str = attrs.field(default="", converter=_end_sentence)
    effect: float = attrs.field(converter=float)
    low: float = attrs.field(converter=float)
    high: float = attrs.field(converter=float)
    unit: str = ""
    p: float | None = attrs.field(default=None, converter=attrs.converters.optional(float))
    pair: int | None = attrs.field(default=None, converter=_to_optional_int)
    label: int | None = attrs.field(default=None, converter=_to_optional_int)
    topic: int | None = attrs.field(default=None, converter=_to_optional_int)
    kind: str = ""
    values: dict[str, Any] = attrs.field(factory=dict, converter=_convert_scalars, hash=False)
    about: str = ""
    reason: str = ""
    leans: str = ""
    words: tuple[str, ...] = attrs.field(default=(), converter=_to_str_tuple)
    texts: tuple[int, ...] = attrs.field(default=(), converter=_to_int_tuple)
    members: tuple[int, ...] = attrs.field(default=(), converter=_to_int_tuple)
    needs_all: bool = False
    harm: float | None = attrs.field(default=None, converter=attrs.converters.optional(float))
    threshold: float | None = None
    level: Literal["main", "minor", "detail"] = "main"
    is_gated: bool = True
    id: str = ""
    section: int = 0
    detector: str = ""
    q: float | None = None
    also: tuple[str, ...] = ()

    def __str__(self) -> str:
        words = "" if self.members or not self.words else f": {', '.join(self.words[:4])}"
        return f"{self.opening}{words}. {self.rest}".strip()

    def __repr__(self) -> str:
        return f"<Finding {str(self)!r}>"

    @property
    def opening(self) -> str:
        """Its `sentence`, with no full stop."""
        return self.sentence.removesuffix(".")

    @property
    def rank(self) -> float:
        return self.effect if self.harm is None else self.harm


@attrs.frozen(eq=False)
class Detection:
    """A detector's output for one section.

    `findings` are those large enough to act on. `tests` has the p of every test made, the findings'
    included, for the multiple-test correction. Omit it if there were no other tests.

    `bound` is the largest effect that the data cannot rule out. The gate cannot pass if that is
    above its threshold, or if there are any `doubts`: sentences that give the reason.

    `candidates` are slices that were tested and are not findings. Only their table shows them.
    """

    findings: Sequence[Finding] = ()
    tests: Floats | Sequence[float] | None = None
    bound: float = 0.0
    doubts: Sequence[str] = ()
    candidates: Sequence[Finding] = ()


@attrs.frozen(kw_only=True)
class CausalCheck:
    """Each model's score shift when a finding's words are deleted, and when as many others are.

    `texts` counts the texts used. `topic_moves` and `other_moves` have each model's mean change in
    score. A model's extra shift is the first minus the second, over its mean sum of absolute values
    for a text. `excess` is model A's minus model B's, between `low` and `high` at 95%.
    """

    finding: Finding
    sentence: str
    texts: int
    topic_moves: tuple[float, float]
    other_moves: tuple[float, float]
    excess: float
    low: float
    high: float
    is_confirmed: bool


@attrs.frozen(kw_only=True)
class Trace:
    """The number of a model's `total` training `texts` that contain `words`, and their `labels`.

    `usual` has each label's fraction of all its training texts. `rows` are data rows to inspect:
    those that another model's data labels differently, then those of the most enriched label.
    """

    words: tuple[str, ...]
    needs_all: bool
    model: str
    texts: int
    total: int
    labels: dict[str, int]
    usual: dict[str, float]
    rows: tuple[int, ...]


TrainingIndex = Callable[[Sequence[Finding]], Iterable[Trace]]
