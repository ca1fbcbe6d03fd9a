"""Completes a result of an earlier format with what the core now derives: ids and metrics."""

import attrs

from topiclens.components.kinds import KINDS
from topiclens.components.registry import Registry
from topiclens.components.resolution import resolve_components
from topiclens.hookspecs import Component
from topiclens.stages.findings.checks import FindingScope
from topiclens.stages.predictions.metrics import compute_metrics
from topiclens.stages.result.result import Method, Result


def complete_result(result: Result, registry: Registry) -> Result:
    """Return `result` with finding ids, and with the metrics and methods of `registry`."""
    groups = [section.group for section in result.sections] or [None]
    scope = FindingScope(list(result.activations), result.labels, (), result.topics.names, groups)
    identify = scope.identify_finding
    findings, details = tuple(map(identify, result.findings)), tuple(map(identify, result.details))
    id_by_reason = {f"{finding.opening}.": finding.id for finding in (*details, *findings)}
    metrics = resolve_components("metric", KINDS["metric"].default_specs, None, registry)
    components = {(entry.kind, entry.component.name): entry.component for entry in registry.entries}
    keys = [(kind, result.run[kind]["use"]) for kind in ("attribution", "topics", "weighting")]
    used = [(key[0], components.get(key, Component(name=key[1], target=""))) for key in keys]
    return attrs.evolve(
        result,
        findings=findings,
        details=details,
        candidates=tuple(map(identify, result.candidates)),
        checks=tuple(attrs.evolve(x, finding=identify(x.finding)) for x in result.checks),
        gate=(gate := result.gate) and attrs.evolve(gate, finding_id=id_by_reason.get(gate.reason)),
        metrics=tuple(compute_metrics(result.scored, metrics)) if result.scored else (),
        methods=result.methods or tuple(Method.from_component(*pair) for pair in used),
    )
