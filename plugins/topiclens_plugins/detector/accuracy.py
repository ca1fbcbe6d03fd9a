"""The overall loss of a model against another, which the gate compares with `--fail-above`."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import attrs
import numpy as np

from topiclens import Detection, DetectionRequest, Finding, Floats, Masks, Scored, ScoreRequest
from topiclens.toolkit import counted, metrics

# A disagreement rate must exceed both the minimum and this multiple of the rate between retrains.
_MIN_DISAGREEMENT_RATE, _RETRAIN_RATE_FACTOR = 0.01, 1.5
_UNIT_BY_METRIC = {
    "accuracy": "accuracy lost",
    "error": "error gained",
    "disagreement": "share of texts",
}


@attrs.frozen(kw_only=True)
class Accuracy:
    """Measures the accuracy that each model loses against the first, for the gate.

    For a regression, the loss is the increase in error, as a fraction of the error of always
    predicting the median. With no true labels, it is the fraction of predictions that change, minus
    that fraction between retrains.
    """

    def detect_in_scores(self, request: ScoreRequest) -> Detection:
        findings, inconclusive_reasons = [], []
        for pair, (a, b) in enumerate(request.pairs):
            finding = _build_overall_finding(request, pair, a, b)
            if a == 0 and request.threshold is not None:
                inconclusive_reasons += _list_inconclusive_reasons(finding, request.threshold)
            findings += [finding, *_detect_disagreement(request.scored, pair, a, b, None)]
        return Detection(findings, doubts=inconclusive_reasons)

    def detect(self, request: DetectionRequest) -> Detection:
        """Return a detail for each pair of models that disagrees in the group of `request`."""
        analysis, scored = request.analysis, request.analysis.scored
        if not (request.section and scored and scored.groups):
            return Detection()
        groups = np.array(scored.groups)
        is_explained = np.isin(scored.rows, analysis.rows[analysis.sections[request.section].texts])
        text_mask = np.isin(groups, groups[is_explained])
        findings = [
            finding
            for pair, (a, b) in enumerate(analysis.pairs)
            for finding in _detect_disagreement(scored, pair, a, b, text_mask)
        ]
        return Detection(findings)


def _build_overall_finding(request: ScoreRequest, pair: int, a: int, b: int) -> Finding:
    scored = request.scored
    values: dict[str, Any] = {"model_a": scored.models[a].name, "model_b": scored.models[b].name}
    scale, retrain_rate = 1.0, 0.0
    if scored.labelled.any():
        values["metric"] = "accuracy"
        estimate = metrics.mean_of(scored, metrics.lost(scored, a, b), scored.labelled)
    elif scored.truth and scored.truth.numbers is not None and scored.truth.known.any():
        values["metric"] = "error"
        increases, text_mask = _compute_error_increases(scored, scored.truth.numbers, a, b)
        scale = abs(increases[text_mask]).max(initial=1)  # `mean_of` takes values from -1 to 1
        estimate = metrics.mean_of(scored, increases / scale, text_mask)
    else:
        retrain_rate = _compute_retrain_disagreement(scored, a, b)
        values |= {"metric": "disagreement", "retrain_rate": retrain_rate}
        estimate = metrics.mean_of(scored, scored.changed(a, b))
    loss, low, high = (
        scale * value - retrain_rate for value in (estimate.value, estimate.low, estimate.high)
    )
    values |= {"loss": loss, "low": low, "high": high, "text_count": estimate.texts}
    if request.threshold is not None:
        values["threshold"] = request.threshold
    return Finding(
        kind="overall",
        values=values,
        sentence=_describe_overall_loss(values),
        effect=max(0, loss),
        low=low,
        high=high,
        unit=_UNIT_BY_METRIC[values["metric"]],
        pair=pair,
        about="overall",
        level="detail",
    )


def _describe_overall_loss(values: Mapping[str, Any]) -> str:
    old, new, loss = values["model_a"], values["model_b"], f"{values['loss']:.1%}"
    if values["metric"] == "accuracy":
        sentence = f"Against {old}, {new} loses {loss} of accuracy"
    elif values["metric"] == "error":
        sentence = f"Against {old}, the error of {new} grows by {loss} of the truth's spread"
    else:
        sentence = f"{new} changes {loss} of the predictions of {old}"
        if values["retrain_rate"]:
            sentence += f" more than the {values['retrain_rate']:.1%} that retraining does"
    sentence += f" (between {values['low']:.1%} and {values['high']:.1%})"
    if "threshold" in values:
        sentence += f", where {100 * values['threshold']:g}% is allowed"
    return sentence


def _list_inconclusive_reasons(finding: Finding, threshold: float) -> list[str]:
    """Return one reason if the interval of the overall `finding` contains `threshold`, or none."""
    if not finding.low <= threshold < finding.high:
        return []
    values = finding.values
    growth_factor = metrics.growth_to_settle(values["loss"], finding.low, finding.high, threshold)
    if growth_factor is None:
        return [f"{finding.sentence}. That is too close for more texts to settle."]
    text_count = values["text_count"]
    required_count = int(float(f"{growth_factor * text_count:.2g}"))
    noun = "text" if values["metric"] == "disagreement" else "labelled text"
    return [
        f"{finding.sentence}. About {counted(required_count, noun)} would settle it; there are "
        f"{text_count:,}."
    ]


def _compute_error_increases(
    scored: Scored, targets: Floats, a: int, b: int
) -> tuple[Floats, Masks]:
    """Return model `b`'s error minus model `a`'s for each text, and a mask of the finite ones.

    The unit is the mean absolute deviation of `targets` from their median.
    """
    increases = metrics.errors_of(scored, b) - metrics.errors_of(scored, a)
    mean_deviation = np.nanmean(abs(targets - np.nanmedian(targets))) or 1
    return increases / mean_deviation, np.isfinite(increases)


def _compute_retrain_disagreement(scored: Scored, a: int, b: int) -> float:
    """Return the mean disagreement rate among instances of model `a` or `b`; 0 with no retrains."""
    rates = [
        scored.changed(first, second).mean()
        for first, second in combinations(range(len(scored.checkpoints)), 2)
        if scored.checkpoints[first].family == scored.checkpoints[second].family in (a, b)
    ]
    return float(np.mean(rates)) if rates else 0.0


def _detect_disagreement(
    scored: Scored, pair: int, a: int, b: int, text_mask: Masks | None
) -> list[Finding]:
    """Return a detail for the distances table if models `a` and `b` disagree significantly.

    Only the texts in `text_mask` count, or all texts if it is None.
    """
    estimate = metrics.mean_of(scored, scored.changed(a, b), text_mask)
    retrain_rate = _compute_retrain_disagreement(scored, a, b)
    if estimate.low <= max(_MIN_DISAGREEMENT_RATE, _RETRAIN_RATE_FACTOR * retrain_rate):
        return []
    values = {"changed_rate": estimate.value, "text_count": estimate.texts}
    return [
        Finding(
            kind="predictions",
            values=values,
            sentence=_describe_disagreement(values),
            effect=estimate.value,
            low=estimate.low,
            high=estimate.high,
            unit="share of texts",
            pair=pair,
            about="predictions",
            level="detail",
            is_gated=False,
        )
    ]


def _describe_disagreement(values: Mapping[str, Any]) -> str:
    return f"{values['changed_rate']:.1%} of the texts are predicted differently"
