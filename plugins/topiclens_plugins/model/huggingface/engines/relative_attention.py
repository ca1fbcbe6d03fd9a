"""DeBERTa's relative-position attention, with the input-independent projections precomputed."""

from typing import Any

import torch
from torch import Tensor
from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position


class DisentangledBias:
    """Queries must be scaled by `factor`, since DeBERTa's three scores share one scale."""

    def __init__(self, attention: Any, encoder: Any) -> None:
        if not attention.relative_attention or set(attention.pos_att_type) != {"c2p", "p2c"}:
            raise ValueError("`pos_att_type` is not c2p and p2c with relative attention")
        self.factor = 3**-0.5
        self._attention, span = attention, attention.pos_ebd_size
        embeddings = encoder.get_rel_embedding()[: 2 * span]
        projections = (
            (attention.query_proj, attention.key_proj)
            if attention.share_att_key
            else (attention.pos_query_proj, attention.pos_key_proj)
        )
        # Both have shape (heads, width, buckets).
        queries, keys = (
            project(embeddings).unflatten(1, (attention.num_attention_heads, -1)).permute(1, 2, 0)
            for project in projections
        )
        scale = attention.attention_head_size**-0.5
        self._queries, self._keys = queries * scale * self.factor, keys * scale

    def __call__(self, query: Tensor, key: Tensor) -> Tensor:
        """Return the attention bias. `query` has the first tokens of `key`, or all of them."""
        query_count, key_count = query.shape[2], key.shape[2]
        buckets = self._compute_buckets(
            torch.arange(query_count - 1, -key_count, -1, device=key.device)
        )
        # With a column for each distance, the scores of all pairs are a sheared view.
        content_to_position = _multiply_per_head(query, self._keys[:, :, buckets])
        position_to_content = _multiply_per_head(key, self._queries[:, :, buckets.flip(0)])
        return _shear_scores(content_to_position, key_count) + _shear_scores(
            position_to_content, query_count
        ).transpose(2, 3)

    def _compute_buckets(self, distances: Tensor) -> Any:
        attention, span = self._attention, self._attention.pos_ebd_size
        if attention.position_buckets > 0:
            distances = make_log_bucket_position(
                distances, attention.position_buckets, attention.max_relative_positions
            )
        return (distances.long() + span).clamp(0, 2 * span - 1)


def _multiply_per_head(states: Tensor, table: Tensor) -> Any:
    """Return `states @ table`, of shape (texts, heads, tokens, columns), not copying `table`."""
    head_states = states.transpose(0, 1)
    products = torch.bmm(head_states.flatten(1, 2), table.to(states.dtype))
    return products.unflatten(1, head_states.shape[1:3]).transpose(0, 1)


def _shear_scores(scores: Tensor, width: int) -> Tensor:
    """Return a view of `width` columns of `scores`, shifted left by one in each successive row.

    The first row has the last `width` columns.
    """
    *outer_strides, row_stride, _ = scores.stride()
    return scores.as_strided(
        (*scores.shape[:3], width), (*outer_strides, row_stride - 1, 1), scores.shape[2] - 1
    )
