"""Selection and application of the activation, which converts a model's output to scores."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from scipy import special

from topiclens import Activation, Floats, Problem

if TYPE_CHECKING:
    from torch import Tensor


def resolve_activation(
    requested: Activation | Literal["auto"], default: Activation, *, is_fixed: bool = False
) -> Activation:
    """Return the `requested` activation, or the model's `default` if that is `auto`.

    With `is_fixed`, the model determines how its output is normalized, so `requested` selects only
    between `default` and `logit`.
    """
    if requested == "auto":
        return default
    if is_fixed:
        return "logit" if requested in ("logit", "none") else default
    return requested


def infer_activation(config: Any, single_logit_activation: Activation) -> Activation:
    """Return the default activation for the `problem_type` of a transformers `config`.

    `single_logit_activation` applies to a head with one logit, on which libraries disagree.
    """
    if config.problem_type == "regression":
        return "none"
    if config.problem_type == "multi_label_classification":
        return "sigmoid"
    return single_logit_activation if config.num_labels == 1 else "softmax"


def adapt_activation(
    default: Activation, problem: Problem | Literal["auto"], is_regression_head: bool
) -> Activation:
    """Return the activation that replaces a head's `default` if the user sets `problem`."""
    if problem == "auto":
        return default
    if problem == "regression":
        return "none" if default == "softmax" else default
    if default == "softmax" and problem == "multi-label":
        return "sigmoid"
    return "sigmoid" if default == "none" and not is_regression_head else default


def apply_activation(outputs: Floats, activation: Activation) -> Floats:
    """Return `activation` of `outputs`, which has shape (texts, labels)."""
    if activation == "softmax":
        return np.asarray(special.softmax(outputs, axis=1))
    return np.asarray(special.expit(outputs) if activation == "sigmoid" else outputs)


def apply_tensor_activation(outputs: Tensor, activation: Activation) -> Tensor:
    """Return `activation` of the tensor `outputs`, preserving its device and gradients."""
    if activation == "softmax":
        return outputs.softmax(dim=-1)
    return outputs.sigmoid() if activation == "sigmoid" else outputs
