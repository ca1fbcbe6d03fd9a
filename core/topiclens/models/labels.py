"""Matching, mapping and merging labels between models: by name, never by position."""

import re
import shlex
from collections.abc import Sequence

import attrs
import numpy as np

from topiclens.errors import TopiclensError, listing
from topiclens.interfaces.segmentation import word_key
from topiclens.interfaces.values import Floats
from topiclens.models.loaded_model import LoadedModel


@attrs.frozen(eq=False)
class LabelMapping:
    """The `names` of the explained labels, and each model's 0/1 matrix from its labels to them.

    `all_names` and `all_maps` append the labels that only some of the models have.
    """

    names: tuple[str, ...]
    maps: tuple[Floats, ...]
    all_names: tuple[str, ...]
    all_maps: tuple[Floats, ...]


def normalize_label(label: str) -> str:
    """Return `label` in lookup form, in which `1`, `1.0` and `LABEL_1` are equal."""
    return re.sub(r"^(?:label_)?(-?\d+)(?:\.0)?$", r"\1", word_key(label.strip()))


def match_labels(
    models: Sequence[LoadedModel], specs: Sequence[str], probes: Sequence[Floats]
) -> LabelMapping:
    """Resolve the `--label` `specs`. `probes` has the scores of `models` for the same texts."""
    requested = _parse_specs(specs or _list_shared_labels(models), models)
    maps = [np.zeros((len(model.labels), len(requested))) for model in models]
    for model, scores, label_map in zip(models, probes, maps, strict=True):
        for column, (name, alternatives) in enumerate(requested.items()):
            rows = _resolve_rows(model, name, alternatives)
            if len(rows) > 1:
                _check_is_distribution(model, scores, name)
            label_map[rows, column] = 1
    extra_labels = [] if specs else _list_unmapped_labels(models, maps)
    all_maps = []
    for model, label_map in zip(models, maps, strict=True):
        columns = (np.arange(len(label_map)) == _find_label(model, name) for name in extra_labels)
        all_maps.append(np.column_stack([label_map, *columns]))
    return LabelMapping(tuple(requested), tuple(maps), (*requested, *extra_labels), tuple(all_maps))


def _list_unmapped_labels(models: Sequence[LoadedModel], maps: Sequence[Floats]) -> list[str]:
    label_by_key: dict[str, str] = {}
    for model, label_map in zip(models, maps, strict=True):
        for row in np.flatnonzero(~label_map.any(axis=1)):
            label_by_key.setdefault(normalize_label(model.labels[row]), model.labels[row])
    return list(label_by_key.values())


def _find_label(model: LoadedModel, label: str) -> int | None:
    if label in model.labels:
        return model.labels.index(label)
    key = normalize_label(label)
    matches = [index for index, name in enumerate(model.labels) if normalize_label(name) == key]
    return matches[0] if len(matches) == 1 else None


def _count_models(models: Sequence[LoadedModel], *labels: str) -> int:
    """Return how many of `models` have all of `labels`."""
    return sum(all(_find_label(model, label) is not None for label in labels) for model in models)


def _parse_specs(specs: Sequence[str], models: Sequence[LoadedModel]) -> dict[str, list[list[str]]]:
    """Return, for each label name in `specs`, the lists of model labels that may map to it."""
    requested: dict[str, list[list[str]]] = {}
    for spec in specs:
        is_label = _count_models(models, spec) > 0
        name, _, merged = (spec, "", "") if is_label else map(str.strip, spec.partition("="))
        alternatives = requested.setdefault(name, [])
        if merged:
            parts = [merged] if _count_models(models, merged) else re.split(r"\s*\+\s*", merged)
            if not _count_models(models, *parts):
                available = _format_labels(models)
                raise TopiclensError(f"No model has all of {listing(parts)}. {available}.")
            alternatives.append(parts)
    return requested


def _resolve_rows(model: LoadedModel, name: str, alternatives: list[list[str]]) -> list[int]:
    for parts in [*alternatives, [name]]:
        rows = [row for part in parts if (row := _find_label(model, part)) is not None]
        if len(rows) == len(parts):
            return rows
    example = shlex.quote(f"{name}={model.labels[-1]}")
    raise TopiclensError(
        f"There is no label {name!r}: {_format_labels([model])}. Map it, as in --label {example}."
    )


def _format_labels(models: Sequence[LoadedModel]) -> str:
    return "; ".join(f"{model.name!r} has {listing(model.labels)}" for model in models)


def _list_shared_labels(models: Sequence[LoadedModel]) -> list[str]:
    """Return the labels of all `models`. A few may differ, unless numbered: those would shift."""
    shared = [label for label in models[0].labels if _count_models(models, label) == len(models)]
    shortest, *_, longest = sorted((model.labels for model in [models[0], *models]), key=len)
    is_numbered = all(normalize_label(label).isdecimal() for label in shared)
    if len(shared) < len(longest) and (2 * len(shared) <= len(longest) or is_numbered):
        merged = longest[-2:] if len(longest) > len(shortest) + 1 else longest[-1:]
        example = shlex.quote(f"{shortest[-1]}={'+'.join(merged)}")
        raise TopiclensError(
            f"The models' labels differ: {_format_labels(models)}. Say which correspond, with one "
            f"option for each label to explain, as in --label {example}."
        )
    return shared


def _check_is_distribution(model: LoadedModel, scores: Floats, name: str) -> None:
    is_distribution = (scores >= 0).all() and np.allclose(scores.sum(axis=1), 1, atol=1e-3)
    if model.activation in ("logit", "sigmoid") or not is_distribution:
        raise TopiclensError(
            f"Cannot merge labels of {model.name!r} into {name!r}: logits and multi-label scores "
            "do not add up. Explain the labels separately, or use probabilities that sum to 1."
        )
