"""The library's module, run on concatenated sequences with packed weights and custom attention.

This is the general fast path: it is independent of the architecture.
"""

import copy
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
import transformers
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutputWithPastAndCrossAttentions

from topiclens_plugins.model.huggingface.engines.batches import Batch
from topiclens_plugins.model.huggingface.engines.packed import MatrixProduct

_ATTENTION_NAME = "topiclens"
_MAX_COPIED_PARAMETERS = 10**9  # a larger model is not duplicated in float32


class _PackedLinear(torch.nn.Module):
    def __init__(self, linear: torch.nn.Linear, dtype: torch.dtype) -> None:
        super().__init__()
        weight, bias = linear.weight, linear.bias
        self._product = MatrixProduct(
            dtype, (weight, weight.new_zeros(len(weight)) if bias is None else bias)
        )

    def forward(self, inputs: Tensor) -> Any:
        return self._product(inputs.flatten(0, -2)).unflatten(0, inputs.shape[:-1])


# Shared by all predictors that use the same module.
_PACKED_LINEAR_CACHE: WeakKeyDictionary[torch.nn.Linear, dict[torch.dtype, _PackedLinear]] = (
    WeakKeyDictionary()
)


def _get_packed_linear(linear: torch.nn.Linear, dtype: torch.dtype) -> _PackedLinear:
    layers_by_dtype = _PACKED_LINEAR_CACHE.setdefault(linear, {})
    if dtype not in layers_by_dtype:
        layers_by_dtype[dtype] = _PackedLinear(linear, dtype)
    return layers_by_dtype[dtype]


def build_packed_copy(module: Any, dtype: torch.dtype) -> Any:
    """Return a copy of `module` that shares its weights, with linear layers packed in `dtype`.

    Only the linear layers inside the transformer blocks are packed.
    """
    shared_tensors = {id(tensor): tensor for tensor in (*module.parameters(), *module.buffers())}
    packed_copy = copy.deepcopy(module, shared_tensors)
    if dtype == torch.float32 and module.num_parameters() > _MAX_COPIED_PARAMETERS:
        return packed_copy
    linears_by_weight = {
        id(layer.weight): layer for layer in module.modules() if type(layer) is torch.nn.Linear
    }
    layer_lists = [
        layer
        for layer in packed_copy.base_model.modules()
        if isinstance(layer, torch.nn.ModuleList)
    ]
    for parent in [submodule for layer_list in layer_lists for submodule in layer_list.modules()]:
        for name, child in parent.named_children():
            if type(child) is torch.nn.Linear:
                setattr(
                    parent, name, _get_packed_linear(linears_by_weight[id(child.weight)], dtype)
                )
    return packed_copy


def _apply_batch_attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    batch: Batch,
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """Compute attention with `batch`. A module that does not forward `batch` fails this path."""
    if softcap is not None:
        raise ValueError("it caps its attention scores")
    factor = (scaling or query.shape[-1] ** -0.5) * query.shape[-1] ** 0.5
    query = query if abs(factor - 1) < 1e-9 else query * factor
    tensors = (tensor[0].transpose(0, 1).to(value.dtype) for tensor in (query, key, value))
    bias = (
        partial(_build_window_bias, sliding_window)
        if sliding_window and not module.is_causal
        else None
    )
    return batch.apply_attention(*tensors, False, bias)[None], None  # type: ignore[call-arg,arg-type]


def _build_window_bias(width: int, query: Tensor, key: Tensor) -> Tensor:
    positions = torch.arange(key.shape[2], device=key.device)
    return torch.where((positions[:, None] - positions).abs() < width, 0, -torch.inf).to(
        query.dtype
    )


transformers.AttentionInterface.register(_ATTENTION_NAME, _apply_batch_attention)


class _PrecomputedStates(torch.nn.Module):
    """Replaces the base model and returns `states`, so that the library's head can run on them."""

    states: Any = None

    def forward(self, *_: Any, **__: Any) -> BaseModelOutputWithPastAndCrossAttentions:
        return BaseModelOutputWithPastAndCrossAttentions(last_hidden_state=self.states)


class FlatNetwork:
    def __init__(self, module: Any, dtype: torch.dtype) -> None:
        self._head, self._precomputed = build_packed_copy(module, dtype), _PrecomputedStates()
        self._head.config._attn_implementation = _ATTENTION_NAME
        self._base_model = self._head.base_model
        setattr(self._head, self._head.base_model_prefix, self._precomputed)

    def __call__(self, batch: Batch) -> Tensor:
        inputs = {"input_ids": batch.ids[None], "position_ids": batch.positions[None]}
        logits = []
        for head_inputs, states in batch.generate_head_inputs(
            self._base_model(**inputs, batch=batch)[0][0]
        ):
            self._precomputed.states = states.float()
            logits.append(self._head(**head_inputs).logits.flatten(1))
        return torch.cat(logits)
