"""Loading of Hugging Face checkpoints and tokenizers, with checks that they load as saved."""

import copy
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import try_to_load_from_cache
from transformers.models.auto.tokenization_auto import get_tokenizer_config
from transformers.utils import logging

from topiclens import TopiclensError
from topiclens.toolkit import listing

_CUSTOM_CLASS_HINT = (
    "Load it with its own class, and pass the (model, tokenizer) pair or a function that calls it."
)
TOKENIZER_HINT = "Save the tokenizer beside the model, or name one: --set model.tokenizer=NAME."
# Pretraining weights and constant buffers, which many checkpoints contain and no head uses.
_UNUSED_WEIGHT_PATTERN = re.compile(
    r"\w+\.pooler\.dense\..*|(lm_head|cls\.predictions|cls\.seq_relationship)\..*"
    r"|.*\.(masked_bias|causal_mask|token_type_ids)|.*\.(attn|attention)\.bias"
)


@contextmanager
def silence_transformers() -> Iterator[None]:
    """Suppress transformers' warnings and progress bars. This module raises errors instead."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    previous_hook = logging.set_tqdm_hook(
        lambda factory, args, kwargs: factory(*args, **kwargs | {"disable": True})
    )
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(previous_hook)


@contextmanager
def wrap_load_errors(source: str) -> Iterator[None]:
    """Convert a failure to load `source`, a hub id or a directory, into a `TopiclensError`."""
    if not Path(source).is_dir() and (source.startswith((".", "/")) or Path(source).exists()):
        raise TopiclensError(
            f"There is no model directory {source!r}. A model is a hub id, a directory or "
            "file.py:function."
        )
    if Path(source, "config_setfit.json").exists():
        raise TopiclensError(f"For the SetFit model in {source!r}, use setfit:{source}.")
    try:
        with silence_transformers():
            yield
    except (OSError, ValueError) as error:
        if "trust_remote_code" in str(error):
            raise _build_remote_code_error(source) from error
        if any(Path(source).glob("**/*.onnx")):
            raise TopiclensError(f"For the ONNX model in {source!r}, use onnx:{source}.") from error
        cause = str(error).strip().splitlines()[0]
        raise TopiclensError(
            f"Cannot load the model {source!r} as a hub id or a directory: {cause} Check the name."
        ) from error


def _build_remote_code_error(source: str) -> TopiclensError:
    return TopiclensError(
        f"{source!r} requires running its custom code. If you trust it, add "
        "--set model.trust_remote_code=true."
    )


def load_checkpoint(source: str, revision: str | None, trust: bool) -> Any:
    """Load the trained sequence classifier at `source` in float32, with every saved weight."""
    config = load_config(source, revision, trust)
    model, untrained_names = load_weights(source, config, revision, trust)
    check_classes(source, config.architectures or [], model)
    check_weights_trained(source, untrained_names)
    return model


def load_config(source: str, revision: str | None, trust: bool) -> Any:
    config = transformers.AutoConfig.from_pretrained(
        source, revision=revision, trust_remote_code=trust
    )
    # Without `trust`, transformers silently substitutes its built-in class for the custom one.
    if "AutoModelForSequenceClassification" in getattr(config, "auto_map", {}) and not trust:
        raise _build_remote_code_error(source)
    return config


def load_weights(
    source: str, config: Any, revision: str | None, trust: bool
) -> tuple[Any, set[str]]:
    """Return the classifier at `source`, and the names of its randomly initialized weights."""
    model, loading_info = transformers.AutoModelForSequenceClassification.from_pretrained(
        source,
        config=config,
        revision=revision,
        trust_remote_code=trust,
        dtype=torch.float32,
        ignore_mismatched_sizes=True,
        output_loading_info=True,
    )
    untrained_names = {
        *loading_info["missing_keys"],
        *(name for name, *_ in loading_info["mismatched_keys"]),
    }
    # Without a classification head it is a base model, which may have another task's head.
    if not untrained_names:
        _check_no_dropped_weights(source, loading_info["unexpected_keys"], model)
    return model, untrained_names


def check_classes(source: str, saved_class_names: Iterable[str], model: Any) -> None:
    """Raise if one of `saved_as` is incompatible with the class of `model`.

    Transformers loads weights by name, regardless of the class that they were trained in.
    """
    loaded_class_name = type(model).__name__
    for class_name in saved_class_names:
        if class_name.endswith(("ForTokenClassification", "ForMultipleChoice")):
            raise TopiclensError(f"{source!r} is a {class_name}. Use a sequence classifier.")
        if class_name != loaded_class_name and not hasattr(transformers, class_name):
            raise TopiclensError(
                f"{source!r} was saved from the class {class_name}, and may give other scores as a "
                f"{loaded_class_name}. {_CUSTOM_CLASS_HINT}"
            )


def _check_no_dropped_weights(source: str, unexpected_keys: Iterable[str], model: Any) -> None:
    if dropped_names := sorted(
        name for name in unexpected_keys if not _UNUSED_WEIGHT_PATTERN.fullmatch(name)
    ):
        raise TopiclensError(
            f"{source!r} has weights that a {type(model).__name__} would drop: "
            f"{listing(dropped_names, 4)}. {_CUSTOM_CLASS_HINT}"
        )


def check_weights_trained(source: str, untrained_names: Iterable[str]) -> None:
    if names := sorted(untrained_names):
        raise TopiclensError(
            f"The checkpoint {source!r} has no trained weights for {listing(names, 4)}, "
            "so its scores would be random. Use one that is fine-tuned for classification."
        )


def get_hub_revision_pin(source: Any, revision: str | None) -> dict[str, str]:
    """Return the commit that the hub id `source` was loaded from as a `revision` option, or {}.

    The commit is the name of the snapshot directory in the cache.
    """
    if isinstance(source, str) and not Path(source).exists():
        for filename in ("config.json", "adapter_config.json"):
            if isinstance(path := try_to_load_from_cache(source, filename, revision=revision), str):
                return {"revision": Path(path).parent.name}
    return {}


def load_tokenizer(source: Any, revision: str | None = None, trust: bool = False) -> Any:
    """Load the tokenizer named `source`, or copy a live one: calls mutate its truncation state."""
    if not isinstance(source, str):
        return copy.deepcopy(source)
    try:
        with silence_transformers():
            if not trust and get_tokenizer_config(source, revision=revision).get("auto_map"):
                raise _build_remote_code_error(source)
            tokenizer = transformers.AutoTokenizer.from_pretrained(
                source, revision=revision, trust_remote_code=trust
            )
    except (OSError, ValueError, TypeError) as error:
        raise TopiclensError(
            f"Cannot load a tokenizer from {source!r}. {TOKENIZER_HINT}"
        ) from error
    # Without tokenizer files, transformers builds a vocabulary of special tokens and a separator.
    added_tokens = {*tokenizer.all_special_tokens, *tokenizer.get_added_vocab()}
    if not any(map(str.isalnum, "".join(tokenizer.get_vocab().keys() - added_tokens))):
        raise TopiclensError(
            f"{source!r} has no tokenizer files, so its vocabulary is empty. {TOKENIZER_HINT}"
        )
    return tokenizer
