"""The attribution stage: computes what the store lacks, and collects what every model finished."""

from collections.abc import Sequence

import attrs
import numpy as np

from topiclens.components.resolution import ConfiguredComponent
from topiclens.config.run_config import RunConfig
from topiclens.errors import TopiclensError
from topiclens.interfaces.protocols import Attribution, WritesNotes
from topiclens.interfaces.values import Attributed, Counts, FailedText, Ints, Reading
from topiclens.models.decisions import compute_predictions
from topiclens.models.failures import Failure
from topiclens.models.scoring import CachedScorer
from topiclens.stages.attributions.cache import ExplanationArrays, ExplanationCache
from topiclens.stages.attributions.schedule import attribute_missing
from topiclens.stages.dataset.dataset import Dataset, RunContext
from topiclens.stages.dataset.sample import Sample


@attrs.frozen(eq=False)
class Attributions:
    """One method's values for `sample`: the texts at `indices` of the dataset's sample."""

    indices: Ints
    sample: Sample
    model_instances: tuple[Attributed, ...]
    failures: tuple[FailedText, ...]
    counts: Counts
    notes: tuple[str, ...]
    readings: tuple[Reading, ...] = ()


def load_cached_explanations(
    sample: Sample,
    scorers: Sequence[CachedScorer],
    method: ConfiguredComponent[Attribution],
    refresh: bool,
) -> list[ExplanationCache]:
    """Return the stored values of `method` on `sample` for each of `scorers`: none if `refresh`."""
    caches = [ExplanationCache(scorer, method, sample) for scorer in scorers]
    for cache in () if refresh else caches:
        cache.load_cached()
    return caches


def attribute_sample(
    dataset: Dataset,
    scoring_failures: Sequence[FailedText],
    method: ConfiguredComponent[Attribution],
    context: RunContext,
    config: RunConfig,
) -> Attributions:
    """Explain `dataset.sample` with `method`, except for the texts in `scoring_failures`."""
    planned = dataset.sample
    caches = load_cached_explanations(planned, context.scorers, method, config.settings.refresh)
    index_by_row = {row: index for index, row in enumerate(planned.rows.tolist())}
    sampled_failures = [failure for failure in scoring_failures if failure.row in index_by_row]
    for cache in caches:
        excluded = (failure for failure in sampled_failures if failure.model == cache.model.name)
        cache.exclude_failures({index_by_row[text.row]: Failure(text.reason) for text in excluded})
    is_complete = attribute_missing(caches, config.runner, config.settings.time_limit_seconds)
    processed_count, failures = _get_processed_prefix(planned, caches)
    indices = np.setdiff1d(np.arange(processed_count), [index for index, _ in failures])
    if not len(indices):
        cause = failures[0][1].reason if failures else f"The runner was {config.runner.name!r}."
        raise TopiclensError(f"No text was explained. {cause}")

    arrays = [cache.load_arrays(indices) for cache in caches]
    if not any(model_arrays.values.any() for model_arrays in arrays):
        raise TopiclensError(
            f"No word changes the output of {context.models[0].name!r}, so there is nothing to "
            "explain. Check that it is trained and reads its input."
        )
    sample, notes = planned.take(indices), list[str]()
    instances = tuple(_build_attributed(context, *pair, sample) for pair in enumerate(arrays))
    if writer := method.as_protocol(WritesNotes):
        diagnostics = (model_arrays.diagnostics for model_arrays in arrays)
        with method.wrap_errors():
            notes += writer.notes(dict(zip(context.models, diagnostics, strict=True)))
    counts = Counts(
        total=len(dataset.corpus.texts),
        empty=dataset.empty_count,
        planned=len(planned),
        reached=len(indices),
        cut=int(planned.truncated_mask[indices].sum()),
        failed=processed_count - len(indices),
        interrupted=not is_complete,
    )
    failed_texts = tuple(failure for _, failure in failures)
    return Attributions(indices, sample, instances, failed_texts, counts, tuple(notes))


def _get_processed_prefix(
    sample: Sample, caches: Sequence[ExplanationCache]
) -> tuple[int, list[tuple[int, FailedText]]]:
    """Return the length of the prefix of `sample` that all `caches` processed, and its failures."""
    is_processed = np.all([cache.processed_mask for cache in caches], axis=0)
    count = len(is_processed) if is_processed.all() else int(is_processed.argmin())
    failures = [
        (index, FailedText(int(sample.rows[index]), cache.model.name, failure.reason))
        for cache in caches
        for index, failure in cache.failures_by_index.items()
        if index < count
    ]
    return count, failures


def _build_attributed(
    context: RunContext, model_index: int, arrays: ExplanationArrays, sample: Sample
) -> Attributed:
    scorer = context.scorers[model_index]
    model, label_map = scorer.model, scorer.label_map
    decisions = (
        scorer.score_texts(sample.strings).decisions if model.metadata.has_decisions else None
    )
    return Attributed(
        model.name,
        model.activation,
        arrays.values,
        arrays.base @ label_map,
        arrays.output @ label_map,
        compute_predictions(model, arrays.output, decisions, label_map),
        retrains=max(0, context.parent_model_indices.count(model_index) - 1),
    )
