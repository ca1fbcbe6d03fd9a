"""Submits the missing texts to a runner in sample order, in chunks of a few seconds."""

import time
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from topiclens.common.log import get_logger
from topiclens.common.progress import progress
from topiclens.components.resolution import ConfiguredComponent
from topiclens.errors import TopiclensError
from topiclens.interfaces.protocols import Runner
from topiclens.interfaces.values import Ints, Masks
from topiclens.models.failures import check_failure_rate
from topiclens.models.loaded_model import LoadedModel
from topiclens.stages.attributions.cache import ExplanationCache
from topiclens.stages.attributions.tasks import Task

# Long enough to fill batches across texts, short enough that a crash loses little.
_TASK_SECONDS = 12.0
_LONG_SECONDS = 600  # a longer estimated duration is announced
_FIRST_CHUNK_WORDS = 64
_MAX_CHUNK_WORDS = 20_000
_MAX_CHUNK_VALUES = 2_000_000  # words times labels


def get_max_chunk_words(models: Iterable[LoadedModel]) -> int:
    """Return the word limit of a chunk. Variants are scored for every label of `models`."""
    label_count = max(len(model.labels) for model in models)
    return max(1, min(_MAX_CHUNK_WORDS, _MAX_CHUNK_VALUES // label_count))


class Schedule:
    """Submits each chunk for all models in turn, so that stopping leaves a common prefix."""

    def __init__(self, caches: Sequence[ExplanationCache], time_limit: float) -> None:
        self._missing_masks = {cache: cache.missing_mask for cache in caches}
        self._queue = np.flatnonzero(np.any(list(self._missing_masks.values()), axis=0))
        self._lengths = np.diff(caches[0].sample.tokens.offsets).clip(min=1)
        self._max_chunk_words = get_max_chunk_words(cache.model for cache in caches)
        self._deadline = time.monotonic() + time_limit
        self._in_flight: dict[Task, tuple[ExplanationCache, Ints, float]] = {}
        self._seconds_per_word: dict[ExplanationCache, float] = {}  # in each model's last task
        self.word_count = sum(map(self.count_words, self._missing_masks.values()))

    def count_words(self, indices: Ints | Masks) -> int:
        return int(self._lengths[indices].sum())

    def generate_tasks(self) -> Iterator[Task]:
        offsets = np.append(0, np.cumsum(self._lengths[self._queue]))
        start, chunk_words = 0, float(_FIRST_CHUNK_WORDS)
        while start < len(self._queue):
            stop = int(np.searchsorted(offsets, offsets[start] + chunk_words))
            stop = min(max(start + 1, stop), len(self._queue))
            chunk, start = self._queue[start:stop], stop
            for cache, missing in self._missing_masks.items():
                if len(indices := chunk[missing[chunk]]):
                    task = cache.create_task(indices)
                    self._in_flight[task] = cache, indices, time.monotonic()
                    yield task
            if (seconds_left := self._deadline - time.monotonic()) <= 0:
                return
            if rates := self._seconds_per_word.values():
                word_budget = min(_TASK_SECONDS / max(rates), seconds_left / sum(rates))
                chunk_words = min(word_budget, 4 * chunk_words, self._max_chunk_words)
            if self._in_flight:  # small last chunks let parallel workers finish together
                remaining_words = offsets[-1] - offsets[start]
                chunk_words = min(chunk_words, remaining_words / (2 * len(self._in_flight) + 2))

    def estimate_seconds(self) -> float:
        """Estimate the duration for all missing texts, or return 0 until every model is timed."""
        counts = {cache: self.count_words(mask) for cache, mask in self._missing_masks.items()}
        if any(count and cache not in self._seconds_per_word for cache, count in counts.items()):
            return 0
        return sum(rate * counts[cache] for cache, rate in self._seconds_per_word.items())

    def complete_task(self, task: Task) -> tuple[ExplanationCache, Ints]:
        cache, indices, start_time = self._in_flight.pop(task)
        seconds = max(time.monotonic() - start_time, 1e-3)
        self._seconds_per_word[cache] = seconds / self.count_words(indices)
        return cache, indices


def attribute_missing(
    caches: Sequence[ExplanationCache], runner: ConfiguredComponent[Runner], time_limit: float
) -> bool:
    """Attribute the texts that `caches` lack, for up to `time_limit` s. Return False on Ctrl-C."""
    schedule = Schedule(caches, time_limit)
    if not schedule.word_count:
        return True
    is_announced = time_limit < float("inf")
    try:
        with progress("Attributing", schedule.word_count) as bar, runner.wrap_errors():
            for task, outcomes in runner.instance.run(schedule.generate_tasks()):
                cache, indices = schedule.complete_task(task)
                cache.save_outcomes(indices, task, outcomes)
                if failures := cache.new_failures:
                    processed_count = int(cache.processed_mask.sum())
                    check_failure_rate(len(failures), processed_count, failures[-1].reason)
                bar.update(schedule.count_words(indices))
                if not is_announced and (duration := schedule.estimate_seconds()) > _LONG_SECONDS:
                    is_announced = True
                    get_logger().info(
                        f"Attribution will take about {duration / 60:,.0f} minutes. The verdict "
                        "does not need it: use --attribution none, or --time-limit for fewer texts."
                    )
    except KeyboardInterrupt:
        if not all(cache.processed_mask[0] for cache in caches):
            raise
        return False
    if time_limit == float("inf") and any(cache.missing_mask.any() for cache in caches):
        raise TopiclensError(f"The runner {runner.name!r} returned no result for some tasks.")
    return True
