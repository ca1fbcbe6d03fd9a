"""Word vectors from a sentence-embedding model."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
import transformers

from topiclens import Floats, TopiclensError
from topiclens_plugins.common.checkpoint import load_tokenizer, silence_transformers
from topiclens_plugins.common.device import resolve_device

_ENGLISH_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_MIN_ASCII_FRACTION = 0.9
_BATCH_SIZE = 512
_MAX_WORD_TOKENS = 16


def choose_embedder(counts: Mapping[str, int], languages: Sequence[str]) -> str:
    """Return the small English model, unless `languages` or `counts` need another."""
    ascii_count = sum(count for word, count in counts.items() if word.isascii())
    is_english = set(languages) <= {"en"} and ascii_count >= _MIN_ASCII_FRACTION * sum(
        counts.values()
    )
    return _ENGLISH_MODEL if is_english else _MULTILINGUAL_MODEL


class Embedder:
    """Embeds each word in isolation, as the normalized mean of the model's last hidden states."""

    def __init__(self, name: str, device: str) -> None:
        try:
            with silence_transformers():
                model = transformers.AutoModel.from_pretrained(
                    name, dtype=torch.float32, trust_remote_code=False
                )
        except (OSError, ValueError) as error:
            raise TopiclensError(
                f"The topics need the embedder {name!r}, which cannot be loaded: "
                f"{str(error).strip().splitlines()[0]} With no network, use --topics lda, or name "
                "a copy with --set topics.embedder=DIRECTORY."
            ) from error
        self._model, self._tokenizer = model.to(resolve_device(device)).eval(), load_tokenizer(name)

    def __call__(self, words: Sequence[str]) -> Floats:
        token_ids = self._tokenizer(list(words), truncation=True, max_length=_MAX_WORD_TOKENS)[
            "input_ids"
        ]
        lengths = np.array(list(map(len, token_ids)))
        vectors = np.zeros((len(words), self._model.config.hidden_size))
        for length in np.unique(lengths[lengths > 0]):
            same_length_rows = np.flatnonzero(lengths == length)
            for rows in np.array_split(
                same_length_rows, math.ceil(len(same_length_rows) / _BATCH_SIZE)
            ):
                with torch.inference_mode():
                    batch = torch.tensor(
                        [token_ids[row] for row in rows], device=self._model.device
                    )
                    means = self._model(batch).last_hidden_state.mean(dim=1)
                vectors[rows] = torch.nn.functional.normalize(means).cpu().numpy()
        return vectors
