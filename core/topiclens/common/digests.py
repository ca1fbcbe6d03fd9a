"""Digests of values, files and code, for the keys of the store."""

import ast
import hashlib
import inspect
from collections.abc import Iterable
from pathlib import Path

import xxhash


def digest(*parts: object) -> str:
    """Return the SHA-256 digest of `parts`, which must have deterministic reprs."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def digest_files(paths: Iterable[Path]) -> str:
    """Return a digest of the contents of `paths`. The hash is fast enough for model weights."""
    digests = []
    for path in paths:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, xxhash.xxh3_128).hexdigest())
    return digest(*digests)


def digest_source(cls: type) -> str | None:
    """Digest the package of `cls`, or its file and the siblings it imports. None without a file."""
    module = inspect.getmodule(cls)
    path = Path(getattr(module, "__file__", None) or "")
    if module is None or not path.is_file():
        return None
    if module.__package__:
        paths = path.parents[module.__package__.count(".")].rglob("*")
        return digest_files(sorted(file for file in paths if file.suffix in (".py", ".so", ".pyd")))
    files = [path]
    for file in files:  # extended during iteration
        nodes = list(ast.walk(ast.parse(file.read_bytes()))) if file.suffix == ".py" else []
        names = [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
        imports = [node for node in nodes if isinstance(node, ast.Import)]
        names += [alias.name for node in imports for alias in node.names]
        siblings = {path.parent.joinpath(*name.split(".")).with_suffix(".py") for name in names}
        files += sorted(sibling for sibling in siblings - set(files) if sibling.is_file())
    return digest_files(files)
