"""Detection of texts on which a model fails, or which it truncates."""

from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from topiclens import Detection, Finding, Scored, ScoreRequest
from topiclens.toolkit import counted, metrics

# Of the words that the other model reads. Two tokenizers with the same token limit truncate a few
# words apart, which is not worth reporting.
_MAX_READ_FRACTION = 0.8


@attrs.frozen(kw_only=True)
class Inputs:
    """Finds texts on which only one model fails, and texts that the newer model truncates more.

    The gate counts the new model's failures by their fraction of all texts, and its truncation by
    the accuracy lost on the truncated texts.
    """

    def detect_in_scores(self, request: ScoreRequest) -> Detection:
        findings: list[Finding] = []
        for pair, (a, b) in enumerate(request.pairs):
            for model_index, reference_index in ((b, a), (a, b)):
                findings += _detect_failures(request.scored, pair, model_index, reference_index)
            findings += _detect_truncation(request.scored, pair, a, b)
        return Detection(findings)


def _detect_failures(
    scored: Scored, pair: int, model_index: int, reference_index: int
) -> Iterator[Finding]:
    model, reference = scored.models[model_index], scored.models[reference_index]
    text_mask = model.failed & ~reference.failed
    if failure_rate := float(text_mask.mean()):
        values = {
            "model": model.name,
            "reference_model": reference.name,
            "text_count": text_mask.sum(),
            "text_fraction": failure_rate,
        }
        is_newer = model_index > reference_index
        yield Finding(
            kind="failures",
            values=values,
            sentence=_describe_failures(values),
            about="failures",
            # Failures are deterministic, so the rate has no sampling interval.
            effect=failure_rate,
            low=failure_rate,
            high=failure_rate,
            unit="share of texts",
            pair=pair,
            texts=scored.rows[text_mask][:3],
            is_gated=is_newer,
            level="main" if is_newer else "minor",
        )


def _describe_failures(values: Mapping[str, Any]) -> str:
    return (
        f"{values['model']} fails on {counted(values['text_count'], 'text')} "
        f"({values['text_fraction']:.1%}) that {values['reference_model']} takes: the errors are "
        "in failures.csv"
    )


def _detect_truncation(scored: Scored, pair: int, a: int, b: int) -> Iterator[Finding]:
    old, new = scored.models[a], scored.models[b]
    text_mask = new.words_read < _MAX_READ_FRACTION * old.words_read
    if not text_mask.any():
        return
    change = metrics.change(scored, a, b, np.flatnonzero(text_mask))
    values: dict[str, Any] = {
        "model_a": old.name,
        "model_b": new.name,
        "text_count": change.texts,
        "text_fraction": text_mask.mean(),
        "median_words_read": np.median(new.words_read[text_mask]),
        "changed_count": change.changed,
    }
    if change.labelled:
        values |= {"accuracy_a": change.accuracy_a, "accuracy_b": change.accuracy_b}
    sentence, elaboration = _describe_truncation(values)
    loss = metrics.mean_of(scored, metrics.lost(scored, a, b), text_mask & scored.labelled)
    yield Finding(
        kind="truncation",
        values=values,
        sentence=sentence,
        rest=elaboration,
        about="cut texts",
        effect=max(0, loss.value),
        low=loss.low,
        high=loss.high,
        unit="accuracy lost on its texts",
        pair=pair,
        harm=change.changed / len(text_mask),
        texts=scored.rows[text_mask & scored.changed(b, a)][:3],
        is_gated=loss.low > 0,
    )


def _describe_truncation(values: Mapping[str, Any]) -> tuple[str, str]:
    """Return the `sentence` and `rest` of a truncation finding with these `values`."""
    sentence = (
        f"{values['model_b']} reads less than {values['model_a']} of "
        f"{counted(values['text_count'], 'text')} ({values['text_fraction']:.1%}): about "
        f"{values['median_words_read']:.0f} words of each"
    )
    elaboration = f"Their predictions differ on {values['changed_count']:,} of them"
    if "accuracy_a" in values:
        elaboration += (
            f", and accuracy is {values['accuracy_b']:.0%} against {values['accuracy_a']:.0%}"
        )
    return sentence, elaboration
