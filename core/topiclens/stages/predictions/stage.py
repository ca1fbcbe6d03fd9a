"""The scoring stage: every model's predictions for many full texts."""

import time
from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from topiclens.common.progress import progress
from topiclens.config.settings import Settings
from topiclens.errors import TopiclensError
from topiclens.interfaces.scored import ModelScores, Scored
from topiclens.interfaces.segmentation import segment
from topiclens.interfaces.values import FailedText, Fingerprint, Masks
from topiclens.models.checks import write_ranking_notes
from topiclens.models.decisions import compute_predictions, infer_problem
from topiclens.models.failures import check_failure_rate
from topiclens.models.scoring import SCORING_BATCH_SIZE, CachedScorer, ScoreBatch
from topiclens.stages.dataset.dataset import Dataset, RunContext
from topiclens.stages.dataset.groups import assign_cluster_ids, assign_group_names

_FIRST_BATCH_SIZE = 64  # small, so that a time limit or a broken model is detected early


@attrs.frozen(eq=False, kw_only=True)
class Predictions:
    """The `scored` texts, with their `metadata` columns. It references no model.

    `labels` are the explained ones. `activations` and `fingerprints` are for each model instance.
    """

    scored: Scored
    labels: tuple[str, ...]
    metadata: Mapping[str, Sequence[str]] = attrs.field(factory=dict)
    activations: tuple[str, ...] = ()
    fingerprints: tuple[Fingerprint, ...] = ()
    notes: tuple[str, ...] = ()


def score_dataset(dataset: Dataset, context: RunContext, settings: Settings) -> Predictions:
    """Score `dataset.scored_rows` with the models of `context`, up to `settings.time_limit`."""
    strings, batches = _score_batches(dataset, context.scorers, settings.time_limit_seconds)
    rows = dataset.scored_rows[: len(strings)]
    errors = [batch.errors for batch in batches]
    errors_by_text = zip(*errors[: context.named_model_count], strict=True)
    is_scored = np.array([not all(text_errors) for text_errors in errors_by_text])
    failures = [
        FailedText(int(rows[index]), model.name, error)
        for model, model_errors in zip(context.models, errors, strict=True)
        for index, error in enumerate(model_errors)
        if error
    ]
    if not is_scored.any():
        raise TopiclensError(f"No text was scored. {failures[0].reason}")
    rows, strings = rows[is_scored], [strings[index] for index in np.flatnonzero(is_scored)]
    metadata = dataset.get_metadata(rows)
    instances = [_build_model_scores(context, *pair, is_scored) for pair in enumerate(batches)]
    notes: list[str] = []
    for model, maps, scores in zip(context.models, context.labels.all_maps, instances, strict=True):
        notes += write_ranking_notes(model, scores.scores[~scores.failed] @ maps.T)
    scored = Scored(
        labels=context.labels.all_names,
        checkpoints=tuple(instances),
        rows=rows,
        strings=tuple(strings),
        clusters=assign_cluster_ids(strings, metadata.get(settings.cluster_column or "", ())),
        planned=len(dataset.scored_rows),
        truth=dataset.truth and dataset.truth.select_texts(rows),
        groups=tuple(assign_group_names(metadata.get(settings.group_column or "", ()))) or None,
        failures=tuple(failures),
    )
    return Predictions(
        scored=scored,
        labels=context.labels.names,
        metadata=metadata,
        activations=tuple(model.activation for model in context.models),
        fingerprints=tuple(model.fingerprint for model in context.models),
        notes=tuple(notes),
    )


def _score_batches(
    dataset: Dataset, scorers: Sequence[CachedScorer], timeout: float
) -> tuple[list[str], list[ScoreBatch]]:
    """Give each batch to all `scorers` before the next, so `timeout` leaves a common prefix."""
    deadline, all_rows = time.monotonic() + timeout, dataset.scored_rows
    strings: list[str] = []
    batches: list[list[ScoreBatch]] = [[] for _ in scorers]
    baseline_errors: list[str] = []
    with progress("Scoring", len(all_rows)) as bar:
        for rows in np.split(all_rows, range(_FIRST_BATCH_SIZE, len(all_rows), SCORING_BATCH_SIZE)):
            texts = [segment(dataset.corpus.texts[row]) for row in rows.tolist()]
            strings += [text.string for text in texts]
            for model_batches, scorer in zip(batches, scorers, strict=True):
                model_batches.append(scorer.score_batch(texts))
            # Another model's failures are a finding, but the baseline's prevent any comparison.
            baseline_errors += filter(None, batches[0][-1].errors)
            if baseline_errors:
                check_failure_rate(len(baseline_errors), len(strings), baseline_errors[-1])
            bar.update(len(rows))
            if time.monotonic() > deadline:
                break
    return strings, list(map(ScoreBatch.concatenate, batches))


def _build_model_scores(
    context: RunContext, model_index: int, batch: ScoreBatch, text_mask: Masks
) -> ModelScores:
    model, label_map = context.models[model_index], context.labels.all_maps[model_index]
    scores = batch.scores[text_mask]
    decisions = None if batch.decisions is None else batch.decisions[text_mask]
    predicted = compute_predictions(model, scores, decisions, label_map)
    is_finite = np.isfinite(scores).all(axis=1, keepdims=True)
    return ModelScores(
        name=model.name,
        family=context.parent_model_indices[model_index],
        problem=infer_problem(model, scores),
        has_label=np.asarray(label_map.any(axis=0)),
        scores=scores @ label_map,
        predicted=None if predicted is None else predicted & is_finite,
        words_read=batch.words_read[text_mask],
    )
