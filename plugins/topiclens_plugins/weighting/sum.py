"""The `sum` weighting."""

from collections.abc import Iterable

import attrs

from topiclens import Chunk, Layout
from topiclens_plugins.weighting._words import WordScorer


@attrs.frozen(kw_only=True)
class Sum:
    """Each word counts by the sum of its absolute values (TopEx Eq. 1 and 3, with C(w) = 1)."""

    def prepare(self, chunks: Iterable[Chunk], layout: Layout) -> WordScorer:
        return WordScorer(chunks, layout, divide_by_count=False)
