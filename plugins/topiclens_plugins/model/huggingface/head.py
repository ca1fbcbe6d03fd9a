"""The activation and the problem of a transformers classifier's head."""

import json
from pathlib import Path
from typing import Any

from transformers.utils.hub import cached_file, has_file

from topiclens import Activation, Problem, TopiclensError
from topiclens_plugins.model.common.activation import (
    adapt_activation,
    infer_activation,
    resolve_activation,
)
from topiclens_plugins.model.common.options import ModelOptions

_CROSS_ENCODER_FILE = "config_sentence_transformers.json"


def read_activation(config: Any, options: ModelOptions) -> Activation:
    """Return the activation that `config` records, for transformers or for a CrossEncoder."""
    class_path = getattr(config, "sentence_transformers", {}).get("activation_fn")
    class_path = class_path or getattr(config, "sbert_ce_default_activation_function", None)
    class_name = (class_path or "Identity").rpartition(".")[2]
    if class_name not in ("Identity", "Sigmoid", "Softmax") and options.activation == "auto":
        raise TopiclensError(
            f"The CrossEncoder applies {class_name} to its logits, which is not supported. Pass a "
            "function that calls it, or explain its logits with --set model.activation=none."
        )
    return "sigmoid" if class_name == "Sigmoid" else infer_activation(config, "none")


def load_cross_encoder_settings(config: Any, source: str, revision: str | None) -> None:
    """Copy into `config` the activation that a CrossEncoder saved in `source`, if one did."""
    if has_file(source, _CROSS_ENCODER_FILE, revision=revision):
        path = Path(str(cached_file(source, _CROSS_ENCODER_FILE, revision=revision)))
        settings = json.loads(path.read_bytes())
        set_cross_encoder_settings(
            config, settings.get("activation_fn"), settings.get("default_prompt_name")
        )


def set_cross_encoder_settings(
    config: Any, activation_class: str | None, prompt_name: str | None
) -> None:
    """Record `activation_class` in `config`, where `read_activation` finds it."""
    if prompt_name:
        raise TopiclensError(
            f"The CrossEncoder adds the prompt {prompt_name!r} to its texts, which is not "
            "supported. Pass a function that calls it."
        )
    if activation_class:
        config.sentence_transformers = {"activation_fn": activation_class}


def resolve_head(
    config: Any, default_activation: Activation, options: ModelOptions
) -> tuple[Activation, Problem | None]:
    """Return the activation and the problem, after `options` override `default_activation`.

    The problem is None where the activation determines it.
    """
    is_regression_head = config.problem_type == "regression"
    activation = resolve_activation(
        options.activation,
        adapt_activation(default_activation, options.problem, is_regression_head),
    )
    if activation == "softmax" and config.num_labels == 1:
        raise TopiclensError("The softmax of one logit is always 1. Use activation=sigmoid.")
    if options.problem != "auto":
        return activation, options.problem
    is_multi_label = config.problem_type == "multi_label_classification"
    if activation == "logit" and (is_multi_label or default_activation == "sigmoid"):
        return activation, "multi-label"
    return activation, "regression" if activation == default_activation == "none" else None
