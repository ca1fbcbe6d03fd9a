"""The preprocessing and postprocessing settings of a live transformers pipeline."""

from typing import Any

import torch
from transformers import TextClassificationPipeline

from topiclens import Activation, TopiclensError
from topiclens.toolkit import listing
from topiclens_plugins.model.common.activation import infer_activation

_FUNCTION_HINT = "Pass a function that calls it and returns a score for each text and label."


def check_pipeline_type(pipeline: Any) -> None:
    if type(pipeline) is not TextClassificationPipeline:
        raise TopiclensError(
            f"A {type(pipeline).__name__} cannot be explained directly: only the transformers "
            f"text-classification pipeline can. {_FUNCTION_HINT}"
        )


def read_activation(pipeline: Any) -> Activation:
    config = pipeline.model.config
    is_regression = config.problem_type == "regression"
    if function_to_apply := pipeline._postprocess_params.get("function_to_apply"):
        activations: dict[str, Activation] = {
            "sigmoid": "sigmoid",
            "softmax": "softmax",
            "none": "none" if is_regression else "logit",
        }
        return activations[function_to_apply.value]
    return infer_activation(config, "sigmoid")


def read_max_length(pipeline: Any, tokenizer: Any) -> int | None:
    """Return the `max_length` of `pipeline`, or None if `tokenizer` would not truncate to it."""
    settings = pipeline._preprocess_params
    max_length: int | None = settings.get("max_length")
    if (
        max_length is None
        or len(tokenizer("a " * (max_length + 1), **settings)["input_ids"]) > max_length
    ):
        return None
    return max_length


def check_tokenizer_settings(pipeline: Any, module: Any, tokenizer: Any) -> None:
    """Raise if a tokenizer setting of `pipeline`, other than truncation, changes the logits."""
    settings = pipeline._preprocess_params
    truncation_settings = {
        name: settings[name] for name in ("truncation", "max_length") if name in settings
    }
    if truncation_settings == settings:
        return
    probe = f"good {tokenizer.sep_token or tokenizer.eos_token or ''} food"
    expected_inputs, actual_inputs = (
        tokenizer(probe, **arguments | {"return_tensors": "pt"}).to(module.device)
        for arguments in (settings, truncation_settings)
    )
    if not torch.allclose(
        module(**expected_inputs)["logits"], module(**actual_inputs)["logits"], atol=1e-4
    ):
        raise TopiclensError(
            f"The pipeline's settings {listing(settings.keys() - truncation_settings.keys())} "
            f"change its scores, and cannot be reproduced. {_FUNCTION_HINT}"
        )
