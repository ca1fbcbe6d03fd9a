"""The component under test, the registry of checks, and their shared helpers."""

import pkgutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from topiclens.components.kinds import KINDS
from topiclens.components.registry import Entry
from topiclens.components.resolution import ConfiguredComponent
from topiclens.errors import blame
from topiclens.testing.material import Example


@attrs.frozen(eq=False)
class Subject:
    configured: ConfiguredComponent[Any]
    example: Example
    directory: Path

    @property
    def component(self) -> Any:
        return self.configured.instance

    def create_directory(self) -> Path:
        """Create and return an empty temporary directory."""
        return Path(tempfile.mkdtemp(dir=self.directory))


type Check = Callable[[Subject], None]
KIND_CHECKS: dict[str, dict[str, Check]] = {kind: {} for kind in KINDS}


def register_check(kind: str, check_id: str) -> Callable[[Check], Check]:
    """Return a decorator that adds a check to `kind`. `check_id` is public and must not change."""
    return lambda check: KIND_CHECKS[kind].setdefault(check_id, check)


def require(condition: object, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def require_close(expected: Any, actual: Any, message: str, tolerance: float = 1e-4) -> None:
    """Require that `actual` is `expected`, within `tolerance` times its largest magnitude."""
    expected, actual = np.asarray(expected, float), np.asarray(actual, float)
    max_error = tolerance * abs(expected).max(initial=1e-6)
    require(expected.shape == actual.shape and (abs(expected - actual) <= max_error).all(), message)


def load_example(entry: Entry, directory: Path) -> Example:
    """Return the `Example` that `entry` declares, with its files in `directory`."""
    if (factory := entry.component.example) is None:
        return Example()
    with blame(f"The example of {entry.kind} {entry.component.name!r}"):
        build = pkgutil.resolve_name(factory) if isinstance(factory, str) else factory
        if not isinstance(example := build(directory), Example):
            raise TypeError(f"expected a topiclens.testing.Example, not {type(example).__name__}")
        return example
