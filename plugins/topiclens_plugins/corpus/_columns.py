"""Named columns, and detection of the text column."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

from topiclens import Corpus, TopiclensError, segment, word_key
from topiclens.toolkit import listing, unknown
from topiclens_plugins.corpus._cells import (
    Cells,
    convert_to_labels,
    convert_to_texts,
    replace_lone_surrogates,
)
from topiclens_plugins.corpus._fields import select_field

_TEXT_COLUMN_PATTERN = re.compile(
    r"(text|sentence|review|description|content|body|comment|message|tweet|document)s?"
)
_COLUMN_NAME_PATTERN = re.compile(r"[^\W\d][\w.-]*( [\w.-]+){0,2}")
SAMPLE_ROW_COUNT = 1000  # rows used for detection, so that a file need not be loaded in full
_MIN_PROSE_WORD_COUNT = 3


def normalize_name(name: str) -> str:
    return word_key(name.strip())


def contains_text_column(cells: Iterable[str], text_column: str | None) -> bool:
    """Return whether `cells` contain `text_column`, or if that is None a typical name for it."""
    if text_column is not None:
        return normalize_name(text_column) in map(normalize_name, cells)
    return any(_TEXT_COLUMN_PATTERN.fullmatch(normalize_name(cell)) for cell in cells)


class Columns(ABC):
    """Named columns, of which only the requested ones are loaded."""

    # True if the names come from a first row that may be data rather than a header.
    header_is_assumed = False

    def __init__(self, names: Iterable[object], notes: list[str] | None = None) -> None:
        self.names = list(map(str, names))
        self.notes = [] if notes is None else notes  # a stream may append while it is read
        self.class_names: Mapping[str, Sequence[str]] = {}  # by column, for integer ids

    @abstractmethod
    def peek_column(self, index: int) -> Cells:
        """Return the first `SAMPLE_ROW_COUNT` cells of the column at `index`."""

    @abstractmethod
    def read_columns(self, names: Sequence[str]) -> list[Cells]:
        """Return all cells of the columns `names`. A stream can be read only once."""

    def has_column(self, name: str) -> bool:
        return contains_text_column(self.names, name)

    def find_column_index(self, name: str) -> int:
        exact_matches = [
            index for index, column_name in enumerate(self.names) if column_name == name
        ]
        matches = exact_matches or [
            index
            for index, column_name in enumerate(self.names)
            if normalize_name(column_name) == normalize_name(name)
        ]
        if len(matches) > 1:
            raise TopiclensError(f"{len(matches)} columns are named {name!r}. Rename all but one.")
        if not matches:
            raise TopiclensError(
                f"{unknown('column', name, self._truncate_names())}{self._format_header_hint()}"
            )
        return matches[0]

    def build_corpus(self, text_column: str | None, other_columns: Sequence[str]) -> Corpus:
        name = self.names[self._detect_text_column()] if text_column is None else text_column
        text_cells, *other_cells = self._read_fields([name, *other_columns])
        columns = dict(
            zip(
                other_columns,
                map(convert_to_labels, other_cells, other_columns, strict=True),
                strict=True,
            )
        )
        # BP-sLDA reads records without texts, passing a requested column as `text_column`.
        raw_texts = columns[name] if text_column in columns else convert_to_texts(text_cells, name)
        texts = [text if text.isascii() else replace_lone_surrogates(text) for text in raw_texts]
        notes = list(self.notes)
        if text_column is None and len(self.names) > 1:
            notes.append(f"Texts are from the column {name!r}.")
        if texts != raw_texts:
            repaired_rows = [row for row, text in enumerate(texts) if text != raw_texts[row]]
            notes.append(
                f"Broken characters, such as half an emoji, were replaced in "
                f"{len(repaired_rows):,} of the texts, first in data row {repaired_rows[0]}."
            )
        stored_names = {
            column: self.names[self.find_column_index(column)]
            for column in other_columns
            if self.has_column(column)
        }
        class_names = {
            column: self.class_names[stored_name]
            for column, stored_name in stored_names.items()
            if stored_name in self.class_names
        }
        return Corpus(texts, columns, tuple(notes), class_names)

    def _read_fields(self, names: Sequence[str]) -> list[Cells]:
        """Read each of `names`: a column, a dotted path, or comma-separated flag columns."""
        parts = {name: self._split_flag_columns(name) for name in names}
        paths = {part: self._split_path(part) for name in names for part in parts[name]}
        columns = list(dict.fromkeys(path[0] for path in paths.values()))
        cells = dict(zip(columns, self.read_columns(columns), strict=True))
        fields = {
            part: select_field(cells[column], path, part) for part, (column, *path) in paths.items()
        }
        for name, flag_names in parts.items():
            if len(flag_names) > 1:
                rows = zip(*map(fields.__getitem__, flag_names), strict=True)
                fields[name] = [dict(zip(flag_names, row, strict=True)) for row in rows]
        return [fields[name] for name in names]

    def _split_flag_columns(self, name: str) -> list[str]:
        return [name] if self.has_column(name) else [part.strip() for part in name.split(",")]

    def _split_path(self, name: str) -> list[str]:
        """Return the longest prefix of `name` that is a column, and then the keys after it."""
        keys = name.split(".")
        for key_count in range(len(keys), 0, -1):
            if self.has_column(column := ".".join(keys[:key_count])):
                return [column, *keys[key_count:]]
        return [name]

    def _detect_text_column(self) -> int:
        indices = range(len(self.names))
        if len(self.names) == 1 and not self.header_is_assumed:
            return 0
        if self.has_column("text"):
            return self.find_column_index("text")
        prose_indices = [index for index in indices if _is_prose(self.peek_column(index))]
        named_indices = [
            index for index in indices if contains_text_column([self.names[index]], None)
        ]
        blank_indices = [
            index for index in named_indices if _is_sample_blank(self.peek_column(index))
        ]
        # A `review` column of ratings is not the text column if another column contains prose.
        named_prose_indices = [index for index in named_indices if index in prose_indices]
        candidates = named_prose_indices or [*prose_indices, *blank_indices] or named_indices
        is_header = bool(named_indices) or self._has_plausible_names()
        if len(candidates) == 1 and (is_header or not self.header_is_assumed):
            return candidates[0]
        raise TopiclensError(
            f"Which column holds the texts? Name one of {listing(self._truncate_names())} with "
            f"--text-column.{self._format_header_hint()}"
        )

    def _has_plausible_names(self) -> bool:
        return len(self.names) > 1 and all(map(_is_column_name, self.names))

    def _truncate_names(self) -> list[str]:
        return [name if len(name) <= 40 else name[:40] + "…" for name in self.names]

    def _format_header_hint(self) -> str:
        if not self.header_is_assumed or self._has_plausible_names():
            return ""
        return " If it has no header, add --set corpus.header=false; columns are then 0, 1, ..."


def _is_column_name(cell: str) -> bool:
    return not cell.strip() or _COLUMN_NAME_PATTERN.fullmatch(cell.strip()) is not None


def _filter_nonblank(cells: Cells) -> Iterable[str]:
    return (cell for cell in cells if isinstance(cell, str) and cell.strip())


def _is_sample_blank(cells: Cells) -> bool:
    """Return whether `cells` are a full sample of blanks, so the column's type is unknown."""
    return len(cells) == SAMPLE_ROW_COUNT and all(
        isinstance(cell, str | None) and not cell for cell in cells
    )


def _is_prose(cells: Cells) -> bool:
    """Return whether most `cells` have several words, unlike labels, numbers, dates or ids."""
    sample = list(islice(_filter_nonblank(cells), 200))
    is_multiword = [
        (" " in cell.strip() or not cell.isascii())
        and sum(word.isalpha() for word in segment(cell[:200]).words) >= _MIN_PROSE_WORD_COUNT
        for cell in sample
    ]
    return 2 * sum(is_multiword) > len(sample)
