"""Scoring of masked texts, shared by the attributions that remove words."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import attrs
import numpy as np

from topiclens import Explanation, Floats, Item, LoadedModel, Masks, Text, Variants

_MAX_MASK_ENTRIES = 1 << 22


@attrs.frozen(kw_only=True)
class RemovalOptions:
    removal: Literal["delete", "mask"] = attrs.field(
        default="delete",
        metadata={"help": "delete a word, or replace it with the model's mask token (else ...)"},
    )

    def build_scorer(self, model: LoadedModel, allows_low_precision: bool = False) -> MaskedScorer:
        replacement = model.mask_token if self.removal == "mask" else None
        return MaskedScorer(model, replacement, allows_low_precision)


@attrs.frozen
class MaskedScorer:
    """Scores texts with words deleted or, if `replacement` is set, replaced by it."""

    model: LoadedModel
    replacement: str | None = None
    allows_low_precision: bool = False

    def score_base_and_output(self, items: Sequence[Item]) -> tuple[Floats, Floats]:
        """Return the full-precision base values and outputs of `items`: (texts, labels) each."""
        strings = [
            string
            for item in items
            for string in (self._remove_all_words(item.text), item.text.string)
        ]
        scores = self.model.predict(strings)
        return scores[::2], scores[1::2]

    def _remove_all_words(self, text: Text) -> str:
        (string,) = text.variants(np.zeros((1, len(text)), bool), self.replacement)
        return string

    def build_explanations(
        self, items: Sequence[Item], values: Sequence[Floats]
    ) -> Iterator[tuple[int, Explanation]]:
        """Return the index and explanation of each of `items`, from its `values`."""
        return enumerate(map(Explanation, values, *self.score_base_and_output(items), strict=True))

    def score_masks(self, requests: Iterable[tuple[Text, Masks]]) -> Floats:
        """Return the scores of all masks in `requests`, consuming it lazily to bound memory."""
        scores, pending_variants, entry_count = [np.empty((0, len(self.model.labels)))], [], 0
        for text, masks in requests:
            pending_variants.append(
                Variants(text, masks, self.replacement, self.allows_low_precision)
            )
            entry_count += masks.size
            if entry_count >= _MAX_MASK_ENTRIES:
                scores += self.model.predict_variants(pending_variants)
                pending_variants, entry_count = [], 0
        return np.concatenate(scores + self.model.predict_variants(pending_variants))


def split_rows(start: int, end: int, text: Text) -> list[slice]:
    """Split the rows `start:end` into slices whose masks for `text` have a bounded size."""
    block_size = max(1, _MAX_MASK_ENTRIES // max(1, len(text)))
    return [
        slice(block_start, min(block_start + block_size, end))
        for block_start in range(start, end, block_size)
    ]
