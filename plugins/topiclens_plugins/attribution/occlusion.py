"""The `occlusion` attribution."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import attrs
import numpy as np

from topiclens import Explanation, Item, LoadedModel, Masks, Text, Traits
from topiclens_plugins.attribution.masking import RemovalOptions, split_rows


@attrs.frozen(kw_only=True)
class Occlusion(RemovalOptions):
    """A word's value is the decrease in the output when only that word is removed."""

    traits: ClassVar[Traits] = Traits()

    def attribute(
        self, model: LoadedModel, items: Sequence[Item]
    ) -> Iterator[tuple[int, Explanation]]:
        scorer, texts = self.build_scorer(model), [item.text for item in items]
        # The last row of each text removes nothing, so that both sides have the same precision.
        scores = scorer.score_masks(
            (text, _build_occlusion_masks(rows, text))
            for text in texts
            for rows in split_rows(0, len(text) + 1, text)
        )
        scores_by_text = np.split(scores, np.cumsum([len(text) + 1 for text in texts])[:-1])
        return scorer.build_explanations(
            items, [text_scores[-1] - text_scores[:-1] for text_scores in scores_by_text]
        )


def _build_occlusion_masks(rows: slice, text: Text) -> Masks:
    """Return `rows` of the mask matrix in which row `i` removes only word `i` of `text`."""
    masks: Masks = np.arange(rows.start, rows.stop)[:, None] != np.arange(len(text))
    return masks
