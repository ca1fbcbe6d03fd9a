"""The `folder` reader: one text per file."""

import os
from collections.abc import Sequence
from pathlib import Path

import attrs

from topiclens import Corpus, TopiclensError, read_text
from topiclens.toolkit import counted, listing
from topiclens_plugins.corpus._arrow import is_saved_dataset
from topiclens_plugins.corpus._objects import KeyedColumns
from topiclens_plugins.corpus.table import Table


@attrs.frozen(kw_only=True)
class Folder:
    """One text per file, sorted by path. The columns `path` and `folder` give each file's location.

    A directory from a Hugging Face dataset's `save_to_disk` is read as a table.
    """

    source: Path = attrs.field(metadata={"help": "a directory, searched recursively"})
    pattern: str | None = attrs.field(
        default=None,
        metadata={"help": "the files to read; by default *.txt, or all if none has an extension"},
    )
    encoding: str = attrs.field(
        default="utf-8", metadata={"help": "used when a file has no byte order mark"}
    )
    split: str | None = attrs.field(default=None, metadata={"help": "a split of a saved dataset"})

    def read(self, text_column: str | None, columns: Sequence[str]) -> Corpus:
        if self.split or is_saved_dataset(self.source):
            return Table(source=str(self.source), split=self.split).read(text_column, columns)
        relative_paths = (
            file.relative_to(self.source) for file in self.source.rglob("*") if file.is_file()
        )
        visible_paths = sorted(
            path for path in relative_paths if not any(part.startswith(".") for part in path.parts)
        )
        pattern = self.pattern or self._choose_default_pattern(visible_paths)
        paths = [path for path in visible_paths if path.match(pattern, case_sensitive=False)]
        if not paths:
            raise TopiclensError(
                f"{self.source} contains no {pattern} files. Change --set corpus.pattern, or "
                "name a file."
            )
        cells = {
            "text": [
                read_text(self.source / path, self.encoding, "corpus.encoding") for path in paths
            ],
            "path": [_format_path(path) for path in paths],
            "folder": [_format_path(path.parent) for path in paths],
        }
        table = KeyedColumns(cells)
        if len(paths) < len(visible_paths):
            table.notes.append(
                f"Of the folder's {len(visible_paths):,} files, only those named {pattern} "
                "were read."
            )
        if any("\n" in text.strip() for text in cells["text"]):
            table.notes.append(
                f"Each of {counted(len(paths), 'file')} was read as one text, whatever its lines. "
                "For one text a line, name a file."
            )
        return table.build_corpus(text_column or "text", columns)

    def _choose_default_pattern(self, paths: Sequence[Path]) -> str:
        """Return "*.txt", or "*" if none of `paths` has an extension, as in mail or newsgroup
        corpora.
        """
        extensionless_paths = [path for path in paths if not path.suffix.strip(".")]
        if extensionless_paths and len(extensionless_paths) == len(paths):
            return "*"
        if len(extensionless_paths) > sum(
            path.match("*.txt", case_sensitive=False) for path in paths
        ):
            raise TopiclensError(
                f"{self.source} contains files with no extension, such as "
                f"{listing(extensionless_paths[:2])}, among others. Specify which to read, "
                "as in --set corpus.pattern='*' or '*.txt'."
            )
        return "*.txt"


def _format_path(path: Path) -> str:
    r"""Return `path` as an encodable string, with an escape such as `\xe9` for a non-UTF-8 byte."""
    return os.fsencode(path.as_posix()).decode(errors="backslashreplace")
