"""Owen values for many texts at once, one level of their trees at a time.

A placement is a group of words in a context: a choice of which siblings of its ancestors are
present. A group's value is the mean of its marginal contribution over all its contexts. Expanding a
placement takes two evaluations, one for each half of the group, and gives each half two placements.
No coalition arises twice, since each has a distinct deepest split group.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

import attrs
import numpy as np

from topiclens import Floats, Ints, Masks, Text
from topiclens.toolkit import jackknife
from topiclens_plugins.attribution.masking import split_rows
from topiclens_plugins.attribution.partition.tree import Forest

# The fixed cost of an evaluation, in words: a transformer's start and end tokens.
OVERHEAD_WORDS = 2


@attrs.frozen(eq=False)
class Coalitions:
    """`masks` for the text at `text_index`, with the `leverage` of each score on its values."""

    text_index: int
    masks: Masks
    leverage: Floats


CoalitionScorer = Callable[[Iterable[Coalitions]], Floats]


@attrs.frozen(eq=False)
class _Placements:
    group: Ints
    context: Ints  # bit d: the sibling split off at depth d is present
    context_word_count: Ints
    weight: Floats
    activity: Floats  # the expected absolute contribution of the group in this context
    scores_without: Floats
    scores_with: Floats

    def __getitem__(self, rows: Ints | Masks) -> _Placements:
        return _Placements(*(array[rows] for array in attrs.astuple(self, recurse=False)))


def compute_budget_units(texts: Sequence[Text]) -> Floats:
    """Return the budget unit for each of `texts`: the cost, in words, of scoring half of it."""
    return np.array([len(text) / 2 + OVERHEAD_WORDS for text in texts])


def compute_owen_values(
    score_coalitions: CoalitionScorer,
    texts: Sequence[Text],
    base: Floats,
    output: Floats,
    word_budgets: Floats,
) -> tuple[list[Floats], Ints]:
    """Return the values (words, labels) and evaluation count for each of `texts`.

    `base` and `output` have shape (texts, labels). `word_budgets` is the number of words that
    `score_coalitions` may evaluate for each text.
    """
    forest = Forest.from_texts(texts)
    values = np.zeros((forest.offsets[-1], base.shape[1]))
    evaluation_counts = np.full(len(texts), 2)
    zeros, ones = np.zeros(len(texts), np.int64), np.ones(len(texts))
    placements = _Placements(np.arange(len(texts)), zeros, zeros, ones, ones, base, output)
    totals = output - base
    for depth, level in enumerate(forest.levels):
        sizes = level.end - level.start
        values[level.start[sizes == 1]] = totals[sizes == 1]
        is_split = sizes > 1
        if not is_split.any():
            break
        placements, totals = placements[is_split[placements.group]], totals[is_split]
        split_indices = np.cumsum(is_split) - 1
        placements = attrs.evolve(placements, group=split_indices[placements.group])
        text_indices = level.text_index[is_split][placements.group]
        costs = (
            2 * (placements.context_word_count + OVERHEAD_WORDS) + sizes[is_split][placements.group]
        )

        selected_rows = _select_placements(
            placements, text_indices, costs, word_budgets * forest.compute_budget_fraction(depth)
        )
        placements, text_indices = (
            _reweight_placements(placements, selected_rows),
            text_indices[selected_rows],
        )
        word_budgets = word_budgets - np.bincount(text_indices, costs[selected_rows], len(texts))
        evaluation_counts += 2 * np.bincount(text_indices, minlength=len(texts))

        next_level = forest.levels[depth + 1]
        # A score enters the value of each word of its group, by a weight halved at each split.
        leverage = placements.weight / np.sqrt(sizes[is_split][placements.group])
        scores = score_coalitions(
            _build_coalitions(forest, texts, placements, text_indices, leverage, depth)
        )
        placements, totals = _split_placements(
            placements, totals, scores, next_level.end - next_level.start, depth
        )
    return np.split(values, forest.offsets[1:-1]), evaluation_counts


def _select_placements(
    placements: _Placements, text_indices: Ints, costs: Ints, word_budgets: Floats
) -> Ints:
    """Return the rows of `placements` to expand, in order of weighted activity per cost.

    Each group's best is always selected, and the others while their `costs` fit `word_budgets`.
    """
    priority = placements.weight * placements.activity / costs
    group_order = np.lexsort((-priority, placements.group))
    best_rows = group_order[np.diff(placements.group[group_order], prepend=-1) > 0]
    priority[best_rows] = np.inf
    order = np.lexsort((-priority, text_indices))
    cumulative_costs = np.cumsum(costs[order])
    earlier_text_costs = np.append(0, cumulative_costs)[
        np.searchsorted(text_indices[order], text_indices[order])
    ]
    is_within_budget = cumulative_costs - earlier_text_costs <= word_budgets[text_indices[order]]
    selected_rows: Ints = np.sort(order[is_within_budget | np.isinf(priority[order])])
    return selected_rows


def _reweight_placements(placements: _Placements, selected_rows: Ints) -> _Placements:
    """Return `selected_rows` of `placements`, reweighted to retain each group's weighted activity.

    For an additive model a group's placements have equal activity, so the values stay exact.
    """
    weighted_activity = placements.weight * placements.activity
    selected_totals = jackknife.sum_by(
        placements.group[selected_rows], weighted_activity[selected_rows]
    )
    scale = _divide_or_default(
        jackknife.sum_by(placements.group, weighted_activity), selected_totals, default=1
    )
    selected = placements[selected_rows]
    return attrs.evolve(selected, weight=selected.weight * scale[selected.group])


def _build_coalitions(
    forest: Forest,
    texts: Sequence[Text],
    placements: _Placements,
    text_indices: Ints,
    leverage: Floats,
    depth: int,
) -> Iterator[Coalitions]:
    """Yield the context of each of `placements` with its left half, then with its right half."""
    halves = (2 * placements.group[:, None] + np.arange(2)).ravel()
    inside_bit = 2 << depth
    # Higher bits are unused, and narrow integer types are much faster.
    all_paths = forest.paths.astype(np.min_scalar_type(inside_bit))
    half_paths = all_paths[forest.levels[depth + 1].start[halves]][:, None]
    present_bits = (placements.context.repeat(2)[:, None] | inside_bit).astype(all_paths.dtype)
    bounds = (2 * np.searchsorted(text_indices, np.arange(len(texts) + 1))).tolist()
    leverage = leverage.repeat(2)
    for text_index, text in enumerate(texts):
        paths = all_paths[forest.offsets[text_index] : forest.offsets[text_index + 1]]
        for rows in split_rows(bounds[text_index], bounds[text_index + 1], text):
            # The lowest bit in which two paths differ is the depth at which they diverge.
            differing_bits = (paths ^ half_paths[rows]) | inside_bit
            lowest_bit = differing_bits & -differing_bits
            yield Coalitions(text_index, (lowest_bit & present_bits[rows]) != 0, leverage[rows])


def _split_placements(
    placements: _Placements, totals: Floats, scores: Floats, sizes: Ints, depth: int
) -> tuple[_Placements, Floats]:
    """Return the placements and values of the halves of `placements`.

    The rows of `scores` alternate between left and right halves. Each two halves' values sum to
    their group's in `totals`.
    """
    left, right = scores[::2], scores[1::2]
    # Four placements from each: the left half without and with the right, then the reverse.
    scores_without = np.stack(
        [placements.scores_without, right, placements.scores_without, left], axis=1
    )
    scores_with = np.stack([left, placements.scores_with, right, placements.scores_with], axis=1)
    group = 2 * placements.group[:, None] + np.array([0, 0, 1, 1])
    has_sibling = np.array([False, True, False, True])
    sibling_bit = np.where(has_sibling, 1 << depth, 0)
    sibling = 2 * placements.group[:, None] + np.array([1, 1, 0, 0])
    sibling_word_counts = np.where(has_sibling, sizes[sibling], 0)
    score_changes = abs(scores_with - scores_without).sum(axis=2)
    label_count = scores.shape[1]
    halves = _Placements(
        group=group.ravel(),
        context=(placements.context[:, None] | sibling_bit).ravel(),
        context_word_count=(placements.context_word_count[:, None] + sibling_word_counts).ravel(),
        weight=(placements.weight / 2).repeat(4),
        # A half's words may cancel out, so its activity includes the mean of all four placements.
        activity=(score_changes + score_changes.mean(axis=1, keepdims=True) / 2).ravel(),
        scores_without=scores_without.reshape(-1, label_count),
        scores_with=scores_with.reshape(-1, label_count),
    )
    contributions = halves.weight[:, None] * (halves.scores_with - halves.scores_without)
    totals_by_label = [jackknife.sum_by(halves.group, column) for column in contributions.T]
    estimates = np.stack(totals_by_label, axis=1).reshape(-1, 2, label_count)
    # Distribute the residual of the group's value in proportion to the halves' score changes.
    change_totals = jackknife.sum_by(halves.group, halves.weight * score_changes.ravel()).reshape(
        -1, 2
    )
    fractions = _divide_or_default(
        change_totals, change_totals.sum(axis=1, keepdims=True), default=0.5
    )
    estimates += fractions[:, :, None] * (totals - estimates.sum(axis=1))[:, None]
    return halves, estimates.reshape(-1, label_count)


def _divide_or_default(numerator: Floats, denominator: Floats, default: float) -> Floats:
    ratio: Floats = np.divide(
        numerator, denominator, out=np.full(numerator.shape, float(default)), where=denominator > 0
    )
    return ratio
