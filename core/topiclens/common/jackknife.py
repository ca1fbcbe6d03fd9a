"""Intervals and tests by the block jackknife. (A bootstrap covers the `mean` weighting poorly, as
it repeats texts.) Row 0 of `replicates` uses all texts, and each later row omits one block of them.
"""

import attrs
import numpy as np
from scipy import special

from topiclens.interfaces.values import Floats, Ints

BLOCK_COUNT = 100
FALSE_DISCOVERY_RATE = 0.05
_CONFIDENCE_LEVEL = 0.95
_EPSILON = 1e-9


@attrs.frozen(eq=False)
class Interval:
    """Estimates with their 95% bounds."""

    value: Floats
    low: Floats
    high: Floats


def assign_blocks(clusters: Ints) -> Ints:
    """Return each text's block, assigning `clusters` round-robin in the texts' random order."""
    _, first_indices, cluster_ids = np.unique(clusters, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_indices))[cluster_ids] % BLOCK_COUNT


def sum_by(keys: Ints, values: Floats | None, count: int = 0) -> Floats:
    """Sum `values` by `keys` into at least `count` bins. If `values` is None, count the keys."""
    return np.asarray(np.bincount(keys, values, count), np.float64)


def from_sums(by_block: Floats) -> Floats:
    """Return the replicates of a sum from `by_block`, which has one row of subtotals per block."""
    total = by_block.sum(axis=0, keepdims=True)
    return np.concatenate([total, total - by_block])


def ratio(top: Floats | float, bottom: Floats | float) -> Floats:
    """Return `top / bottom`, or 0 where `bottom` is not positive."""
    quotient: Floats = top / np.where(bottom > 0, bottom, np.inf)
    return quotient


def mean(values: Floats, blocks: Ints) -> Floats:
    """Return the replicates of the mean of `values`. `blocks` has each text's block index."""
    return ratio(from_sums(sum_by(blocks, values)), from_sums(sum_by(blocks, None)))


def freedom(replicates: Floats) -> int:
    """Return the degrees of freedom of the standard error of `replicates`."""
    return max(1, len(replicates) - 2)


def standard_error(replicates: Floats) -> Floats:
    """Return the standard error of `replicates[0]`. It is infinite with fewer than two blocks."""
    if len(replicates) < 3:
        return np.full(replicates.shape[1:], np.inf)
    error: Floats = np.sqrt(freedom(replicates) * replicates[1:].var(axis=0))
    return error


def _compute_margin(replicates: Floats) -> Floats:
    critical_value = float(special.stdtrit(freedom(replicates), (1 + _CONFIDENCE_LEVEL) / 2))
    return standard_error(replicates) * critical_value


def interval(replicates: Floats, least: float, most: float) -> Interval:
    """Return `replicates[0]` with its 95% bounds, `low` clipped to `least` and `high` to `most`."""
    value = replicates[0].copy()  # a view would retain all rows
    margin = _compute_margin(replicates)
    return Interval(value, np.maximum(value - margin, least), np.minimum(value + margin, most))


def compute_fraction_interval(replicates: Floats, cluster_count: int) -> Interval:
    """Return the 95% interval of a fraction's `replicates`, on the more nearly normal log scale."""
    value = replicates[0].copy()
    factor = np.exp(np.minimum(_compute_margin(replicates) / np.where(value > 0, value, 1), 700))
    bounds = Interval(value, value / factor, np.minimum(value * factor, 1))
    is_all_or_none = np.minimum(value, 1 - value) < _EPSILON
    return with_unseen(bounds, np.where(is_all_or_none, cluster_count, np.inf))


def compute_unseen_fraction(unit_count: Floats | int) -> Floats:
    """Return the 95% upper bound of a fraction seen in none of `unit_count` independent units."""
    fraction: Floats = 1 - ((1 - _CONFIDENCE_LEVEL) / 2) ** (1 / np.maximum(unit_count, 1))
    return fraction


def with_unseen(share: Interval, units: Floats | int) -> Interval:
    """Widen the interval `share` to the Clopper-Pearson bound for `units` independent units. The
    replicates of a fraction of 0 or 1 are all equal, so their own interval has no width.
    """
    upper_bound = compute_unseen_fraction(units)
    low, high = np.minimum(share.low, 1 - upper_bound), np.maximum(share.high, upper_bound)
    return Interval(share.value, low, high)


def p_value(value: Floats, error: Floats, degrees: float) -> Floats:
    """Return the two-sided p of `value` and its standard `error`, by Student's t with `degrees`."""
    p: Floats = 2 * special.stdtr(degrees, -abs(value) / np.maximum(error, _EPSILON))
    return p


def p_of_zero(replicates: Floats) -> Floats:
    """Return the two-sided p of the hypothesis that the statistic in `replicates` is 0."""
    return p_value(replicates[0], standard_error(replicates), freedom(replicates))


def false_discovery_rates(p: Floats) -> Floats:
    """Return the Benjamini-Hochberg q for the 1-D array `p`. NaN is not a test, and gets 1."""
    from scipy.stats import false_discovery_control  # slow to import

    q, is_tested = np.ones_like(p), ~np.isnan(p)
    q[is_tested] = false_discovery_control(p[is_tested].clip(0, 1))
    return q
