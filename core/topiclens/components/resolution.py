"""Resolves a spec string, a table, an instance or a live object to a component."""

import os
import re
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any

import attrs

from topiclens.common.digests import digest, digest_files, digest_source
from topiclens.components.kinds import KINDS
from topiclens.components.options import build_options, options_of
from topiclens.components.registry import Entry, Registry
from topiclens.errors import TopiclensError, blame, unknown
from topiclens.hookspecs import Component
from topiclens.interfaces import protocols

type Overrides = Mapping[str, Any]


def _get_protocols(kind: str) -> tuple[type, ...]:
    """Return the Protocols of which a component of `kind` must implement at least one."""
    names = KINDS[kind].protocols[: KINDS[kind].alternatives]
    return tuple(getattr(protocols, name) for name in names)


def _format_protocols(kind: str) -> str:
    return " or ".join(f"topiclens.{protocol.__name__}" for protocol in _get_protocols(kind))


@attrs.frozen(eq=False)
class ConfiguredComponent[T]:
    """A component instance with its options set, and its name in this run."""

    name: str
    entry: Entry
    instance: T

    def wrap_errors(self) -> AbstractContextManager[None]:
        return blame(f"The {self.entry.kind} {self.name!r}")

    def as_protocol[P](self, protocol: type[P]) -> P | None:
        """Return the instance if it implements `protocol` by members that are not options."""
        instance = self.instance
        is_option = not vars(protocol).keys().isdisjoint(options_of(instance))
        return instance if isinstance(instance, protocol) and not is_option else None

    @cached_property
    def code_digest(self) -> str:
        """A digest of the declared version, else of the source. Random for code with no file."""
        if (version := self.entry.component.version) is not None:
            return digest(self.entry.kind, self.entry.full_name, version)
        cls = type(self.instance)
        return digest(cls.__qualname__, self.entry.version, digest_source(cls) or uuid.uuid4().hex)

    @property
    def digest(self) -> str:
        """A digest of the code, the options and the contents of the files that they name."""
        # A live object's repr may hide its state, so its digest is random.
        return digest(self.code_digest, describe_option(self.instance, lambda _: uuid.uuid4().hex))


def describe_option(value: Any, describe_live: Callable[[Any], str]) -> object:
    """Return `value` as primitives, with files digested and objects sent to `describe_live`."""
    if isinstance(value, str | Path) and os.path.isfile(value):
        return digest_files([Path(value)])
    if isinstance(value, Path) and value.is_dir():
        files = sorted(path for path in value.rglob("*") if path.is_file())
        return [str(path.relative_to(value)) for path in files], digest_files(files)
    if attrs.has(type(value)):
        return describe_option(options_of(value), describe_live)
    if isinstance(value, Mapping):
        pairs = ((str(key), describe_option(item, describe_live)) for key, item in value.items())
        return sorted(pairs)
    if isinstance(value, list | tuple):
        return [describe_option(item, describe_live) for item in value]
    return value if isinstance(value, str | int | float | Path | None) else describe_live(value)


@attrs.frozen(eq=False)
class ComponentSpec:
    """A resolved component whose options can still be changed."""

    name: str
    entry: Entry
    options: dict[str, Any]
    parent_model_name: str | None = None  # set only for a retrain

    @property
    def has_options(self) -> bool:
        return bool(getattr(self.entry.load_class(), "__attrs_attrs__", True))

    def matches_target(self, target: str) -> bool:
        names = self.name, self.parent_model_name, self.entry.kind, self.entry.component.name
        return target in names

    def build_component(self) -> ConfiguredComponent[Any]:
        kind, owner = self.entry.kind, f"{self.entry.kind} {self.name!r}"
        cls = self.entry.load_class()
        if not attrs.has(cls):
            raise TopiclensError(f"The {owner} from {self.entry.provider} is not an attrs class.")
        instance = build_options(cls, self.options, owner)
        if not isinstance(instance, _get_protocols(kind)):
            raise TopiclensError(
                f"The {owner} from {self.entry.provider} does not follow the "
                f"{_format_protocols(kind)} Protocol."
            )
        return ConfiguredComponent(self.name, self.entry, instance)


def resolve_spec(
    registry: Registry,
    kind: str,
    spec: Any,
    name: str | None = None,
    locate: Callable[[str], str] = os.path.expanduser,
) -> ComponentSpec:
    """Find the component of `kind` that `spec` requests. `locate` resolves a path in `spec`."""
    options: dict[str, Any] = {}
    if isinstance(spec, Mapping) and isinstance(spec.get("use"), str):
        options = dict(spec)
        spec, name = options.pop("use"), options.pop("name", name)
    if isinstance(spec, os.PathLike):
        entry, spec_options = _resolve_source(registry, kind, os.fspath(spec))
    elif isinstance(spec, str):
        if (alias := re.fullmatch(r"([\w.-]+)=(.+)", spec)) and not os.path.exists(locate(spec)):
            name, spec = alias.groups()
        component_name, _, source = spec.partition(":")
        if registry.has_name(kind, component_name):
            entry = registry.get_entry(kind, component_name)
            spec_options = {"source": locate(source)} if source else {}
        else:
            entry, spec_options = _resolve_source(registry, kind, locate(spec))
    elif attrs.has(type(spec)) and isinstance(spec, _get_protocols(kind)):
        entry, spec_options = _find_class_entry(registry, kind, type(spec)), options_of(spec)
    else:
        entry, spec_options = _resolve_source(registry, kind, spec)
    options = spec_options | options
    name = str(name or _get_default_name(entry, options.get("source")))
    return ComponentSpec(name, entry, options)


def _resolve_source(registry: Registry, kind: str, source: object) -> tuple[Entry, dict[str, Any]]:
    entry = registry.find_entry_for_source(kind, source)
    if entry is None and not isinstance(source, str):
        raise TopiclensError(
            f"No {kind} component takes a {type(source).__name__}. Pass a name, or an attrs "
            f"instance that follows {_format_protocols(kind)}."
        )
    return entry or registry.get_entry(kind, str(source)), {"source": source}


def _find_class_entry(registry: Registry, kind: str, cls: type) -> Entry:
    for entry in registry.list_entries(kind):
        if entry.component.target in (cls, f"{cls.__module__}:{cls.__qualname__}"):
            return entry
    return Entry(kind, Component(name=cls.__name__, target=cls), cls.__module__, "")


def _get_default_name(entry: Entry, source: Any) -> str:
    if entry.kind != "model" or source is None:
        return entry.component.name
    if isinstance(source, str):
        return Path(source).resolve().name.rpartition(":")[2]
    source = source[0] if isinstance(source, tuple) and source else source  # (model, tokenizer)
    return str(getattr(source, "__name__", type(source).__name__)).strip("<>")


def resolve_component(
    kind: str, spec: Any, overrides: Overrides | None = None, registry: Registry | None = None
) -> ConfiguredComponent[Any]:
    """Build the component of `kind` for `spec` outside a run, with `overrides` as in `--set`."""
    return resolve_components(kind, [spec], overrides, registry)[0]


def resolve_components(
    kind: str, specs: Sequence[Any], overrides: Overrides | None, registry: Registry | None
) -> list[ConfiguredComponent[Any]]:
    registry = registry or Registry()
    resolved_specs = [resolve_spec(registry, kind, spec) for spec in specs]
    apply_options(overrides or {}, resolved_specs)
    return [spec.build_component() for spec in resolved_specs]


def apply_options(overrides: Overrides, specs: list[ComponentSpec]) -> None:
    """Apply `TARGET.OPTION` `overrides` to `specs`. A name takes precedence over a kind."""
    names = {spec.name for spec in specs}
    for key in sorted(overrides, key=lambda key: (key.rpartition(".")[0] in names, "#" in key)):
        target, _, option = key.rpartition(".")
        if not target:
            raise TopiclensError(f"--set takes KIND.OPTION=VALUE, as in topics.{option}=...")
        targets = [spec for spec in specs if spec.matches_target(target)]
        if not targets:
            kinds = {spec.entry.kind for spec in specs}
            raise unknown("--set target", target, sorted(names | kinds))
        # A model may share its name with a component that has no options, such as the metric f1.
        for spec in [spec for spec in targets if spec.has_options] or targets:
            spec.options[option] = overrides[key]
