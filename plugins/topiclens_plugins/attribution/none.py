"""The `none` attribution, which disables attribution."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

import attrs

from topiclens import Explanation, Item, LoadedModel, TopiclensError, Traits


@attrs.frozen(kw_only=True)
class Nothing:
    """Scores the texts, finds slices and evaluates the gate, with no word values or topics."""

    traits: ClassVar[Traits] = Traits(explains=False)

    def attribute(
        self, model: LoadedModel, items: Sequence[Item]
    ) -> Iterable[tuple[int, Explanation]]:
        raise TopiclensError("The attribution 'none' computes no word values. Choose another.")
