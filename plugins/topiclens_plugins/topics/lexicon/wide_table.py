"""Parser of wide tables, with a column of terms and a column of flags or weights per topic."""

import math
import re
from collections.abc import Sequence

import attrs

from topiclens.toolkit import listing
from topiclens_plugins.topics.common.entries import (
    Entries,
    Entry,
    build_parse_error,
    normalize_topic_name,
    parse_number,
)
from topiclens_plugins.topics.common.table import (
    TOTAL_LABEL,
    LexiconTable,
    get_cell,
    parse_membership,
)

# Columns that describe a term, as in Loughran and McDonald's dictionary.
_METADATA_HEADER = re.compile(
    r"unnamed: \d+|no\.|#|seq.?num|sequence number|syllables|std.?dev"
    r"|(word|doc|document|term).?(count|freq|frequency)|(word|average).?proportion"
)
_AMBIGUOUS_HEADER = re.compile(
    r"|id|index|n|rank|count|freq|frequency|source|notes?|comments?|remarks?"
)
_CATEGORIES_HINT = "name the topics with --set topics.categories=A,B"
_MIN_ROW_COUNT = 5  # to detect a column of counts


def parse_wide_table(table: LexiconTable, categories: Sequence[str]) -> Entries:
    """Parse the wide `table`. If `categories` is not empty, other columns are not validated."""
    header, term_column = table.first_row, table.term_column
    value_columns = [column for column in range(len(header)) if column != term_column]
    table, notes = _remove_totals_row(table, value_columns)
    if categories:
        category_keys = set(map(normalize_topic_name, categories))
        topic_columns = {
            column
            for column in value_columns
            if normalize_topic_name(header[column]) in category_keys
        }
        value_columns = [column for column in value_columns if header[column]]
    else:
        metadata_columns = [
            column for column in value_columns if _is_metadata_column(table, column)
        ]
        value_columns = [column for column in value_columns if column not in metadata_columns]
        topic_columns = set(value_columns)
        _check_columns(table, value_columns)
        if names := [header[column] for column in metadata_columns if header[column]]:
            notes.append(
                f"These lexicon columns are not topics, and were left out: {listing(names)}."
            )
    entries = []
    for line_number, row in table.body_rows:
        if not term_column < len(row) <= len(header):
            raise build_parse_error(
                table.source, line_number, f"{len(row)} cells under a header of {len(header)}"
            )
        if not row[term_column]:
            raise build_parse_error(table.source, line_number, "the term is missing")
        for column in value_columns:
            if cell := get_cell(row, column):
                hint = f". If {header[column]!r} is not a topic, {_CATEGORIES_HINT}"
                weight = (
                    table.parse_weight(cell, line_number, hint) if column in topic_columns else 0
                )
                entries.append(Entry(row[term_column], header[column], weight, line_number))
    return Entries.build_flat(entries, "a wide table", notes)


def _are_flags(cells: list[str]) -> bool:
    return all(parse_membership(cell) in (0, 1) for cell in cells)


def _is_metadata_column(table: LexiconTable, column: int) -> bool:
    """Return whether the header of `column` names metadata of the term rather than a topic.

    With an ambiguous header, a column of flags after the term column is a topic.
    """
    name, cells = table.first_row[column].casefold(), table.get_column_cells(column)
    if TOTAL_LABEL.fullmatch(name):
        return "x" not in map(str.casefold, cells)
    if _AMBIGUOUS_HEADER.fullmatch(name):
        has_flags = _are_flags(cells) and any(map(parse_membership, cells))
        return column < table.term_column or not has_flags
    return _METADATA_HEADER.fullmatch(name) is not None


def _check_columns(table: LexiconTable, columns: list[int]) -> None:
    """Raise if one of `columns` has no header, or looks like a count or a rank of every term."""
    if unnamed_columns := [column for column in columns if not table.first_row[column]]:
        raise table.build_error(f"column {unnamed_columns[0] + 1} needs the name of its topic")
    if len(table.body_rows) < _MIN_ROW_COUNT:
        return
    dense_columns = [
        column for column in columns if all(map(parse_membership, table.get_column_cells(column)))
    ]
    count_columns = [
        column for column in dense_columns if _are_counts(table.get_column_cells(column))
    ]
    if count_columns and len(dense_columns) < len(columns):
        raise table.build_error(
            f"{listing(table.first_row[column] for column in count_columns)} has a number for "
            "every term, like a statistic. To select the topic columns, "
            f"{_CATEGORIES_HINT}"
        )


def _are_counts(cells: list[str]) -> bool:
    return all(map(str.isdecimal, cells)) and len(set(cells)) > 2


def _remove_totals_row(table: LexiconTable, columns: list[int]) -> tuple[LexiconTable, list[str]]:
    """Return `table` without a last row that sums `columns`, and a note if it had one."""
    line_number, last_row = table.rows[-1]
    label = get_cell(last_row, table.term_column)
    totals = {
        column: total
        for column in columns
        if (total := parse_number(get_cell(last_row, column).replace(",", ".")))
    }
    if len(table.rows) < 3 or not totals or (label and not TOTAL_LABEL.fullmatch(label.casefold())):
        return table, []
    trimmed_table = attrs.evolve(table, rows=table.rows[:-1])
    weights = {
        column: [parse_membership(cell) or 0 for cell in trimmed_table.get_column_cells(column)]
        for column in totals
    }
    if all(math.isclose(totals[column], sum(weights[column]), rel_tol=0.01) for column in totals):
        return trimmed_table, [
            f"Line {line_number} of the lexicon adds up the others, and was left out."
        ]
    if label and any(totals[column] > max(weights[column]) for column in totals):
        raise build_parse_error(
            table.source,
            line_number,
            f"{label!r} looks like a row of totals. Delete it or, if it is a term, move it up",
        )
    return table, []
