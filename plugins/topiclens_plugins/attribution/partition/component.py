"""Partition SHAP with words as the players."""

from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar, Literal

import attrs
import numpy as np

from topiclens import Explanation, Floats, Ints, Item, LoadedModel, Text, Traits
from topiclens.toolkit import at_least
from topiclens_plugins.attribution.masking import MaskedScorer, RemovalOptions
from topiclens_plugins.attribution.partition.guided import INITIAL_BUDGET, compute_guided_values
from topiclens_plugins.attribution.partition.owen import (
    Coalitions,
    compute_budget_units,
    compute_owen_values,
)

# Enough for a lower error than shap's, which is small at 20 words and very large at 200.
_UNGUIDED_BUDGET_BY_WORD_COUNT = {70: 260, 130: 150}
_GUIDED_BUDGET_BY_WORD_COUNT = {20: 180, 40: 165, 130: 150}
# Below these ranges a surrogate saves nothing. Above them, it costs as much as the model does.
_GUIDED_WORD_COUNT_RANGE, _GUIDED_BUDGET_RANGE = range(13, 500), range(INITIAL_BUDGET + 1, 501)
_GUIDED_BATCH_WORD_COUNT = 2000  # fills a model's batches, with few surrogates in memory
_ValuesAndEvaluationCounts = tuple[list[Floats], Ints]


@attrs.frozen(kw_only=True)
class Partition(RemovalOptions):
    """Owen values over a tree of sentences and clauses, which is the same for every model.

    At any budget each word gets a separate value, and values sum to output minus base value.
    """

    traits: ClassVar[Traits] = Traits(additive=True)

    budget: int | Literal["auto", "exact"] = attrs.field(
        default="auto",
        validator=at_least(0),
        metadata={
            "help": "cost for each text, in evaluations of half its length; auto is 260 at most"
        },
    )
    surrogate: bool | Literal["auto"] = attrs.field(
        default="auto",
        metadata={
            "help": "save evaluations by predicting most scores; auto does so for a slow model"
        },
    )

    def attribute(
        self, model: LoadedModel, items: Sequence[Item]
    ) -> Iterator[tuple[int, Explanation]]:
        scorer = self.build_scorer(model, allows_low_precision=self.budget == "auto")
        base, output = scorer.score_base_and_output(items)
        texts = [item.text for item in items]
        for indices, is_guided in self._split_batches(model, texts):
            compute_values = self._compute_guided if is_guided else self._compute_unguided
            results = compute_values(
                scorer, [texts[index] for index in indices], base[indices], output[indices]
            )
            for index, values, evaluation_count in zip(indices.tolist(), *results, strict=True):
                diagnostics = {"evaluations": evaluation_count}
                yield index, Explanation(values, base[index], output[index], diagnostics)

    def _split_batches(self, model: LoadedModel, texts: list[Text]) -> Iterator[tuple[Ints, bool]]:
        """Yield the indices of each batch of `texts`, and whether it uses a surrogate."""
        is_requested = model.is_slow if self.surrogate == "auto" else self.surrogate
        can_guide = is_requested and (self.budget == "auto" or self.budget in _GUIDED_BUDGET_RANGE)
        word_counts = np.array(list(map(len, texts)))
        is_guided = np.isin(word_counts, _GUIDED_WORD_COUNT_RANGE) & can_guide
        batch_ids = np.where(
            is_guided, 1 + np.cumsum(word_counts * is_guided) // _GUIDED_BATCH_WORD_COUNT, 0
        )
        for batch_id in np.unique(batch_ids):
            yield np.flatnonzero(batch_ids == batch_id), bool(batch_id)

    def _compute_unguided(
        self, scorer: MaskedScorer, texts: list[Text], base: Floats, output: Floats
    ) -> _ValuesAndEvaluationCounts:
        def score_coalitions(coalitions: Iterable[Coalitions]) -> Floats:
            return scorer.score_masks(
                (texts[block.text_index], block.masks) for block in coalitions
            )

        word_budgets = self._compute_word_budgets(texts, _UNGUIDED_BUDGET_BY_WORD_COUNT)
        return compute_owen_values(score_coalitions, texts, base, output, word_budgets)

    def _compute_guided(
        self, scorer: MaskedScorer, texts: list[Text], base: Floats, output: Floats
    ) -> _ValuesAndEvaluationCounts:
        word_budgets = self._compute_word_budgets(texts, _GUIDED_BUDGET_BY_WORD_COUNT)
        return compute_guided_values(scorer, texts, base, output, word_budgets)

    def _compute_word_budgets(self, texts: list[Text], auto_budgets: dict[int, int]) -> Floats:
        if self.budget == "auto":
            budgets = np.interp(
                list(map(len, texts)), list(auto_budgets), list(auto_budgets.values())
            )
            return budgets * compute_budget_units(texts)
        return (np.inf if self.budget == "exact" else self.budget) * compute_budget_units(texts)
