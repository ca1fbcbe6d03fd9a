"""Sentences derived from scores: model comparisons, example texts and training data traces."""

from collections.abc import Iterator

import numpy as np
import regex

from topiclens import Finding, Result, Scored, Text
from topiclens.toolkit import counted, joined, metrics

_MAX_EXCERPT_LENGTH = 160
_MIN_DISPLAYED_P = 1e-12
_RETRAIN_ACCURACY_TOLERANCE = 0.02
_MAX_TRACE_LABELS, _MAX_TRACE_ROWS = 2, 5


def format_comparison(scored: Scored, index_a: int, index_b: int) -> str:
    """Compare model `index_b` with `index_a` by accuracy, else mean error, else change count."""
    old_name, new_name = scored.models[index_a].name, scored.models[index_b].name
    change = metrics.change(scored, index_a, index_b)
    if change.labelled:
        relation = "about level with"
        if _compute_accuracy_loss(scored, index_a, index_b).low > 0:
            relation = "worse than"
        elif _compute_accuracy_loss(scored, index_b, index_a).low > 0:
            relation = "better than"
        return (
            f"{new_name} is {relation} {old_name}: "
            f"accuracy {change.accuracy_a:.1%} -> {change.accuracy_b:.1%} on "
            f"{counted(change.labelled, 'labelled text')} ({change.broken:,} broken, "
            f"{change.fixed:,} fixed)."
        )
    errors_a, errors_b = metrics.errors_of(scored, index_a), metrics.errors_of(scored, index_b)
    if (labelled_mask := np.isfinite(errors_a + errors_b)).any():
        mean_a, mean_b = errors_a[labelled_mask].mean(), errors_b[labelled_mask].mean()
        return (
            f"From {old_name} to {new_name}, the mean error goes {mean_a:.3g} -> "
            f"{mean_b:.3g} on {counted(labelled_mask.sum(), 'labelled text')}."
        )
    verb = (
        "moves far from"
        if scored.models[index_b].predicted is None
        else "changes the prediction of"
    )
    sentence = (
        f"{new_name} {verb} {old_name} on {change.changed:,} of {counted(change.texts, 'text')}"
    )
    return f"{sentence} ({change.changed / change.texts:.1%})."


def _compute_accuracy_loss(scored: Scored, index_a: int, index_b: int) -> metrics.Figure:
    return metrics.mean_of(scored, metrics.lost(scored, index_a, index_b), scored.labelled)


def is_worse(scored: Scored, index_a: int, index_b: int) -> bool:
    """Return whether model `index_b` is significantly less accurate than `index_a`.

    The loss must also exceed what retraining with another seed would cause.
    """
    loss = _compute_accuracy_loss(scored, index_a, index_b)
    return loss.low > 0 and loss.value > _RETRAIN_ACCURACY_TOLERANCE


def describe_performance(scored: Scored) -> Iterator[str]:
    """Yield the accuracy or mean error of the only model in `scored`, if it has true values."""
    change, errors = metrics.change(scored, 0, 0), metrics.errors_of(scored, 0)
    name = scored.models[0].name
    if change.labelled:
        texts = counted(change.labelled, "labelled text")
        yield f"Accuracy is {change.accuracy_a:.1%} for {name}, on {texts}."
    elif labelled_count := int(np.isfinite(errors).sum()):
        texts = counted(labelled_count, "labelled text")
        yield f"The mean error of {name} is {np.nanmean(errors):.3g}, on {texts}."


def format_examples(result: Result, finding: Finding, count: int) -> Iterator[str]:
    """Yield the first `count` example texts of `finding`, each with the models' predictions."""
    if not (scored := result.scored):
        return
    rows = tuple(row for row in finding.texts if row in scored.rows)[:count]
    models = range(len(result.models)) if finding.pair is None else result.pairs[finding.pair]
    for row, index in zip(rows, scored.places(rows), strict=True):
        truth = f", {scored.true(index)}" if scored.true(index) else ""
        predictions = "   ".join(
            f"{scored.models[model].name}: {scored.said_with_score(model, index)}"
            for model in models
        )
        fields = Text.split_fields(scored.strings[index])
        quoted = " with ".join(f"“{_extract_excerpt(field, finding)}”" for field in fields)
        yield f"Row {row}{truth}: {quoted}   {predictions}"


def _extract_excerpt(text: str, finding: Finding) -> str:
    """Truncate `text` to its start or, if the words of `finding` occur later, around them."""
    text = " ".join(text.split())
    match = regex.search(
        r"(?<!\w)\L<words>|\Z", text, regex.IGNORECASE, words=finding.words or [""]
    )
    start = match.start() if match[0] else max(0, text.find(next(iter(finding.words), "")))
    if start > _MAX_EXCERPT_LENGTH - 30:
        text = "…" + text[start - _MAX_EXCERPT_LENGTH // 2 :]
    return text if len(text) <= _MAX_EXCERPT_LENGTH else text[: _MAX_EXCERPT_LENGTH - 1] + "…"


def describe_word_frequency(result: Result, finding: Finding) -> Iterator[str]:
    """Yield how many texts contain the words of `finding`, unless it is a slice.

    A slice's sentence already has that count.
    """
    if finding.words and not finding.members and len(result.rows):
        tokens, finding_words = result.tokens, set(finding.words)
        word_mask = np.array([word in finding_words for word in tokens.vocabulary])
        text_count = len(np.unique(tokens.owners[word_mask[tokens.ids]]))
        subject = "These words are" if len(finding_words) > 1 else "The word is"
        yield f"{subject} in {text_count:,} of the {counted(len(result.rows), 'text')} explained."


def format_test_statistics(finding: Finding) -> str:
    """Return the effect size, 95% interval and corrected p-value of `finding`."""
    sentence = f"Size {finding.effect:.2g}, with a 95% interval from {finding.low:.2g} to "
    sentence += f"{finding.high:.2g}" + (f" (unit: {finding.unit})." if finding.unit else ".")
    if finding.q is None:
        return sentence
    p_text = f"= {finding.q:.1g}" if finding.q >= _MIN_DISPLAYED_P else f"< {_MIN_DISPLAYED_P:g}"
    return f"{sentence} p {p_text}, corrected for all the tests made."


def format_traces(result: Result, finding: Finding) -> Iterator[str]:
    """Yield, for each model, the count and labels of training texts with `finding.words`."""
    for trace in result.traces:
        if (trace.words, trace.needs_all) == (finding.words, finding.needs_all):
            texts = counted(trace.texts, "such text")
            sentence = f"{trace.model} was trained on {texts} of {trace.total:,}"
            label_fractions = [
                f"{count / trace.texts:.0%} {label} ({trace.usual[label]:.0%} overall)"
                for label, count in list(trace.labels.items())[:_MAX_TRACE_LABELS]
            ]
            sentence += f", labelled {joined(label_fractions)}." if label_fractions else "."
            rows = ", ".join(map(str, trace.rows[:_MAX_TRACE_ROWS]))
            yield f"{sentence} See its rows {rows}." if rows else sentence
