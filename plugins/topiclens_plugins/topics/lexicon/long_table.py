"""Parser of long tables, with a term, its category and an optional weight on each row."""

import re
from collections import Counter

from topiclens.toolkit import listing, unknown
from topiclens_plugins.common.tabular import Row
from topiclens_plugins.topics.common.entries import (
    Entries,
    Entry,
    build_parse_error,
    normalize_topic_name,
    parse_number,
    split_term_list,
)
from topiclens_plugins.topics.common.table import (
    CATEGORY_HEADER,
    TERM_HEADER,
    TOTAL_LABEL,
    LexiconTable,
    find_column,
    get_cell,
    parse_membership,
)

_WEIGHT_HEADER = re.compile(r".*(weight|rating|score|prob|association|intensity|value).*")
_INDEX_HEADER = re.compile(r"|id|index|unnamed: 0")
_HEADER_HINT = "Specify whether it is a header with --set topics.header=true or =false"
_MAX_PHRASE_WORD_COUNT = 3  # for a category's only term
_MIN_ROW_COUNT = 5  # to infer a header from the recurrence of categories


def parse_long_table(table: LexiconTable, weight_column: str | None) -> Entries:
    if table.has_header:
        rows, header = table.body_rows, table.first_row
        category_index = find_column(header, CATEGORY_HEADER)
        term_index = find_column(header, TERM_HEADER)
        if term_index is None:
            term_index = 1 if category_index == 0 else 0
        if category_index is None:
            category_index = 0 if term_index == 1 and len(header) == 2 else term_index + 1
        weight_index, column_count = (
            _find_weight_column(table, weight_column, {term_index, category_index}),
            len(header),
        )
    else:
        rows = [(line_number, list(filter(None, row))) for line_number, row in table.rows]
        header, term_index, category_index, column_count = [], 0, 1, 3
        is_weighted = weight_column != "none" and any(len(row) > 2 for _, row in rows)
        weight_index = 2 if is_weighted else None
    notes = []
    if _has_totals_row(rows, category_index):
        notes.append(f"Line {rows[-1][0]} of the lexicon adds up the others, and was left out.")
        rows = rows[:-1]
    entries = []
    for line_number, row in rows:
        if not max(term_index, category_index) < len(row) <= column_count or not (
            row[term_index] and row[category_index]
        ):
            raise build_parse_error(
                table.source,
                line_number,
                "write a term, its category and, if it has one, its weight",
            )
        if weight_index is not None and not get_cell(row, weight_index):
            raise build_parse_error(table.source, line_number, "the weight is missing")
        weight = 1.0 if weight_index is None else table.parse_weight(row[weight_index], line_number)
        entries.append(Entry(row[term_index], row[category_index], weight, line_number))
    used_indices = (term_index, category_index, weight_index)
    if unused_names := [
        name for column, name in enumerate(header) if name and column not in used_indices
    ]:
        notes.append(f"These lexicon columns were not used: {listing(unused_names)}.")
    return Entries.build_flat(entries, "a long table", notes)


def _has_totals_row(rows: list[Row], category_index: int) -> bool:
    """Return whether `rows` end with "Total" and numbers, and their categories are not numeric."""
    if len(rows) < 2 or parse_number(get_cell(rows[0][1], category_index)) is not None:
        return False
    label, *value_cells = filter(None, rows[-1][1])
    are_numeric = bool(value_cells) and all(
        parse_number(cell.replace(",", ".")) is not None for cell in value_cells
    )
    return are_numeric and TOTAL_LABEL.fullmatch(label.casefold()) is not None


def _find_weight_column(
    table: LexiconTable, requested_name: str | None, used_columns: set[int]
) -> int | None:
    header = table.first_row
    if requested_name == "none":
        return None
    if requested_name is not None:
        if requested_name not in header:
            raise unknown("weight column", requested_name, header)
        return header.index(requested_name)
    unused_columns = [
        column
        for column, name in enumerate(header)
        if column not in used_columns and not _INDEX_HEADER.fullmatch(name.casefold())
    ]
    named_columns = [
        column for column in unused_columns if _WEIGHT_HEADER.fullmatch(header[column].casefold())
    ]
    candidate_columns = [
        column
        for column in unused_columns
        if column in named_columns or _are_weights(table.get_column_cells(column))
    ]
    if len(named_columns) == 1 or not candidate_columns:
        return named_columns[0] if named_columns else None
    raise table.build_error(
        f"is one of {listing(header[column] for column in candidate_columns)} the weight? "
        "Specify it with --set topics.weight_column=NAME, or =none"
    )


def _are_weights(cells: list[str]) -> bool:
    return any(cells) and all(parse_membership(cell) is not None for cell in cells)


def check_term_category_pairs(table: LexiconTable) -> None:
    """Raise unless the rows of `table`, which has no header, look like (term, category) pairs."""
    rows = [row for _, row in table.rows if len(row) > 1]
    terms, category_sizes = (
        {row[0] for row in rows},
        Counter(normalize_topic_name(row[1]) for row in rows),
    )
    if len(category_sizes) > max(2 * len(terms), 8):
        raise table.build_error(
            "the first column looks like categories. Add a header, such as category,term"
        )
    is_weighted = any(len(row) > 2 for row in rows)
    if not is_weighted and len(rows) > 1 and len(category_sizes) > 0.8 * len(rows):
        raise table.build_error(
            "cannot tell the layout, as few categories have two terms. Add the header "
            "term,category or, if each column is a category and its terms, --set "
            "topics.layout=columns"
        )


def check_first_row(table: LexiconTable) -> None:
    """Raise if the first row of `table` could be either a header or an entry."""
    if len(table.first_row) != 2:
        return
    has_category_header = find_column(table.first_row, CATEGORY_HEADER) is not None
    category_sizes = Counter(map(normalize_topic_name, table.get_column_cells(1)))
    all_categories_recur = len(table.rows) >= _MIN_ROW_COUNT and min(category_sizes.values()) > 1
    if table.has_header:
        is_ambiguous = not has_category_header
    else:
        is_ambiguous = normalize_topic_name(table.first_row[1]) not in category_sizes and (
            has_category_header or all_categories_recur
        )
    if is_ambiguous:
        raise table.build_error(
            f"{listing(table.first_row)} could be a term and its category. {_HEADER_HINT}"
        )


def expand_term_lists(lexicon: Entries, source: object) -> Entries:
    """Return `lexicon` with its lists of terms split, if each category has a single row."""
    _check_single_categories(lexicon, source)
    if len(lexicon.entries) > len(lexicon.categories):
        return lexicon
    entries = [
        entry._replace(term=term)
        for entry in lexicon.entries
        for term in split_term_list(entry.term)
    ]
    if len(entries) > len(lexicon.entries):
        return Entries.build_flat(entries, "a list of terms for each category", lexicon.notes)
    for entry in entries:
        if len(entry.term.split()) > _MAX_PHRASE_WORD_COUNT:
            raise build_parse_error(
                source,
                entry.line,
                f"is {entry.term[:60]!r} a list? Put commas between its terms or, if it is one "
                "phrase, --set topics.layout=long",
            )
    return lexicon


def _check_single_categories(lexicon: Entries, source: object) -> None:
    category_keys = set(map(normalize_topic_name, lexicon.categories))
    for name in lexicon.categories:
        parts = split_term_list(name)
        if len(parts) > 1 and not category_keys.isdisjoint(map(normalize_topic_name, parts)):
            raise build_parse_error(
                source,
                next(entry.line for entry in lexicon.entries if entry.category == name),
                f"is {name!r} several categories? Give each a row of its own or, if it is one "
                "name, --set topics.layout=long",
            )
