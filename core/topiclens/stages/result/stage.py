"""The last stage: assembles the values of the earlier stages into a `Result`."""

import attrs
import numpy as np

from topiclens.config.run_config import CombinationConfig
from topiclens.config.run_record import build_run_record, find_changed_inputs
from topiclens.interfaces.protocols import ScoreDetector
from topiclens.interfaces.scored import Scored
from topiclens.interfaces.values import Counts
from topiclens.stages.attributions.stage import Attributions
from topiclens.stages.dataset.dataset import Dataset
from topiclens.stages.findings.gate import evaluate_gate
from topiclens.stages.findings.stage import Findings
from topiclens.stages.predictions.metrics import MetricValue
from topiclens.stages.predictions.stage import Predictions
from topiclens.stages.result import notes
from topiclens.stages.result.result import Method, Result
from topiclens.stages.result.services import ResultServices
from topiclens.stages.topic_statistics.stage import TopicStatistics


def build_result(
    dataset: Dataset,
    predictions: Predictions,
    metrics: tuple[MetricValue, ...],
    services: ResultServices,
    config: CombinationConfig,
    findings: Findings,
    attributions: Attributions | None = None,
    statistics: TopicStatistics | None = None,
) -> Result:
    """Return the result of `config`. A run of scores has no `attributions` or `statistics`."""
    settings, scored = config.settings, predictions.scored
    total, empty = len(dataset.corpus.texts), dataset.empty_count
    counts = Counts(total=total, empty=empty, planned=0, reached=0, cut=0)
    counts = attributions.counts if attributions else counts
    record = build_run_record(config, predictions.fingerprints, counts)
    # A detector of word values has not run unless texts were attributed.
    detectors = [item for item in config.detectors if statistics or item.as_protocol(ScoreDetector)]
    entries = [method.entry for method in config.list_methods(detectors)]
    with config.components["tracer"][0].wrap_errors():
        traces = tuple(dataset.training_index(findings.listed))
    threshold, reported = settings.fail_above, _drop_unreported_strings(scored, findings)
    failures = *scored.failures, *(attributions.failures if attributions else ())
    names = [model.name for model in scored.models]
    return Result(
        labels=predictions.labels,
        activations=dict(zip(names, predictions.activations, strict=False)),
        scored=reported,
        analysis=attrs.evolve(statistics.analysis, scored=reported) if statistics else None,
        metrics=metrics,
        findings=findings.listed,
        details=tuple(finding for finding in findings.significant if finding.level == "detail"),
        candidates=findings.candidates,
        checks=findings.checks,
        readings=attributions.readings if attributions else (),
        traces=traces,
        gate=None if threshold is None else evaluate_gate(findings, len(names), threshold),
        counts=counts,
        failures=tuple(dict.fromkeys(failures)),
        run=record,
        methods=tuple(Method.from_component(entry.kind, entry.component) for entry in entries),
        notes=(
            *notes.write_score_notes(scored, counts, settings),
            *notes.write_change_notes(find_changed_inputs(config, record["record"])),
            *dataset.notes,
            *(
                notes.write_attribution_notes(statistics.analysis, counts, settings)
                if statistics
                else ()
            ),
            *predictions.notes,
            *(attributions.notes if attributions else ()),
            *(statistics.notes if statistics else ()),
        ),
        services=services,
    )


def _drop_unreported_strings(scored: Scored, findings: Findings) -> Scored:
    """Blank the strings of `scored` that are neither notable nor examples of `findings`."""
    example_rows = [row for finding in findings.listed for row in finding.texts]
    pairs = zip(scored.strings, scored.notable | np.isin(scored.rows, example_rows), strict=True)
    return attrs.evolve(scored, strings=tuple(text if is_shown else "" for text, is_shown in pairs))
