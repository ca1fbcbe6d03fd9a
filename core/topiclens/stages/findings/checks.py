"""The boundary around a detector: its findings are validated against the run, and identified."""

from collections.abc import Collection, Sequence
from itertools import combinations

import attrs
import numpy as np

from topiclens.common.digests import digest
from topiclens.errors import TopiclensError
from topiclens.interfaces.findings import Detection, Finding
from topiclens.interfaces.values import Floats


@attrs.frozen
class FindingScope:
    """The names that a finding's indices refer to, and the `rows` and `views` that it may cite."""

    model_names: Sequence[str]
    labels: Sequence[str]
    rows: Collection[int] = ()
    topics: Sequence[str] = ()
    groups: Sequence[str | None] = (None,)
    views: Collection[tuple[int, int | None]] = ()

    @property
    def pairs(self) -> list[tuple[str, str]]:
        return list(combinations(self.model_names, 2))

    def identify_finding(self, finding: Finding) -> Finding:
        """Return `finding` with its default kind, and an id that depends on names alone."""
        if finding.topic is not None:
            kind, subject = "topic", [self.topics[finding.topic]]
        else:
            kind = "words" if finding.members else finding.about * (finding.level == "detail")
            subject = sorted(finding.words) or [finding.about]
        kind = finding.kind or kind or finding.detector
        models = () if finding.pair is None else self.pairs[finding.pair]
        label = None if finding.label is None else self.labels[finding.label]
        key = digest(models, label, self.groups[finding.section], subject)
        return attrs.evolve(finding, kind=kind, id=f"{kind}-{key[:8]}")


def get_p_values(detection: Detection) -> Floats:
    """Return the p of every test in `detection`: by default, those of its findings."""
    default = [finding.p for finding in detection.findings if finding.p is not None]
    return np.ravel(np.asarray(default if detection.tests is None else detection.tests, np.float64))


def check_detection(detector_name: str, detection: object, scope: FindingScope) -> None:
    """Raise if `detection` is malformed, or refers to anything outside `scope`."""
    if error := _find_detection_error(detection, scope):
        raise TopiclensError(f"The detector {detector_name!r} gave {error}.")


def _find_detection_error(detection: object, scope: FindingScope) -> str | None:
    if not isinstance(detection, Detection):
        return f"a {type(detection).__name__}, not a topiclens.Detection"
    if not isinstance(detection.findings, Sequence):
        return "findings that are no list"
    p_values = get_p_values(detection)
    if ((p_values < 0) | (p_values > 1)).any() or np.isnan(detection.bound):
        return "a p outside 0 to 1, or a bound that is NaN"
    if any(finding.p is not None and finding.p not in p_values for finding in detection.findings):
        return "a finding whose p is not among its tests"
    findings = *detection.findings, *detection.candidates
    return next(filter(None, (_find_finding_error(finding, scope) for finding in findings)), None)


def _find_finding_error(finding: Finding, scope: FindingScope) -> str | None:
    counts = len(scope.pairs), len(scope.labels), len(scope.topics)
    indices = zip((finding.pair, finding.label, finding.topic), counts, strict=True)
    if not (0 <= finding.effect < np.inf and -np.inf < finding.low <= finding.high < np.inf):
        return "an effect that is negative or not finite, or bounds that are no interval"
    if any(index is not None and not 0 <= index < count for index, count in indices):
        return "a pair, label or topic that the run does not have"
    if finding.topic is not None and (finding.label, finding.pair) not in scope.views:
        return "a finding about a topic without the label and pair of a view"
    if not all(row in scope.rows for row in finding.texts + finding.members):
        return "texts that are not data rows of the sample"
    return None
