"""User-defined names for topics."""

import re
from collections.abc import Sequence
from pathlib import Path

from topiclens.toolkit import listing, unknown
from topiclens_plugins.common.tabular import Row, read_rows
from topiclens_plugins.topics.common.entries import build_parse_error, normalize_topic_name
from topiclens_plugins.topics.common.table import find_column, get_cell, trim_rows

UNSTABLE_SUFFIX = " (unstable)"
_OLD_NAME_HEADER = re.compile(r"topic|number|category|(old|topic)([ _]?(name|number|id))?")
_NEW_NAME_HEADER = re.compile(r"new([ _]?(name|label))?|rename")
_NAME_HEADER = re.compile(r"name|label")


def read_renames(path: Path) -> list[tuple[str, str]]:
    """Return the (topic, new name) pairs in `path`. A blank new name leaves the topic unchanged."""
    rows = trim_rows(read_rows(path))
    header_index = next((index for index, (_, row) in enumerate(rows) if len(row) > 1), 0)
    old_column, new_column, column_count = 0, 1, 2
    if rows and (columns := _find_rename_columns(rows[header_index], path)):
        old_column, new_column = columns
        _, header = rows[header_index]
        column_count, rows = len(header), rows[header_index + 1 :]
    renames = []
    for line_number, row in rows:
        if len(row) > column_count or not get_cell(row, old_column):
            raise build_parse_error(
                path,
                line_number,
                "write a topic and its new name, and quote a name that has a comma. Further "
                "columns need a header, such as topic,name,notes",
            )
        renames.append((row[old_column], get_cell(row, new_column)))
    return renames


def _find_rename_columns(row: Row, path: Path) -> tuple[int, int] | None:
    """Return the column indices of the topic and the new name, or None if `row` is not a header."""
    line_number, cells = row
    old_column = find_column(cells, _OLD_NAME_HEADER)
    new_column = find_column(cells, _NEW_NAME_HEADER)
    if new_column is None:
        new_column = find_column(cells, _NAME_HEADER)
    elif old_column is None:
        old_column = find_column(cells, _NAME_HEADER)
    if old_column is not None and new_column is not None:
        return old_column, new_column
    if old_column == 0 and len(cells) > 2:
        raise build_parse_error(
            path, line_number, f"which of {listing(cells[1:])} is the new name? Call it 'name'"
        )
    return None


def apply_renames(names: Sequence[str], renames: list[tuple[str, str]], path: object) -> list[str]:
    index_by_name = {name.partition(":")[0]: index for index, name in enumerate(names)}
    index_by_name |= {normalize_topic_name(name): index for index, name in enumerate(names)}
    index_by_name |= {name: index for index, name in enumerate(names)}
    new_names: dict[int, str] = {}
    for rename_index, (old_name, new_name) in enumerate(renames):
        index = index_by_name.get(
            old_name, index_by_name.get(normalize_topic_name(old_name).removesuffix(".0"))
        )
        if index is None:
            if rename_index == 0 and (
                _OLD_NAME_HEADER.fullmatch(old_name.casefold())
                or _NAME_HEADER.fullmatch(old_name.casefold())
            ):
                continue  # a header, such as "topic,title"
            raise unknown("topic to rename", old_name, names)
        if not new_name:
            continue
        if names[index].endswith(UNSTABLE_SUFFIX) and UNSTABLE_SUFFIX not in new_name:
            new_name += UNSTABLE_SUFFIX
        if new_names.setdefault(index, new_name) != new_name:
            raise build_parse_error(
                path, 0, f"{old_name!r} has two new names, {new_names[index]!r} and {new_name!r}"
            )
    return [new_names.get(index, name) for index, name in enumerate(names)]
