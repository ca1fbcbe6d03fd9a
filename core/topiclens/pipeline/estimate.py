"""What `--dry-run` says that a run would cost."""

import time

import attrs
import numpy as np
from tqdm import tqdm

from topiclens.config.run_config import RunConfig
from topiclens.interfaces.protocols import EstimatesTime
from topiclens.stages.attributions.schedule import Schedule
from topiclens.stages.attributions.stage import load_cached_explanations
from topiclens.stages.dataset.dataset import Dataset, RunContext
from topiclens.stages.topic_statistics.fitting import build_topic_requests
from topiclens.store.database import Store

_SECONDS_PER_MODEL, _TIMED_TEXT_COUNT, _BYTES_PER_ENTRY = 4.0, 64, 600


@attrs.frozen(kw_only=True)
class Estimate:
    """What a run would cost, extrapolated from its first few texts.

    `scored` and `scoring_seconds` are for scoring, if none of it is stored. `topics_seconds` is for
    fitting topics, and the rest are for attribution.
    """

    scored: int
    scoring_seconds: float
    topics_seconds: float
    texts: int
    stored: int
    seconds: float
    evaluations: int
    bytes: int

    def __str__(self) -> str:
        scoring = (
            f"Dry run: scoring {self.scored:,} texts with each model would take about "
            f"{tqdm.format_interval(self.scoring_seconds)}, and the search for slices at most as "
            "long again."
        )
        if self.topics_seconds:
            scoring += f" Fitting topics takes about {tqdm.format_interval(self.topics_seconds)}."
        if not self.texts:
            return scoring
        return (
            f"{scoring} Attribution of {self.texts:,} texts, {self.stored:,} of them already "
            f"stored, would take about {tqdm.format_interval(self.seconds)}, make about "
            f"{self.evaluations:,} model calls, and add about "
            f"{tqdm.format_sizeof(self.bytes, 'B')} to the store."
        )


def estimate_run(
    dataset: Dataset, context: RunContext, config: RunConfig, store: Store
) -> Estimate:
    """Time each model of `context` on a few missing texts of `dataset`. Store no attribution."""
    sample, refresh = dataset.sample, config.settings.refresh
    caches = [
        cache
        for method in config.active_attributions
        for cache in load_cached_explanations(sample, context.scorers, method, refresh)
    ]
    seconds = evaluations = size = topics_seconds = 0.0
    for cache in (cache for cache in caches if cache.missing_mask.any()):
        cache.model.load()
        schedule, timed_words = Schedule([cache], _SECONDS_PER_MODEL), 0
        start_time, start_evaluations = time.monotonic(), cache.model.evaluations
        for task in schedule.generate_tasks():
            task.run()
            timed_words += schedule.count_words(schedule.complete_task(task)[1])
        scale = schedule.word_count / timed_words
        seconds += scale * (time.monotonic() - start_time)
        evaluations += scale * (cache.model.evaluations - start_evaluations)
        size += 8 * len(cache.model.labels) * schedule.word_count
        size += _BYTES_PER_ENTRY * cache.missing_mask.sum()
    for source, request in build_topic_requests(dataset, context.scorers[0], config, store):
        if estimator := source.as_protocol(EstimatesTime):
            with source.wrap_errors():
                topics_seconds += estimator.seconds(request)
    is_stored = np.all([cache.processed_mask for cache in caches], axis=0)
    return Estimate(
        scored=len(dataset.scored_rows),
        scoring_seconds=_estimate_scoring_seconds(dataset, context),
        topics_seconds=topics_seconds,
        texts=len(sample) if caches else 0,
        stored=int(is_stored.sum()) if caches else 0,
        seconds=seconds,
        evaluations=round(evaluations),
        bytes=round(size),
    )


def _estimate_scoring_seconds(dataset: Dataset, context: RunContext) -> float:
    texts = dataset.sample.strings[:_TIMED_TEXT_COUNT]
    for model in context.models:
        model.load()
    start_time = time.monotonic()
    for model in context.models:
        model.predict_each(texts)
    return (time.monotonic() - start_time) * len(dataset.scored_rows) / len(texts)
