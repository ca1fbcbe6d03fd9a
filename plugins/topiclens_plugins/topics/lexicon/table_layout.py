"""Detection of the layout of a lexicon table."""

from collections.abc import Sequence
from typing import Literal

from topiclens import TopiclensError
from topiclens.toolkit import listing
from topiclens_plugins.common.tabular import Row
from topiclens_plugins.topics.common.entries import SAVED_HEADER, Entries, parse_number
from topiclens_plugins.topics.common.table import (
    CATEGORY_HEADER,
    TERM_HEADER,
    LexiconTable,
    find_column,
    parse_membership,
    trim_rows,
)
from topiclens_plugins.topics.lexicon.lists import (
    is_topic_keys,
    parse_columns,
    parse_rows,
    parse_topic_keys,
)
from topiclens_plugins.topics.lexicon.long_table import (
    check_first_row,
    check_term_category_pairs,
    expand_term_lists,
    parse_long_table,
)
from topiclens_plugins.topics.lexicon.wide_table import parse_wide_table

TableLayout = Literal["auto", "long", "wide", "rows", "columns"]  # the option `layout`


def parse_table(
    all_rows: list[Row],
    source: object,
    layout: TableLayout,
    *,
    header: bool | None = None,
    weight_column: str | None = None,
    categories: Sequence[str] = (),
) -> Entries:
    rows = trim_rows(all_rows)
    if not rows:
        raise TopiclensError(f"{source} is empty.")
    if layout in ("auto", "rows") and is_topic_keys(rows):
        return parse_topic_keys(rows)
    table = LexiconTable.from_rows(rows, source, header)
    resolved_layout = _detect_layout(table) if layout == "auto" else layout
    if resolved_layout == "rows":
        return parse_rows(rows[1:] if header else rows, source)
    if resolved_layout == "columns":
        return parse_columns(rows, source)
    if resolved_layout == "wide":
        return _reject_numeric_terms(parse_wide_table(table, categories), table)
    lexicon = _reject_numeric_terms(parse_long_table(table, weight_column), table)
    if layout == "long" or table.first_row == SAVED_HEADER:
        return lexicon
    if not table.has_header:
        check_term_category_pairs(table)
    if header is None:
        check_first_row(table)
    return expand_term_lists(lexicon, source)


def _detect_layout(table: LexiconTable) -> TableLayout:
    first_row, category_column = table.first_row, find_column(table.first_row, CATEGORY_HEADER)
    if table.has_header and category_column is not None:
        # A wide table may have a topic called "emotion", and a long one numbered topics.
        cells = set(map(str.casefold, table.get_column_cells(category_column)))
        are_memberships = all(parse_membership(cell) is not None for cell in cells)
        is_score_column = first_row[category_column].casefold() in ("sentiment", "polarity")
        return (
            "wide"
            if are_memberships and ("x" in cells or is_score_column or len(first_row) > 4)
            else "long"
        )
    term_column = table.term_column
    is_membership = [
        parse_membership(cell) is not None
        for _, row in table.body_rows
        for column, cell in enumerate(row)
        if cell and column != term_column
    ]
    if table.has_header:
        return "wide" if any(is_membership) or len(first_row) > 2 else "long"
    if is_membership and all(is_membership):
        if category_column == term_column:
            raise table.build_error("no column holds terms. Call one 'term'")
        if parse_membership(first_row[-1]) is None:
            return "wide"
        raise table.build_error(
            "terms and numbers need a header, such as term,TOPIC or term,category"
        )
    compact_rows = [list(filter(None, row)) for _, row in table.rows]
    max_width = max(map(len, compact_rows))
    weighted_row_count = sum(
        len(row) == 3 and parse_membership(row[2]) is not None for row in compact_rows
    )
    if weighted_row_count >= len(compact_rows) / 2 or max_width <= 2:
        return "long"
    has_unique_first_cells = len({row[0] for row in compact_rows}) > 0.9 * len(compact_rows)
    # In the `columns` layout, no row is longer than the first.
    if has_unique_first_cells and max_width > max(len(first_row), 3):
        return "rows"
    raise table.build_error(
        "cannot tell the layout. Add the header term,category, or say whether each row or each "
        "column is a category and its terms: --set topics.layout=rows or =columns"
    )


def _reject_numeric_terms(lexicon: Entries, table: LexiconTable) -> Entries:
    """Return `lexicon`. Raise if most terms are numbers, unless `table` has a term header."""
    if table.has_header and find_column(table.first_row, TERM_HEADER) is not None:
        return lexicon
    terms = dict.fromkeys(entry.term for entry in lexicon.entries)
    numeric_terms = [term for term in terms if parse_number(term.replace(",", ".")) is not None]
    if len(numeric_terms) > len(terms) / 2:
        raise table.build_error(
            f"read as {lexicon.layout_description}, its terms are numbers: "
            f"{listing(numeric_terms, 3)}. Add a "
            "header that calls the column of terms 'term', such as topic,term,weight"
        )
    return lexicon
