"""Builds `run.toml`: every option of a run, and the digests that detect changed inputs."""

import os
import platform
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import attrs

from topiclens.common.digests import digest_files
from topiclens.components.kinds import SELECTABLE_KINDS, Kind
from topiclens.components.options import get_option_types, options_of
from topiclens.components.resolution import ConfiguredComponent
from topiclens.config.paths import get_spec_path, make_relative, resolve_spec_path
from topiclens.config.run_config import CombinationConfig
from topiclens.config.validation import as_list
from topiclens.errors import TopiclensError
from topiclens.interfaces.values import Counts, Fingerprint

RUN_FILE = "run.toml"
RUN_FILE_VERSION = 3
LIVE_OBJECT_PREFIX = "<live object> "
_NOT_UTF_8 = re.compile("[\ud800-\udfff]")
_LIBRARIES = (
    "numpy scipy regex torch transformers tokenizers peft shap captum sklearn tomotopy gensim"
)


def build_run_record(
    config: CombinationConfig, fingerprints: Sequence[Fingerprint], counts: Counts
) -> dict[str, Any]:
    """Return `run.toml` for `config`, with the text `counts` and the model `fingerprints`."""
    directory = config.settings.out or Path()

    def build_table(component: ConfiguredComponent[Any]) -> dict[str, Any]:
        identity = {"use": config.registry.get_spec(component.entry), "name": component.name}
        return identity | _serialize_options(component.instance, directory)

    def build_kind_tables(kind: Kind) -> Any:
        tables = list(map(build_table, config.components[kind.name]))
        return tables if kind.takes == "several" else tables[0]

    settings = attrs.evolve(config.settings, time_limit=None, refresh=False)
    if (attempted_count := counts.reached + counts.failed) < counts.planned:
        settings = attrs.evolve(settings, limit=attempted_count)
    instances = list(zip(config.model_instances, fingerprints, strict=True))
    models = [
        build_table(model) | dict(fingerprint.pins) | {"name": config.models[parent].name}
        for (model, fingerprint), parent in zip(instances, config.parent_model_indices, strict=True)
    ]
    return {
        "format": RUN_FILE_VERSION,
        **_serialize_options(settings, directory),
        "corpus": build_table(config.corpus),
        "model": models[: len(config.models)],
        "retrain": models[len(config.models) :],
        "training_data": list(map(build_table, config.training_data.values())),
        **{kind.key: build_kind_tables(kind) for kind in SELECTABLE_KINDS},
        "record": {
            "texts": attrs.asdict(counts),
            "versions": _get_versions(config),
            "files": _digest_input_files(config),
            "models": {model.name: fingerprint.digest for model, fingerprint in instances},
        },
    }


def check_recordable(config: CombinationConfig) -> None:
    """Raise if a name or path in `config` is not UTF-8, which TOML requires."""
    components = [*_list_input_components(config), config.runner, *config.reporters]
    values = [component.name for component in components]
    for instance in (config.settings, *(component.instance for component in components)):
        values += _list_strings(_serialize_options(instance, config.settings.out or Path()))
    for value in filter(_NOT_UTF_8.search, values):
        raise TopiclensError(
            f"The name {value!r} is not UTF-8, so {RUN_FILE} cannot record it. Rename it."
        )


def find_changed_inputs(config: CombinationConfig, record: Mapping[str, Any]) -> list[str]:
    """Return the files and models whose digests in `record` and `config.previous_record` differ."""
    directory, previous = config.settings.out or Path(), config.previous_record
    digests = previous.get("files", {})
    files = {make_relative(path, directory): digest for path, digest in digests.items()}
    return [
        name
        for section, previous_digests in (("files", files), ("models", previous.get("models", {})))
        for name, digest in record[section].items()
        if previous_digests.get(name, digest) != digest
    ]


def _list_input_components(config: CombinationConfig) -> list[ConfiguredComponent[Any]]:
    methods = config.list_methods(config.detectors)
    return [config.corpus, *config.model_instances, *methods, *config.training_data.values()]


def _serialize_options(instance: object, directory: Path) -> dict[str, Any]:
    """Return the options of `instance` as TOML values, omitting None, as TOML has no null."""
    hints = get_option_types(type(instance))
    return {
        name: (_serialize_source if hints[name] is Any else _serialize_value)(value, directory)
        for name, value in options_of(instance).items()
        if value is not None
    }


def _serialize_source(value: Any, directory: Path) -> Any:
    """Serialize `value`. A tuple is the user's data, so it is replaced by a placeholder."""
    if isinstance(value, tuple):
        return LIVE_OBJECT_PREFIX + "tuple"
    if isinstance(value, str) and os.path.isabs(path := resolve_spec_path(value, Path())):
        return make_relative(path, directory)
    return _serialize_value(value, directory)


def _serialize_value(value: Any, directory: Path) -> Any:
    if isinstance(value, Path):
        return make_relative(value, directory)
    if isinstance(value, tuple):
        return [_serialize_value(item, directory) for item in value]
    is_primitive = isinstance(value, str | int | float)
    return value if is_primitive else LIVE_OBJECT_PREFIX + type(value).__name__


def _list_strings(options: Mapping[str, Any]) -> list[str]:
    return [item for value in options.values() for item in as_list(value) if isinstance(item, str)]


def _digest_input_files(config: CombinationConfig) -> dict[str, str]:
    """Return the digest of each file that `config` names, by relative path."""
    directory = config.settings.out or Path()
    specs = [make_relative(path, directory) for path in config.settings.plugin]
    for component in _list_input_components(config):
        specs += _list_strings(_serialize_options(component.instance, directory))
    paths = [get_spec_path(resolve_spec_path(spec, directory)) for spec in specs if "/" in spec]
    files = filter(Path.is_file, map(Path, paths))
    return {make_relative(file, directory): digest_files([file]) for file in files}


def _get_versions(config: CombinationConfig) -> dict[str, str]:
    versions = {"python": platform.python_version()}
    entries = config.registry.entries
    versions |= {entry.provider: entry.version for entry in entries if entry.version}
    for module in filter(sys.modules.__contains__, _LIBRARIES.split()):
        with suppress(metadata.PackageNotFoundError):
            versions[module] = metadata.version(module.replace("sklearn", "scikit-learn"))
    return versions
