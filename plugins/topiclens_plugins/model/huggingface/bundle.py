"""Loading a model, its tokenizer and its defaults from a hub id, a directory or a live object."""

import copy
from typing import TYPE_CHECKING, Any

import attrs
import torch
from transformers.utils.hub import has_file
from transformers.utils.peft_utils import find_adapter_config_file

from topiclens import Activation, TopiclensError
from topiclens_plugins.common import checkpoint
from topiclens_plugins.common.device import resolve_device
from topiclens_plugins.model.huggingface import head
from topiclens_plugins.model.huggingface.engines.base import is_quantised

if TYPE_CHECKING:
    from topiclens_plugins.model.huggingface.component import HuggingFace


@attrs.frozen(eq=False)
class ModelBundle:
    """Copies of a model and its tokenizer. Options override `activation` and `max_length`."""

    module: Any
    tokenizer: Any
    activation: Activation
    max_length: int | None = None


def load_bundle(options: HuggingFace, device: str) -> ModelBundle:
    source = options.source
    if isinstance(source, str):
        return _load_saved_model(options, device)
    if any(cls.__name__ == "CrossEncoder" for cls in type(source).__mro__):
        return _load_cross_encoder(source, options, device)
    if isinstance(source, torch.nn.Module):
        return _copy_live_model(source, None, options, device)
    if isinstance(source, tuple):
        module, tokenizer = source
        return _copy_live_model(module, tokenizer, options, device)
    return _load_pipeline(source, options, device)


def _load_saved_model(options: HuggingFace, device: str) -> ModelBundle:
    source, revision, trust_remote_code = (
        options.source,
        options.revision,
        options.trust_remote_code,
    )
    with checkpoint.wrap_load_errors(source):
        if find_adapter_config_file(source, revision=revision):
            return _load_saved_adapter(options, device)
        module = checkpoint.load_checkpoint(source, revision, trust_remote_code)
        head.load_cross_encoder_settings(module.config, source, revision)
    return _build_bundle(module, source, options, device)


def _load_saved_adapter(options: HuggingFace, device: str) -> ModelBundle:
    from topiclens_plugins.model.huggingface.adapter import load_adapter

    source, revision = options.source, options.revision
    module, has_head_config = load_adapter(source, revision, options.trust_remote_code)
    if not has_head_config and options.activation == "auto":
        raise TopiclensError(
            f"The adapter {source!r} does not record what its head's scores mean. Save that beside "
            "it with model.config.save_pretrained(DIRECTORY). Or add --set "
            "model.activation=softmax (sigmoid if multi-label, none for a regression) and --set "
            "model.labels=A,B."
        )
    tokenizer_files = ("tokenizer_config.json", "tokenizer.json")
    has_tokenizer = any(has_file(source, name, revision=revision) for name in tokenizer_files)
    bundle = _build_bundle(module, source if has_tokenizer else None, options, device)
    if not has_head_config and options.activation != "auto":
        return attrs.evolve(bundle, activation=options.activation)
    return bundle


def _load_pipeline(pipeline: Any, options: HuggingFace, device: str) -> ModelBundle:
    from topiclens_plugins.model.huggingface import pipeline as _pipeline

    _pipeline.check_pipeline_type(pipeline)
    bundle = _copy_live_model(pipeline.model, pipeline.tokenizer, options, device)
    _pipeline.check_tokenizer_settings(pipeline, bundle.module, bundle.tokenizer)
    return attrs.evolve(
        bundle,
        activation=_pipeline.read_activation(pipeline),
        max_length=_pipeline.read_max_length(pipeline, bundle.tokenizer),
    )


def _load_cross_encoder(encoder: Any, options: HuggingFace, device: str) -> ModelBundle:
    if len(encoder) > 1:
        raise TopiclensError(
            f"The CrossEncoder has {len(encoder)} modules, not one sequence classifier. Pass a "
            "function that calls it."
        )
    module, activation_class = copy.deepcopy(encoder.model), type(encoder.activation_fn).__name__
    head.set_cross_encoder_settings(module.config, activation_class, encoder.default_prompt_name)
    bundle = _build_bundle(module, encoder.tokenizer, options, device)
    return attrs.evolve(bundle, max_length=encoder.max_seq_length)


def _copy_live_model(module: Any, tokenizer: Any, options: HuggingFace, device: str) -> ModelBundle:
    return _build_bundle(copy.deepcopy(module), tokenizer, options, device)


def _build_bundle(
    module: Any, default_tokenizer: Any, options: HuggingFace, device: str
) -> ModelBundle:
    trust_remote_code = options.trust_remote_code
    if options.tokenizer is not None:
        tokenizer = checkpoint.load_tokenizer(options.tokenizer, trust=trust_remote_code)
    elif default_tokenizer is not None:
        tokenizer = checkpoint.load_tokenizer(
            default_tokenizer, options.revision, trust_remote_code
        )
    else:
        tokenizer = _load_base_tokenizer(module, trust_remote_code)
    if tokenizer.vocab_size > _get_vocabulary_size(module.config):
        raise TopiclensError(
            "The tokenizer has more tokens than the model has embeddings. Name the one that it "
            "was trained with: --set model.tokenizer=NAME."
        )
    if options.truncation_side != "auto":
        tokenizer.truncation_side = options.truncation_side
    target_device = resolve_device("cpu" if is_quantised(module) else device)
    module = module.to(target_device, torch.float32).eval().requires_grad_(False)
    return ModelBundle(module, tokenizer, head.read_activation(module.config, options))


def _load_base_tokenizer(module: Any, trust_remote_code: bool) -> Any:
    """Return the tokenizer of the base checkpoint of `module`, a live model or an adapter."""
    if not module.name_or_path:
        raise TopiclensError("The live model has no tokenizer. Pass a (model, tokenizer) pair.")
    revision = getattr(getattr(module, "active_peft_config", None), "revision", None)
    tokenizer = checkpoint.load_tokenizer(module.name_or_path, revision, trust_remote_code)
    base_config = type(module.config).from_pretrained(module.name_or_path, revision=revision)
    if _get_vocabulary_size(module.config) != _get_vocabulary_size(base_config):
        raise TopiclensError(
            f"The model has other tokens than {module.name_or_path!r}, which it started from. "
            f"{checkpoint.TOKENIZER_HINT}"
        )
    return tokenizer


def _get_vocabulary_size(config: Any) -> float:
    """Return the `vocab_size` of `config`, or infinity for a model that hashes characters."""
    return getattr(config.get_text_config(), "vocab_size", float("inf"))
