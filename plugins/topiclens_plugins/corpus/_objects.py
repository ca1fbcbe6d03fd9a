"""Columns of Python objects, including those decoded from JSON and Parquet."""

from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import chain, islice, tee
from typing import Any

import numpy as np

from topiclens import TopiclensError
from topiclens.toolkit import listing, unknown
from topiclens_plugins.corpus._arrow import read_class_names
from topiclens_plugins.corpus._cells import Cells
from topiclens_plugins.corpus._columns import (
    SAMPLE_ROW_COUNT,
    Columns,
    contains_text_column,
    normalize_name,
)


class KeyedColumns(Columns):
    """Columns of an object that is indexed by column key: a frame, a dataset or a dict."""

    def __init__(self, table: Any, keys: Iterable[object] | None = None) -> None:
        self._table, self._keys = table, list(table if keys is None else keys)
        super().__init__(self._keys)

    def peek_column(self, index: int) -> Cells:
        return list(islice(self._get_cells(index), SAMPLE_ROW_COUNT))

    def read_columns(self, names: Sequence[str]) -> list[Cells]:
        return [list(self._get_cells(self.find_column_index(name))) for name in names]

    def _get_cells(self, index: int) -> Any:
        column = self._table[self._keys[index]]
        return _get_items(column) if _is_collection(column) else [column]


class RecordColumns(Columns):
    """A stream of mappings, in which a key may first appear at any row."""

    def __init__(self, records: Iterable[Any]) -> None:
        self._remaining_records = (
            record if isinstance(record, dict) else _validate_record(record, row)
            for row, record in enumerate(records)
        )
        self._sample_records = list(islice(self._remaining_records, SAMPLE_ROW_COUNT))
        self._keys = list(dict.fromkeys(chain.from_iterable(self._sample_records)))
        super().__init__(self._keys)

    def peek_column(self, index: int) -> Cells:
        return [record.get(self._keys[index]) for record in self._sample_records]

    def read_columns(self, names: Sequence[str]) -> list[Cells]:
        requested_names = set(map(normalize_name, names))
        seen_keys: set[object] = set()
        keys: list[object] = []
        cells_by_key: dict[object, list[object]] = {}
        for row, record in enumerate(chain(self._sample_records, self._remaining_records)):
            if not seen_keys.issuperset(record):
                new_keys = [key for key in record if key not in seen_keys]
                seen_keys.update(new_keys)
                keys += new_keys
                cells_by_key |= {
                    key: [None] * row
                    for key in new_keys
                    if normalize_name(str(key)) in requested_names
                }
            for key, column in cells_by_key.items():
                column.append(record.get(key))
        self._keys, self.names = keys, list(map(str, keys))
        return [cells_by_key[self._keys[self.find_column_index(name)]] for name in names]


def _validate_record(record: object, row: int) -> Mapping[object, object]:
    if not isinstance(record, Mapping | None):
        raise TopiclensError(
            f"Data row {row} is a value of type {type(record).__name__}, among records. Give "
            "every row the same type."
        )
    return record or {}


def build_columns(table: Any, text_column: str | None) -> Columns:
    """Return `table`, a mapping, a frame, a dataset or a collection of rows, as `Columns`."""
    if isinstance(table, Columns):
        return table
    if isinstance(table, Mapping):
        return _build_mapping_columns(table, text_column)
    if (keys := _get_column_keys(table)) is not None:
        columns = KeyedColumns(table, keys)
        columns.class_names = read_class_names(table)
        return columns
    if not _is_collection(table):
        raise TopiclensError(
            f"A {type(table).__name__} is not a corpus. Pass a list of texts, a frame or a file."
        )
    lookahead, rows = tee(_get_items(table))
    first_row = next((row for row in lookahead if row is not None), None)
    return (
        RecordColumns(rows)
        if isinstance(first_row, Mapping)
        else KeyedColumns({"text": list(rows)})
    )


def select_split(table: Any, split: str | None, text_column: str | None) -> tuple[Any, str | None]:
    """Return the `split` of `table`, and the text column within it.

    Without `split`, `text_column` may name a split whose rows are lists, with columns 0, 1, ...
    """
    splits = {str(key): rows for key, rows in table.items()} if isinstance(table, Mapping) else {}
    if split is None and _is_split_of_lists(splits):
        if text_column not in splits:
            raise _build_splits_error(list(splits))
        split, text_column = text_column, None
    if split is None:
        return table, text_column
    if split not in splits:
        raise unknown("split", split, splits)
    rows = splits[split]
    return [dict(enumerate(row)) for row in rows] if _are_rows_lists(rows) else rows, text_column


def _is_split_of_lists(table: Mapping[str, Any]) -> bool:
    return bool(table) and all(map(_are_rows_lists, table.values()))


def _are_rows_lists(rows: Any) -> bool:
    return (
        isinstance(rows, list) and bool(rows) and all(isinstance(row, list | tuple) for row in rows)
    )


def _build_splits_error(names: Sequence[object]) -> TopiclensError:
    return TopiclensError(
        f"The data contains several tables, or splits: {listing(names)}. Choose one, as in --set "
        f"corpus.split={names[-1]}, or in Python data[{names[-1]!r}]."
    )


def _build_mapping_columns(table: Mapping[Any, Any], text_column: str | None) -> Columns:
    """Return the columns of `table`: columns by name, one record, rows by id, or wrapped rows."""
    names = list(map(str, table))
    if _is_split_orient(table):
        return _build_split_orient_columns(table["columns"], table["data"])
    if table.keys() == {"name", "index", "data"}:  # a pandas Series with orient="split"
        return KeyedColumns({table["name"] or "text": table["data"]})
    table_keys = [key for key, value in table.items() if _is_table(value)]
    has_top_level_columns = any(
        _is_collection(table[key]) for key in table if key not in table_keys
    )
    is_record = contains_text_column(names, text_column or "text") and len(table) > len(table_keys)
    if table_keys and not has_top_level_columns and not is_record:
        if len(table_keys) > 1:
            raise _build_splits_error(table_keys)
        return build_columns(table[table_keys[0]], text_column)
    if all(isinstance(value, Mapping) for value in table.values()):
        return _build_nested_columns(table, text_column)
    if _are_integers(names) and not any(map(_is_collection, table.values())):
        return KeyedColumns({"text": list(table.values())})
    return KeyedColumns(table)


def _build_nested_columns(
    table: Mapping[Any, Mapping[Any, Any]], text_column: str | None
) -> Columns:
    """Return the columns of `table`, a dict of dicts in pandas' "columns" or "index" orient.

    The level that contains the name of `text_column` determines the orient.
    """
    keys = list(dict.fromkeys(chain.from_iterable(table.values())))
    outer_names, inner_names = list(map(str, table)), list(map(str, keys))
    if not contains_text_column(outer_names, text_column):
        if contains_text_column(inner_names, text_column):
            return RecordColumns(table.values())
        if _are_integers(outer_names) and not _are_integers(inner_names):
            raise TopiclensError(
                f"Which field holds the texts? Name one of {listing(inner_names)} with "
                "--text-column."
            )
    return KeyedColumns({name: list(map(cells.get, keys)) for name, cells in table.items()})


def _is_split_orient(table: Mapping[Any, Any]) -> bool:
    """Return whether `table` has the layout of pandas' orient="split"."""
    return (
        "columns" in table
        and isinstance(table.get("data"), list)
        and all(isinstance(row, list | tuple) for row in table["data"])
    )


def _build_split_orient_columns(names: Sequence[Any], rows: Sequence[Sequence[Any]]) -> Columns:
    names = list(map(str, names))
    if len(set(names)) < len(names) or any(len(row) != len(names) for row in rows):
        raise TopiclensError("Each cell of a row in `data` needs a unique name in `columns`.")
    return RecordColumns(dict(zip(names, row, strict=True)) for row in rows)


def _get_column_keys(table: Any) -> Any:
    return getattr(table, "column_names", getattr(table, "columns", None))


def _is_table(value: Any) -> bool:
    if isinstance(value, list):
        non_null_rows = [row for row in value if row is not None]
        return bool(non_null_rows) and all(isinstance(row, Mapping) for row in non_null_rows)
    return _get_column_keys(value) is not None


def _is_collection(value: Any) -> bool:
    """Return whether `value` is an ordered collection. A dataset column may only be indexable."""
    if isinstance(value, str | bytes | Set | Mapping | np.generic):
        return False
    return isinstance(value, Iterable) or hasattr(value, "__getitem__")


def _get_items(collection: Any) -> Any:
    """Return the Python values in `collection`. Iteration yields Arrow scalars or polars Series."""
    if hasattr(collection, "to_pylist"):
        return collection.to_pylist()
    return collection.to_list() if hasattr(collection, "to_list") else collection


def _are_integers(names: Sequence[str]) -> bool:
    return all(name.isdigit() for name in names)
