"""Finds the installed components. A broken plugin is recorded, and affects no other."""

import os
import pkgutil
from collections.abc import Iterable
from fnmatch import fnmatchcase
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import attrs
import pluggy

from topiclens import hookspecs
from topiclens.common.importing import import_file
from topiclens.components.kinds import KINDS
from topiclens.components.manifest import catalogue
from topiclens.errors import TopiclensError, blame, format_error, listing, unknown
from topiclens.hookspecs import API_VERSION, Component


@attrs.frozen
class Entry:
    """A `component` of some `kind`, with the `provider` and `version` of its plugin."""

    kind: str
    component: Component
    provider: str
    version: str

    @property
    def full_name(self) -> str:
        return f"{self.provider}/{self.component.name}"

    def load_class(self) -> type:
        target = self.component.target
        with blame(f"Importing {self.kind} {self.component.name!r} from {self.provider}"):
            return pkgutil.resolve_name(target) if isinstance(target, str) else target


class Registry:
    """The components of every installed plugin, and of the given plugin files."""

    def __init__(self, files: Iterable[Path] = ()) -> None:
        self.entries: list[Entry] = []
        self._load_errors: dict[str, str] = {}  # by the name of the entry point
        for entry_point in metadata.entry_points(group="topiclens"):
            provider = entry_point.dist.name if entry_point.dist else entry_point.name
            try:
                self._register_plugin(
                    _load_entry_point(entry_point),
                    provider,
                    entry_point.dist.version if entry_point.dist else "",
                )
            except (Exception, SystemExit) as error:
                self._load_errors[entry_point.name] = (
                    f"Plugin {provider} is broken: {format_error(error)}"
                )
        for file in {os.path.realpath(file): file for file in files}.values():
            with blame(f"Plugin {file}"):
                self._register_plugin(import_file(file), file.name, "")

    def _register_plugin(self, plugin: object, provider: str, version: str) -> None:
        if (api_version := getattr(plugin, "TOPICLENS_API", API_VERSION)) != API_VERSION:
            raise ValueError(f"it is for plugin API {api_version!r}, and this is API {API_VERSION}")
        # A manager for each plugin, so that one's failing hook cannot hide another's components.
        manager = pluggy.PluginManager("topiclens")
        manager.add_hookspecs(hookspecs)
        manager.register(plugin, provider)
        manager.check_pending()
        for name in dir(plugin):
            is_hook = name.startswith("topiclens_") and callable(getattr(plugin, name))
            if is_hook and not manager.parse_hookimpl_opts(plugin, name):
                raise ValueError(f"{name} lacks @topiclens.hookimpl")
        entries = []
        for kind in KINDS.values():
            for components in getattr(manager.hook, kind.hook)():
                for component in components:
                    if not isinstance(component, Component):
                        raise TypeError(f"{kind.hook} gave {component!r}, not a Component")
                    entries.append(Entry(kind.name, component, provider, version))
        if not entries:
            raise ValueError("no hook gives a component")
        self.entries += entries

    @property
    def problems(self) -> list[str]:
        names = dict.fromkeys((entry.kind, entry.component.name) for entry in self.entries)
        duplicates = [entries for key in names if len(entries := self._find_entries(*key)) > 1]
        return [*self._load_errors.values(), *map(_format_name_conflict, duplicates)]

    def list_entries(self, kind: str) -> list[Entry]:
        if kind not in KINDS:
            raise unknown("kind", kind, KINDS)
        return [entry for entry in self.entries if entry.kind == kind]

    def list_names(self, kind: str) -> list[str]:
        return sorted({entry.component.name for entry in self.list_entries(kind)})

    def _find_entries(self, kind: str, name: str) -> list[Entry]:
        return [
            entry
            for entry in self.list_entries(kind)
            if name in (entry.component.name, entry.full_name)
        ]

    def has_name(self, kind: str, name: str) -> bool:
        """Return whether `name` is a component of `kind`, or the name of a broken plugin."""
        return bool(self._find_entries(kind, name)) or name in self._load_errors

    def get_entry(self, kind: str, name: str) -> Entry:
        """Return the component of `kind` whose `name` is `NAME` or `PROVIDER/NAME`."""
        entries = self._find_entries(kind, name)
        if not entries:
            problems = self._load_errors.values()
            raise TopiclensError(
                " ".join([str(unknown(kind, name, self.list_names(kind))), *problems])
            )
        if len(entries) > 1:
            raise TopiclensError(_format_name_conflict(entries))
        return entries[0]

    def get_spec(self, entry: Entry) -> str:
        """Return the shortest name that resolves to `entry`."""
        is_shared = len(self._find_entries(entry.kind, entry.component.name)) > 1
        return entry.full_name if is_shared else entry.component.name

    def find_entry_for_source(self, kind: str, source: object) -> Entry | None:
        """Return the component of `kind` whose glob best matches `source`, or its class."""
        if isinstance(source, str) and os.path.isfile(source):
            with blame(f"Reading {source}"), open(source, "rb") as file:
                header = file.read(256)
            for entry in self.list_entries(kind):
                if entry.component.signature and entry.component.signature.encode() in header:
                    return entry
        if isinstance(source, str):
            field, candidates = "claims", [source.lower() + "/" * os.path.isdir(source)]
        else:
            field, candidates = (
                "types",
                [f"{cls.__module__}.{cls.__name__}" for cls in type(source).__mro__],
            )
        matches = [
            (len(glob), entry)
            for entry in self.list_entries(kind)
            for glob in getattr(entry.component, field)
            if any(fnmatchcase(candidate, glob) for candidate in candidates)
        ]
        longest = max((length for length, _ in matches), default=0)
        best = {self.get_spec(entry): entry for length, entry in matches if length == longest}
        if len(best) > 1:
            raise TopiclensError(
                f"{listing(best)} all take {candidates[0]!r}. Name one, as in {min(best)}:SOURCE."
            )
        return next(iter(best.values()), None)


def _load_entry_point(entry_point: metadata.EntryPoint) -> object:
    """Load the module of `entry_point` or, for `package:registry.toml`, only that file."""
    if not (entry_point.attr or "").endswith(".toml"):
        return entry_point.load()
    spec = find_spec(entry_point.module)
    if spec is None or not spec.submodule_search_locations:
        raise ModuleNotFoundError(f"No package named {entry_point.module!r}")
    return catalogue(Path(next(iter(spec.submodule_search_locations)), entry_point.attr))


def _format_name_conflict(duplicates: list[Entry]) -> str:
    kind, name = duplicates[0].kind, duplicates[0].component.name
    return (
        f"The {kind} {name!r} comes from several plugins. Rename or remove one, or choose among "
        f"{listing(entry.full_name for entry in duplicates)}."
    )
