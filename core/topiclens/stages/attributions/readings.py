"""Word values for texts that reports show, but that the sample lacks. No statistic counts them."""

from collections.abc import Callable, Iterator, Sequence

import attrs
import numpy as np

from topiclens.components.resolution import ConfiguredComponent
from topiclens.config.run_config import RunConfig
from topiclens.errors import TopiclensError
from topiclens.interfaces.findings import Finding
from topiclens.interfaces.protocols import Attribution
from topiclens.interfaces.scored import Scored
from topiclens.interfaces.values import Corpus, Reading
from topiclens.stages.attributions.schedule import attribute_missing
from topiclens.stages.attributions.stage import Attributions, load_cached_explanations
from topiclens.stages.dataset.dataset import RunContext
from topiclens.stages.dataset.sample import draw_sample

_MAX_FINDINGS, _EXAMPLES_PER_FINDING = 10, 3
_SAMPLE_TEXTS_PER_CHANGED_TEXT, _MAX_CHANGED_TEXTS = 5, 200


def add_readings(
    attributions: Attributions,
    scored: Scored,
    findings: Sequence[Finding],
    attribute: Callable[[Sequence[int]], Iterator[Reading]],
) -> Attributions:
    """`attribute` the examples of `findings` and, unless time ran out, the most changed texts."""
    counts, failures = attributions.counts, (*attributions.failures, *scored.failures)
    processed = {*attributions.sample.rows.tolist(), *(failure.row for failure in failures)}
    examples = (finding.texts[:_EXAMPLES_PER_FINDING] for finding in findings[:_MAX_FINDINGS])
    requested = [row for example_rows in examples for row in example_rows]
    if counts.reached + counts.failed == counts.planned:
        limit = min(_MAX_CHANGED_TEXTS, counts.planned // _SAMPLE_TEXTS_PER_CHANGED_TEXT)
        requested += [row for row in _rank_changes(scored, findings) if row not in processed][
            :limit
        ]
    rows = [row for row in dict.fromkeys(requested) if row not in processed]
    try:
        return attrs.evolve(attributions, readings=tuple(attribute(rows)) if rows else ())
    except KeyboardInterrupt:
        return attrs.evolve(attributions, counts=attrs.evolve(counts, interrupted=True))
    except TopiclensError as error:  # such as a limit on calls, which must not fail the run
        note = f"Texts outside the sample have no word values: {error}"
        return attrs.evolve(attributions, notes=(*attributions.notes, note))


def _rank_changes(scored: Scored, findings: Sequence[Finding]) -> list[int]:
    """Return the notable rows of `scored`: members of `findings` first, then by score shift."""
    scores = np.array([model.scores for model in scored.models])
    shifts = np.nan_to_num(np.ptp(scores, axis=0).max(axis=1))
    is_member = np.isin(scored.rows, [row for finding in findings for row in finding.members])
    order = np.lexsort((-shifts, ~is_member))
    return list(scored.rows[order[scored.notable[order]]].tolist())


def attribute_rows(
    corpus: Corpus,
    method: ConfiguredComponent[Attribution],
    context: RunContext,
    config: RunConfig,
    rows: Sequence[int],
) -> Iterator[Reading]:
    """Yield the word values of the `rows` of `corpus` that `method` explains for every model."""
    settings = attrs.evolve(config.settings, limit="all")
    sample = draw_sample(corpus, np.array(rows), settings, context.models)
    scorers = context.scorers[: context.named_model_count]
    caches = load_cached_explanations(sample, scorers, method, settings.refresh)
    attribute_missing(caches, config.runner, settings.time_limit_seconds)
    is_explained = np.all([cache.processed_mask for cache in caches], axis=0)
    is_explained[[index for cache in caches for index in cache.failures_by_index]] = False
    if len(indices := np.flatnonzero(is_explained)):
        sample = sample.take(indices)
        values = np.array([cache.load_arrays(indices).values for cache in caches])
        for index, row in enumerate(sample.rows.tolist()):
            words = slice(*sample.tokens.offsets[index : index + 2])
            yield Reading(row, sample.strings[index], sample.spans[words], values[:, words])
