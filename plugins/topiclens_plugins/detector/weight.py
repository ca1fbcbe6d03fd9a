"""A significance test for the TopEx paper's comparison of topic importances between two models."""

from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np

from topiclens import AnalysisView, Detection, DetectionRequest, Finding, Floats, Masks, Replicates
from topiclens.toolkit import jackknife
from topiclens_plugins.detector.common.gating import GateOption

# A difference must reach this fraction of the topic's importance, or this multiple of `min_effect`.
_MIN_RELATIVE_DIFFERENCE, _SUFFICIENT_EFFECT_FACTOR = 0.2, 10
# Differences between training seeds are heavy-tailed, so their degrees of freedom are capped.
_MAX_RETRAIN_DEGREES_OF_FREEDOM = 6
_CHI_SQUARE_MEDIAN = 0.455  # with one degree of freedom
PairStatistic = Callable[[int, int], Floats]


@attrs.frozen(kw_only=True)
class Weight(GateOption):
    """Finds a topic whose importance differs by a fifth of itself, or by 10 times `min_effect`.

    It is not a default: without `--retrain`, two training seeds often differ as much.
    """

    def detect(self, request: DetectionRequest) -> Detection:
        results_by_pair = [_test_differences(request, *pair) for pair in request.analysis.pairs]
        findings, p_value_arrays, inconclusive_reasons = [], [np.empty(0)], []
        for view in request.views:
            if view.pair is None:
                continue
            differences, index = view.of.differences, (view.pair, view.label)
            p_values, effects = (array[view.label] for array in results_by_pair[view.pair])
            p_value_arrays.append(p_values)
            is_significant = (
                np.maximum(p_values, differences.q[index]) <= jackknife.FALSE_DISCOVERY_RATE
            )
            if not view.of.thin_labels[view.label]:
                for topic in np.flatnonzero(is_significant & (effects > 0)).tolist():
                    finding = _build_finding(view, topic, p_values[topic], effects[topic])
                    findings.append(self.apply_gate_option(finding, request))
            if self.is_gated(request) and view.models[0] == 0:
                if view.of.thin_labels[view.label]:
                    inconclusive_reasons.append("There are too few texts behind a label.")
                upper_bounds = np.maximum(-differences.low[index], differences.high[index])
                if upper_bounds.max() > self.fail_above:
                    inconclusive_reasons.append(
                        "The interval of a topic's difference reaches beyond its threshold."
                    )
        return Detection(findings, np.concatenate(p_value_arrays), doubts=inconclusive_reasons)


def _build_finding(view: AnalysisView, topic: int, p_value: float, effect: float) -> Finding:
    importances = view.of.importances.share[view.models, view.label, topic]
    (reference_importance, reference_model), (importance, model) = sorted(
        zip(importances, view.names, strict=True)
    )
    low, high = view.of.differences.low[view.at(topic)], view.of.differences.high[view.at(topic)]
    topic_names = view.result.topics.names
    is_unassigned = topic == len(topic_names) - 1
    values = {
        "model": model,
        "reference_model": reference_model,
        "importance": importance,
        "reference_importance": reference_importance,
        "is_unassigned": is_unassigned,
    }
    return Finding(
        kind="topic",
        values=values,
        sentence=_describe_importance_difference(values, topic_names[topic]),
        effect=effect,
        low=max(0, low, -high),
        high=max(-low, high),
        unit="share of all attribution",
        p=p_value,
        pair=view.pair,
        label=view.label,
        topic=topic,
        reason="weight",
        # The unassigned words form the largest topic, but the least informative.
        level="minor" if is_unassigned else "main",
        leans=model,
        words=view.spelt(view.words_behind(topic, signed=False)),
        texts=view.result.rows[view.texts_behind(topic, signed=False)],
    )


def _describe_importance_difference(values: Mapping[str, Any], topic_name: str) -> str:
    subject = "the words that are in no topic" if values["is_unassigned"] else f"“{topic_name}”"
    return (
        f"{values['model']} leans more on {subject} than {values['reference_model']} does "
        f"({values['importance']:.1%} against {values['reference_importance']:.1%})"
    )


def _test_differences(request: DetectionRequest, a: int, b: int) -> tuple[Floats, Floats]:
    """Return the p-values and effects, of shape (labels, topics), for models `a` and `b`.

    An effect is the difference in importance, excluding any shift common to all topics, or 0 if it
    is too small to act on. The p-value of an untested topic is NaN.
    """
    replicates = request.replicates
    difference = replicates.shares[a] - replicates.shares[b]
    importance = (replicates.shares[a][0] + replicates.shares[b][0]) / 2
    is_tested = (importance > 0) & ~replicates.rare_topics
    statistic = _build_rescaled_statistic(replicates)
    rescaled = statistic(a, b)
    error, degrees = jackknife.standard_error(rescaled), jackknife.freedom(difference)
    if retrains := replicates.retrains(a, b):
        error = np.maximum(error, _estimate_retrain_error(replicates, a, b, statistic, is_tested))
        degrees = min(degrees, 2 + 2 * sum(map(len, retrains)), _MAX_RETRAIN_DEGREES_OF_FREEDOM)
    p_values = np.maximum(
        jackknife.p_of_zero(difference), jackknife.p_value(rescaled[0], error, degrees)
    )
    has_same_sign = difference[0] * rescaled[0] > 0
    effects = np.where(has_same_sign, np.minimum(abs(difference[0]), abs(rescaled[0])), 0)
    min_effects = np.clip(
        _MIN_RELATIVE_DIFFERENCE * importance,
        request.min_effect,
        _SUFFICIENT_EFFECT_FACTOR * request.min_effect,
    )
    return np.where(is_tested, p_values, np.nan), np.where(effects >= min_effects, effects, 0)


def _build_rescaled_statistic(replicates: Replicates) -> PairStatistic:
    """Return a function that computes `replicates` of two models' difference in importance.

    It first scales the models so that they agree on the median topic.
    """
    ratio, scores = jackknife.ratio, replicates.scores
    totals = [model_scores[0].sum(axis=1, keepdims=True) for model_scores in scores]

    def compute_difference(a: int, b: int) -> Floats:
        median_log_ratios = []
        for scores_a, scores_b in zip(scores[a][0], scores[b][0], strict=True):
            topic_mask = ~replicates.rare_topics & (scores_a > 0) & (scores_b > 0)
            log_ratios = np.log(scores_a[topic_mask] / scores_b[topic_mask])
            median_log_ratios.append(_compute_median(log_ratios, 0) if topic_mask.any() else np.nan)
        median_ratios = np.exp(median_log_ratios)[:, None] * ratio(totals[b], totals[a])
        factor = np.sqrt(np.nan_to_num(median_ratios, nan=1))
        scaled_b: Floats = ratio(scores[b], totals[b]) * factor
        return ratio(scores[a], totals[a] * factor) - scaled_b

    return compute_difference


def _estimate_retrain_error(
    replicates: Replicates, a: int, b: int, statistic: PairStatistic, is_tested: Masks
) -> Floats:
    """Return the standard deviation of `statistic` between retrains of model `a` or `b`.

    A few retrains estimate one topic's variance poorly. So it is at least the topic's sampling
    variance times the median factor, over the topics in `is_tested`, by which retrains exceed that.
    """

    def compute_variances(first: int, second: int) -> Floats:
        difference = statistic(first, second)
        sampling_error = jackknife.standard_error(difference).clip(max=2)
        deviations: Floats = np.stack([difference[0], sampling_error])
        return deviations**2

    retrain_variance, sampling_variance = replicates.between_retrains(a, b, compute_variances)
    variance_ratios = jackknife.ratio(retrain_variance, sampling_variance)
    factors = [
        _compute_median(label_ratios[topic_mask], 1) / _CHI_SQUARE_MEDIAN
        for label_ratios, topic_mask in zip(variance_ratios, is_tested, strict=True)
    ]
    pooled_variance = np.array(factors)[:, None] * sampling_variance
    error: Floats = np.sqrt(np.maximum(retrain_variance, pooled_variance))
    return error


def _compute_median(values: Floats, tie_breaker: float) -> float:
    """Return the median of `values`, with `tie_breaker` appended if their count is even."""
    return float(np.median(values if len(values) % 2 else np.append(values, tie_breaker)))
