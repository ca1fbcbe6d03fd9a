"""Checks for the kinds that have one method, each of which runs the component in a comparison."""

from typing import Any

import numpy as np

from topiclens import api
from topiclens.models.loaded_model import LoadedModel
from topiclens.pipeline.cost import CostRequest
from topiclens.stages.result.result import Result
from topiclens.testing.material import LABELS, TEXTS, LinearModel, Themes
from topiclens.testing.subject import Subject, register_check, require

_DATA = {"text": list(TEXTS), "label": [LABELS[index % 2] for index in range(len(TEXTS))]}


def _compare_models(subject: Subject, **options: Any) -> Result:
    models = {"first": LinearModel(), "second": LinearModel(power=5)}
    options |= {"truth_column": "label", "cache": subject.directory / "store"}
    return api.compare(_DATA, models, topics=Themes(), **options)


@register_check("truth", "label_names")
def check_label_names(subject: Subject) -> None:
    """Check `subject`: a column of label names gives each text exactly that label."""
    scored = _compare_models(subject, truth_reader=subject.component, attribution="none").scored
    assert scored is not None
    actual = list(map(scored.true, range(len(scored.rows))))
    require(actual == [_DATA["label"][row] for row in scored.rows], "a text has another label")


@register_check("meter", "free_run")
def check_free_run(subject: Subject) -> None:
    """Check `subject`: a run which needs no calls is accepted, with a message."""
    request = CostRequest(LoadedModel("model", LinearModel()), 1, 1, 0, [])
    require(subject.component.check_cost(request), "it returned no message")


@register_check("metric", "intervals")
def check_intervals(subject: Subject) -> None:
    """Check `subject`: each value is finite, not negative, and inside its interval."""
    for row in _compare_models(subject, metric=subject.component, attribution="none").metrics:
        value, low, high = row.value
        require(0 <= low <= value <= high < np.inf, f"the value and its bounds are {row.value}")


@register_check("tracer", "rows")
def check_trace_rows(subject: Subject) -> None:
    """Check `subject`: each trace names a model that has training data, and rows of that data."""
    result = _compare_models(subject, tracer=subject.component, training_data={"first": _DATA})
    for trace in result.traces:
        require(trace.model == "first", f"{trace.model!r} has no training data")
        require(set(trace.rows) <= set(range(len(TEXTS))), "a row is not in the training data")


@register_check("table", "repeatable")
def check_table_determinism(subject: Subject) -> None:
    """Check `subject`: two calls return equal data frames, with named columns."""
    result = _compare_models(subject)
    first, second = (subject.component.build_table(result) for _ in range(2))
    require(all(isinstance(name, str) for name in first.columns), "a column has no name")
    require(first.equals(second), "two calls return different tables")
