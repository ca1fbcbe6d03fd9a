"""The `mean` weighting."""

from collections.abc import Iterable

import attrs

from topiclens import Chunk, Layout
from topiclens_plugins.weighting._words import WordScorer


@attrs.frozen(kw_only=True)
class Mean:
    """Each word counts by its mean absolute value, however often it occurs (TopEx Eq. 1, 3, 4)."""

    def prepare(self, chunks: Iterable[Chunk], layout: Layout) -> WordScorer:
        return WordScorer(chunks, layout, divide_by_count=True)
