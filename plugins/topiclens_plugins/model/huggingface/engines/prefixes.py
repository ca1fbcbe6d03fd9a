"""A causal model's sequences as a trie, so that each shared prefix is computed once.

The trie's tokens are in depth-first order, and a token's position is its depth.
"""

from collections.abc import Callable, Iterator

import attrs
import numpy as np
import torch
from torch import Tensor

from topiclens import Ints
from topiclens_plugins.model.huggingface.engines import batches
from topiclens_plugins.model.huggingface.engines.batches import (
    Batch,
    Bias,
    Ids,
    compute_attention,
    concatenate_sequences,
    get_lengths,
    split_evenly,
    split_rows,
)

_MIN_BLOCK_TOKENS, _MAX_BLOCK_TOKENS = 64, 1024
_MAX_COMPARED_TOKENS = 1_000_000  # limits memory: every sequence may repeat a long prompt


@attrs.frozen(eq=False)
class _Blocks:
    """Equal-length token blocks. Each attends only to itself and to its first token's ancestors."""

    query_slice: slice
    key_indices: Tensor  # shape (blocks, keys)
    attention_mask: Tensor  # shape (blocks, queries, keys)

    @classmethod
    def from_ancestors(
        cls, start: int, block_size: int, ancestors: Tensor, positions: Tensor
    ) -> _Blocks:
        (block_count, depth), device = ancestors.shape, positions.device
        query_slice = slice(start, start + block_count * block_size)
        token_indices = torch.arange(query_slice.start, query_slice.stop, device=device).view(
            block_count, block_size
        )
        query_depths = positions[token_indices]
        key_depths = torch.cat(
            [torch.arange(depth, device=device).expand(block_count, -1), query_depths], dim=1
        )
        offsets = torch.arange(-depth, block_size, device=device)
        distances = offsets[depth:, None] - offsets
        # A key is visible from its index until the next token of equal or lower depth.
        ends_subtree = (distances > 0) & (query_depths[:, :, None] <= key_depths[:, None])
        attention_mask = (distances >= 0) & (ends_subtree.cumsum(dim=1, dtype=torch.int16) == 0)
        return cls(query_slice, torch.cat([ancestors, token_indices], dim=1), attention_mask)

    def apply_attention(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        key_indices = self.key_indices.flatten()
        tensors = (
            query[self.query_slice],
            key.index_select(0, key_indices),
            value.index_select(0, key_indices),
        )
        queries, keys, values = split_rows(len(self.key_indices), *tensors)
        return compute_attention(queries, keys, values, self.attention_mask[:, None])


def _split_into_blocks(positions: Ints, device_positions: Tensor) -> Iterator[_Blocks]:
    """Yield the blocks for `positions`: singly for a CPU's cache, or all full ones for a GPU."""
    is_batched = batches.has_launch_overhead(device_positions.device)
    block_size = _MIN_BLOCK_TOKENS
    if is_batched:  # about as long as the ancestors, which are copied for each block
        block_size = min(_MAX_BLOCK_TOKENS, block_size * (1 + int(positions.max()) // block_size))
    full_block_count, remainder = divmod(len(positions), block_size)
    # For each block, the last token before it at each depth.
    token_indices, last_indices = (
        np.arange(len(positions)),
        np.zeros((full_block_count + 2, positions.max() + 1), np.int64),
    )
    np.maximum.at(last_indices, (token_indices // block_size + 1, positions), token_indices)
    last_indices = np.maximum.accumulate(last_indices)

    def build_blocks(first_block: int, block_count: int, length: int) -> _Blocks:
        depth = positions[::block_size][first_block : first_block + block_count].max()
        ancestors = torch.from_numpy(
            last_indices[first_block : first_block + block_count, :depth]
        ).to(device_positions.device)
        return _Blocks.from_ancestors(first_block * block_size, length, ancestors, device_positions)

    block_count = full_block_count if is_batched and full_block_count else 1
    yield from (
        build_blocks(first_block, block_count, block_size)
        for first_block in range(0, full_block_count, block_count)
    )
    if remainder:
        yield build_blocks(full_block_count, 1, remainder)


class PrefixBatch:
    def __init__(
        self, ids: Ints, positions: Ints, readout_indices: Ints, device: torch.device
    ) -> None:
        self.ids, self.positions, self.readout_indices = (
            torch.from_numpy(array).to(device) for array in (ids, positions, readout_indices)
        )
        self._blocks = list(_split_into_blocks(positions, self.positions))

    def embed_tokens(self, embed: Callable[..., Tensor]) -> Tensor:
        return embed(self.ids, self.positions)

    def generate_head_inputs(self, states: Tensor) -> Iterator[tuple[dict[str, Tensor], Tensor]]:
        yield (
            {"input_ids": self.ids[self.readout_indices, None]},
            states[self.readout_indices, None],
        )

    def apply_attention(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        is_readout_only: bool,
        bias: Bias | None = None,
    ) -> Tensor:
        assert bias is None, "a causal model's attention has no bias"
        if is_readout_only:
            query = query.new_zeros(len(key), *query.shape[1:]).index_copy_(
                0, self.readout_indices, query
            )
        queries_per_key = query.shape[1] // key.shape[1]
        if (
            queries_per_key > 1 and query.is_cuda
        ):  # the fast kernel supports a mask or grouped queries, not both
            key, value = (
                tensor.repeat_interleave(queries_per_key, dim=1) for tensor in (key, value)
            )
        output = torch.cat([blocks.apply_attention(query, key, value) for blocks in self._blocks])
        return output[self.readout_indices] if is_readout_only else output


def batch_by_prefix(
    sequences: list[Ids], batch_tokens: int, device: torch.device
) -> Iterator[Batch]:
    """Yield batches of about `batch_tokens` trie nodes from distinct, sorted `sequences`."""
    for chunk in split_evenly(get_lengths(sequences), _MAX_COMPARED_TOKENS):
        ids, lengths = concatenate_sequences(sequences[chunk]), get_lengths(sequences[chunk])
        starts = np.cumsum(lengths) - lengths
        prefix_lengths = _compute_common_prefix_lengths(ids, starts, lengths)
        for rows in split_evenly(lengths - prefix_lengths, batch_tokens):
            prefix_lengths[rows.start] = 0
            suffix_lengths = lengths[rows] - prefix_lengths[rows]
            positions = _concatenate_ranges(prefix_lengths[rows], suffix_lengths)
            suffix_ids = ids[starts[rows].repeat(suffix_lengths) + positions]
            yield PrefixBatch(suffix_ids, positions, np.cumsum(suffix_lengths) - 1, device)


def _compute_common_prefix_lengths(ids: Ints, starts: Ints, lengths: Ints) -> Ints:
    """Return the length of each sequence's common prefix with the previous sequence in `ids`."""
    positions = _concatenate_ranges(np.zeros_like(lengths), lengths)
    previous_lengths = np.append(0, lengths[:-1]).repeat(lengths)
    is_equal = (positions < previous_lengths) & (ids == ids[np.arange(len(ids)) - previous_lengths])
    prefix_lengths: Ints = np.minimum.reduceat(np.where(is_equal, lengths.max(), positions), starts)
    return prefix_lengths


def _concatenate_ranges(starts: Ints, counts: Ints) -> Ints:
    """Return the concatenation of `range(start, start + count)` over `starts` and `counts`."""
    ranges: Ints = np.arange(counts.sum()) + (starts - np.cumsum(counts) + counts).repeat(counts)
    return ranges
