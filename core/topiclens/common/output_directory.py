"""The output directory: writes are atomic, and never replace a file that the user wrote."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from topiclens.common.digests import digest, digest_files
from topiclens.common.escaping import inert
from topiclens.errors import TopiclensError, blame, listing

if TYPE_CHECKING:
    import pandas as pd

_MANIFEST = ".topiclens-files.json"


class OutputFolder:
    """An output directory. A manifest of digests identifies the unedited files that it wrote."""

    def __init__(self, path: str | Path | None) -> None:
        self._path = None if path is None else Path(path).expanduser()

    @property
    def path(self) -> Path:
        if self._path is None:
            raise TopiclensError("A reporter writes files, so the run needs a directory in `out`.")
        return self._path

    @property
    def has_path(self) -> bool:
        """False for a run from Python with no `out`."""
        return self._path is not None

    def check(self, names: Iterable[str]) -> None:
        """Raise if any of the files `names` cannot be written. Nothing is created."""
        if not (names := list(names)):
            return
        parent = next(filter(Path.exists, (self.path, *self.path.absolute().parents)))
        if not parent.is_dir() or not os.access(parent, os.W_OK):
            raise TopiclensError(f"{parent} is not a writable directory. Change --out.")
        if user_files := [name for name in names if self._is_user_file(name)]:
            raise TopiclensError(
                f"{self.path} contains {listing(user_files)}, which topiclens did not write or "
                "which was modified. Move it, or choose another directory with --out."
            )

    @contextmanager
    def create(self, name: str) -> Iterator[Path]:
        """Yield a temporary path, and rename it to `name` when the block ends."""
        self.check([name])
        target = self.path / name
        with blame(f"Writing {target}"):
            target.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(prefix=_get_temp_prefix(name), dir=self.path) as staging:
                temp_path, manifest = Path(staging, target.name), Path(staging, _MANIFEST)
                yield temp_path
                with temp_path.open("r+b") as file:  # or a power failure could leave it empty
                    os.fsync(file.fileno())
                # List both digests, so that the file is recognised after a crash between renames.
                digests = [digest_files([file]) for file in (temp_path, target) if file.exists()]
                manifest.write_text(json.dumps(self._read_manifest() | {name: digests}))
                manifest.replace(self.path / _MANIFEST)
                temp_path.replace(target)

    def write_text(self, name: str, text: str) -> None:
        """Write `text` to the file `name` as UTF-8."""
        with self.create(name) as path:
            path.write_text(text, encoding="utf-8", errors="backslashreplace")

    def write_table(self, name: str, table: "pd.DataFrame") -> None:
        """Write `table` to the CSV file `name`, with formulas escaped."""
        table = table.copy()
        for column in table.select_dtypes(exclude="number"):
            cells = {value: _format_cell(value) for value in table[column].unique()}
            table[column] = table[column].map(cells)
        with self.create(name) as path:
            table.to_csv(path, index=False, lineterminator="\r\n", errors="backslashreplace")

    def discard(self, name: str) -> None:
        """Remove the file `name` if topiclens wrote it, and any partial copy from a killed run."""
        self._remove_temp_files(name)
        if not self._is_user_file(name):
            (self.path / name).unlink(missing_ok=True)

    def _remove_temp_files(self, name: str) -> None:
        for stale_directory in self.path.glob(f"{_get_temp_prefix(name)}*"):
            shutil.rmtree(stale_directory, ignore_errors=True)

    def _read_manifest(self) -> dict[str, list[str]]:
        path = self.path / _MANIFEST
        with blame(f"Reading {path}"):
            return dict(json.loads(path.read_bytes())) if path.exists() else {}

    def _is_user_file(self, name: str) -> bool:
        path = self.path / name
        if not os.path.lexists(path):
            return False
        return not path.is_file() or digest_files([path]) not in self._read_manifest().get(name, [])


def _get_temp_prefix(name: str) -> str:
    return f".partial-{digest(name)[:8]}-"


def _format_cell(value: object) -> str:
    if isinstance(value, str):
        return inert(value)
    return "" if value is None or value != value else str(value).lower()
