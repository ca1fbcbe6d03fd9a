"""The `lime` attribution."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Literal

import attrs
import numpy as np
from sklearn.linear_model import Ridge

from topiclens import Explanation, Floats, Item, LoadedModel, Masks, Traits
from topiclens.toolkit import at_least
from topiclens_plugins.attribution.masking import RemovalOptions


@attrs.frozen(kw_only=True)
class Lime(RemovalOptions):
    """The coefficients of a ridge regression, fitted to random word removals near the text.

    It uses ridge regression because a Lasso sets small coefficients to zero.
    """

    traits: ClassVar[Traits] = Traits()

    samples: int | Literal["auto"] = attrs.field(
        default="auto",
        validator=at_least(2),
        metadata={
            "help": "evaluations for each text; auto is 300, or 4 for each word if that is more"
        },
    )
    kernel_width: float = attrs.field(
        default=0.35,
        validator=attrs.validators.gt(0),
        metadata={"help": "the cosine distance over which a sample's weight falls off"},
    )
    ridge: float = attrs.field(
        default=0.01,
        validator=attrs.validators.gt(0),
        metadata={"help": "the surrogate's L2 penalty"},
    )

    def attribute(
        self, model: LoadedModel, items: Sequence[Item]
    ) -> Iterator[tuple[int, Explanation]]:
        scorer, masks = self.build_scorer(model), list(map(self.sample_masks, items))
        scores = scorer.score_masks(
            (item.text, text_masks) for item, text_masks in zip(items, masks, strict=True)
        )
        scores_by_text = np.split(scores, np.cumsum(list(map(len, masks)))[:-1])
        return scorer.build_explanations(
            items, list(map(self._fit_surrogate, masks, scores_by_text, strict=True))
        )

    def sample_masks(self, item: Item) -> Masks:
        """Return masks for `item`: the full text, then samples with a uniform count of words."""
        word_count, rng = len(item.text), np.random.default_rng(item.seed)
        sample_count = max(300, 4 * word_count) if self.samples == "auto" else self.samples
        masks: Masks = rng.random((sample_count, word_count)) < rng.random((sample_count, 1))
        masks[0] = True
        return masks

    def _fit_surrogate(self, masks: Masks, scores: Floats) -> Floats:
        if not masks.shape[1]:
            return np.zeros((0, scores.shape[1]))
        distance = 1 - np.sqrt(masks.mean(axis=1))
        weights = np.exp(-(distance**2) / (2 * self.kernel_width**2))
        surrogate = Ridge(alpha=self.ridge).fit(masks.astype(float), scores, sample_weight=weights)
        return np.asarray(surrogate.coef_, np.float64).reshape(scores.shape[1], -1).T
