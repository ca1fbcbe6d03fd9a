"""Reading users' files."""

import codecs
import gzip
import io
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import BinaryIO

import webencodings

from topiclens.errors import TopiclensError, blame

MAX_FILE_BYTES = 2 << 30
_CHUNK_BYTES = 1 << 16
_ARCHIVE_SUFFIXES = (".zip", ".7z", ".rar", ".tar", ".tar.gz", ".tgz", ".bz2", ".xz", ".zst")


def existing_file(source: str | Path) -> Path:
    """Return `source` as a path. Raise unless it is a file within the size limit."""
    path = Path(source).expanduser()
    if path.is_dir():
        raise TopiclensError(f"{str(source)!r} is a directory. Name a file in it.")
    if not path.exists():
        raise TopiclensError(f"There is no file {str(source)!r}. Check the path.")
    _check_size(path, path.stat().st_size)
    return path


def _check_size(source: str | Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise TopiclensError(
            f"{source} is over the limit of {MAX_FILE_BYTES >> 30} GiB. Pass a sample of it."
        )


def read_text(source: str | Path, encoding: str = "utf-8", option: str | None = None) -> str:
    r"""Return the text of `source` with `\n` line ends. A byte order mark overrides `encoding`.
    `option` names the encoding option, for the error message.
    """
    return "".join(_decode_chunks(source, encoding, option))


def read_lines(
    source: str | Path, encoding: str = "utf-8", option: str | None = None
) -> Iterator[str]:
    """Yield the lines that `read_text` returns for `source`, without loading the whole file."""
    partial_line: list[str] = []
    for chunk in _decode_chunks(source, encoding, option):
        *lines, remainder = chunk.split("\n")
        if lines:
            lines[0] = "".join([*partial_line, lines[0]])
            partial_line.clear()
        yield from [line + "\n" for line in lines]
        partial_line.append(remainder)
    if last_line := "".join(partial_line):
        yield last_line


def _decode_chunks(source: str | Path, encoding: str, option: str | None) -> Iterator[str]:
    if str(source).lower().endswith(_ARCHIVE_SUFFIXES):
        raise TopiclensError(f"{source} is an archive. Unzip it, and pass its contents.")
    try:
        codec = webencodings.Encoding(encoding, codecs.lookup(encoding))
    except LookupError:
        raise TopiclensError(f"Unknown encoding {encoding!r}. Try utf-8 or cp1252.") from None
    fix = "Save it as UTF-8" + (f", or name its encoding: --set {option}=cp1252" if option else "")
    newline_decoder = io.IncrementalNewlineDecoder(None, translate=True)
    line_number = 1
    try:
        for chunk in webencodings.iter_decode(_read_chunks(source), codec, errors="strict")[0]:
            if "\0" in chunk:
                raise TopiclensError(f"{source} has NUL bytes: it is not {encoding} text. {fix}.")
            line_number += chunk.count("\n")
            yield newline_decoder.decode(chunk)
    except UnicodeDecodeError as error:
        line_number += error.object.count(b"\n", 0, error.start)
        message = f"{source}, line {line_number}, is not {encoding} text. {fix}."
        raise TopiclensError(message) from error
    yield newline_decoder.decode("", final=True)


def _read_chunks(source: str | Path) -> Iterator[bytes]:
    size = 0
    with blame(f"Reading {source}"), _open_binary(source) as file:
        while chunk := file.read(_CHUNK_BYTES):
            size += len(chunk)
            _check_size(source, size)
            yield chunk


def _open_binary(source: str | Path) -> AbstractContextManager[BinaryIO | gzip.GzipFile]:
    if source == "-":
        return nullcontext(sys.stdin.buffer)
    path = existing_file(source)
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")
