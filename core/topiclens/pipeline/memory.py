"""Refuses, before attribution, a run that would not fit in memory."""

import math
import os
from collections.abc import Sequence

from topiclens.common.jackknife import BLOCK_COUNT
from topiclens.config.run_config import RunConfig
from topiclens.errors import TopiclensError
from topiclens.interfaces.values import Assignment
from topiclens.stages.attributions.schedule import get_max_chunk_words
from topiclens.stages.dataset.dataset import Dataset, RunContext
from topiclens.stages.dataset.groups import assign_group_names
from topiclens.stages.topic_statistics.measure import COMMON_WORD_COUNT, DIFFERING_WORD_COUNT

_LIMIT_VARIABLE, _DEFAULT_LIMIT_GB = "TOPICLENS_MEMORY_GB", "4"
_BASE_BYTES, _BYTES_PER_SCORE = 450_000_000, 60
_WORDS_PER_READ = 50_000


def check_memory(
    dataset: Dataset, context: RunContext, config: RunConfig, topics: Sequence[Assignment] = ()
) -> None:
    """Raise if the run exceeds the memory limit. Before `topics` are fitted, count one."""
    limit = os.environ.get(_LIMIT_VARIABLE) or _DEFAULT_LIMIT_GB
    if not limit.replace(".", "", 1).isdecimal():
        raise TopiclensError(f"{_LIMIT_VARIABLE} must be a number such as 16, not {limit!r}.")
    topic_count = max((len(assignment.names) for assignment in topics), default=1)
    required_gb = estimate_peak_bytes(dataset, context, config, topic_count) / 1e9
    if required_gb > float(limit):
        sizes = f"{len(dataset.sample):,} texts, {len(context.labels.names):,} labels"
        sizes += f", {topic_count - 1:,} topics" if topics else ""
        raise TopiclensError(
            f"This run ({sizes}) would need about {required_gb:.1f} GB of memory, over the "
            f"limit of {limit} GB. Lower --limit, choose some labels with --label, or use fewer "
            f"topics, groups or models. If the machine has more, set {_LIMIT_VARIABLE} higher."
        )


def estimate_peak_bytes(
    dataset: Dataset, context: RunContext, config: RunConfig, topics: int
) -> int:
    """Return the peak bytes besides the models, for `topics` topics. Sizes are fitted to runs."""
    labels = len(context.labels.names)
    positions, words = len(dataset.sample.tokens.ids), len(dataset.sample.tokens.vocabulary)
    models, instances = len(config.models), len(config.model_instances)
    pairs, sections = math.comb(models, 2), 1
    if column := config.settings.group_column:
        sections += len(set(assign_group_names(dataset.get_metadata(dataset.sample.rows)[column])))
    tested = min(words, COMMON_WORD_COUNT + DIFFERING_WORD_COUNT * labels * pairs)
    model_labels = max(len(model.labels) for model in context.models)
    scores = _BYTES_PER_SCORE * len(dataset.scored_rows) * model_labels * instances
    if not config.active_attributions:
        return _BASE_BYTES + scores
    replicates = 1 + min(BLOCK_COUNT, len(dataset.sample))

    values = positions * labels * instances
    topic_rows = sections * labels * topics * (models + pairs)
    word_rows = sections * labels * words * models
    tested_rows = sections * labels * tested * pairs
    # Retained until the run ends, by each attribution or combination of a grid.
    retained = 8 * values * len(config.components["attribution"])
    cell_bytes = 80 * topic_rows + 8 * word_rows + 40 * tested_rows
    retained += len(config.list_combinations()) * cell_bytes
    reading = 24 * model_labels * (min(positions, _WORDS_PER_READ) + len(dataset.sample))
    statistics = 8 * values + 80 * replicates * labels * topics * instances + 200 * tested_rows
    reports = 24 * values + 1200 * topic_rows + 30 * word_rows + 150 * tested_rows
    # Each text's variants are scored for all of a model's labels, whichever are explained.
    chunk_words = min(positions, get_max_chunk_words(context.models))
    attributing = 6300 * model_labels * (len(dataset.sample) * chunk_words // positions)
    after_attribution = retained + max(reading, statistics, reports)
    return _BASE_BYTES + scores + 60 * positions + max(attributing, after_attribution)
