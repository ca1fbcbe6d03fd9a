"""The stored responses of a metered model, so that no text is paid for twice."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import batched

import attrs
import numpy as np

from topiclens.common.digests import digest
from topiclens.errors import ComponentError
from topiclens.interfaces.values import Floats
from topiclens.store.database import KeyValueCache

Predict = Callable[[list[str]], Floats]
_BATCH_SIZE = 64  # texts between two writes
_RECHECK_COUNT = 3


@attrs.frozen
class ResponseCache:
    """`tolerance` is the largest difference between two responses of one model to one text."""

    entries: KeyValueCache
    tolerance: float

    def get_scores(self, texts: Sequence[str], predict: Predict) -> Floats:
        """Return the scores of the distinct `texts`, calling `predict` only for uncached ones."""
        responses = self._load_responses(texts)
        missing_texts = [text for text in texts if text not in responses]
        for batch in batched(missing_texts, _BATCH_SIZE, strict=False):
            responses |= zip(batch, predict(list(batch)).tolist(), strict=True)
            self.entries.put_values({_compute_key(text): responses[text] for text in batch})
        return np.array([responses[text] for text in texts])

    def count_missing(self, texts: Iterable[str]) -> int:
        keys = set(map(_compute_key, texts))
        return len(keys) - len(self.entries.get_values(keys))

    def has_changed(self, texts: Sequence[str], predict: Predict) -> bool:
        """Return whether `predict` contradicts the stored response to one of a few of `texts`.

        `texts` come from the run, since the store contains none.
        """
        responses = self._load_responses(texts)
        cached_texts = [text for text in texts if text in responses]
        # The least confident responses are the likeliest to differ between models.
        for text in sorted(cached_texts, key=lambda text: max(responses[text]))[:_RECHECK_COUNT]:
            with suppress(ComponentError):
                if abs(predict([text])[0] - responses[text]).max() > self.tolerance:
                    return True
        return False

    def _load_responses(self, texts: Sequence[str]) -> dict[str, list[float]]:
        text_by_key = {_compute_key(text): text for text in texts}
        return {
            text_by_key[key]: scores for key, scores in self.entries.get_values(text_by_key).items()
        }


def _compute_key(text: str) -> str:
    return digest(text)[:32]
