"""Builds a `RunConfig` from the keywords of the Python API, raising all errors together."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from topiclens.components.kinds import BUILTIN_PREFIX, KINDS, SELECTABLE_KINDS
from topiclens.components.options import build_options
from topiclens.components.registry import Registry
from topiclens.components.resolution import (
    ComponentSpec,
    ConfiguredComponent,
    apply_options,
    resolve_spec,
)
from topiclens.config.run_config import RunConfig
from topiclens.config.settings import Settings
from topiclens.errors import ErrorCollector, unknown
from topiclens.interfaces.protocols import ConfirmsFindings

_FILE_REPORTERS = [
    BUILTIN_PREFIX + name for name in KINDS["reporter"].defaults if name != "terminal"
]
NamedSpecs = Sequence[tuple[str | None, Any]]


def build_run_config(
    data: Any, models: Sequence[Any] | Mapping[str, Any], **options: Any
) -> RunConfig:
    """Validate `data`, `models` and `options`, which are the keywords of `topiclens.compare`."""
    options = {name: value for name, value in options.items() if value is not None}
    options.setdefault("report", _FILE_REPORTERS if "out" in options else [])
    specs_by_kind = {
        kind.name: as_list(options.pop(kind.key, kind.default_specs)) for kind in SELECTABLE_KINDS
    }
    retrains, overrides = options.pop("retrain", ()), options.pop("set", {})
    training_specs = options.pop("training_data", ())

    errors, settings = ErrorCollector(), Settings()
    with errors.collect_errors():
        settings = build_options(Settings, options | _format_label_maps(options), "run")
    registry = load_registry(options.get("plugin", ()))

    def resolve_specs(kind: str, named_specs: NamedSpecs) -> list[ComponentSpec]:
        resolved = []
        for name, spec in named_specs:
            with errors.collect_errors():
                resolved.append(resolve_spec(registry, kind, spec, name))
        return resolved

    model_specs = _deduplicate_names(resolve_specs("model", _list_named_specs(models)))
    names = [spec.name for spec in model_specs]
    retrain_specs = resolve_specs("model", _list_named_specs(retrains, allow_lists=True))
    retrain_specs = _name_retrains(retrain_specs, names, errors)
    specs = [*resolve_specs("corpus", [(None, data)]), *model_specs, *retrain_specs]
    for kind, kind_specs in specs_by_kind.items():
        specs += _deduplicate_names(resolve_specs(kind, _list_named_specs(kind_specs)))
    with errors.collect_errors():
        apply_options(overrides, specs)
    components: dict[str, tuple[ConfiguredComponent[Any], ...]] = dict.fromkeys(KINDS, ())
    training_data = {}
    for spec in resolve_specs("corpus", _list_named_specs(training_specs)):
        if spec.name not in names:
            error = unknown("model with training data", spec.name, names)
            errors.add_error(f"{error} Write NAME=FILE.")
        with errors.collect_errors():
            training_data[spec.name] = spec.build_component()
    for spec in specs:
        with errors.collect_errors():
            components[spec.entry.kind] += (spec.build_component(),)

    for selectable in SELECTABLE_KINDS:
        count = len(specs_by_kind[selectable.name])
        if (selectable.takes == "one" and count != 1) or (selectable.takes == "grid" and not count):
            errors.add_error(f"A run takes one {selectable.name} component, not {count}.")
    needs_pair = retrain_specs or settings.fail_above is not None or settings.causal_check
    if needs_pair and len(models) < 2:
        errors.add_error("--retrain, --fail-above and --causal-check need two models to compare.")
    if settings.fail_above is not None and not specs_by_kind["detector"]:
        errors.add_error("--fail-above needs a detector.")
    confirmers = (detector.as_protocol(ConfirmsFindings) for detector in components["detector"])
    if settings.causal_check and not any(confirmers):
        errors.add_error("--causal-check needs a detector that confirms: add --detector causal.")
    errors.raise_errors()
    parents = [spec.parent_model_name or spec.name for spec in model_specs + retrain_specs]
    return RunConfig(
        settings=settings,
        registry=registry,
        components=components,
        parent_model_indices=tuple(map(names.index, parents)),
        training_data=training_data,
    )


def load_registry(plugin_files: Any) -> Registry:
    return Registry(build_options(Settings, {"plugin": plugin_files}, "run").plugin)


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _format_label_maps(options: Mapping[str, Any]) -> dict[str, list[str]]:
    """Convert the label maps in `options` to flag values: `{"POS": ["4", "5"]}` is `POS=4+5`."""
    return {
        name: [f"{key}={'+'.join(map(str, as_list(value)))}" for key, value in labels.items()]
        for name in ("label", "truth_label")
        if isinstance(labels := options.get(name), Mapping)
    }


def _list_named_specs(specs: Any, allow_lists: bool = False) -> NamedSpecs:
    if not isinstance(specs, Mapping):
        return [(None, spec) for spec in as_list(specs)]
    # Only a list is several models: a tuple is a model with its tokenizer.
    return [
        (name, spec)
        for name, value in specs.items()
        for spec in (value if allow_lists and isinstance(value, list) else [value])
    ]


def _name_retrains(
    specs: list[ComponentSpec], names: list[str], errors: ErrorCollector
) -> list[ComponentSpec]:
    """Rename `specs` after their parents in `names`: the first retrain of `old` is `old#2`."""
    retrains: list[ComponentSpec] = []
    for spec in specs:
        if spec.name not in names:
            errors.add_error(f"{unknown('model to retrain', spec.name, names)} Write NAME=SPEC.")
        ordinal = 2 + [retrain.parent_model_name for retrain in retrains].count(spec.name)
        name = f"{spec.name}#{ordinal}"
        retrains.append(attrs.evolve(spec, name=name, parent_model_name=spec.name))
    return retrains


def _deduplicate_names(specs: list[ComponentSpec]) -> list[ComponentSpec]:
    """Append its 1-based index to each name that occurs more than once in `specs`."""
    counts = Counter(spec.name for spec in specs)
    return [
        attrs.evolve(spec, name=f"{spec.name}-{ordinal}") if counts[spec.name] > 1 else spec
        for ordinal, spec in enumerate(specs, 1)
    ]
