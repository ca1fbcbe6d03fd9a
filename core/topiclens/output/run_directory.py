"""The output directory of a run: locked by one run at a time, and cleared of older reports."""

import json
import os
import shutil
from collections.abc import Collection, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import filelock

from topiclens.common.log import get_logger
from topiclens.common.output_directory import OutputFolder
from topiclens.errors import TopiclensError, blame

_PREFIX = ".topiclens-"
_LOCK, _CONTENTS = _PREFIX + "lock", _PREFIX + "run.json"
# Hidden, so that a glob or a CI upload does not mistake an old verdict for the new one.
_ARCHIVE_BY_COMPLETENESS = {True: ".previous", False: ".incomplete"}


class RunDirectory(OutputFolder):
    """Stays acquired until the `with` block ends. `inputs` are resolved paths that are never moved.

    Only reports are archived: saved topics or a trained model may share the directory.
    """

    def __init__(self, path: str | Path | None, inputs: Collection[Path] = ()) -> None:
        super().__init__(path)
        self._inputs, self._locks = inputs, ExitStack()
        self._is_locked = self._is_acquired = False
        self._archive_directory: Path | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        with self._locks:
            if self._is_acquired and not error_type:
                self._write_contents(self._read_contents() | {"is_complete": True})
            elif self._archive_directory:
                get_logger().info(f"The last run's reports were moved to {self._archive_directory}")

    def lock_if_used(self) -> None:
        """Lock the directory if any run has written to it, so that a concurrent run fails early."""
        if self.has_path and os.path.exists(self.path / _CONTENTS):
            with blame(f"Locking {self.path}"):
                self._acquire_lock()

    def acquire_directory(self, names: Collection[str], run: str | None = None) -> None:
        """Acquire the directory for the reports and subdirectories in `names`.

        Existing reports are archived, unless `run` identifies the run that wrote them.
        """
        with blame(f"Clearing {self.path}"):
            self._acquire_lock()
            self._remove_temp_files(_CONTENTS)
            contents = self._read_contents()
            is_complete = contents.get("is_complete", True)
            if not self._is_acquired and (run is None or run != contents.get("run")):
                self._archive_reports({*contents["names"], *(() if run else names)}, is_complete)
                is_complete = False
            self._is_acquired = True
            remaining = [name for name in contents["names"] if (self.path / name).exists()]
            names = sorted({*remaining, *names})
            self._write_contents({"run": run, "names": names, "is_complete": is_complete})

    def _read_contents(self) -> dict[str, Any]:
        path = self.path / _CONTENTS
        return dict(json.loads(path.read_bytes())) if path.exists() else {"names": []}

    def _write_contents(self, contents: dict[str, Any]) -> None:
        self.write_text(_CONTENTS, json.dumps(contents))

    def _acquire_lock(self) -> None:
        if not self._is_locked:
            try:
                self._locks.enter_context(filelock.FileLock(self.path / _LOCK, timeout=0))
            except filelock.Timeout:
                message = f"Another run is writing to {self.path}. Wait for it, or change --out."
                raise TopiclensError(message) from None
            self._is_locked = True

    def _archive_reports(self, names: Iterable[str], is_complete: bool) -> None:
        """Archive the reports in `names`. Those of a failed run never replace complete ones."""
        subdirectories: list[Path] = []
        with ExitStack() as locks:
            if reports := self._list_reports(names, subdirectories, locks):
                destination = self.path / _ARCHIVE_BY_COMPLETENESS[is_complete]
                self._move_reports(reports, destination)
                self._archive_directory = destination
        for directory in subdirectories:
            if all(entry.name.startswith(_PREFIX) for entry in directory.iterdir()):
                shutil.rmtree(directory)

    def _list_reports(
        self, names: Iterable[str], subdirectories: list[Path], locks: ExitStack
    ) -> list[Path]:
        """Return the unedited files among `names`, and those of a grid's combinations.

        Each combination's directory is appended to `subdirectories`, and locked in `locks`.
        """
        reports = []
        for name in names:
            path = self.path / name
            if self.path.resolve() not in path.resolve().parents or ".." in Path(name).parts:
                continue
            if (path / _CONTENTS).exists():
                combination = locks.enter_context(RunDirectory(path))
                combination._acquire_lock()
                combination_names = combination._read_contents()["names"]
                reports += combination._list_reports(combination_names, subdirectories, locks)
                subdirectories.append(path)
            else:
                self._remove_temp_files(name)
                if path.is_file() and not self._is_user_file(name):
                    reports.append(path)
        return reports

    def _move_reports(self, reports: Iterable[Path], destination: Path) -> None:
        if any(path.is_relative_to(destination.resolve()) for path in self._inputs):
            raise TopiclensError(
                f"An input of this run is in {destination}, which the run would replace. Move the "
                "input, or change --out."
            )
        if destination.exists():
            shutil.rmtree(destination)
        for report in reports:
            target = destination / report.relative_to(self.path)
            target.parent.mkdir(parents=True, exist_ok=True)
            if report.resolve() in self._inputs:
                shutil.copy2(report, target)
            else:
                report.replace(target)
