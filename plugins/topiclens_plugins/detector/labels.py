"""Detection of labels that are added, dropped, permuted or no longer predicted."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from topiclens import Detection, Finding, Masks, Scored, ScoreRequest
from topiclens.toolkit import counted, joined, metrics

_MIN_TEXT_COUNT = 10
_MIN_SWAPPED_FRACTION = 0.7  # of a label's texts, which must all get the same new label
# A label is lost if the new model retains less than this fraction of the old model's correct
# predictions of it or, with no true labels, of all its predictions. The second fraction is smaller
# because training seeds vary more on predictions that may be wrong.
_MIN_RETAINED_CORRECT_FRACTION, _MIN_RETAINED_PREDICTED_FRACTION = 0.25, 0.1
_MIN_BASELINE_RECALL = 0.2  # below it, the old model hardly predicts the label either
_MAX_LISTED_LABELS = 5
_MAJORITY_FRACTION = 0.5
_ABOUT_BY_CHANGE = {
    "dropped": "dropped label",
    "added": "added label",
    "swapped": "swapped labels",
    "lost": "lost label",
    "permuted_truth": "permuted truth",
}


@attrs.frozen(kw_only=True)
class Labels:
    """Finds a label that only one model has, permuted labels, and a label that is lost.

    All but an added label fail the gate, however few texts have them. It also finds true labels
    that are a permutation of the first model's, under which no accuracy can pass the gate.
    """

    def detect_in_scores(self, request: ScoreRequest) -> Detection:
        findings = [
            attrs.evolve(finding, pair=pair)
            for pair, (a, b) in enumerate(request.pairs)
            for finding in _detect_label_changes(request.scored, a, b)
        ]
        permutation = _detect_permuted_truth(request.scored)
        return Detection([*permutation.findings, *findings], doubts=permutation.doubts)


def _detect_permuted_truth(scored: Scored) -> Detection:
    """Find a permutation of `scored.truth` under which the first model is mostly correct."""
    baseline = scored.models[0]
    if scored.truth is None or baseline.predicted is None:
        return Detection()
    truth, is_usable = scored.truth.labels, (scored.labelled & ~baseline.failed)[:, None]
    swaps = _find_permutation(truth & is_usable, baseline.predicted & is_usable, _MAJORITY_FRACTION)
    text_mask = (truth & is_usable)[:, list(swaps)].any(axis=1)
    if text_mask.sum() < max(_MIN_TEXT_COUNT, _MAJORITY_FRACTION * scored.labelled.sum()):
        return Detection()
    # If every other model agrees with the truth, then it is the first model that is wrong.
    accuracies = [scored.right(index)[text_mask].mean() for index in range(1, len(scored.models))]
    if min(accuracies, default=0) > _MAJORITY_FRACTION:
        return Detection()
    permuted_truth = truth.copy()
    permuted_truth[:, list(swaps.values())] = truth[:, list(swaps)]
    is_correct_if_permuted = (baseline.predicted == permuted_truth).all(axis=1)
    values = {
        "change": "permuted_truth",
        "model": baseline.name,
        "accuracy": scored.right(0)[scored.labelled].mean(),
        "permuted_accuracy": is_correct_if_permuted[scored.labelled].mean(),
        **_get_swapped_names(scored, swaps),
    }
    finding = _build_finding(scored, text_mask, values, is_gated=False)
    return Detection([finding], doubts=[f"{finding.sentence}."])


def _detect_label_changes(scored: Scored, a: int, b: int) -> Iterator[Finding]:
    old, new = scored.models[a], scored.models[b]
    if old.predicted is None or new.predicted is None:
        return
    model_names = {"model_a": old.name, "model_b": new.name}
    is_scored = ~(old.failed | new.failed)[:, None]
    old_predicted, new_predicted = old.predicted & is_scored, new.predicted & is_scored
    for change, label_mask, predicted in (
        ("dropped", old.has_label & ~new.has_label, old_predicted),
        ("added", new.has_label & ~old.has_label, new_predicted),
    ):
        for label in np.flatnonzero(label_mask):
            text_mask = predicted[:, label]
            values: dict[str, Any] = {"change": change, **model_names}
            values |= {"label": scored.labels[label], "text_count": text_mask.sum()}
            yield _build_finding(scored, text_mask, values, is_gated=change == "dropped")
    is_shared = old.has_label & new.has_label
    swaps = _find_permutation(old_predicted & is_shared, new_predicted & is_shared)
    if swaps:
        text_mask = old_predicted[:, list(swaps)].any(axis=1) & scored.changed(a, b)
        is_improvement = scored.right(b)[text_mask].sum() > scored.right(a)[text_mask].sum()
        values = {"change": "swapped", **model_names, **_get_swapped_names(scored, swaps)}
        yield _build_finding(scored, text_mask, values, is_gated=not is_improvement)
    for label in np.flatnonzero(is_shared):
        if label not in swaps:
            yield from _detect_lost_label(
                scored, model_names, int(label), old_predicted[:, label], new_predicted[:, label]
            )


def _detect_lost_label(
    scored: Scored,
    model_names: Mapping[str, str],
    label: int,
    old_predicted: Masks,
    new_predicted: Masks,
) -> Iterator[Finding]:
    """Yield a finding if the new model has nearly stopped predicting `label`.

    `old_predicted` and `new_predicted`, of shape (texts,), are where each model predicts it.
    """
    values: dict[str, Any] = {"change": "lost", **model_names, "label": scored.labels[label]}
    if scored.truth and scored.labelled.any():
        text_mask = scored.truth.labels[:, label] & scored.labelled
        old_count, new_count = (old_predicted & text_mask).sum(), (new_predicted & text_mask).sum()
        values["true_count"] = text_mask.sum()
        is_lost = (
            new_count < _MIN_RETAINED_CORRECT_FRACTION * old_count
            and old_count >= _MIN_BASELINE_RECALL * text_mask.sum()
        )
    else:
        text_mask, old_count, new_count = old_predicted, old_predicted.sum(), new_predicted.sum()
        is_lost = new_count < _MIN_RETAINED_PREDICTED_FRACTION * old_count
    if is_lost and len(np.unique(scored.clusters[old_predicted & text_mask])) >= _MIN_TEXT_COUNT:
        values |= {"count_a": old_count, "count_b": new_count}
        loss = metrics.mean_of(scored, old_predicted.astype(float) - new_predicted, text_mask)
        finding = _build_finding(scored, old_predicted & text_mask & ~new_predicted, values)
        yield attrs.evolve(finding, effect=max(0, loss.value), low=loss.low, high=loss.high)


def _find_permutation(
    source: Masks, target: Masks, min_fraction: float = _MIN_SWAPPED_FRACTION
) -> dict[int, int]:
    """Map each label in `source` to the one that `min_fraction` of its texts have in `target`.

    Both have shape (texts, labels). Only mappings that form a cycle are returned.
    """
    confusion = source.T.astype(np.float32) @ target.astype(np.float32)
    totals, target_labels = source.sum(axis=0), confusion.argmax(axis=1)
    swaps = {
        label: int(target_label)
        for label, target_label in enumerate(target_labels)
        if totals[label] >= _MIN_TEXT_COUNT / 2
        and confusion[label, target_label] >= min_fraction * totals[label]
        and confusion[label, label] <= (1 - min_fraction) * totals[label]
        and target_label != label
    }
    while acyclic_labels := [
        label
        for label, target_label in swaps.items()
        if target_label not in swaps or label not in swaps.values()
    ]:
        del swaps[acyclic_labels[0]]
    return swaps


def _get_swapped_names(scored: Scored, swaps: Mapping[int, int]) -> dict[str, list[str]]:
    return {
        "source_labels": [scored.labels[label] for label in swaps],
        "target_labels": [scored.labels[label] for label in swaps.values()],
    }


def _build_finding(
    scored: Scored, text_mask: Masks, values: Mapping[str, Any], is_gated: bool = True
) -> Finding:
    """Return a finding, with an effect of 1, for a change to all the texts in `text_mask`."""
    sentence, elaboration = _describe_label_change(values)
    return Finding(
        kind="label",
        values=values,
        sentence=sentence,
        rest=elaboration,
        about=_ABOUT_BY_CHANGE[values["change"]],
        effect=1,
        low=1,
        high=1,
        unit="share of the label's texts",
        # Above 1, so that it ranks before any slice of its texts, which it explains.
        harm=1 + text_mask.mean(),
        texts=scored.rows[text_mask][:3],
        is_gated=is_gated,
    )


def _describe_label_change(values: Mapping[str, Any]) -> tuple[str, str]:
    """Return the `sentence` and `rest` of a label finding with these `values`."""
    change = values["change"]
    swaps = list(zip(values.get("source_labels", ()), values.get("target_labels", ()), strict=True))
    listed_swaps = swaps[:_MAX_LISTED_LABELS]
    if change == "permuted_truth":
        flags = " ".join(
            f"--truth-label {shlex.quote(f'{source}={target}')}" for source, target in listed_swaps
        )
        return (
            f"The true labels seem to be in another order than those of {values['model']}",
            f"Its accuracy is {values['accuracy']:.0%}, and would be "
            f"{values['permuted_accuracy']:.0%} with {flags}"
            f"{' and so on' if swaps != listed_swaps else ''}.",
        )
    old, new = values["model_a"], values["model_b"]
    if change == "swapped":
        swap_list = joined([f"{target} for {source}" for source, target in listed_swaps])
        return (
            f"{new} has its labels in another order than {old}: it says {swap_list}",
            f"If only their names are wrong, set {new}.labels",
        )
    label = values["label"]
    if change == "lost":
        old_count, new_count = values["count_a"], values["count_b"]
        if "true_count" in values:
            true_texts = counted(values["true_count"], "text")
            counts = f"it finds {new_count:,} of its {true_texts}, and {old} finds {old_count:,}"
        else:
            counts = f"it gives it to {counted(new_count, 'text')}, and {old} to {old_count:,}"
        return f"{new} has lost the label {label}: {counts}", ""
    texts = counted(values["text_count"], "text")
    if change == "dropped":
        return f"{new} has no label {label}, which {old} gives to {texts}", ""
    return f"{new} has a new label, {label}, and gives it to {texts}", ""
