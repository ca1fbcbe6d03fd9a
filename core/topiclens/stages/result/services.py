"""The components and models that a result can call. They are never saved with it."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import attrs

from topiclens.components.kinds import BUILTIN_PREFIX
from topiclens.components.registry import Registry
from topiclens.components.resolution import ConfiguredComponent, resolve_component
from topiclens.interfaces.scored import Scored
from topiclens.interfaces.values import Reading


@attrs.frozen(eq=False)
class ResultServices:
    """`run_registry` includes the run's plugin files, and `attribute_row` calls its models."""

    run_registry: Registry | None = None
    attribute_row: Callable[[int], tuple[Scored, Reading]] | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return ResultServices, ()

    @cached_property
    def registry(self) -> Registry:
        return self.run_registry or Registry()

    def resolve_component(self, kind: str, name: str, **options: Any) -> ConfiguredComponent[Any]:
        """Return the component `name` of `kind`, with `options`. No plugin shadows a built-in."""
        if self.registry.has_name(kind, BUILTIN_PREFIX + name):
            name = BUILTIN_PREFIX + name
        self.registry.get_entry(kind, name)
        return resolve_component(kind, {"use": name} | options, registry=self.registry)
