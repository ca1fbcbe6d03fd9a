"""Owen values from few evaluations, for a model slow enough to justify fitting a surrogate.

The model scores a few coalitions of each text, and a surrogate predicts the others. In each round,
the model then scores the coalitions that contribute most to the values' uncertainty.
"""

from collections.abc import Iterable, Iterator, Sequence

import attrs
import numpy as np
from threadpoolctl import ThreadpoolController

from topiclens import Floats, Ints, Masks, Text
from topiclens_plugins.attribution.masking import MaskedScorer
from topiclens_plugins.attribution.partition.owen import (
    OVERHEAD_WORDS,
    Coalitions,
    compute_budget_units,
    compute_owen_values,
)
from topiclens_plugins.attribution.partition.surrogate import Surrogate

# In evaluations of half a text: the model's first round, and the minimum for the surrogate.
INITIAL_BUDGET, _MIN_SURROGATE_BUDGET = 35, 800
# A round's budget, as a fraction of that already spent. Long texts get fewer rounds, as each
# round refits an expensive surrogate.
_GROWTH_RATE_BY_WORD_COUNT = {70: 0.2, 350: 1.0}
_THREADPOOL_CONTROLLER = ThreadpoolController()


@attrs.define(eq=False)
class _TextState:
    """The `masks` of one text that the model has scored, their `scores`, and the current values."""

    text: Text
    word_budget: float
    masks: Masks
    scores: Floats
    values: Floats = attrs.field(init=False)

    def add_scores(self, masks: Masks, scores: Floats) -> None:
        self.masks = np.concatenate([self.masks, masks])
        self.scores = np.concatenate([self.scores, scores])


def compute_guided_values(
    scorer: MaskedScorer,
    texts: Sequence[Text],
    base: Floats,
    output: Floats,
    word_budgets: Floats,
) -> tuple[list[Floats], Ints]:
    """Return the values (words, labels) and evaluation count for each of `texts`.

    `base` and `output` have shape (texts, labels). `word_budgets` is the number of words that
    `scorer` may evaluate for each text.
    """
    empty_and_full = np.array([[False], [True]])
    states = [
        _TextState(
            text, word_budget, empty_and_full.repeat(len(text), axis=1), np.stack(base_and_output)
        )
        for text, word_budget, *base_and_output in zip(
            texts, word_budgets, base, output, strict=True
        )
    ]

    def score_requests(requests: Sequence[tuple[_TextState, Masks]]) -> Floats:
        scores = scorer.score_masks((state.text, masks) for state, masks in requests)
        end_indices = np.cumsum([len(masks) for _, masks in requests])
        for (state, masks), text_scores in zip(
            requests, np.split(scores, end_indices)[:-1], strict=True
        ):
            state.add_scores(masks, text_scores)
        return scores

    def score_coalitions(coalitions: Iterable[Coalitions]) -> Floats:
        return score_requests([(states[block.text_index], block.masks) for block in coalitions])

    initial_values, _ = compute_owen_values(
        score_coalitions, texts, base, output, INITIAL_BUDGET * compute_budget_units(texts)
    )
    for state, values in zip(states, initial_values, strict=True):
        state.values = values
    active_states = states
    while active_states:
        # The matrix products are small, and idle BLAS threads would spin while the model runs.
        with _THREADPOOL_CONTROLLER.limit(limits=1, user_api="blas"):
            requests = list(_plan_next_round(active_states))
        score_requests(requests)
        active_states = [state for state, _ in requests]
    return [state.values for state in states], np.array([len(state.masks) for state in states])


def _plan_next_round(states: Sequence[_TextState]) -> Iterator[tuple[_TextState, Masks]]:
    """Update the values in `states`, and yield the masks that the model should score next."""
    surrogates = [Surrogate(state.masks, state.scores, state.values) for state in states]
    predictions: list[list[tuple[Masks, Floats]]] = [[] for _ in states]

    def predict_coalitions(coalitions: Iterable[Coalitions]) -> Floats:
        score_blocks = []
        for block in coalitions:
            scores, errors = surrogates[block.text_index].predict(block.masks)
            predictions[block.text_index].append((block.masks, errors * block.leverage))
            score_blocks.append(scores)
        return np.concatenate(score_blocks)

    texts = [state.text for state in states]
    base, output = np.stack([state.scores[:2] for state in states], axis=1)
    word_budgets = np.maximum(
        _MIN_SURROGATE_BUDGET * compute_budget_units(texts),
        [4 * state.word_budget for state in states],
    )
    values, _ = compute_owen_values(predict_coalitions, texts, base, output, word_budgets)
    for state, text_values, text_predictions in zip(states, values, predictions, strict=True):
        state.values = text_values
        masks, uncertainties = map(np.concatenate, zip(*text_predictions, strict=True))
        if len(selected_masks := _select_uncertain_masks(state, masks, uncertainties)):
            yield state, selected_masks


def _select_uncertain_masks(state: _TextState, masks: Masks, uncertainties: Floats) -> Masks:
    """Return the `masks` with the highest `uncertainties` per cost, or none if `state` is finished.

    The full budget is spent even if the uncertainty is low, since the surrogate can be
    overconfident.
    """
    spent_budget = _compute_costs(state.masks[2:]).sum()
    remaining_budget = state.word_budget - spent_budget
    if remaining_budget < spent_budget / 20:
        return masks[:0]
    costs = _compute_costs(masks)
    order = np.argsort(-uncertainties / costs, kind="stable")[: np.count_nonzero(uncertainties)]
    round_budget = spent_budget * np.interp(
        len(state.text), list(_GROWTH_RATE_BY_WORD_COUNT), list(_GROWTH_RATE_BY_WORD_COUNT.values())
    )
    if remaining_budget < 1.5 * round_budget:  # avoids a very small final round
        round_budget = remaining_budget
    selected_masks: Masks = masks[order[np.cumsum(costs[order]) <= round_budget]]
    return selected_masks


def _compute_costs(masks: Masks) -> Ints:
    costs: Ints = masks.sum(axis=1) + OVERHEAD_WORDS
    return costs
