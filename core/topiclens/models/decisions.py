"""The labels that a model predicts, and the inference of its problem type."""

import numpy as np

from topiclens.errors import TopiclensError
from topiclens.interfaces.values import Floats, Masks, Problem
from topiclens.models.loaded_model import LoadedModel


def compute_predictions(
    model: LoadedModel, scores: Floats, decisions: Masks | None, label_map: Floats
) -> Masks | None:
    """Return the predictions, texts by explained labels, or None for a regression.

    `scores` and `decisions` are texts by the model's labels. Without `decisions`, `scores` decide.
    """
    problem = infer_problem(model, scores)
    if problem == "regression":
        return None
    if decisions is not None:
        model_label_mask = decisions
    elif problem == "single-label" and scores.shape[1] > 1:
        model_label_mask = np.arange(scores.shape[1]) == scores.argmax(axis=1, keepdims=True)
    else:
        model_label_mask = scores > (0 if model.activation == "logit" else 0.5)
    return np.asarray(model_label_mask @ label_map > 0)


def infer_problem(model: LoadedModel, scores: Floats) -> Problem:
    """Return the problem that `model` declares, or infer it from its activation and `scores`."""
    if model.metadata.problem:
        return model.metadata.problem
    if model.activation == "sigmoid":
        return "multi-label"
    if model.activation != "none":
        return "single-label"
    finite_scores = scores[np.isfinite(scores).all(axis=1)]
    is_probability = ((finite_scores >= 0) & (finite_scores <= 1)).all()
    if len(model.labels) == 1:
        # A single unnamed score cannot be read as the probability of a known label.
        return "single-label" if is_probability and model.labels != ("0",) else "regression"
    is_exclusive = np.allclose(finite_scores.sum(axis=1), finite_scores[:1].sum(), 0.02)
    return "multi-label" if is_probability and not is_exclusive else "single-label"


def check_predicts_labels(model: LoadedModel, scores: Floats, flag: str) -> None:
    if infer_problem(model, scores) == "regression":
        raise TopiclensError(
            f"{flag} needs labels, and {model.name!r} predicts a number. If that is a label's "
            f"probability, name it: --set {model.name}.labels=NAME --set "
            f"{model.name}.problem=single-label."
        )
