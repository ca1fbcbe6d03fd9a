"""Checks for attribution methods."""

from collections.abc import Sequence

import numpy as np

from topiclens.components.kinds import BUILTIN_PREFIX
from topiclens.components.registry import Registry
from topiclens.components.resolution import resolve_component
from topiclens.interfaces.segmentation import word_key
from topiclens.interfaces.values import Floats, Item
from topiclens.models.checks import check_attribution_support
from topiclens.models.loaded_model import LoadedModel
from topiclens.stages.attributions.tasks import Task
from topiclens.testing.material import TEXTS, WEIGHTS, LinearModel, build_items
from topiclens.testing.subject import Subject, load_example, register_check, require, require_close


def _load_model(subject: Subject) -> LoadedModel:
    spec = subject.example.model
    if spec is None and subject.component.traits.needs_gradients:
        # The same weights in torch, which the core does not import.
        entry = Registry().get_entry("model", BUILTIN_PREFIX + "huggingface")
        spec = {"use": entry.full_name, **load_example(entry, subject.create_directory()).options}
    model_config = resolve_component("model", spec or LinearModel()).instance
    model = LoadedModel("linear", model_config, "cpu")
    check_attribution_support(subject.configured, model)
    return model


def _compute_values(
    subject: Subject, batch: Sequence[Item], model: LoadedModel | None = None
) -> Floats:
    task = Task(model or _load_model(subject), subject.configured, batch)
    return np.concatenate([explanation.values for explanation in task.explain(batch)])


@register_check("attribution", "shapes")
def check_shapes(subject: Subject) -> None:
    """Check `subject`: each text gets finite values (words by labels), base values and outputs."""
    _compute_values(subject, build_items())


@register_check("attribution", "awkward_text")
def check_edge_case_texts(subject: Subject) -> None:
    """Check `subject`: those shapes hold for emoji, other scripts, markup and punctuation."""
    _compute_values(subject, build_items(edge_cases=True))


@register_check("attribution", "order")
def check_batch_independence(subject: Subject) -> None:
    """Check `subject`: a text's values do not depend on the other texts in its batch."""
    model = _load_model(subject)
    unbatched = np.concatenate([_compute_values(subject, [item], model) for item in build_items()])
    batched = _compute_values(subject, build_items(), model)
    require_close(unbatched, batched, "values depend on the batch", tolerance=1e-2)


@register_check("attribution", "repeatable")
def check_determinism(subject: Subject) -> None:
    """Check `subject`: equal seeds give equal values."""
    first, second = (_compute_values(subject, build_items()) for _ in range(2))
    require_close(first, second, "two runs differ: draw from item.seed")


@register_check("attribution", "inputs_unchanged")
def check_inputs_unchanged(subject: Subject) -> None:
    """Check `subject`: `attribute` does not modify its items."""

    def get_state(items: Sequence[Item]) -> object:
        return [(item.row, item.text.words, item.text.spans.tolist()) for item in items]

    batch = build_items()
    list(subject.component.attribute(_load_model(subject), batch))
    require(get_state(batch) == get_state(build_items()), "attribute changed its items")


@register_check("attribution", "model_unchanged")
def check_model_unchanged(subject: Subject) -> None:
    """Check `subject`: `attribute` does not modify the model's scores, mode or gradients."""
    model = _load_model(subject)

    def get_state() -> object:
        scores = model.predict(TEXTS[:6]).round(6).tolist()
        if (module := getattr(model.predictor, "module", None)) is None:
            return scores
        flags = [(weight.requires_grad, weight.grad is None) for weight in module.parameters()]
        return scores, flags, [layer.training for layer in module.modules()]

    before = get_state()
    _compute_values(subject, build_items(), model)
    require(get_state() == before, "attribute changed the model")


@register_check("attribution", "linear_signs")
def check_linear_signs(subject: Subject) -> None:
    """Check `subject`: a linear model's weighted words get larger values, with the right signs."""
    values = _compute_values(subject, build_items())[:, -1]
    words = [word_key(word) for item in build_items() for word in item.text.words]
    weights = np.array([WEIGHTS.get(word, 0) for word in words])
    has_weight = weights != 0
    is_larger = abs(values[has_weight]).mean() > abs(values[~has_weight]).mean()
    require(is_larger, "words with weight 0 have the larger values")
    if subject.component.traits.signed:
        require((values * weights > 0)[has_weight].all(), "a word has the wrong sign")


@register_check("attribution", "additivity")
def check_additivity(subject: Subject) -> None:
    """Check `subject`: an additive method's values sum to the output minus the base value."""
    if subject.component.traits.additive:
        explanations = Task(_load_model(subject), subject.configured, ()).explain(build_items())
        changes = [explanation.output - explanation.base for explanation in explanations]
        sums = [explanation.values.sum(axis=0) for explanation in explanations]
        require_close(changes, sums, "values do not sum to output minus base")
