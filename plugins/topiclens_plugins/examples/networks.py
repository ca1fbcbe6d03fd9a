"""Tiny transformers models for the conformance checks, built without a download."""

import warnings
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers
from transformers.modeling_outputs import SequenceClassifierOutput

from topiclens import word_keys
from topiclens.testing import LABELS, TEXTS, WEIGHTS
from topiclens_plugins.common.checkpoint import silence_transformers

_SPECIAL_TOKENS = {"unk_token": "[UNK]", "pad_token": "[PAD]", "mask_token": "[MASK]"}
_VOCABULARY = [
    *_SPECIAL_TOKENS.values(),
    *sorted({word for text in TEXTS for word in word_keys(text)}),
]


def build_tokenizer() -> Any:
    token_ids = {word: index for index, word in enumerate(_VOCABULARY)}
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(token_ids, "[UNK]"))
    backend.normalizer = tokenizers.normalizers.Lowercase()
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, model_max_length=512, **_SPECIAL_TOKENS
    )


class _LinearClassifier(transformers.PreTrainedModel):
    """A classifier whose logits are the sum of its word embeddings."""

    def __init__(self) -> None:
        super().__init__(transformers.PreTrainedConfig(id2label=dict(enumerate(LABELS))))
        weights = torch.tensor([WEIGHTS.get(word, 0.0) for word in _VOCABULARY])
        self.words = torch.nn.Embedding.from_pretrained(torch.stack([-weights, weights], dim=1))

    def get_input_embeddings(self) -> Any:
        return self.words

    def forward(self, input_ids: Any = None, inputs_embeds: Any = None, **_: Any) -> Any:
        embedded = self.words(input_ids) if inputs_embeds is None else inputs_embeds
        return SequenceClassifierOutput(logits=embedded.sum(dim=1))


def build_linear_classifier() -> Any:
    return _LinearClassifier()


def save_tiny_model(
    directory: Path,
    class_name: str = "AutoModel",
    architecture: str = "bert",
    **config_overrides: Any,
) -> Any:
    """Save a randomly initialised `architecture` and its tokenizer to `directory`. Return the
    model.
    """
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.AutoConfig.for_model(
        architecture, vocab_size=len(_VOCABULARY), **sizes | config_overrides
    )
    with torch.random.fork_rng([]), silence_transformers():
        torch.manual_seed(0)
        model = getattr(transformers, class_name).from_config(config).eval()
        model.save_pretrained(directory)
    build_tokenizer().save_pretrained(directory)
    return model


def export_onnx(model: Any, file: Path) -> None:
    """Export the classifier `model` to the ONNX `file`, with dynamic batch and sequence axes."""
    input_names, ids = ["input_ids", "attention_mask"], torch.ones((2, 5), dtype=torch.long)
    dynamic_axes = {name: {0: "texts", 1: "tokens"} for name in input_names}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model,
            (ids, ids),
            file,
            input_names=input_names,
            dynamic_axes=dynamic_axes,
            dynamo=False,
        )
