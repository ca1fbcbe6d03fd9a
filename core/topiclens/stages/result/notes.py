"""The notes of every report: what was explained, and what was excluded."""

from collections.abc import Iterator, Sequence

from topiclens.common.wording import counted, joined
from topiclens.config.settings import Settings
from topiclens.errors import listing
from topiclens.interfaces.scored import Scored
from topiclens.interfaces.values import OTHER_TOPIC, Counts, Traits
from topiclens.stages.topic_statistics.analysis import Analysis

_MIN_OTHER_IMPORTANCE = 0.005
_SCALES = {
    "softmax": "probabilities (softmax)",
    "sigmoid": "probabilities (sigmoid)",
    "logit": "logits",
    "none": "its output as it is",
}


def _count_texts(count: int) -> str:
    return counted(count, "text")


def write_score_notes(scored: Scored, counts: Counts, settings: Settings) -> Iterator[str]:
    available = counts.total - counts.empty
    processed = len({*scored.rows.tolist(), *(failure.row for failure in scored.failures)})
    if processed < scored.planned:
        yield f"The time limit stopped scoring at {processed:,} of {_count_texts(scored.planned)}."
    elif processed < available:
        total = _count_texts(available)
        yield f"Scored a random sample of {processed:,} of the {total}: 20 times --limit."
    if settings.balance and settings.limit != "all" and settings.limit < available:
        source = "true" if settings.truth_column else "predicted"
        yield f"Samples are balanced by {source} label, and their figures describe that mix."
    if counts.empty:
        yield f"Skipped {_count_texts(counts.empty)} with no words."
    if (distinct := len(set(scored.strings))) < len(scored.strings):
        yield f"Intervals count copies of a text as one, which leaves {_count_texts(distinct)}."
    if settings.cluster_column:
        yield f"Intervals count texts with the same {settings.cluster_column} as one."
    if scored.truth and (unlabelled := int((~scored.truth.known).sum())):
        yield f"Accuracy leaves out {_count_texts(unlabelled)} with no known label."


def write_attribution_notes(
    analysis: Analysis, counts: Counts, settings: Settings
) -> Iterator[str]:
    yield from _write_sample_notes(counts, settings)
    yield from _write_value_notes(analysis)
    yield from _write_evidence_notes(analysis)


def _write_sample_notes(counts: Counts, settings: Settings) -> Iterator[str]:
    available, processed = counts.total - counts.empty, counts.reached + counts.failed
    if processed < available:
        yield (
            f"Explained a random sample of {counts.reached:,} of the {_count_texts(available)} "
            f"(seed {settings.seed}); --limit sets its size."
        )
    if counts.failed:
        yield f"Left out {_count_texts(counts.failed)} on which a model failed: see failures.csv."
    if processed < counts.planned:
        cause = "Ctrl-C" if counts.interrupted else "The time limit"
        planned = _count_texts(counts.planned)
        yield f"{cause} stopped the run short of {planned}. Run it again to go on."
    cap = "" if settings.max_words == "all" else f", and to {settings.max_words:,} words at most"
    if counts.cut:
        yield f"Cut {_count_texts(counts.cut)} to what every model reads whole{cap}."


def write_change_notes(changed: Sequence[str]) -> Iterator[str]:
    if changed:
        yield f"Changed since the run file was written: {listing(changed)}."


def _write_value_notes(analysis: Analysis) -> Iterator[str]:
    scales = "; ".join(f"{model.name}: {_SCALES[model.activation]}" for model in analysis.models)
    if any(model.activation != "softmax" for model in analysis.models):
        yield f"Output explained: {scales}."
    if analysis.traits.scale != Traits().scale:
        yield f"Word values are on the scale of {analysis.traits.scale}."
    for model in analysis.models:
        for label, values in zip(analysis.labels, model.values.T, strict=True):
            if not values.any():
                yield f"No word changes the score that {model.name} gives {label}."
    # Models by labels. The same measure as in the tables and findings, so that they agree.
    importances = analysis.importances.share[:, :, -1]
    if importances.max() >= _MIN_OTHER_IMPORTANCE:
        ranges = [dict.fromkeys([f"{row.min():.0%}", f"{row.max():.0%}"]) for row in importances]
        pairs = zip(ranges, analysis.models, strict=True)
        figures = joined([f"{' to '.join(bounds)} for {model.name}" for bounds, model in pairs])
        yield f"The words in no topic, {OTHER_TOPIC}, have an importance of {figures}."


def _write_evidence_notes(analysis: Analysis) -> Iterator[str]:
    if groups := analysis.sections[1:]:
        size = max(group.size for group in groups)
        yield f"Groups are scored as samples of {_count_texts(size)}, so that they can be compared."
        if small := [group.group for group in groups if group.size < size]:
            yield f"Too small for that, and scored at their own size: {listing(small)}."
    if retrained := [
        f"{model.retrains} of {model.name}" for model in analysis.models if model.retrains
    ]:
        yield f"Findings must exceed the differences between retrains: {', '.join(retrained)}."
