"""A lexicon table: its rows, its header, and the parsing of its cells."""

import re
from collections.abc import Sequence

import attrs

from topiclens import TopiclensError, restored, word_key
from topiclens_plugins.common.tabular import Row, is_blank
from topiclens_plugins.topics.common.entries import build_parse_error, parse_number

TERM_HEADER = re.compile(r"(dic)?terms?|words?|tokens?|phrases?|stems?|lemmas?|entry|keywords?")
CATEGORY_HEADER = re.compile(
    r"category|categories|topics?|labels?|emotions?|class|group|theme|cat|sentiment|polarity"
)
TOTAL_LABEL = re.compile(r"(grand )?totals?:?|sum:?")
_HEADER_SEARCH_ROW_COUNT = 10
_FLAG_WEIGHTS = {"": 0.0, "false": 0.0, "x": 1.0, "true": 1.0}


def trim_rows(all_rows: list[Row]) -> list[Row]:
    """Return the nonblank rows of `all_rows`, without leading empty columns or trailing blanks."""
    rows = [(line_number, _trim_cells(row)) for line_number, row in all_rows if not is_blank(row)]
    while rows and not any(row[0] for _, row in rows):
        rows = [(line_number, row[1:]) for line_number, row in rows]
    return rows


def _trim_cells(row: list[str]) -> list[str]:
    cells = [restored(cell.strip()) for cell in row]
    while not cells[-1]:
        cells.pop()
    return cells


def get_cell(row: Sequence[str], column: int) -> str:
    return row[column] if column < len(row) else ""


def find_column(row: Sequence[str], pattern: re.Pattern[str]) -> int | None:
    return next(
        (index for index, cell in enumerate(row) if pattern.fullmatch(cell.casefold())), None
    )


def parse_membership(cell: str) -> float | None:
    """Return the weight in `cell`, a flag or a number with a decimal point or comma, or None."""
    if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell):
        return None  # ambiguous: a thousands separator or a decimal comma
    return _FLAG_WEIGHTS.get(cell.casefold(), parse_number(cell.replace(",", ".")))


@attrs.frozen
class LexiconTable:
    """The rows of a lexicon table, starting at the header if `has_header`."""

    source: object
    rows: list[Row]
    has_header: bool

    @classmethod
    def from_rows(cls, rows: list[Row], source: object, header: bool | None) -> LexiconTable:
        """Build a table from `rows`. Unless `header` is False, start at a row naming the term
        column.
        """
        candidate_indices = range(min(len(rows), _HEADER_SEARCH_ROW_COUNT))
        header_index = next((index for index in candidate_indices if _is_header(rows, index)), None)
        if header is False or header_index is None:
            return cls(source, rows, bool(header))
        (line_number, names), *body = rows[header_index:]
        # Concatenated files repeat their header.
        return cls(source, [(line_number, names), *(row for row in body if row[1] != names)], True)

    @property
    def first_row(self) -> list[str]:
        return self.rows[0][1]

    @property
    def body_rows(self) -> list[Row]:
        return self.rows[1:]

    @property
    def term_column(self) -> int:
        return find_column(self.first_row, TERM_HEADER) or 0

    def get_column_cells(self, column: int) -> list[str]:
        """Return the cells of `column` below the first row."""
        return [get_cell(row, column) for _, row in self.body_rows]

    def build_error(self, cause: str) -> TopiclensError:
        return build_parse_error(self.source, self.rows[0][0], cause)

    def parse_weight(self, cell: str, line_number: int, error_hint: str = "") -> float:
        weight = parse_membership(cell)
        if weight is None:
            raise build_parse_error(
                self.source,
                line_number,
                f"the weight {cell!r} should be a plain number, or X{error_hint}",
            )
        return weight


def _is_header(rows: list[Row], index: int) -> bool:
    """Return whether `rows[index]` names the term column and has only titles above it."""
    row = rows[index][1]
    term_column = find_column(row, TERM_HEADER)
    if term_column is None or len(row) < 2:
        return False
    if row[0] and parse_number(row[-1]) is not None:
        return False  # an entry such as "word,joy,1"
    if term_column < 2 and _is_category_in_other_rows(rows, row):
        return False  # an entry such as "word,joy"
    has_category_column = find_column(row, CATEGORY_HEADER) is not None
    return has_category_column or all(len(heading) < len(row) for _, heading in rows[:index])


def _is_category_in_other_rows(rows: list[Row], row: list[str]) -> bool:
    if len(row) != 2 or parse_membership(row[1]) is not None:
        return False
    # "category,word" is a header even if "word" is one of its terms.
    if CATEGORY_HEADER.fullmatch(row[0].casefold()):
        return False
    return any(
        word_key(get_cell(other_row, 1)) == word_key(row[1])
        and word_key(other_row[0]) != word_key(row[0])
        for _, other_row in rows
    )
