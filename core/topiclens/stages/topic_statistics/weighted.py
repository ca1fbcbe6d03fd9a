"""The replicates of a weighting's topic scores."""

from collections.abc import Iterator

import numpy as np

from topiclens.components.resolution import ConfiguredComponent
from topiclens.errors import TopiclensError
from topiclens.interfaces.protocols import Weighting
from topiclens.interfaces.values import Floats, Ints
from topiclens.stages.topic_statistics.statistics_input import StatisticsInput

_MAX_WEIGHT_COUNT = 20_000_000  # in one call


def compute_weighted_scores(
    weighting: ConfiguredComponent[Weighting],
    inputs: StatisticsInput,
    sample_size: int,
    values: Floats,
    blocks: Ints,
) -> tuple[Floats, Floats]:
    """Return topic scores at `sample_size` (replicates by labels by topics), and word scores."""
    shape = values.shape[1], len(inputs.topics.names)
    total = np.zeros((blocks.max() + 2, *shape))
    with weighting.wrap_errors():
        scorer = weighting.instance.prepare(inputs.chunks(values), inputs.layout)
        for weights in _generate_windows(blocks, sample_size):
            omitted = np.append(-1, np.unique(blocks[weights > 0]))
            call_count = -(-len(omitted) * len(blocks) // _MAX_WEIGHT_COUNT)
            parts = []
            for rows in np.array_split(omitted, call_count):
                scores = scorer.topics(weights * (blocks != rows[:, None]))
                parts.append(_validate_scores(weighting, scores, (len(rows), *shape)))
            replicates = np.concatenate(parts)
            total += replicates[0]
            total[1 + omitted[1:]] += replicates[1:] - replicates[0]
        words = _validate_scores(weighting, scorer.words(), (shape[0], inputs.layout.words))
    return total.clip(min=0), words


def _generate_windows(blocks: Ints, size: int) -> Iterator[Floats]:
    """Return text weights for windows of `size` texts, which sum to 1 for every text."""
    order = np.argsort(blocks, kind="stable")
    starts = np.linspace(0, len(blocks) - size, -(-len(blocks) // size)).round().astype(int)
    windows = order[starts[:, None] + np.arange(size)]
    use_counts = np.bincount(windows.ravel())
    return (np.bincount(window, minlength=len(blocks)) / use_counts for window in windows)


def _validate_scores(
    weighting: ConfiguredComponent[Weighting], raw_scores: object, shape: tuple[int, ...]
) -> Floats:
    scores = np.asarray(raw_scores, np.float64)
    if scores.shape != shape or not (np.isfinite(scores) & (scores >= 0)).all():
        raise TopiclensError(
            f"The weighting {weighting.name!r} must give finite, non-negative scores of shape "
            f"{shape}; it gave shape {scores.shape}."
        )
    return scores
