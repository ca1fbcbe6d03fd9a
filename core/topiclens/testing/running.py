"""Finding a component, setting it up, and running its checks."""

import pkgutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import attrs

from topiclens.components.kinds import KINDS
from topiclens.components.registry import Registry
from topiclens.components.resolution import resolve_spec
from topiclens.config.validation import as_list
from topiclens.errors import format_error
from topiclens.testing.material import Example
from topiclens.testing.subject import KIND_CHECKS, Check, Subject, load_example, require


def check_declaration(subject: Subject) -> None:
    """Check `subject`: the class is frozen, and that each option is keyword-only and has help."""
    cls = type(subject.component)
    require(attrs.inspect(cls).is_frozen, "the class is not frozen: use @attrs.frozen")
    for field in filter(lambda field: field.init, attrs.fields(cls)):
        require(field.kw_only, f"the option {field.name} is not keyword-only")
        require(field.metadata.get("help"), f"the option {field.name} has no metadata['help']")


for _module in pkgutil.iter_modules([str(Path(__file__).parent)]):
    import_module(f"topiclens.testing.{_module.name}")  # registers its checks
CHECKS = {kind: {"declaration": check_declaration} | KIND_CHECKS[kind] for kind in KINDS}


@contextmanager
def _create_subject(
    kind: str,
    component: Any,
    set: Mapping[str, Any] | None = None,
    plugin: Sequence[str | Path] = (),
    example: Example | None = None,
) -> Iterator[Subject]:
    spec = resolve_spec(Registry(map(Path, as_list(plugin))), kind, component)
    options = spec.options | {key.rpartition(".")[2]: value for key, value in (set or {}).items()}
    with tempfile.TemporaryDirectory() as directory:
        if example is None:
            # The component's example applies only to its own `source`.
            example = (
                Example() if "source" in options else load_example(spec.entry, Path(directory))
            )
        configured = attrs.evolve(spec, options={**example.options, **options}).build_component()
        yield Subject(configured, example, Path(directory))


def run_checks(kind: str, component: Any, **setup: Any) -> dict[str, str | None]:
    """Check `component`, a name or an instance of `kind`. Map each id to its failure, or None.
    In `setup`, `set` has options, `plugin` names plugin files, and `example` replaces the default.
    """
    outcomes: dict[str, str | None] = {}
    with _create_subject(kind, component, **setup) as subject:
        for name, check in CHECKS[kind].items():
            try:
                check(subject)
                outcomes[name] = None
            except AssertionError as error:
                outcomes[name] = str(error)
            except (Exception, SystemExit) as error:
                outcomes[name] = format_error(error)
    return outcomes


def parametrize_with_checks(kind: str, component: Any, **setup: Any) -> Any:
    """Return a pytest decorator that passes each check of `component` as the function `check`."""
    import pytest

    def run_check(check: Check) -> None:
        with _create_subject(kind, component, **setup) as subject:
            check(subject)

    checks = [partial(run_check, check) for check in CHECKS[kind].values()]
    return pytest.mark.parametrize("check", checks, ids=list(CHECKS[kind]))
