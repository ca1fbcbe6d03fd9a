"""Passes the pending work of each `Metered` model to the installed meters."""

from collections.abc import Iterator, Sequence
from typing import cast

import attrs
import numpy as np

from topiclens.components.resolution import resolve_components
from topiclens.config.run_config import RunConfig
from topiclens.interfaces.protocols import Attribution, Metered
from topiclens.interfaces.segmentation import segment
from topiclens.interfaces.values import Item
from topiclens.models.loaded_model import LoadedModel
from topiclens.stages.attributions.stage import load_cached_explanations
from topiclens.stages.dataset.dataset import Dataset, RunContext


@attrs.frozen(eq=False)
class CostRequest:
    """`model` has no stored response to `unscored_count` of the run's `text_count` texts.

    `pending` has each attribution, with the items for which the store lacks its values.
    `max_calls` is the model's limit.
    """

    model: LoadedModel
    max_calls: int
    text_count: int
    unscored_count: int
    pending: Sequence[tuple[Attribution, Sequence[Item]]]


def check_costs(dataset: Dataset, context: RunContext, config: RunConfig) -> Iterator[str]:
    """Yield each meter's message for each paid model in `context`. A meter may raise instead."""
    sample, rows, refresh = dataset.sample, dataset.scored_rows.tolist(), config.settings.refresh
    for scorer in context.scorers:
        if not (responses := scorer.model.response_cache):
            continue
        pending = []
        for method in config.active_attributions:
            (cache,) = load_cached_explanations(sample, [scorer], method, refresh)
            items = list(map(sample.get_item, np.flatnonzero(cache.missing_mask).tolist()))
            pending.append((method.instance, items))
        texts = (segment(dataset.corpus.texts[row]).string for row in rows)
        limit = cast(Metered, scorer.model.predictor).max_calls
        counts = len(rows), responses.count_missing(texts)
        request = CostRequest(scorer.model, limit, *counts, pending)
        names = [entry.full_name for entry in config.registry.list_entries("meter")]
        for meter in resolve_components("meter", names, None, config.registry):
            with meter.wrap_errors():
                yield meter.instance.check_cost(request)
