"""Reading a run file."""

import tomllib
import typing
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import attrs

from topiclens.common.files import read_text
from topiclens.components.kinds import KINDS, SELECTABLE_KINDS
from topiclens.components.options import get_option_types
from topiclens.components.registry import Registry
from topiclens.components.resolution import resolve_spec
from topiclens.config.paths import make_absolute, resolve_spec_path
from topiclens.config.run_config import RunConfig
from topiclens.config.run_record import LIVE_OBJECT_PREFIX, RUN_FILE_VERSION
from topiclens.config.settings import Settings
from topiclens.config.validation import as_list, build_run_config, load_registry
from topiclens.errors import ErrorCollector, TopiclensError, blame, unknown

_INPUT_KINDS = {"corpus": "corpus", "model": "model", "retrain": "model", "training_data": "corpus"}
_KIND_BY_KEY = _INPUT_KINDS | {kind.key: kind.name for kind in SELECTABLE_KINDS}


def read_run_file(path: Path) -> dict[str, Any]:
    """Parse the run file at `path`, making the paths in its settings and its record absolute."""
    try:
        table = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise TopiclensError(f"{path} is not valid TOML: {error}.") from error
    if table.pop("format", RUN_FILE_VERSION) not in range(1, RUN_FILE_VERSION + 1):
        raise TopiclensError(f"{path} is not in format {RUN_FILE_VERSION}. Upgrade topiclens.")
    table.setdefault("out", "topiclens-report")
    for key in table.keys() & {"out", "cache", "plugin"}:
        table[key] = _resolve_paths(path.parent, table[key])
    with blame(f"Reading the record in {path}"):
        record = table.setdefault("record", {})
        files = record.get("files", {})
        record["files"] = {make_absolute(file, path.parent): value for file, value in files.items()}
    return table


def build_config_from_file(
    path: Path, document: Mapping[str, Any], /, **overrides: Any
) -> RunConfig:
    """Build the config in `document`, parsed from `path`. Its paths are relative to `path`."""
    table = {key: value for key, value in document.items() if key != "record"}
    directory, errors = path.parent, ErrorCollector()
    keys = [*_KIND_BY_KEY, *attrs.fields_dict(Settings), "set"]
    for key in [key for key in table if key not in keys]:
        errors.add_error(str(unknown(f"key in {path.name}:", key, keys)))
        del table[key]
    if not table.get("corpus") or not table.get("model"):
        errors.add_error(f'{path} needs the data and a model: corpus = "FILE", model = ["SPEC"].')
    table.setdefault("report", KINDS["reporter"].default_specs)
    plugins = [*as_list(table.get("plugin", [])), *as_list(overrides.pop("plugin", None) or [])]
    registry = load_registry(plugins)
    for key in [key for key in _KIND_BY_KEY if key in table]:
        specs, table[key] = as_list(table[key]), []
        for spec in specs:
            with errors.collect_errors():
                table[key].append(_resolve_table(registry, _KIND_BY_KEY[key], spec, directory))
        if specs and not table[key]:
            del table[key]
    if len(corpora := table.pop("corpus", None) or [[""]]) > 1:
        errors.add_error(f"{path} takes one corpus.")
    set_options = dict(_flatten_keys(table.pop("set", {}))) | (overrides.pop("set", None) or {})
    table |= {key: value for key, value in overrides.items() if value is not None}
    with errors.collect_errors():
        table |= {"set": set_options, "plugin": plugins}
        config = build_run_config(corpora[0], table.pop("model", []), **table)
    errors.raise_errors()
    return attrs.evolve(config, previous_record=document["record"])


def _flatten_keys(value: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the leaves of `value` with dotted keys, as TOML nests `topics.count = 5`."""
    if not isinstance(value, dict):
        yield prefix[1:], value
    else:
        for key, item in value.items():
            yield from _flatten_keys(item, f"{prefix}.{key}")


def _resolve_paths(directory: Path, value: Any) -> Any:
    if isinstance(value, list):
        return [_resolve_paths(directory, item) for item in value]
    return make_absolute(value, directory) if isinstance(value, str) else value


def _resolve_table(registry: Registry, kind: str, spec: Any, directory: Path) -> dict[str, Any]:
    """Return `spec` as a component table, with its paths resolved against `directory`."""
    if isinstance(spec, dict) and "use" not in spec:
        raise TopiclensError(f'The [{kind}] table needs a key such as use = "NAME".')
    locate = partial(resolve_spec_path, directory=directory)
    resolved = resolve_spec(registry, kind, spec, locate=locate)
    hints = get_option_types(resolved.entry.load_class())
    table = {"use": registry.get_spec(resolved.entry), "name": resolved.name}
    for name, value in resolved.options.items():
        if isinstance(value, str) and value.startswith(LIVE_OBJECT_PREFIX):
            raise TopiclensError(
                f"The {kind} option {name} was a live Python object, which a run file cannot "
                "store. Replace it with a path or a model name."
            )
        hint = hints.get(name)
        if hint in (Path, Path | None, tuple[Path, ...], tuple[Path, ...] | None):
            value = _resolve_paths(directory, value)
        elif isinstance(value, str) and (hint is Any or Path in typing.get_args(hint)):
            value = resolve_spec_path(value, directory)
        table[name] = value
    return table
