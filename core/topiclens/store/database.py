"""Computed values, stored as blobs in one SQLite file, with checksums and without pickle."""

import json
import os
import shutil
import sqlite3
import stat
import tempfile
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, Self

import attrs
import filelock
import platformdirs

from topiclens.errors import TopiclensError

STORE_VERSION = 1

# `lineage` is part of format 1. Only entries with an empty one are read and written.
_SCHEMA = f"""
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS entries (
        scope TEXT, key TEXT, lineage TEXT, checksum INTEGER, data BLOB,
        PRIMARY KEY (scope, key, lineage)
    );
    PRAGMA user_version = {STORE_VERSION};
    COMMIT;
"""
_PRIVATE_MODE = 0o600  # learned topics list the words of the corpus
_LOCK_MODE = 0o666  # lock files are empty, and every user of a shared store opens them
_INSERT = "INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?)"
# SQLite reports a corrupt schema as SQLITE_ERROR.
_CORRUPTION_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class Store:
    """Entries are indexed by scope (the computation) and key (its input). Leaving a `with` block
    releases its namespace locks and deletes its temporary stores.
    """

    def __init__(self, directory: Path | None) -> None:
        default = os.environ.get("TOPICLENS_CACHE") or platformdirs.user_cache_path("topiclens")
        self.path = Path(directory or default).absolute() / "topiclens.sqlite"
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def create_temporary(self) -> Store:
        """Return an empty store that is deleted when this one is closed."""
        directory = self._resources.enter_context(tempfile.TemporaryDirectory())
        return self._resources.enter_context(Store(Path(directory)))

    def acquire_namespace(self, namespace: str) -> bool:
        """Lock `namespace` until the store is closed. Return False if another run has locked it."""
        path = self.path.with_suffix(f".{namespace}.lock")
        try:
            self._resources.enter_context(filelock.FileLock(path, timeout=0, mode=_LOCK_MODE))
        except filelock.Timeout:
            return False
        return True

    def check_usable(self) -> None:
        """Raise if the directory cannot contain a store, or the store has a newer format."""
        self._run_locked(lambda _: None)
        with suppress(OSError):  # another user owns it, or it was just removed
            # A group-writable store is shared deliberately.
            if not self.path.stat().st_mode & stat.S_IWGRP:
                self.path.chmod(_PRIVATE_MODE)

    def get_entries(self, scope: str, keys: Iterable[str]) -> dict[str, bytes]:
        """Return the entries of `scope` for `keys`, except those with a wrong checksum."""
        query = (
            "SELECT key, checksum, CAST(data AS BLOB) FROM entries "
            "WHERE scope = ? AND lineage = '' AND key IN (SELECT value FROM json_each(?))"
        )
        parameters = scope, json.dumps(list(keys))
        rows = self._run_locked(lambda connection: connection.execute(query, parameters).fetchall())
        return {key: data for key, crc, data in rows if data and crc == _compute_crc(key, data)}

    def put_entries(self, scope: str, entries: Mapping[str, bytes]) -> None:
        rows = [(scope, key, "", _compute_crc(key, data), data) for key, data in entries.items()]
        self._run_locked(lambda connection: connection.executemany(_INSERT, rows))

    def delete_scopes(self, prefix: str) -> None:
        """Delete the entries of every scope that starts with `prefix`."""
        statement = "DELETE FROM entries WHERE scope GLOB ?"
        self._run_locked(lambda connection: connection.execute(statement, [f"{prefix}*"]))

    def get_size(self) -> tuple[int, int]:
        """Return the number of entries and the file size in bytes."""
        query = "SELECT count(*) FROM entries"
        (count,) = self._run_locked(lambda connection: connection.execute(query).fetchone())
        return count, self.path.stat().st_size

    def clear_entries(self) -> None:
        """Remove every entry. This needs no disk space, and does not stop a run in progress."""
        if self.path.exists():
            with self._create_lock():
                self._truncate_file()

    def _create_lock(self) -> filelock.BaseFileLock:
        # SQLite's own locks would not stop one run from replacing the file under another.
        return filelock.FileLock(self.path.with_suffix(".lock"), mode=_LOCK_MODE)

    def _truncate_file(self) -> None:
        """Truncate the file in place, so that a shared store keeps its owner, group and mode."""
        Path(f"{self.path}-journal").unlink(missing_ok=True)
        os.truncate(self.path, 0)

    def _run_locked[T](self, action: Callable[[sqlite3.Connection], T]) -> T:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self._create_lock():
                try:
                    return _run_transaction(self.path, action)
                except (sqlite3.DatabaseError, UnicodeError) as error:
                    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)
                    if code & 0xFF not in _CORRUPTION_CODES:
                        raise
                self._recover_entries()
                return _run_transaction(self.path, action)
        except (sqlite3.Error, OSError) as error:
            raise TopiclensError(
                f"Cannot use the store {self.path}: {error}. Its entries are intact. Free some "
                "space if the disk is full, or choose another directory with --cache."
            ) from error

    def _recover_entries(self) -> None:
        """Replace a corrupt file with the entries that can still be read."""
        temp_path = self.path.with_suffix(".salvaged")
        temp_path.unlink(missing_ok=True)

        def copy_entries(target: sqlite3.Connection) -> None:
            with closing(_connect(self.path)) as source, suppress(sqlite3.Error, UnicodeError):
                source.execute("PRAGMA writable_schema = ON")  # allows reading a truncated file
                # No entry is under 100 bytes, and replacing one leaves a rowid unused.
                for rowid in range(self.path.stat().st_size // 100):
                    with suppress(sqlite3.Error, UnicodeError):
                        rows = source.execute("SELECT * FROM entries WHERE rowid = ?", [rowid])
                        target.executemany(_INSERT, rows.fetchall())

        _run_transaction(temp_path, copy_entries)
        self._truncate_file()
        shutil.copyfile(temp_path, self.path)
        temp_path.unlink()


def _compute_crc(key: object, data: bytes) -> int:
    return zlib.crc32(data, zlib.crc32(ascii(key).encode()))


def _connect(path: Path) -> sqlite3.Connection:
    with suppress(FileExistsError):
        path.touch(_PRIVATE_MODE, exist_ok=False)
    return sqlite3.connect(path, timeout=60)


def _run_transaction[T](path: Path, action: Callable[[sqlite3.Connection], T]) -> T:
    with closing(_connect(path)) as connection, connection:
        version = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > STORE_VERSION:
            raise TopiclensError(
                f"The store {path} has format {version}, from a newer topiclens. "
                "Upgrade, or choose another directory with --cache."
            )
        if version == 0:
            connection.executescript(_SCHEMA)
        return action(connection)


@attrs.frozen
class KeyValueCache:
    """JSON values under one scope of a store."""

    store: Store
    scope: str

    def get_values(self, keys: Iterable[str]) -> dict[str, Any]:
        return {
            key: json.loads(data) for key, data in self.store.get_entries(self.scope, keys).items()
        }

    def put_values(self, values: Mapping[str, Any]) -> None:
        entries = {key: json.dumps(value).encode() for key, value in values.items()}
        self.store.put_entries(self.scope, entries)

    def invalidate_cache(self) -> None:
        self.store.delete_scopes(self.scope)
