"""A transformer's forward pass with no padding, and the last layer only at the readout tokens.

It is implemented here because both change the model's graph, which an exported runtime preserves.
"""

import torch
from torch import Tensor

from topiclens_plugins.model.huggingface.engines.architectures import Affine, Layer, Network
from topiclens_plugins.model.huggingface.engines.batches import Batch


class MatrixProduct:
    """One or more affine maps as one matrix product, packed for oneDNN where that is faster."""

    def __init__(self, dtype: torch.dtype, *affines: Affine) -> None:
        self._dtype = dtype
        self._weight, self._bias = (
            (torch.cat(tensors) if tensors[1:] else tensors[0]).to(dtype).contiguous()
            for tensors in zip(*affines, strict=True)
        )
        self._is_packed = self._weight.is_cpu and _prefers_onednn(dtype)
        if self._is_packed:
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight, 1024)

    def __call__(self, inputs: Tensor, buffer: Tensor | None = None) -> Tensor:
        """Return the affine maps of `inputs`. `buffer` may be resized to store the result."""
        inputs = inputs.to(self._dtype)
        if not self._is_packed:
            outputs = None if buffer is None else buffer.resize_(len(inputs), len(self._bias))
            return torch.addmm(self._bias, inputs, self._weight.T, out=outputs)
        return torch.ops.mkldnn._linear_pointwise(inputs, self._weight, self._bias, "none", [], "")  # type: ignore[no-any-return]


def _prefers_onednn(dtype: torch.dtype) -> bool:
    """Return whether oneDNN is faster than torch for `dtype`: with AVX-512, but not AVX2 alone."""
    if (
        not torch.backends.mkldnn.is_available()
        or torch.backends.cpu.get_cpu_capability() != "AVX512"
    ):
        return False
    has_bfloat16 = torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return dtype == torch.float32 or (dtype == torch.bfloat16 and has_bfloat16)


class PackedLayer:
    """Runs products in `dtype`. Residuals and norms stay in float32, to limit rounding error."""

    def __init__(self, layer: Layer, network: Network, dtype: torch.dtype, is_last: bool) -> None:
        self._norms = layer.attention_norm, layer.feed_forward_norm
        self._head_count, self._activation = network.head_count, network.activation
        self._is_pre_norm, self._bias = network.is_causal, layer.bias
        self._readout_query: MatrixProduct | None = None
        if is_last:  # only the tokens that the head reads need a query
            self._readout_query = MatrixProduct(dtype, layer.query)
            self._input_projection = MatrixProduct(dtype, layer.key, layer.value)
        else:
            self._input_projection = MatrixProduct(dtype, layer.query, layer.key, layer.value)
        self._attention_output = MatrixProduct(dtype, layer.attention_output)
        self._up_projection = MatrixProduct(dtype, layer.up_projection)
        self._down_projection = MatrixProduct(dtype, layer.down_projection)

    def __call__(self, states: Tensor, batch: Batch, buffer: Tensor) -> Tensor:
        attention_norm, feed_forward_norm = self._norms
        inputs = attention_norm(states) if self._is_pre_norm else states
        projections = list(self._input_projection(inputs, buffer).split(states.shape[1], dim=1))
        if self._readout_query:
            states = states[batch.readout_indices]
            projections.insert(0, self._readout_query(inputs[batch.readout_indices]))
        query, key, value = (
            projection.unflatten(1, (self._head_count, -1)) for projection in projections
        )
        context = batch.apply_attention(
            query, key, value, self._readout_query is not None, self._bias
        )
        states = states.add_(self._attention_output(context.flatten(1)))
        if self._is_pre_norm:
            return states.add_(self._apply_feed_forward(feed_forward_norm(states), buffer))
        states = attention_norm(states)
        return feed_forward_norm(states.add_(self._apply_feed_forward(states, buffer)))

    def _apply_feed_forward(self, inputs: Tensor, buffer: Tensor) -> Tensor:
        return self._down_projection(self._activation(self._up_projection(inputs, buffer)))


class PackedNetwork:
    def __init__(self, network: Network, dtype: torch.dtype) -> None:
        self._embed, self._head = network.embed, network.head
        # The wide products reuse one buffer: a new allocation costs a page fault every 4 kB.
        weight, _ = network.layers[0].up_projection
        self._buffer = weight.new_empty(0, dtype=dtype)
        self._layers = [
            PackedLayer(layer, network, dtype, is_last=layer is network.layers[-1])
            for layer in network.layers
        ]

    def __call__(self, batch: Batch) -> Tensor:
        states = batch.embed_tokens(self._embed)
        for layer in self._layers:
            states = layer(states, batch, self._buffer)
        return self._head(states)
