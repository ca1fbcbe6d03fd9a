"""Importing users' Python files, each with its sibling modules."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from topiclens.common.digests import digest
from topiclens.common.files import existing_file
from topiclens.errors import blame

_MODULE_PREFIX = "topiclens_file_"


def list_imported_modules() -> list[ModuleType]:
    """Return the modules that `import_file` has created."""
    return [module for name, module in sys.modules.items() if name.startswith(_MODULE_PREFIX)]


def import_file(source: str | Path) -> ModuleType:
    """Execute the file `source` as a module that can import its siblings, as a script can."""
    path = existing_file(source).resolve()
    module = ModuleType(_MODULE_PREFIX + digest(str(path))[:12])
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    with blame(f"Running {source}"), importing_from(path.parent):
        # Always recompile: cached bytecode misses an edit of the same size within one second.
        exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    return module


@contextmanager
def importing_from(folder: Path) -> Iterator[None]:
    """Resolve imports in the block from the absolute directory `folder`, and no other model's."""
    _MODULE_SWITCHER.activate_directory(folder)
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        # Move it to the end: later imports still find it, and it shadows no library.
        if str(folder) not in sys.path:
            sys.path.append(str(folder))


class _ModuleSwitcher:
    """Swaps entries of `sys.modules`, so that two directories can have modules of the same name."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._active_directory: Path | None = None
        self._module_names: dict[Path, set[str]] = {}
        self._inactive_modules: dict[Path, dict[str, ModuleType]] = {}

    def activate_directory(self, directory: Path) -> None:
        with self._lock:
            if directory == self._active_directory:
                return
            names = {path.name.removesuffix(".py") for path in directory.glob("*")}
            for inactive, inactive_names in self._module_names.items():
                if inactive != directory and (conflicts := names & inactive_names):
                    removed = _remove_modules(inactive, conflicts)
                    self._inactive_modules.setdefault(inactive, {}).update(removed)
            sys.modules.update(self._inactive_modules.pop(directory, {}))
            self._module_names[directory], self._active_directory = names, directory


def _remove_modules(directory: Path, names: set[str]) -> dict[str, ModuleType]:
    """Pop from `sys.modules` the modules under `names` that were imported from `directory`."""
    removed = {}
    for name, module in list(sys.modules.items()):
        if (top_name := name.partition(".")[0]) in names:
            paths = [getattr(module, "__file__", None) or "", *getattr(module, "__path__", ())]
            roots = directory / top_name, directory / f"{top_name}.py"
            if any(Path(path).is_relative_to(root) for path in paths for root in roots):
                removed[name] = module
    for name in removed:
        del sys.modules[name]
    return removed


_MODULE_SWITCHER = _ModuleSwitcher()
