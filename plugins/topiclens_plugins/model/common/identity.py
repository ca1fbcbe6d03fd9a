"""Digests that identify a loaded Hugging Face model."""

import inspect
from pathlib import Path
from typing import Any

import torch
import xxhash

from topiclens import digest
from topiclens.toolkit import digest_files
from topiclens_plugins.model.common.options import digest_function

_LIBRARY_PREFIXES = ("torch.", "transformers.", "peft.")
# Names and provenance, which do not affect scores.
_IGNORED_CONFIG_KEYS = frozenset(
    {"_name_or_path", "base_model_name_or_path", "transformers_version", "peft_version"}
    | {"id2label", "label2id", "architectures"}
)


def digest_model(module: Any, tokenizer: Any) -> str:
    """Return a digest of `tokenizer` and of the weights, layers, code and configs of `module`."""
    weights_digest = digest_weights(module)
    configs = map(_get_config_items, [module.config, *getattr(module, "peft_config", {}).values()])
    layer_descriptions = list(map(_describe_layer, module.modules()))
    class_digests = list(map(_digest_class, _find_custom_classes(module, tokenizer)))
    return digest(
        weights_digest,
        list(configs),
        layer_descriptions,
        class_digests,
        digest_tokenizer(tokenizer),
    )


def digest_weights(module: Any) -> str:
    state = sorted((dict(module.named_buffers()) | module.state_dict()).items())
    return digest([(name, _digest_state_value(value)) for name, value in state])


def digest_tokenizer(tokenizer: Any) -> str:
    """Return a digest of the tokenization rules and the truncation side of `tokenizer`."""
    if backend := getattr(tokenizer, "backend_tokenizer", None):
        # These settings only reflect the arguments of the last call.
        backend.no_truncation()
        backend.no_padding()
        tokenizer_state = backend.to_str()
    else:
        tokenizer_state = sorted(tokenizer.get_vocab().items()), _get_scalar_attributes(tokenizer)
    special_tokens = tokenizer.special_tokens_map, tokenizer.split_special_tokens
    return digest(
        type(tokenizer).__name__, tokenizer_state, special_tokens, tokenizer.truncation_side
    )


def _get_scalar_attributes(instance: Any) -> list[tuple[str, object]]:
    """Return the public int, float and str attributes of `instance`, except `name_or_path`."""
    return sorted(
        (name, value)
        for name, value in vars(instance).items()
        if isinstance(value, int | float | str) and not name.startswith(("_", "name_or_path"))
    )


def is_unmodified(module: Any, tokenizer: Any) -> bool:
    """Return whether `module` and `tokenizer` have no hooks, patches or custom classes.

    Only then is `digest_model` conclusive.
    """
    is_modified = _find_custom_classes(module, tokenizer) or any(
        map(_get_patches, module.modules())
    )
    return hasattr(tokenizer, "backend_tokenizer") and not is_modified


def _digest_state_value(value: Any) -> object:
    """Return a digest of the tensors in `value`. A quantised layer stores a tuple and a dtype."""
    if isinstance(value, tuple):
        return list(map(_digest_state_value, value))
    if not isinstance(value, torch.Tensor):
        return value
    tensor = value.dequantize() if value.is_quantized else value
    raw_bytes = tensor.cpu().contiguous().view(-1).view(torch.uint8)
    return xxhash.xxh3_128_hexdigest(raw_bytes.numpy().data)


def _get_config_items(config: Any) -> list[tuple[str, object]]:
    return [
        (name, sorted(value) if isinstance(value, set) else value)
        for name, value in sorted(config.to_dict().items())
        if name not in _IGNORED_CONFIG_KEYS
    ]


def _describe_layer(layer: Any) -> list[object]:
    """Return the state of `layer` that is in neither the weights nor the config."""
    description: list[object] = [type(layer).__name__, _get_scalar_attributes(layer)]
    description += [digest_function(None, patch) for patch in _get_patches(layer)]
    if hasattr(layer, "adapter_layer_names"):
        names = ("scaling", "active_adapters", "disable_adapters")
        description += [getattr(layer, name, None) for name in names]
    return [*description, getattr(layer, "active_adapter", None)]


def _get_patches(layer: Any) -> list[Any]:
    hooks = [*layer._forward_pre_hooks.values(), *layer._forward_hooks.values()]
    return [*hooks, layer.forward] if "forward" in vars(layer) else hooks


def _find_custom_classes(module: Any, tokenizer: Any) -> list[type]:
    classes = dict.fromkeys(map(type, [*module.modules(), tokenizer]))
    return [cls for cls in classes if not cls.__module__.startswith(_LIBRARY_PREFIXES)]


def _digest_class(cls: type) -> str:
    """Return a digest of the directory of a checkpoint's class `cls`, else of its methods.

    A class that is defined in a notebook has no file to digest.
    """
    if cls.__module__.startswith("transformers_modules."):
        return digest_files(sorted(Path(inspect.getfile(cls)).parent.rglob("*.py")))
    methods = [member for member in vars(cls).values() if inspect.isfunction(member)]
    return digest([digest_function(None, method) for method in methods])
