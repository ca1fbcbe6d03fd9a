"""Parsing of TSV files whose quoting is unknown."""

from collections.abc import Iterable, Iterator, Sequence

from topiclens import TopiclensError
from topiclens_plugins.common.tabular import Row, parse_delimited_rows

QUOTE_HINT = ", or if no cell is quoted, add --set corpus.quoted=false"


def parse_tsv_rows(lines: Iterable[str], source: object, notes: list[str]) -> Iterator[Row]:
    """Yield the rows of `lines`, which may or may not quote cells, and append warnings to `notes`.

    In an unquoted file, a leading quotation mark would otherwise merge the following rows into one
    cell.
    """
    record_lines: list[str] = []

    def record_consumed_lines() -> Iterator[str]:
        for line in lines:
            record_lines.append(line)
            yield line

    column_count, has_note = 0, False
    for start_line, cells in parse_delimited_rows(
        record_consumed_lines(), "\t", source, error_hint=QUOTE_HINT
    ):
        column_count = max(column_count, len(cells))
        if len(record_lines) == 1 or not _are_complete_rows(record_lines, column_count):
            yield start_line, cells
        elif sum(bool(line.strip()) for line in record_lines) == 2:
            raise TopiclensError(
                f"{source}, line {start_line}, starts either two rows or one with a cell that "
                "contains tabs and newlines. Add --set corpus.quoted=false for two, or true "
                "for one."
            )
        else:
            if not has_note:
                notes.append(
                    f"The quotation mark on line {start_line} was read as text, not as the start "
                    "of a cell that holds tabs and line ends. --set corpus.quoted=true changes "
                    "that."
                )
                has_note = True
            for line, line_cells in parse_delimited_rows(record_lines, "\t", source, quoted=False):
                yield start_line + line - 1, line_cells
        record_lines.clear()


def _are_complete_rows(lines: Sequence[str], column_count: int) -> bool:
    """Return whether all nonblank `lines` have `column_count` cells. Leading tabs are indents."""
    nonblank_lines = [line for line in lines if line.strip()]
    return column_count > 1 and all(
        line.count("\t") == column_count - 1 and not line.startswith("\t")
        for line in nonblank_lines
    )
