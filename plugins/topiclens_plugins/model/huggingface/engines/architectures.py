"""Readers that map each supported architecture's weights to one common `Network`."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import attrs
import torch
from torch import Tensor
from torch.nn import functional

from topiclens_plugins.model.huggingface.engines.batches import Bias
from topiclens_plugins.model.huggingface.engines.relative_attention import DisentangledBias

Affine = tuple[Tensor, Tensor]  # weight (outputs by inputs) and bias
TensorFunction = Callable[[Tensor], Tensor]

_CHUNK_ROW_COUNT = 48  # small enough to stay in the CPU cache between passes


def _apply_tanh_gelu(inputs: Tensor) -> Tensor:
    if not inputs.is_cpu or inputs.dtype != torch.float32:
        return functional.gelu(inputs, approximate="tanh")
    # The same function through a sigmoid: torch's tanh is several times slower on a CPU.
    scale = (8 / torch.pi) ** 0.5
    for chunk in inputs.split(_CHUNK_ROW_COUNT):
        inner = torch.addcmul(inputs.new_tensor(scale), chunk, chunk, value=0.044715 * scale)
        chunk.mul_(inner.mul_(chunk).sigmoid_())
    return inputs


_HIDDEN_ACTIVATIONS: dict[str, TensorFunction] = {
    "gelu": torch.ops.aten.gelu_,
    "gelu_new": _apply_tanh_gelu,
    "gelu_pytorch_tanh": _apply_tanh_gelu,
    "relu": functional.relu_,
}


@attrs.frozen(eq=False)
class Layer:
    query: Affine
    key: Affine
    value: Affine
    attention_output: Affine
    up_projection: Affine
    down_projection: Affine
    attention_norm: TensorFunction
    feed_forward_norm: TensorFunction
    bias: Bias | None = None


@attrs.frozen(eq=False, kw_only=True)
class Network:
    """A causal network normalises before each sublayer, and its head reads the last token.

    An encoder normalises after each sublayer, and its head reads the first token.
    """

    embed: Callable[..., Tensor]
    layers: list[Layer]
    head_count: int
    activation: TensorFunction
    head: TensorFunction
    is_causal: bool = False


def read_network(module: Any) -> Network | None:
    """Return the weights of `module` as a `Network`, or None if its architecture is unsupported."""
    reader = _READERS.get(type(module).__name__.removesuffix("ForSequenceClassification"))
    names = ("hidden_act", "activation", "activation_function")
    settings = (getattr(module.config, name, None) for name in names)
    activation = next(filter(None, settings), None)
    if reader is None or activation not in _HIDDEN_ACTIVATIONS:
        return None
    return reader(
        module,
        head_count=module.config.num_attention_heads,
        activation=_HIDDEN_ACTIVATIONS[activation],
    )


def _get_affine(linear: Any) -> Affine:
    return linear.weight, linear.bias


def _get_transposed_affine(convolution: Any) -> Affine:
    """Return the affine map of GPT-2's `convolution`, whose weight has shape (inputs, outputs)."""
    return convolution.weight.T, convolution.bias


def _read_bert_layer(layer: Any, query: Affine, key: Affine, value: Affine) -> Layer:
    return Layer(
        query=query,
        key=key,
        value=value,
        attention_output=_get_affine(layer.attention.output.dense),
        up_projection=_get_affine(layer.intermediate.dense),
        down_projection=_get_affine(layer.output.dense),
        attention_norm=layer.attention.output.LayerNorm,
        feed_forward_norm=layer.output.LayerNorm,
    )


def _read_bert(module: Any, **common_fields: Any) -> Network:
    base = module.base_model

    def apply_head(states: Tensor) -> Any:
        pooler = getattr(base, "pooler", None)
        return module.classifier(pooler(states[:, None]) if pooler else states[:, None])

    def embed_tokens(**inputs: Tensor) -> Any:
        states = base.embeddings(**inputs)  # in a small ELECTRA, narrower than the layers
        return base.embeddings_project(states) if hasattr(base, "embeddings_project") else states

    layers = [
        _read_bert_layer(layer, *map(_get_affine, _get_projections(layer.attention.self)))
        for layer in base.encoder.layer
    ]
    return Network(embed=embed_tokens, layers=layers, head=apply_head, **common_fields)


def _get_projections(attention: Any) -> list[Any]:
    return [attention.query, attention.key, attention.value]


def _read_deberta(module: Any, **common_fields: Any) -> Network:
    base, layers = module.base_model, []
    if base.encoder.conv is not None:
        raise ValueError("its first layer has a convolution")
    for layer in base.encoder.layer:
        attention = layer.attention.self
        bias = DisentangledBias(attention, base.encoder)
        query = attention.query_proj.weight * bias.factor, attention.query_proj.bias * bias.factor
        bert_layer = _read_bert_layer(
            layer, query, _get_affine(attention.key_proj), _get_affine(attention.value_proj)
        )
        layers.append(attrs.evolve(bert_layer, bias=bias))
    return Network(
        embed=base.embeddings,
        layers=layers,
        head=lambda states: module.classifier(module.pooler(states[:, None])),
        **common_fields,
    )


def _read_mpnet(module: Any, **common_fields: Any) -> Network:
    encoder = module.base_model.encoder

    @lru_cache(maxsize=1)
    def compute_bias_table(length: int) -> Any:
        return encoder.compute_position_bias(module.classifier.dense.weight.new_empty(1, length))

    def get_position_bias(query: Tensor, key: Tensor) -> Any:
        table = compute_bias_table(module.config.max_position_embeddings)
        return table[:, :, : query.shape[2], : key.shape[2]].to(query.dtype)

    layers = [
        Layer(
            query=_get_affine(layer.attention.attn.q),
            key=_get_affine(layer.attention.attn.k),
            value=_get_affine(layer.attention.attn.v),
            attention_output=_get_affine(layer.attention.attn.o),
            up_projection=_get_affine(layer.intermediate.dense),
            down_projection=_get_affine(layer.output.dense),
            attention_norm=layer.attention.LayerNorm,
            feed_forward_norm=layer.output.LayerNorm,
            bias=get_position_bias,
        )
        for layer in encoder.layer
    ]
    return Network(
        embed=module.base_model.embeddings,
        layers=layers,
        head=lambda states: module.classifier(states[:, None]),
        **common_fields,
    )


def _read_distilbert_layer(layer: Any) -> Layer:
    return Layer(
        query=_get_affine(layer.attention.q_lin),
        key=_get_affine(layer.attention.k_lin),
        value=_get_affine(layer.attention.v_lin),
        attention_output=_get_affine(layer.attention.out_lin),
        up_projection=_get_affine(layer.ffn.lin1),
        down_projection=_get_affine(layer.ffn.lin2),
        attention_norm=layer.sa_layer_norm,
        feed_forward_norm=layer.output_layer_norm,
    )


def _read_distilbert(module: Any, **common_fields: Any) -> Network:
    return Network(
        embed=module.base_model.embeddings,
        layers=list(map(_read_distilbert_layer, module.base_model.transformer.layer)),
        head=lambda states: module.classifier(module.pre_classifier(states).relu()),
        **common_fields,
    )


def _read_gpt2_layer(block: Any) -> Layer:
    weights, biases = _get_transposed_affine(block.attn.c_attn)
    query, key, value = zip(weights.chunk(3), biases.chunk(3), strict=True)
    return Layer(
        query=query,
        key=key,
        value=value,
        attention_output=_get_transposed_affine(block.attn.c_proj),
        up_projection=_get_transposed_affine(block.mlp.c_fc),
        down_projection=_get_transposed_affine(block.mlp.c_proj),
        attention_norm=block.ln_1,
        feed_forward_norm=block.ln_2,
    )


def _read_gpt2(module: Any, **common_fields: Any) -> Network:
    base = module.base_model
    return Network(
        embed=lambda ids, positions: base.wte(ids) + base.wpe(positions),
        layers=list(map(_read_gpt2_layer, base.h)),
        head=lambda states: module.score(base.ln_f(states)),
        is_causal=True,
        **common_fields,
    )


_READERS: dict[str, Callable[..., Network]] = {
    **dict.fromkeys(("Bert", "Roberta", "XLMRoberta", "Camembert", "Electra"), _read_bert),
    "DebertaV2": _read_deberta,
    "MPNet": _read_mpnet,
    "DistilBert": _read_distilbert,
    "GPT2": _read_gpt2,
}
