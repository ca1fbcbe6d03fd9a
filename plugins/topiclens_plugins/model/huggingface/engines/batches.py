"""Batches of concatenated sequences, and attention within them."""

import math
from collections.abc import Callable, Iterator
from itertools import chain, groupby, pairwise
from typing import Protocol

import attrs
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from topiclens import Ints

Ids = tuple[int, ...]
TYPE_SHIFT = 24  # the bit offset of the token type (the field of a pair) above the token id
Bias = Callable[[Tensor, Tensor], Tensor]  # maps queries and keys to an additive attention bias


def build_model_inputs(ids: Tensor) -> dict[str, Tensor]:
    """Return the model's keyword arguments for `ids`, of shape (sequences, tokens)."""
    token_types = ids >> TYPE_SHIFT
    if not token_types.any():
        return {"input_ids": ids}
    return {"input_ids": ids & (1 << TYPE_SHIFT) - 1, "token_type_ids": token_types}


def get_lengths(sequences: list[Ids]) -> Ints:
    return np.fromiter(map(len, sequences), np.int64)


def concatenate_sequences(sequences: list[Ids]) -> Ints:
    return np.fromiter(chain.from_iterable(sequences), np.int64)


def split_rows(row_count: int, *tensors: Tensor) -> list[Tensor]:
    """Reshape `tensors` from (tokens, heads, width) to (`row_count`, heads, row length, width)."""
    return [tensor.unflatten(0, (row_count, -1)).transpose(1, 2) for tensor in tensors]


def compute_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
    """Return the attention of `query` to `key` in each row, of shape (tokens, heads, width)."""
    is_grouped_query = query.shape[1] > key.shape[1]
    output = scaled_dot_product_attention(query, key, value, mask, enable_gqa=is_grouped_query)
    return output.transpose(1, 2).flatten(0, 1)


def has_launch_overhead(device: torch.device) -> bool:
    """Return whether a kernel launch on `device` costs more than redundant work, as on a GPU."""
    return device.type != "cpu"


class Batch(Protocol):
    ids: Tensor
    positions: Tensor
    readout_indices: Tensor  # for each sequence, the index of the token that the head reads

    def embed_tokens(self, embed: Callable[..., Tensor]) -> Tensor: ...

    def apply_attention(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        is_readout_only: bool,
        bias: Bias | None = None,
    ) -> Tensor:
        """Return attention on tensors of shape (tokens, heads, width).

        With `is_readout_only`, `query` has only the tokens at `readout_indices`.
        """

    def generate_head_inputs(self, states: Tensor) -> Iterator[tuple[dict[str, Tensor], Tensor]]:
        """Yield the model inputs and the final `states` for each group of equal-length rows."""


@attrs.frozen(eq=False)
class _RowGroup:
    """Sequences as rows. If their lengths differ, `token_mask` is false at the padding."""

    inputs: dict[str, Tensor]
    token_mask: Tensor | None

    @classmethod
    def from_sequences(cls, sequences: list[Ids], device: torch.device) -> _RowGroup:
        lengths = get_lengths(sequences)
        token_mask = np.arange(lengths.max()) < lengths[:, None]
        ids = np.zeros(token_mask.shape, np.int64)
        ids[token_mask] = concatenate_sequences(sequences)
        inputs = {
            name: tensor.to(device)
            for name, tensor in build_model_inputs(torch.from_numpy(ids)).items()
        }
        return cls(inputs, None if token_mask.all() else torch.from_numpy(token_mask).to(device))

    @property
    def ids(self) -> Tensor:
        return self.inputs["input_ids"]

    def apply_attention(
        self, query: Tensor, key: Tensor, value: Tensor, bias: Bias | None
    ) -> Tensor:
        queries, keys, values = split_rows(len(self.ids), query, key, value)
        attention_mask = bias(queries, keys) if bias else None
        if self.token_mask is not None:
            key_mask = self.token_mask[:, None, None]
            attention_mask = (
                key_mask
                if attention_mask is None
                else torch.where(key_mask, attention_mask, -math.inf)
            )
        return compute_attention(queries, keys, values, attention_mask)


class LengthBatch:
    """An encoder's concatenated sequences, in groups of equal (on a GPU, similar) length."""

    def __init__(self, sequences: list[Ids], device: torch.device) -> None:
        runs = groupby(sequences, key=_get_length_bucket if has_launch_overhead(device) else len)
        self._groups = [_RowGroup.from_sequences(list(run), device) for _, run in runs]
        self._token_counts = [group.ids.numel() for group in self._groups]
        self.ids = torch.cat([group.ids.flatten() for group in self._groups])
        shapes = [group.ids.shape for group in self._groups]
        positions = np.concatenate([np.tile(np.arange(length), count) for count, length in shapes])
        self.positions = torch.from_numpy(positions).to(device)
        self.readout_indices = torch.from_numpy(np.flatnonzero(positions == 0)).to(device)

    def embed_tokens(self, embed: Callable[..., Tensor]) -> Tensor:
        return torch.cat([embed(**group.inputs).flatten(0, 1) for group in self._groups])

    def generate_head_inputs(self, states: Tensor) -> Iterator[tuple[dict[str, Tensor], Tensor]]:
        for group, group_states in zip(self._groups, states.split(self._token_counts), strict=True):
            mask = {} if group.token_mask is None else {"attention_mask": group.token_mask}
            yield {"input_ids": group.ids} | mask, group_states.unflatten(0, tuple(group.ids.shape))

    def apply_attention(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        is_readout_only: bool,
        bias: Bias | None = None,
    ) -> Tensor:
        query_counts = (
            [len(group.ids) for group in self._groups] if is_readout_only else self._token_counts
        )
        splits = (
            query.split(query_counts),
            key.split(self._token_counts),
            value.split(self._token_counts),
        )
        outputs = [
            group.apply_attention(queries, keys, values, bias)
            for group, queries, keys, values in zip(self._groups, *splits, strict=True)
        ]
        return outputs[0] if len(outputs) == 1 else torch.cat(outputs)


def _get_length_bucket(sequence: Ids) -> int:
    """Return the bucket of `sequence`: one for up to 8 tokens, then two per doubling."""
    return math.ceil(2 * math.log2(max(8, len(sequence))))


def batch_by_length(
    sequences: list[Ids], batch_tokens: int, device: torch.device
) -> Iterator[Batch]:
    """Yield batches of about `batch_tokens` tokens from `sequences`, which are sorted by length."""
    for rows in split_evenly(get_lengths(sequences), batch_tokens):
        yield LengthBatch(sequences[rows], device)


def split_evenly(sizes: Ints, max_total: int) -> list[slice]:
    """Split `sizes` into the fewest slices with similar sums of at most about `max_total`."""
    cumulative_sizes = np.cumsum(sizes)
    slice_indices = (
        (cumulative_sizes - 1) * math.ceil(cumulative_sizes[-1] / max_total) // cumulative_sizes[-1]
    )
    boundaries = np.flatnonzero(np.diff(slice_indices)) + 1
    return [slice(start, stop) for start, stop in pairwise([0, *boundaries, len(sizes)])]
