"""Engines, which compute logits from token ids."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from itertools import groupby
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from topiclens import TopiclensError
from topiclens_plugins.model.huggingface.engines.batches import (
    Batch,
    Ids,
    batch_by_length,
    build_model_inputs,
)
from topiclens_plugins.model.huggingface.engines.length_limit import LengthLimit
from topiclens_plugins.model.huggingface.engines.prefixes import batch_by_prefix

Network = Callable[[Batch], torch.Tensor]
# cuDNN's kernel builds a plan for each new shape, and a run has hundreds of shapes.
_ATTENTION_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Engine(ABC):
    """Scores each distinct sequence once, and halves `batch_tokens` on an out-of-memory error."""

    precision = "float32"

    def __init__(self, device: torch.device, batch_tokens: int | None) -> None:
        self.device = device
        self.batch_tokens = batch_tokens or (2048 if device.type == "cpu" else 65_536)

    def compute_logits(self, sequences: list[Ids]) -> torch.Tensor:
        unique_sequences = self.sort_sequences(sorted(set(sequences)))
        while True:
            try:
                with torch.inference_mode(), sdpa_kernel(_ATTENTION_BACKENDS):
                    logits = torch.cat(
                        list(map(self.postprocess_logits, self.run_batches(unique_sequences)))
                    )
                break
            except RuntimeError as error:
                # MPS raises a generic RuntimeError when it is out of memory.
                is_out_of_memory = isinstance(
                    error, torch.OutOfMemoryError
                ) or "out of memory" in str(error)
                if not is_out_of_memory or self.batch_tokens <= max(map(len, unique_sequences)):
                    raise
                self.batch_tokens //= 2
        row_indices = {sequence: row for row, sequence in enumerate(unique_sequences)}
        return logits[[row_indices[sequence] for sequence in sequences]]

    def postprocess_logits(self, logits: torch.Tensor) -> torch.Tensor:
        """Return the values to retain from one batch's `logits`: by default, all of them."""
        return logits

    def sort_sequences(self, sequences: list[Ids]) -> list[Ids]:
        """Return the lexicographically sorted `sequences` in the order that `run_batches` needs."""
        return sorted(sequences, key=len)

    @abstractmethod
    def run_batches(self, sequences: list[Ids]) -> Iterator[torch.Tensor]:
        """Yield the logits of the sorted `sequences`, one batch at a time."""


class ReferenceEngine(Engine):
    """Runs the unmodified `module` on batches of equal length, so that nothing is padded."""

    def __init__(self, module: Any, tokenizer: Any, batch_tokens: int | None) -> None:
        super().__init__(module.device, batch_tokens)
        self.module = module
        self.is_quantised = is_quantised(module)
        module.config.use_cache, module.config.return_dict = False, True
        if getattr(module.config, "pad_token_id", None) is None:
            # Causal classifiers reject batches without a pad id. No token has the id -1.
            module.config.pad_token_id = -1
        self.skipped_token_id: int | None = module.config.pad_token_id
        # XLNet and Funnel give their last or first token a separate token type.
        self._token_types = tokenizer("a b c").get("token_type_ids")

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        inputs = build_model_inputs(ids) | {"attention_mask": torch.ones_like(ids)}
        if self._token_types and any(self._token_types) and "token_type_ids" not in inputs:
            token_types = inputs["token_type_ids"] = torch.full_like(ids, self._token_types[1])
            token_types[:, 0], token_types[:, -1] = self._token_types[0], self._token_types[-1]
        outputs = self.module(**inputs)
        logits = outputs.get("logits") if isinstance(outputs, Mapping) else None
        if logits is None or logits.ndim != 2:
            raise TopiclensError(
                f"A {type(self.module).__name__} gives no scores for a whole text. Load it with "
                "AutoModelForSequenceClassification, or pass a function that calls it."
            )
        return logits.float()  # type: ignore[no-any-return]

    def run_batches(self, sequences: list[Ids]) -> Iterator[torch.Tensor]:
        for length, group in groupby(sequences, key=len):
            ids = torch.tensor(list(group)).to(self.device)
            for batch in ids.split(max(1, self.batch_tokens // length)):
                yield from map(self.forward, batch.split(self.get_max_batch_size(batch)))

    def get_max_batch_size(self, ids: torch.Tensor) -> int:
        """Return `len(ids)`, or 1 if the rows would fail or affect each other in one batch."""
        if self.is_quantised:  # the quantisation scale depends on the entire batch
            return 1
        config = self.module.config
        if config.is_encoder_decoder:  # BART and T5 require equal EOS counts in all rows
            eos_counts = torch.isin(ids, torch.tensor(config.eos_token_id, device=ids.device)).sum(
                dim=1
            )
            if len(eos_counts.unique()) > 1:
                return 1
        return len(ids)


def is_quantised(module: Any) -> bool:
    """Return whether `module` has layers quantised by torch, which run only on a CPU."""
    return any(type(layer).__module__.startswith("torch.ao.nn.") for layer in module.modules())


def is_causal(module: Any) -> bool:
    """Return whether the tokens of `module` attend only to earlier tokens."""
    return any(getattr(layer, "is_causal", False) for layer in module.modules())


class PackedEngine(Engine):
    """Runs concatenated sequences with no padding and, for a causal model, each prefix only once.

    Sequences over `length_limit` go to the `reference` engine.
    """

    def __init__(self, network: Network, reference: ReferenceEngine, precision: str) -> None:
        super().__init__(reference.device, reference.batch_tokens)
        self.precision, self._network, self._reference = precision, network, reference
        self._pad_id, self.is_causal = reference.skipped_token_id, is_causal(reference.module)
        self.length_limit: LengthLimit | None = None

    def compute_logits(self, sequences: list[Ids]) -> torch.Tensor:
        max_length = max(map(len, sequences))
        if self.length_limit and max_length > (
            limit := self.length_limit.verify_length(max_length)
        ):
            long_sequences = [sequence for sequence in sequences if len(sequence) > limit]
            short_sequences = [sequence for sequence in sequences if len(sequence) <= limit]
            logits = dict(
                zip(long_sequences, self._reference.compute_logits(long_sequences), strict=True)
            )
            logits |= zip(
                short_sequences,
                self.compute_logits(short_sequences) if short_sequences else (),
                strict=True,
            )
            return torch.stack([logits[sequence] for sequence in sequences])
        if self.is_causal:
            sequences = list(map(self._strip_padding, sequences))
        return super().compute_logits(sequences)

    def compute_single_batch(self, sequences: list[Ids]) -> torch.Tensor:
        """Return the logits of `sequences`, from one batch and with no length limit."""
        engine = copy.copy(self)
        engine.batch_tokens, engine.length_limit = sum(map(len, sequences)), None
        return engine.compute_logits(sequences)

    def postprocess_logits(self, logits: torch.Tensor) -> torch.Tensor:
        return self._reference.postprocess_logits(logits)

    def _strip_padding(self, sequence: Ids) -> Ids:
        """Return `sequence` without trailing padding, which a causal head skips."""
        while len(sequence) > 1 and sequence[-1] == self._pad_id:
            sequence = sequence[:-1]
        return sequence

    def sort_sequences(self, sequences: list[Ids]) -> list[Ids]:
        return sequences if self.is_causal else super().sort_sequences(sequences)

    def run_batches(self, sequences: list[Ids]) -> Iterator[torch.Tensor]:
        build_batches = batch_by_prefix if self.is_causal else batch_by_length
        return map(self._network, build_batches(sequences, self.batch_tokens, self.device))
