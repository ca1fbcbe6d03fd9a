"""Conversion of texts and pairs to the token ids of a classifier."""

from collections.abc import Iterable
from typing import Any

from topiclens import Text
from topiclens_plugins.model.common.options import ModelOptions, digest_function, load_preprocess
from topiclens_plugins.model.huggingface.engines.batches import TYPE_SHIFT, Ids

UNLIMITED_LENGTH = 10**9
_Inputs = list[str | tuple[str, ...]]


class TextEncoder:
    """Converts texts to ids. With `has_token_types`, a pair's ids have types in their high bits."""

    def __init__(
        self, tokenizer: Any, options: ModelOptions, max_length: int, has_token_types: bool
    ) -> None:
        self._tokenizer, self.max_length = tokenizer, max_length
        self._has_token_types = has_token_types and "token_type_ids" in tokenizer.model_input_names
        self.preprocess = load_preprocess(options)
        self.digest = digest_function(options.preprocess, self.preprocess)
        fallback_ids = (tokenizer.bos_token_id, tokenizer.eos_token_id, tokenizer.unk_token_id, 0)
        self.empty_ids = [next(token_id for token_id in fallback_ids if token_id is not None)]

    def fits_max_length(self, text: str) -> bool:
        (ids,) = self._tokenizer(self._prepare_inputs([text]), verbose=False)["input_ids"]
        return len(ids) <= self.max_length

    def __call__(self, texts: list[str]) -> list[Ids]:
        inputs = self._prepare_inputs(texts)
        if not (
            self._has_token_types and any(isinstance(model_input, tuple) for model_input in inputs)
        ):
            return [tuple(ids or self.empty_ids) for ids in self._encode_ids(inputs)]
        encoded = self._call_tokenizer(inputs, return_token_types=True)
        return [
            tuple(token_id | type_id << TYPE_SHIFT for token_id, type_id in zip(*row, strict=True))
            for row in zip(encoded["input_ids"], encoded["token_type_ids"], strict=True)
        ]

    def _encode_ids(self, inputs: _Inputs) -> Iterable[list[int]]:
        if not _is_backend_wrapper(self._tokenizer):
            return self._call_tokenizer(inputs)["input_ids"]  # type: ignore[no-any-return]
        # One call configures the backend. Calling the wrapper on all inputs would stall a GPU.
        self._call_tokenizer(inputs[:1])
        return (
            encoding.ids for encoding in self._tokenizer.backend_tokenizer.encode_batch_fast(inputs)
        )

    def _call_tokenizer(self, inputs: _Inputs, return_token_types: bool = False) -> Any:
        is_limited = self.max_length < UNLIMITED_LENGTH
        return self._tokenizer(
            inputs,
            # Only a variant can be too long: deleting a word may split the next into more tokens.
            truncation=is_limited,
            max_length=self.max_length if is_limited else None,
            return_attention_mask=False,
            return_token_type_ids=return_token_types,
        )

    def _prepare_inputs(self, texts: list[str]) -> _Inputs:
        preprocessed = map(self.preprocess, texts) if self.preprocess else texts
        return [
            tuple(fields) if fields[1:] else fields[0]
            for fields in map(Text.split_fields, preprocessed)
        ]


def _is_backend_wrapper(tokenizer: Any) -> bool:
    """Return whether `tokenizer` only calls its backend, unlike LUKE's and CodeLlama's."""
    methods = (
        getattr(tokenizer, name, None) for name in ("__call__", "_encode_plus", "_convert_encoding")
    )
    module_names = (getattr(method, "__module__", "") for method in methods)
    return all(
        module_name.startswith("transformers.tokenization_utils") for module_name in module_names
    )
