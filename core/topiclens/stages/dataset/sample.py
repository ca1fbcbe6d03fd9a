"""The sample of texts that a run attributes."""

from collections.abc import Iterator, Sequence

import attrs
import numpy as np
from numpy.typing import NDArray

from topiclens.common.digests import digest
from topiclens.config.settings import Settings
from topiclens.errors import TopiclensError
from topiclens.interfaces.segmentation import Text, segment, word_key
from topiclens.interfaces.values import Corpus, Ints, Item, Masks, Tokens
from topiclens.models.loaded_model import LoadedModel
from topiclens.models.truncation import check_truncation_sides, truncate_text, truncate_texts

MAX_ATTRIBUTED_WORDS = 20_000
_BATCH_SIZE = 2048


@attrs.frozen(eq=False)
class Sample:
    """Texts as flat arrays in seeded random order, so that any prefix is an unbiased sample.

    Items are built on demand. Each of `keys` is a digest of a text and the run's seed.
    """

    rows: Ints
    strings: Sequence[str]
    spans: NDArray[np.int32]
    tokens: Tokens
    keys: NDArray[np.bytes_]
    truncated_mask: Masks

    def __len__(self) -> int:
        return len(self.rows)

    def get_item(self, index: int) -> Item:
        spans = self.spans[slice(*self.tokens.offsets[index : index + 2])].astype(np.int64)
        seed = int(self.keys[index][:8], 16)
        return Item(Text(self.strings[index], spans), int(self.rows[index]), seed)

    @property
    def items(self) -> list[Item]:
        return list(map(self.get_item, range(len(self))))

    def take(self, indices: Ints) -> Sample:
        """Return the texts at `indices`, with the vocabulary reduced to their words."""
        if len(indices) == len(self):
            return self
        positions, offsets = self.tokens.positions(indices)
        word_ids, ids = np.unique(self.tokens.ids[positions], return_inverse=True)
        tokens = Tokens(tuple(self.tokens.vocabulary[word] for word in word_ids), ids, offsets)
        strings, spans = [self.strings[index] for index in indices], self.spans[positions]
        rows, keys = self.rows[indices], self.keys[indices]
        return Sample(rows, strings, spans, tokens, keys, self.truncated_mask[indices])


def shuffle_rows(rows: Sequence[int], seed: int, label_mask: Masks | None = None) -> Ints:
    """Shuffle `rows`. With `label_mask`, rows by labels, interleave the labels round-robin.

    A row's stratum is its rarest label, and rows with no label form one more stratum.
    """
    order = np.random.default_rng(seed).permutation(len(rows))
    if label_mask is not None:
        sizes = np.where(label_mask, label_mask.sum(axis=0), np.inf)[order]
        strata = np.where(label_mask[order].any(axis=1), sizes.argmin(axis=1), -1)
        ranks = np.empty(len(rows), np.int64)
        for stratum in np.unique(strata):
            ranks[strata == stratum] = np.arange((strata == stratum).sum())
        order = order[np.argsort(ranks, kind="stable")]
    return np.asarray(rows)[order]


def draw_sample(
    corpus: Corpus, order: Ints, settings: Settings, models: Sequence[LoadedModel]
) -> Sample:
    rows = order if settings.limit == "all" else order[: settings.limit]
    strings: list[str] = []
    spans, keys, truncated_mask = [], np.empty(len(rows), "S32"), np.empty(len(rows), bool)

    def generate_documents() -> Iterator[Iterator[str]]:
        for start in range(0, len(rows), _BATCH_SIZE):
            batch_rows = rows[start : start + _BATCH_SIZE].tolist()
            capped = full_texts = [segment(corpus.texts[row]) for row in batch_rows]
            if settings.max_words != "all":
                capped = [truncate_text(text, settings.max_words, models) for text in full_texts]
            check_truncation_sides(capped, models)
            texts = truncate_texts(capped, models)
            spans.append(np.concatenate([text.spans for text in texts]).astype(np.int32))
            for index, (full_text, text) in enumerate(zip(full_texts, texts, strict=True), start):
                if len(text) > MAX_ATTRIBUTED_WORDS:
                    raise TopiclensError(
                        f"The text in data row {rows[index]} has {len(text):,} words, over the "
                        f"limit of {MAX_ATTRIBUTED_WORDS:,} for attribution. Lower --max-words, "
                        "or split the text."
                    )
                strings.append(text.string)
                keys[index] = digest(settings.seed, text.identity)[:32]
                truncated_mask[index] = len(text) < len(full_text)
                yield map(word_key, text.words)

    tokens = Tokens.of(generate_documents())
    if not len(tokens.ids):
        raise TopiclensError("No word of the texts fits the models. Check their max_length.")
    return Sample(rows, strings, np.concatenate(spans), tokens, keys, truncated_mask)
