"""Columns of a delimited file or a sheet: header detection and row reading."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, tee

from topiclens import TopiclensError
from topiclens_plugins.common.tabular import Row, is_blank
from topiclens_plugins.corpus._cells import Cells
from topiclens_plugins.corpus._columns import SAMPLE_ROW_COUNT, Columns, contains_text_column

HEADER_SEARCH_ROW_COUNT = 20


class RowColumns(Columns):
    """Columns of rows of cells. Blank rows are retained, so that row indices match the file."""

    def __init__(
        self,
        rows: Iterable[Row],
        source: object,
        has_header: bool,
        text_column: str | None,
        notes: list[str] | None = None,
    ) -> None:
        lookahead, rows = tee(rows)
        nonblank_rows = list(
            islice((row for row in lookahead if not is_blank(row[1])), HEADER_SEARCH_ROW_COUNT)
        )
        if not nonblank_rows:
            raise TopiclensError(f"{source} is empty.")
        self._source = source
        self._rows: Iterator[Row] = rows
        self._sample_rows: list[Row] = []  # the rows that `peek_column` has consumed
        if not has_header:
            super().__init__(range(len(nonblank_rows[0][1])), notes)
            return
        header_index = _find_header_index([cells for _, cells in nonblank_rows], text_column)
        header_line, names = nonblank_rows[header_index]
        super().__init__(names, notes)
        self.header_is_assumed = True
        self._rows = (row for row in rows if row[0] > header_line)
        if header_index > 0:
            self.notes.append(f"The header is on line {header_line}; what is above it was skipped.")

    def peek_column(self, index: int) -> Cells:
        self._sample_rows = self._sample_rows or list(islice(self._rows, SAMPLE_ROW_COUNT))
        return [cells[index] if index < len(cells) else "" for _, cells in self._sample_rows]

    def read_columns(self, names: Sequence[str]) -> list[Cells]:
        columns: list[tuple[int, list[str]]] = [
            (self.find_column_index(name), []) for name in names
        ]
        column_count, row_count = len(self.names), 0
        for row_number, (line_number, cells) in enumerate(chain(self._sample_rows, self._rows), 1):
            if len(cells) != column_count:
                cells = self._pad_row(cells, line_number)
            for index, column in columns:
                column.append(cells[index])
            if not is_blank(cells):
                row_count = row_number
        return [column[:row_count] for _, column in columns]

    def _pad_row(self, cells: list[str], line_number: int) -> list[str]:
        column_count = len(self.names)
        if not is_blank(cells[column_count:]):
            raise TopiclensError(
                f"{self._source}, line {line_number}, has {len(cells)} cells, but the first row "
                f"has {column_count}. Quote texts that contain the delimiter, or specify it with "
                "--set corpus.delimiter=';'."
            )
        return cells + [""] * (column_count - len(cells))


def _find_header_index(rows: list[list[str]], text_column: str | None) -> int:
    """Return the first index in `rows` that names `text_column` below only titles, else 0."""
    widths = [sum(bool(cell.strip()) for cell in row) for row in rows]
    candidate_indices = [
        index for index, row in enumerate(rows) if contains_text_column(row, text_column)
    ]
    for index in candidate_indices:
        is_title = widths[index] == 1 and any(
            later_index > index and widths[later_index] > 1 for later_index in candidate_indices
        )
        if not is_title and all(width < max(widths[index], 2) for width in widths[:index]):
            return index
    return 0
