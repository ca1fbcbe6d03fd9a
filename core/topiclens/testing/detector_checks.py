"""Checks for detectors."""

import json
from collections.abc import Sequence
from typing import Any

from topiclens import api
from topiclens.output.result_file import result_document
from topiclens.stages.result.result import Result
from topiclens.testing.material import AWKWARD, TEXTS, LinearModel, Themes
from topiclens.testing.subject import Subject, register_check, require

_MODELS = {"first": LinearModel(), "second": LinearModel(power=5)}


def _run_grid(subject: Subject, models: Any = _MODELS, data: Any = TEXTS, **options: Any) -> Result:
    options = {"detector": subject.component, "cache": subject.directory / "store"} | options
    (result,) = api.grid(data, models, topics=Themes(), **options).results.values()
    return result


def _serialize(result: Result, keys: Sequence[str]) -> str:
    document = result_document(result)["result"]
    return json.dumps([document[key] for key in keys])


@register_check("detector", "shapes")
def check_shapes(subject: Subject) -> None:
    """Check `subject`: the `Detection` has valid findings, with and without groups and a gate."""
    _run_grid(subject)
    data = {"text": list(TEXTS), "half": ["a", "b"] * (len(TEXTS) // 2)}
    _run_grid(subject, data=data, group_column="half", fail_above=0.02).table("findings")


@register_check("detector", "one_model")
def check_single_model(subject: Subject) -> None:
    """Check `subject`: the detector accepts a run with one model."""
    _run_grid(subject, {"only": LinearModel()})


@register_check("detector", "awkward_text")
def check_edge_case_texts(subject: Subject) -> None:
    """Check `subject`: it accepts emoji, other scripts, markup, and a sample of one text."""
    _run_grid(subject, data=[*TEXTS, *AWKWARD])
    _run_grid(subject, data=TEXTS[:1])


@register_check("detector", "same_models")
def check_identical_models(subject: Subject) -> None:
    """Check `subject`: the detector finds no difference between identical models."""
    result = _run_grid(subject, {"first": LinearModel(), "second": LinearModel()})
    findings = [*result.findings, *result.details]
    effects = [finding.effect for finding in findings if finding.pair is not None]
    require(not any(effects), "a model differs from itself")


@register_check("detector", "repeatable")
def check_determinism(subject: Subject) -> None:
    """Check `subject`: equal seeds give equal findings."""
    keys = ["findings", "details"]
    first, second = (_serialize(_run_grid(subject), keys) for _ in range(2))
    require(first == second, "two runs differ: draw from request.seed")


@register_check("detector", "inputs_unchanged")
def check_inputs_unchanged(subject: Subject) -> None:
    """Check `subject`: `detect` does not modify the analysis, which the next detector reads."""
    keys = ["models", "rows", "tokens", "topics", "sections"]
    expected = _serialize(_run_grid(subject, detector=[]), keys)
    require(_serialize(_run_grid(subject), keys) == expected, "detect changed the analysis")
