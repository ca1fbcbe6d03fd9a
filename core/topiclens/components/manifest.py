"""A pluggy plugin that serves the components listed in a `registry.toml`."""

import tomllib
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

from topiclens.components.kinds import KINDS
from topiclens.errors import unknown
from topiclens.hookspecs import API_VERSION, Component, hookimpl


def catalogue(path: Path) -> object:
    """Return a plugin with one hook for each kind among the `[KIND.NAME]` tables in `path`."""
    kinds = tomllib.loads(path.read_text(encoding="utf-8"))
    version = kinds.pop("api", API_VERSION)
    for kind in kinds:
        if kind not in KINDS:
            raise unknown(f"kind in {path.name}", kind, KINDS)

    def build_hook(kind: str) -> Callable[[], list[Component]]:
        return hookimpl(
            lambda: [Component(name=name, **table) for name, table in kinds[kind].items()]
        )

    hooks = {KINDS[kind].hook: build_hook(kind) for kind in kinds}
    return SimpleNamespace(TOPICLENS_API=version, **hooks)
