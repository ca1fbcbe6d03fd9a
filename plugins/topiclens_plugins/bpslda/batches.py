"""Conversion of sparse count matrices to dense, padded blocks of documents of similar length."""

from collections.abc import Iterator

import attrs
import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from topiclens import Ints

# Terms times topics per block. On a CPU, the rows then stay in the last-level cache between layers.
# With smaller blocks, the per-call overhead exceeds the gain.
_MAX_BLOCK_ELEMENTS_BY_DEVICE = {"cpu": 3_400_000}
_DEFAULT_MAX_BLOCK_ELEMENTS = 100_000_000
_PADDING_ALLOWANCE_ELEMENTS = 150_000


@attrs.frozen(eq=False)
class Block:
    documents: Ints
    terms: Tensor  # documents by width, padded with term 0
    counts: Tensor  # documents by 1 by width, padded with 0

    def gather_rows(self, phi: Tensor, buffer: Tensor | None = None) -> Tensor:
        """Return the rows of `phi` for the block's terms, with shape (documents, width, topics).

        Reusing a `buffer` for the output avoids allocating new memory pages.
        """
        out = None if buffer is None else buffer.resize_(self.terms.numel(), phi.shape[1])
        return torch.index_select(phi, 0, self.terms.flatten(), out=out).view(*self.terms.shape, -1)


def iterate_blocks(counts: csr_array, phi: Tensor) -> Iterator[Block]:
    """Yield the rows of `counts` as blocks with the device and dtype of `phi`, shortest first."""
    lengths, topic_count = np.diff(counts.indptr), phi.shape[1]
    order = np.argsort(lengths, kind="stable")
    widths = np.maximum(lengths[order], 1)
    max_term_count = (
        _MAX_BLOCK_ELEMENTS_BY_DEVICE.get(phi.device.type, _DEFAULT_MAX_BLOCK_ELEMENTS)
        // topic_count
    )
    term_ids, term_counts = np.pad(counts.indices, (0, 1)), np.pad(counts.data, (0, 1))
    start = 0
    while start < len(order):
        next_widths = widths[start : start + max_term_count]
        padded_sizes = next_widths * np.arange(1, len(next_widths) + 1)
        is_within_limit = (padded_sizes <= max_term_count) & (
            padded_sizes
            <= 1.5 * np.cumsum(next_widths) + _PADDING_ALLOWANCE_ELEMENTS // topic_count
        )
        document_count = max(
            1, len(is_within_limit) if is_within_limit.all() else int(is_within_limit.argmin())
        )
        documents = order[start : start + document_count]
        columns = np.arange(widths[start + document_count - 1])
        data_indices = np.where(
            columns < lengths[documents, None], counts.indptr[documents, None] + columns, -1
        )
        yield Block(
            documents,
            torch.from_numpy(term_ids[data_indices]).to(phi.device, torch.int64),
            torch.from_numpy(term_counts[data_indices][:, None]).to(phi.device, phi.dtype),
        )
        start += document_count


def drop_unused_terms(counts: csr_array) -> tuple[Ints, csr_array]:
    """Return the ids of the terms that occur in `counts`, and `counts` with only those columns."""
    term_ids, columns = np.unique(np.pad(counts.indices, (0, 1)), return_inverse=True)
    matrix = csr_array((counts.data, columns[:-1], counts.indptr), (counts.shape[0], len(term_ids)))
    return term_ids.astype(np.int64), matrix
