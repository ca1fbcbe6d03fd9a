"""The findings stage: runs the detectors, and corrects for all their tests."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import attrs
import numpy as np

from topiclens.common import jackknife
from topiclens.components.resolution import ConfiguredComponent
from topiclens.config.settings import Settings
from topiclens.interfaces.findings import CausalCheck, Detection, Finding
from topiclens.interfaces.protocols import ConfirmsFindings, Detector, ScoreDetector
from topiclens.models.scoring import CachedScorer
from topiclens.stages.dataset.dataset import RunContext
from topiclens.stages.findings.checks import FindingScope, check_detection, get_p_values
from topiclens.stages.findings.requests import DetectionRequest, ScoreRequest
from topiclens.stages.predictions.stage import Predictions
from topiclens.stages.topic_statistics.stage import TopicStatistics

Detectors = Sequence[ConfiguredComponent[object]]


@attrs.frozen(eq=False)
class Findings:
    """`significant` has every finding that survives correction, and `listed` those to report."""

    detections: tuple[Detection, ...] = ()
    significant: tuple[Finding, ...] = ()
    listed: tuple[Finding, ...] = ()
    candidates: tuple[Finding, ...] = ()
    checks: tuple[CausalCheck, ...] = ()


def detect_in_predictions(
    predictions: Predictions,
    detectors: Detectors,
    settings: Settings,
    topic_words: Mapping[str, Sequence[str]],
    context: RunContext | None = None,
) -> Findings:
    """Return the findings of `detectors` in `predictions`. Only with `context` can they ablate."""
    scored = predictions.scored
    request = ScoreRequest(
        scored=scored,
        metadata=predictions.metadata,
        topics=topic_words,
        threshold=settings.fail_above,
        seed=settings.seed,
        scorings=context.scorers if context else (),
        label_maps=context.labels.all_maps if context else (),
    )
    model_names = [model.name for model in scored.models]
    scope, detections = FindingScope(model_names, predictions.labels, set(scored.rows.tolist())), []
    for component in detectors:
        if detector := component.as_protocol(ScoreDetector):
            with component.wrap_errors():
                detection = detector.detect_in_scores(request)
                detections.append(_accept_detection(component.name, detection, scope))
    return _append_detections(Findings(), detections)


def detect_in_statistics(
    statistics: TopicStatistics,
    earlier: Findings,
    detectors: Detectors,
    settings: Settings,
    scorers: Sequence[CachedScorer],
) -> Findings:
    """Return the `earlier` findings, and those that `detectors` make from `statistics`."""
    analysis = statistics.analysis

    def build_request(section: int) -> DetectionRequest:
        return DetectionRequest(
            analysis=analysis,
            metadata=statistics.metadata,
            earlier=earlier.listed,
            section=section,
            replicates=statistics.get_replicates(section),
            min_effect=settings.min_effect,
            threshold=settings.fail_above,
            seed=settings.seed,
            scorings=scorers,
        )

    scope = FindingScope(
        [model.name for model in analysis.models],
        analysis.labels,
        {*analysis.rows.tolist(), *(analysis.scored.rows.tolist() if analysis.scored else ())},
        analysis.topics.names,
        [section.group for section in analysis.sections],
        analysis.view_indices,
    )
    detections = []
    for section, request in enumerate(map(build_request, range(len(analysis.sections)))):
        for component in detectors:
            if detector := component.as_protocol(Detector):
                with component.wrap_errors():
                    detection = detector.detect(request)
                    detections.append(_accept_detection(component.name, detection, scope, section))
    findings, checks = _append_detections(earlier, detections), []
    for finding in findings.listed[len(earlier.listed) :][: settings.causal_check]:
        request = build_request(finding.section)
        for component in detectors:
            if confirmer := component.as_protocol(ConfirmsFindings):
                with component.wrap_errors():
                    checks.append(confirmer.confirm(finding, request))
    return attrs.evolve(findings, checks=tuple(filter(None, checks)))


def _accept_detection(
    name: str, detection: Detection, scope: FindingScope, section: int = 0
) -> Detection:
    """Validate the `detection` of the detector `name`, and set the fields that the core owns."""
    check_detection(name, detection, scope)

    def complete_finding(finding: Finding) -> Finding:
        reason = finding.reason or name
        finding = attrs.evolve(finding, section=section, detector=name, reason=reason)
        return scope.identify_finding(finding)

    return attrs.evolve(
        detection,
        findings=list(map(complete_finding, detection.findings)),
        candidates=list(map(complete_finding, detection.candidates)),
    )


def _append_detections(earlier: Findings, detections: Sequence[Detection]) -> Findings:
    """Append to `earlier` the significant findings of `detections`, whose tests are one family."""
    p_values = np.concatenate([np.empty(0), *map(get_p_values, detections)])
    q_values = jackknife.false_discovery_rates(p_values)
    is_significant = q_values <= jackknife.FALSE_DISCOVERY_RATE
    q_by_p = dict(np.column_stack([p_values, q_values])[is_significant].tolist())
    significant, candidates = [], []
    id_counts = Counter(finding.id.partition("+")[0] for finding in earlier.significant)
    for detection in detections:
        for finding in detection.findings:
            if finding.p is None or finding.p in q_by_p:
                id_counts[finding.id] += 1
                # Findings about one topic share an id, because they are merged.
                is_repeat = id_counts[finding.id] > 1 and finding.topic is None
                unique_id = finding.id + f"+{id_counts[finding.id]}" * is_repeat
                significant.append(attrs.evolve(finding, id=unique_id, q=q_by_p.get(finding.p)))
            elif finding.members:
                candidates.append(finding)
        candidates += detection.candidates
    merged = _merge_findings([finding for finding in significant if finding.level != "detail"])
    listed = sorted(merged, key=lambda f: (f.section > 0, f.level == "minor", -f.rank))
    return Findings(
        (*earlier.detections, *detections),
        (*earlier.significant, *significant),
        (*earlier.listed, *listed),
        (*earlier.candidates, *candidates),
    )


def _merge_findings(findings: Sequence[Finding]) -> Iterator[Finding]:
    """Yield `findings`, with those about one topic of one view merged into one."""
    groups: defaultdict[object, list[Finding]] = defaultdict(list)
    for index, finding in enumerate(findings):
        key = finding.section, finding.pair, finding.label, finding.topic
        groups[index if finding.topic is None else key].append(finding)
    for group in groups.values():
        peers = [finding for finding in group if finding.level == "main"] or group
        first_detectors = [finding for finding in peers if finding.detector == peers[0].detector]
        primary = max(first_detectors, key=lambda finding: finding.effect)
        yield attrs.evolve(
            primary,
            effect=max(finding.effect for finding in peers if finding.unit == primary.unit),
            also=tuple(sorted({finding.reason for finding in peers} - {primary.reason})),
        )
