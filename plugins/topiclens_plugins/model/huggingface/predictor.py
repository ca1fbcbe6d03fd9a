"""A loaded Hugging Face classifier."""

import inspect
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from topiclens import (
    Fingerprint,
    Floats,
    PredictorAttributes,
    Text,
    TopiclensError,
    Variants,
    digest,
)
from topiclens_plugins.common import checkpoint
from topiclens_plugins.common.device import is_slow
from topiclens_plugins.model.common import identity as _identity
from topiclens_plugins.model.common.activation import apply_tensor_activation
from topiclens_plugins.model.huggingface.bundle import ModelBundle, load_bundle
from topiclens_plugins.model.huggingface.encoding import UNLIMITED_LENGTH, TextEncoder
from topiclens_plugins.model.huggingface.engines.base import Engine, ReferenceEngine
from topiclens_plugins.model.huggingface.engines.selection import select_engines
from topiclens_plugins.model.huggingface.head import resolve_head

if TYPE_CHECKING:
    from topiclens_plugins.model.huggingface.component import HuggingFace

_CHUNK_SIZE = 8192  # texts to tokenize while the model scores the previous chunk


@torch.inference_mode(False)  # weights created in inference mode have no gradients
def load_predictor(options: HuggingFace, device: str) -> HuggingFacePredictor:
    return HuggingFacePredictor(load_bundle(options, device), options)


class HuggingFacePredictor(PredictorAttributes):
    def __init__(self, bundle: ModelBundle, options: HuggingFace) -> None:
        module, tokenizer, config = bundle.module, bundle.tokenizer, bundle.module.config
        self.module, self.tokenizer = module, tokenizer
        self.labels = options.labels or [
            config.id2label[index] for index in range(config.num_labels)
        ]
        self.activation, self.problem = resolve_head(config, bundle.activation, options)
        self.mask_token, self.is_slow = tokenizer.mask_token, is_slow(module)
        self.truncation_side = tokenizer.truncation_side
        self._reference = ReferenceEngine(module, tokenizer, options.batch_tokens)
        default_length = bundle.max_length or tokenizer.model_max_length
        max_length = resolve_max_length(count_positions(module), default_length, options.max_length)
        self.text_encoder = TextEncoder(
            tokenizer, options, max_length, _accepts_token_types(module)
        )

        model_digest = _identity.digest_model(module, tokenizer)
        is_unmodified = _identity.is_unmodified(module, tokenizer)
        self.engines = engines = select_engines(
            self._reference,
            options.precision,
            is_unmodified,
            self.text_encoder,
            self._activate_logits,
            max_length,
        )
        pins = checkpoint.get_hub_revision_pin(options.source, options.revision)
        self.fingerprint = Fingerprint(
            digest(
                model_digest,
                self.text_encoder.digest,
                self.activation,
                max_length,
                engines.settings,
            ),
            conclusive=is_unmodified and self.text_encoder.preprocess is None,
            pins=pins | engines.pins,
        )

    def notes(self, texts: list[str]) -> Iterator[str]:
        return self.engines.get_notes()

    def fits(self, text: str) -> bool:
        return self.text_encoder.fits_max_length(text)

    def predict(self, texts: list[str]) -> Floats:
        return self._compute_scores(self.engines.exact, texts)

    def predict_variants(self, requests: Sequence[Variants]) -> Floats:
        return self.engines.score_variants(requests, self._compute_scores)

    def encode(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        if len(Text.split_fields(text)) > 1:
            raise TopiclensError(
                "Gradients cannot be traced to the words of a pair. Use partition."
            )
        if self.text_encoder.preprocess:
            raise TopiclensError(
                "Tokens cannot be traced to words through `preprocess`. Clean the texts "
                "beforehand, or choose a method that works on words, such as partition."
            )
        encoded = self.tokenizer(text, return_offsets_mapping=True, verbose=False)
        if "offset_mapping" not in encoded:
            raise TopiclensError(
                "The tokenizer gives no offsets to trace tokens to words. Choose a method that "
                "works on words, such as partition."
            )
        return encoded["input_ids"] or self.text_encoder.empty_ids, encoded["offset_mapping"] or [
            (0, 0)
        ]

    def forward(self, ids: torch.Tensor, embeddings: torch.Tensor | None = None) -> torch.Tensor:
        batch_size = self._reference.get_max_batch_size(ids)
        if embeddings is None:
            return self._activate_logits(
                torch.cat(list(map(self._reference.forward, ids.split(batch_size))))
            )
        if self._reference.is_quantised:
            raise TopiclensError(
                "A quantised model gives no gradients. Choose a method that only calls the model, "
                "such as partition."
            )
        logits = map(
            self._forward_embeddings,
            ids.split(batch_size),
            embeddings.split(batch_size),
            strict=True,
        )
        return self._activate_logits(torch.cat(list(logits)))

    def _forward_embeddings(self, ids: torch.Tensor, embeddings: torch.Tensor) -> torch.Tensor:
        with ExitStack() as hooks:
            for layer in _find_embedding_layers(self.module):
                hooks.enter_context(
                    layer.register_forward_hook(partial(_replace_embeddings, ids, embeddings))
                )
            return self._reference.forward(ids)

    def _activate_logits(self, logits: torch.Tensor) -> torch.Tensor:
        return apply_tensor_activation(logits, self.activation)

    def _compute_scores(self, engine: Engine, texts: list[str]) -> Floats:
        chunks = [texts[start : start + _CHUNK_SIZE] for start in range(0, len(texts), _CHUNK_SIZE)]
        with ThreadPoolExecutor(max_workers=1) as executor:
            logits = [engine.compute_logits(ids) for ids in executor.map(self.text_encoder, chunks)]
        return np.asarray(self._activate_logits(torch.cat(logits).cpu().double()))


def _accepts_token_types(module: Any) -> bool:
    base = module.get_base_model() if hasattr(module, "peft_config") else module
    has_several_types = getattr(module.config, "type_vocab_size", None) != 1
    return has_several_types and "token_type_ids" in inspect.signature(base.forward).parameters


def _find_embedding_layers(module: Any) -> set[Any]:
    """Return the word embedding layers of `module`. An encoder and its decoder each have one."""
    input_layer = module.get_input_embeddings()
    layers = [layer for layer in module.modules() if isinstance(layer, torch.nn.Embedding)]
    return {input_layer, *(layer for layer in layers if layer.weight is input_layer.weight)}


def _replace_embeddings(
    ids: torch.Tensor, embeddings: torch.Tensor, layer: Any, inputs: Any, output: torch.Tensor
) -> torch.Tensor:
    """Return the `output` of an embedding layer, with `embeddings` replacing those of `ids`."""
    length = ids.shape[1]
    if torch.equal(inputs[0][:, :length], ids):  # some models pad the text themselves
        return torch.cat([embeddings, output[:, length:]], dim=1)
    if torch.equal(inputs[0][:, 1:], ids[:, :-1]):  # a decoder's input is shifted by one token
        return torch.cat([output[:, :1], embeddings[:, :-1]], dim=1)
    raise TopiclensError(
        "The model rearranges its tokens, so gradients cannot be traced to words. Choose a method "
        "that only calls the model, such as partition."
    )


def resolve_max_length(
    position_count: int, default_length: int, requested_length: int | None
) -> int:
    """Return `requested_length`, else `default_length` capped at `position_count`."""
    if requested_length is not None and requested_length > position_count:
        raise TopiclensError(
            f"max_length is {requested_length}, but the model reads {position_count} "
            "tokens at most."
        )
    return int(requested_length or min(position_count, default_length))


def count_positions(module: Any) -> int:
    """Return the maximum number of text tokens that `module` accepts."""
    position_count = getattr(module.config.get_text_config(), "max_position_embeddings", None) or -1
    for name, layer in module.named_modules():
        # RoBERTa's positions start after the padding index.
        if name.endswith("position_embeddings") and getattr(layer, "padding_idx", None) is not None:
            position_count -= layer.padding_idx + 1
    # The virtual tokens of prompt tuning occupy the first positions.
    position_count -= getattr(getattr(module, "active_peft_config", None), "num_virtual_tokens", 0)
    return position_count if position_count > 0 else UNLIMITED_LENGTH
