"""The log-probability that a language model assigns to each label after a prompt."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import torch
from torch import Tensor

from topiclens_plugins.model.huggingface.engines.base import Engine, ReferenceEngine
from topiclens_plugins.model.huggingface.engines.batches import Ids

_CAUSAL_BATCH_TOKENS = 4096  # each batch computes the shared prompt once


class Continuations:
    """The token ids of `labels`. `prefixes` are their distinct proper prefixes."""

    def __init__(self, labels: Sequence[Ids]) -> None:
        self.prefixes = sorted({label[:length] for label in labels for length in range(len(label))})
        self.tokens = sorted({token for label in labels for token in label})
        # For each label, 1 at each of its prefixes and the next token.
        self._indicators = torch.zeros(
            len(self.prefixes), len(self.tokens), len(labels), dtype=torch.double
        )
        for label_index, label in enumerate(labels):
            for length, token in enumerate(label):
                self._indicators[
                    self.prefixes.index(label[:length]), self.tokens.index(token), label_index
                ] = 1

    def sum_log_probabilities(self, log_probabilities: Tensor) -> Tensor:
        """Sum `log_probabilities` by text, prefix and token to shape (texts, labels)."""
        indicators = self._indicators.flatten(0, 1)
        return (
            log_probabilities.cpu().double().reshape(-1, len(indicators)).clamp(min=-1e4)
            @ indicators
        )


class CausalEngine(ReferenceEngine):
    """Computes a causal model's log-probabilities of the labels' tokens after each sequence."""

    def __init__(
        self, module: Any, tokenizer: Any, batch_tokens: int | None, continuations: Continuations
    ) -> None:
        is_cpu = module.device.type == "cpu"
        super().__init__(
            module, tokenizer, batch_tokens or (_CAUSAL_BATCH_TOKENS if is_cpu else None)
        )
        self.skipped_token_id, self._continuations = None, continuations

    def forward(self, ids: Tensor) -> Any:
        outputs = self.module(input_ids=ids, attention_mask=torch.ones_like(ids), logits_to_keep=1)
        return outputs.logits[:, -1].float()

    def postprocess_logits(self, logits: Tensor) -> Tensor:
        return logits[:, self._continuations.tokens] - logits.logsumexp(dim=1, keepdim=True)

    def build_sequences(self, prompts: list[Ids]) -> list[Ids]:
        return [prompt + prefix for prompt in prompts for prefix in self._continuations.prefixes]


class EncoderDecoderEngine(Engine):
    """Computes an encoder-decoder's log-probabilities, encoding each prompt only once."""

    def __init__(self, module: Any, batch_tokens: int | None, continuations: Continuations) -> None:
        super().__init__(module.device, batch_tokens)
        self._module, self._continuations = module, continuations
        generation_config = module.generation_config  # the same choice as `generate` makes
        start_token = generation_config.decoder_start_token_id
        self._start_token = generation_config.bos_token_id if start_token is None else start_token

    def forward(self, ids: Tensor) -> Any:
        return self._decode_next_token((), ids, self._module.get_encoder()(input_ids=ids))

    def build_sequences(self, prompts: list[Ids]) -> list[Ids]:
        return prompts

    def run_batches(self, sequences: list[Ids]) -> Iterator[Tensor]:
        for length, group in groupby(sequences, key=len):
            rows = torch.tensor(list(group), device=self.device)
            for ids in rows.split(max(1, self.batch_tokens // length)):
                encoded = self._module.get_encoder()(input_ids=ids)
                log_probabilities = (
                    self._decode_next_token(prefix, ids, encoded).log_softmax(1)
                    for prefix in self._continuations.prefixes
                )
                yield torch.cat(
                    [values[:, self._continuations.tokens] for values in log_probabilities], dim=1
                )

    def _decode_next_token(self, prefix: Ids, ids: Tensor, encoded: Any) -> Any:
        decoder_ids = ids.new_tensor([self._start_token, *prefix])
        inputs = {"decoder_input_ids": decoder_ids.expand(len(ids), -1), "use_cache": False}
        return self._module(encoder_outputs=encoded, **inputs).logits[:, -1]
