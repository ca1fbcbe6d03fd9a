"""Statistics of the scored texts: for each model, and for the difference of a pair."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import repeat

import attrs
import numpy as np

from topiclens.common import jackknife
from topiclens.common.jackknife import Interval
from topiclens.components.resolution import ConfiguredComponent
from topiclens.interfaces.protocols import Metric
from topiclens.interfaces.scored import Scored, compute_accuracy
from topiclens.interfaces.values import Floats, Ints, Masks

_MIN_GROWTH, _MAX_GROWTH = 1.1, 10_000


@attrs.frozen
class Figure:
    """An estimated `value`, its 95% interval from `low` to `high`, and its number of `texts`."""

    value: float
    low: float
    high: float
    texts: int


@attrs.frozen(kw_only=True)
class Change:
    """How one pair of models differs on some texts. Without true labels, accuracies are None.

    `source` and `target` are the commonest change of prediction, which `moved` texts make.
    """

    texts: int
    changed: int
    labelled: int
    broken: int
    fixed: int
    accuracy_a: float | None
    accuracy_b: float | None
    source: str
    target: str
    moved: int


def change(scored: Scored, a: int, b: int, places: Ints | None = None) -> Change:
    """Compare models `a` and `b` of `scored` on the text indices `places`, or on all texts."""
    places = np.arange(len(scored.rows)) if places is None else places
    was_correct, is_correct = scored.right(a)[places], scored.right(b)[places]
    changed, is_labelled = places[scored.changed(a, b)[places]], scored.labelled[places]
    transitions = Counter((scored.said(a, index), scored.said(b, index)) for index in changed)
    is_regression = scored.checkpoints[b].predicted is None
    (source, target), moved = (
        (("", ""), 0) if is_regression or not transitions else transitions.most_common(1)[0]
    )
    return Change(
        texts=len(places),
        changed=len(changed),
        labelled=int(is_labelled.sum()),
        broken=int((was_correct & ~is_correct).sum()),
        fixed=int((is_correct & ~was_correct).sum()),
        accuracy_a=compute_accuracy(was_correct, is_labelled),
        accuracy_b=compute_accuracy(is_correct, is_labelled),
        source=source,
        target=target,
        moved=moved,
    )


def mean_of(scored: Scored, values: Floats | Masks, among: Masks | None = None) -> Figure:
    """Return the mean of `values`, from -1 to 1, over the texts of `scored` in the mask `among`.

    Related texts count as one. The interval allows for an event that no text happens to show.
    """
    indices = np.arange(len(values)) if among is None else np.flatnonzero(among)
    if not len(indices):
        return Figure(0.0, -1.0, 1.0, 0)
    clusters = scored.clusters[indices]
    replicates = jackknife.mean(values[indices].astype(float), jackknife.assign_blocks(clusters))
    minimum = 0 if values.dtype == bool else -1
    interval = jackknife.interval(replicates, minimum, 1)
    unseen = float(jackknife.compute_unseen_fraction(len(np.unique(clusters))))
    value = float(interval.value)
    low, high = (
        min(float(interval.low), value - unseen / 2),
        max(float(interval.high), value + unseen / 2),
    )
    return Figure(
        value, max(minimum, min(low, 1 - unseen)), min(1, max(high, unseen)), len(indices)
    )


def growth_to_settle(value: float, low: float, high: float, threshold: float) -> float | None:
    """Return the sample growth at which `value`'s interval excludes `threshold`, or None."""
    margin = high - value if value < threshold else value - low
    # An interval shrinks with the square root of the number of texts.
    factor = (margin / max(abs(threshold - value), 1e-9)) ** 2
    return max(factor, _MIN_GROWTH) if factor <= _MAX_GROWTH else None


def lost(scored: Scored, a: int, b: int) -> Floats:
    """Return, for each text of `scored`, 1 if only model `a` is correct, -1 if only `b`, else 0."""
    return np.asarray(scored.right(a).astype(float) - scored.right(b))


def errors_of(scored: Scored, model: int) -> Floats:
    """Return the absolute error of `model` on each text of `scored`: NaN if unknown or failed."""
    if scored.truth is None or scored.truth.numbers is None:
        return np.full(len(scored.rows), np.nan)
    return abs(scored.checkpoints[model].scores[:, 0] - scored.truth.numbers)


@attrs.frozen(eq=False)
class Measurement:
    """A non-negative metric's `replicates`, over `assign_blocks(scored.clusters)`.

    `label_index` is None for all labels. A fraction has its denominator as `text_count`.
    """

    replicates: Floats
    label_index: int | None = None
    text_count: int | None = None


@attrs.frozen
class MetricValue:
    """A row of `metrics.csv`. `value` and its paired `change` are an estimate and its interval."""

    model: str
    label: str
    metric: str
    value: tuple[float, float, float]
    change: tuple[float, float, float] | None


def compute_metrics(
    scored: Scored, metrics: Sequence[ConfiguredComponent[Metric]]
) -> Iterator[MetricValue]:
    """Yield `metrics` for each model of `scored`, by label, with the change from the first."""
    baseline: dict[tuple[str, int | None], Floats] = {}
    cluster_count = len(np.unique(scored.clusters))
    for model_index, model in enumerate(scored.models):
        measurements: list[tuple[str, Measurement]] = []
        for metric in metrics:
            with metric.wrap_errors():
                values = metric.instance.measure(scored, model_index)
                measurements += zip(repeat(metric.name), values)
        measurements.sort(key=lambda pair: (pair[1].label_index is not None, pair[1].label_index))
        for name, measurement in measurements:
            replicates, label_index, count = attrs.astuple(measurement)
            value = jackknife.interval(replicates, 0, np.inf if count is None else 1)
            if count is not None:
                value = jackknife.with_unseen(value, min(count, cluster_count))
            difference = None
            if model_index == 0:
                baseline[name, label_index] = replicates
            elif (reference := baseline.get((name, label_index))) is not None:
                difference = _to_floats(jackknife.interval(replicates - reference, -np.inf, np.inf))
            label = "(all)" if label_index is None else scored.labels[label_index]
            yield MetricValue(model.name, label, name, _to_floats(value), difference)


def _to_floats(interval: Interval) -> tuple[float, float, float]:
    return float(interval.value), float(interval.low), float(interval.high)
