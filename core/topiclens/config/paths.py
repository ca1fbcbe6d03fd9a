"""Conversion between absolute paths and the relative paths in run files."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

_PATH_PREFIXES = ("./", "../", "~/")  # no hub id starts with one


def make_relative(path: str | Path, directory: Path) -> str:
    """Return `path` relative to `directory`, abbreviating the home directory to `~`."""
    path, directory = Path(os.path.abspath(path)), Path(os.path.abspath(directory))
    home = Path(os.path.expanduser("~"))
    if path.is_relative_to(home) and not directory.is_relative_to(home):
        return f"~/{path.relative_to(home).as_posix()}"
    if path.drive != directory.drive:
        return path.as_posix()
    relative = Path(os.path.relpath(path, directory))
    if (directory / relative).resolve() != path.resolve():  # `..` differs under a symlink
        relative = Path(os.path.relpath(path, directory.resolve()))
    prefix = "" if relative.parts[:1] in ((), ("..",)) else "./"
    return prefix + relative.as_posix()


def make_absolute(path: str | Path, directory: Path) -> str:
    """Resolve `path` against `directory`. This is the inverse of `make_relative`."""
    return os.path.normpath(directory.resolve() / os.path.expanduser(path))


def get_spec_path(spec: str) -> str:
    """Return the path in `spec`, which is `path` or `path:function`."""
    return spec if os.path.exists(spec) else spec.rpartition(":")[0]


def resolve_spec_path(spec: str, directory: Path) -> str:
    """Make `spec` absolute if it is a path relative to `directory`. Hub ids are unchanged."""
    exists = os.path.exists(get_spec_path(os.path.join(directory, spec)))
    is_path = spec.startswith(_PATH_PREFIXES) or exists
    return make_absolute(spec, directory) if spec and is_path else spec


def find_named_files(options: Any, directory: Path) -> Iterator[Path]:
    """Yield the real path of each file that `options` name, relative to `directory`."""
    if isinstance(options, str | os.PathLike):
        spec = str(options)
        for part in {spec, spec.partition("=")[2], spec.partition(":")[2]}:
            if os.path.isfile(path := os.path.join(directory, os.path.expanduser(part))):
                yield Path(path).resolve()
    elif attrs.has(type(options)):
        yield from find_named_files(getattr(options, "source", None), directory)
    elif isinstance(options, Mapping | list | tuple):
        for item in options.values() if isinstance(options, Mapping) else options:
            yield from find_named_files(item, directory)
