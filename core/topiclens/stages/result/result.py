"""The result of a run: all that reporters need."""

import html
import tempfile
from collections.abc import Callable
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import attrs
import numpy as np
from scipy import sparse

from topiclens.common.output_directory import OutputFolder
from topiclens.common.wording import joined, word_list
from topiclens.components.kinds import NOTEBOOK_REPORTER, PLOT_REPORTER
from topiclens.errors import TopiclensError, resolve_index
from topiclens.hookspecs import Component
from topiclens.interfaces.findings import CausalCheck, Finding, Trace
from topiclens.interfaces.scored import Scored
from topiclens.interfaces.segmentation import Text
from topiclens.interfaces.values import (
    OTHER_TOPIC,
    Assignment,
    Attributed,
    Counts,
    FailedText,
    Reading,
    Tokens,
    Traits,
    Truth,
)
from topiclens.stages.findings.gate import Gate
from topiclens.stages.predictions.metrics import MetricValue, change
from topiclens.stages.result.local_explanation import LocalExplanation, SideBySide
from topiclens.stages.result.services import ResultServices
from topiclens.stages.topic_statistics.analysis import Analysis
from topiclens.stages.topic_statistics.sections import Differences, Importances, Section

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_MAX_SENTENCE_WORDS = 4
_NO_INDICES = np.empty(0, np.int64)


@attrs.frozen
class Method:
    """A component that a run used, with its `phrase` for a methods paragraph and its `citation`."""

    kind: str
    name: str
    phrase: str
    citation: str

    @classmethod
    def from_component(cls, kind: str, component: Component) -> "Method":
        return cls(kind, component.name, component.phrase or component.name, component.citation)


class _AnalysisMember[T]:
    """Forwards an attribute to `Result.analysis`, and to `get_default` when that is None."""

    def __init__(self, get_default: Callable[[Any], T] | None = None) -> None:
        self._get_default = get_default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, result: "Result | None", owner: type) -> T:
        if result is None or result.analysis:
            return cast(T, getattr(result.analysis, self._name) if result else self)
        if self._get_default is None:
            raise TopiclensError(f"`{self._name}` needs word values, and the run computed none.")
        return self._get_default(result)


def _list_unattributed_models(result: "Result") -> tuple[Attributed, ...]:
    empty = np.empty((0, len(result.labels)))
    return tuple(Attributed(*pair, empty, empty, empty) for pair in result.activations.items())


@attrs.frozen(eq=False, kw_only=True, repr=False)
class Result:
    """All that a run found. It also offers every field and member of its `analysis`.

    With `--attribution none`, `analysis` is None, and those have no text and no section.
    `activations` are by model name. `scored` is None only in a file of release 0.1.0.
    `findings` are ranked: the full sample's, largest first, then each group's. `details` are the
    findings that are not listed. `checks` come from `--causal-check`, and `gate` from
    `--fail-above`. `notes` are sentences for every report, and `run` is the content of `run.toml`.
    `readings` are the word values of texts that reports show, but that are not in the sample.
    """

    labels: tuple[str, ...]
    activations: dict[str, str]
    scored: Scored | None
    analysis: Analysis | None
    counts: Counts
    notes: tuple[str, ...]
    run: dict[str, Any]
    methods: tuple[Method, ...] = ()
    metrics: tuple[MetricValue, ...] = ()
    failures: tuple[FailedText, ...] = ()
    findings: tuple[Finding, ...] = ()
    details: tuple[Finding, ...] = ()
    candidates: tuple[Finding, ...] = ()
    traces: tuple[Trace, ...] = ()
    checks: tuple[CausalCheck, ...] = ()
    gate: Gate | None = None
    readings: tuple[Reading, ...] = ()
    _services: ResultServices = attrs.field(factory=ResultServices)

    models = _AnalysisMember(_list_unattributed_models)
    traits = _AnalysisMember(lambda _: Traits(explains=False))
    rows = _AnalysisMember(lambda _: _NO_INDICES)
    ids = _AnalysisMember[tuple[str, ...] | None](lambda _: None)
    strings = _AnalysisMember[tuple[str, ...]](lambda _: ())
    spans = _AnalysisMember(lambda _: np.empty((0, 2), np.int32))
    tokens = _AnalysisMember(lambda _: Tokens.of([]))
    topics = _AnalysisMember(
        lambda _: Assignment((OTHER_TOPIC,), sparse.csr_array([[1.0]]), _NO_INDICES)
    )
    sections = _AnalysisMember[tuple[Section, ...]](lambda _: ())
    truth = _AnalysisMember[Truth | None](lambda _: None)
    distinct_labels = _AnalysisMember(lambda result: tuple(range(len(result.labels))))
    is_mirrored = _AnalysisMember[bool](lambda _: False)
    view_indices = _AnalysisMember[list[tuple[int, int | None]]](lambda _: [])
    coverage = _AnalysisMember(lambda result: (0.0,) * len(result.activations))
    word_topics = _AnalysisMember(lambda _: sparse.csc_array((0, 1)))
    importances = _AnalysisMember[Importances]()
    differences = _AnalysisMember[Differences]()
    positions = _AnalysisMember[Callable[[int], slice]]()
    text = _AnalysisMember[Callable[[int], Text]]()

    def __repr__(self) -> str:
        names = list(self.activations)
        return f"<Result of {names} on {len(self.rows)} texts, labels {list(self.labels)}>"

    def _repr_html_(self) -> str:
        """Return the HTML report in a sandboxed frame, which isolates it from the notebook."""
        reporter = self._services.resolve_component("reporter", NOTEBOOK_REPORTER).instance
        with tempfile.TemporaryDirectory() as directory:
            reporter.report(self, OutputFolder(Path(directory)))
            page = Path(directory, reporter.files[0]).read_text(encoding="utf-8")
        return (
            '<iframe title="topiclens report" sandbox="allow-scripts" '
            f'style="width:100%;height:760px;border:0" srcdoc="{html.escape(page)}"></iframe>'
        )

    @property
    def pairs(self) -> list[list[int]]:
        return list(map(list, combinations(range(len(self.activations)), 2)))

    def model_place(self, model: str | int) -> int:
        return resolve_index("model", model, list(self.activations))

    def accuracy(self, model: str | int, section: int = 0) -> float | None:
        if self.analysis:
            return self.analysis.accuracy(model, section)
        index = self.model_place(model)
        return change(self.scored, index, index).accuracy_a if self.scored else None

    def table(self, name: str, **options: Any) -> "pd.DataFrame":
        """Return the `table` component `name`, such as `topics`, built with its `options`."""
        component = self._services.resolve_component("table", name, **options)
        with component.wrap_errors():
            return component.instance.build_table(self)

    def sentence(self, finding: Finding) -> str:
        """Return `finding` as a sentence, with its label, its group and its first words."""
        clause, qualifiers = finding.opening, []
        if finding.label is not None and len(self.distinct_labels) > 1:
            qualifiers.append(f"label {self.labels[finding.label]}")
        if finding.section and (group := self.sections[finding.section].group):
            qualifiers.append(f"group {group}")
        if qualifiers:
            clause += f", for {joined(qualifiers)}"
        if finding.words and not finding.members:
            clause += f": {word_list(finding.words[:_MAX_SENTENCE_WORDS])}"
        return f"{clause}. {finding.rest}".strip()

    def find(
        self,
        model: str | int | None = None,
        label: str | int | None = None,
        topic: str | int | None = None,
    ) -> tuple[Finding, ...]:
        """Return the findings about `model`, `label` or `topic`, each a name or an index."""
        matches = list(self.findings)
        if model is not None:
            index = self.model_place(model)
            matches = [
                finding
                for finding in matches
                if finding.pair is None or index in self.pairs[finding.pair]
            ]
        if label is not None:
            index, is_mirrored = resolve_index("label", label, self.labels), self.is_mirrored
            matches = [
                finding for finding in matches if is_mirrored or finding.label in (None, index)
            ]
        if topic is not None:
            index = resolve_index("topic", topic, self.topics.names)
            matches = [finding for finding in matches if finding.topic == index]
        return tuple(matches)

    def plot(self, label: str | int | None = None, top: int = 12) -> "Figure":
        """Plot the `top` topics for `label`: the most different or, for one model, important."""
        index = None if label is None else resolve_index("label", label, self.labels)
        reporter = self._services.resolve_component("reporter", PLOT_REPORTER, top=top).instance
        return cast("Figure", reporter.plot(self, index))

    def reading(self, row: int) -> Reading | None:
        """Return the word values of data `row`, from the sample or from `readings`, or None."""
        if (index := self._sample_indices.get(row)) is None:
            return next((reading for reading in self.readings if reading.row == row), None)
        words = self.positions(index)
        values = np.array([model.values[words] for model in self.models])
        return Reading(row, self.strings[index], self.spans[words], values)

    @cached_property
    def _sample_indices(self) -> dict[int, int]:
        return {row: index for index, row in enumerate(self.rows.tolist())}

    def side_by_side(self, row: int, label: str | int | None = None) -> SideBySide:
        """Return data `row` word by word, for `label`: by default, the one that differs most.

        A row with no word values yet is attributed now, which a result from a file cannot do.
        """
        label_index = None if label is None else resolve_index("label", label, self.labels)
        scored, reading = self.scored, self.reading(row)
        if reading and not scored:
            raise TopiclensError("A result of release 0.1.0 holds no scores. Use `result.local`.")
        if not (reading and scored and row in scored.rows):
            scored, reading = self._attribute_row(row)
        return SideBySide.from_reading(reading, scored, label_index)

    def _attribute_row(self, row: int) -> tuple[Scored, Reading]:
        """Score and attribute data `row` now. Raise if its scores differ from the run's."""
        if self._services.attribute_row is None:
            raise TopiclensError(
                f"Data row {row} has no word values, and this result has no models to ask. Give "
                "its text to topiclens.compare or topiclens.explain."
            )
        scored, reading = self._services.attribute_row(row)
        if self.scored and row in self.scored.rows:
            (index,) = self.scored.places((row,))
            for expected, actual in zip(self.scored.models, scored.models, strict=True):
                if not np.allclose(expected.scores[index], actual.scores[0], rtol=0.01, atol=0.01):
                    raise TopiclensError(f"{actual.name} or the data has changed since the run.")
        return scored, reading

    def local(
        self, row: int = 0, model: str | int | None = None, label: str | int | None = None
    ) -> LocalExplanation:
        """Return sampled data `row` by topic: by default, for the first `model` and top `label`."""
        if (index := self._sample_indices.get(row)) is None:
            raise TopiclensError(
                f"Data row {row} was not attributed with the sample. `result.rows` lists those "
                "that were, and `result.side_by_side` shows any row."
            )
        attributed = self.models[self.model_place(model or 0)]
        top_label = int(attributed.output[index].argmax())
        column = resolve_index("label", top_label if label is None else label, self.labels)
        values = attributed.values[self.positions(index), column]
        topics = values @ self.topics.weights[self.topics.terms[self.positions(index)]]
        base, output = (
            float(attributed.base[index, column]),
            float(attributed.output[index, column]),
        )
        order = np.argsort(-abs(topics), kind="stable")
        return LocalExplanation(
            topics={
                self.topics.names[topic]: float(topics[topic]) for topic in order if topics[topic]
            },
            words=list(zip(self.text(index).words, values.tolist(), strict=True)),
            base=base,
            output=output,
            remainder=output - base - float(topics.sum()),
            model=attributed.name,
            label=self.labels[column],
        )
