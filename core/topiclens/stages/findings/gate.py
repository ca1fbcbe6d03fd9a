"""The verdict of `--fail-above`."""

import math
from typing import Literal

import attrs

from topiclens.interfaces.findings import Finding
from topiclens.stages.findings.stage import Findings
from topiclens.stages.predictions.metrics import growth_to_settle

_MAX_INCONCLUSIVE_REASONS = 3


@attrs.frozen(repr=False)
class Gate:
    """The `verdict` at `threshold`, its `reason`, and the id of the finding that fails it."""

    verdict: Literal["pass", "fail", "inconclusive"]
    threshold: float
    reason: str
    finding_id: str | None = None

    def __repr__(self) -> str:
        return f"Gate at {self.threshold:g}: {self.verdict}. {self.reason}"


def evaluate_gate(findings: Findings, model_count: int, threshold: float) -> Gate:
    """Fail if `findings` prove a loss above `threshold`, and pass if they rule one out."""
    gated = [
        (finding, threshold if finding.threshold is None else finding.threshold)
        for finding in findings.significant
        if finding.is_gated and (finding.pair or 0) < model_count - 1  # the baseline's pairs
    ]
    if failing := [finding for finding, limit in gated if finding.low > limit]:
        worst = max(failing, key=lambda finding: (finding.level != "detail", finding.rank))
        return Gate("fail", threshold, f"{worst.opening}.", worst.id)
    reasons = list(
        dict.fromkeys(reason for detection in findings.detections for reason in detection.doubts)
    )
    reasons += [
        _format_inconclusive_reason(finding, limit)
        for finding, limit in gated
        if finding.high > limit and (finding.level != "detail" or not reasons)
    ]
    if not reasons and any(detection.bound > threshold for detection in findings.detections):
        reasons.append("A change may be larger than that.")
    if reasons:
        return Gate("inconclusive", threshold, " ".join(reasons[:_MAX_INCONCLUSIVE_REASONS]))
    return Gate("pass", threshold, "Every change that it tests is surely smaller than that.")


def _format_inconclusive_reason(finding: Finding, limit: float) -> str:
    message = f"{finding.opening}. That may be beyond the threshold."
    if factor := growth_to_settle(finding.effect, finding.low, finding.high, limit):
        message += f" About {math.ceil(factor):,} times as many texts would settle it."
    return message
