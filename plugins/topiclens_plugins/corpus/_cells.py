"""Conversion of typed cells to strings. Unsupported types raise, and never become a repr."""

import json
from collections.abc import Iterable, Mapping, Sequence
from numbers import Number

import numpy as np

from topiclens import TopiclensError
from topiclens_plugins.common.tabular import format_cell

Cells = Sequence[object]
_LIST_TYPES = (list, tuple, np.ndarray)


def convert_to_texts(cells: Cells, column: str) -> list[str]:
    """Return `cells` as strings, blank if missing. Other types raise, naming `column`."""
    return [
        cell if isinstance(cell, str) else _convert_missing_text(cell, column, row)
        for row, cell in enumerate(cells)
    ]


def _convert_missing_text(cell: object, column: str, row: int) -> str:
    if not _is_missing(cell):
        raise _build_type_error(cell, column, row, "text")
    return ""


def replace_lone_surrogates(text: str) -> str:
    """Return `text` with U+FFFD for each lone surrogate, which tokenizers and encoders reject."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def convert_to_labels(cells: Cells, column: str) -> list[str]:
    """Return `cells` as labels, ids or groups: lists comma-separated, dicts of flags as JSON."""
    if set(map(type, cells)) <= {str, int} and all(map(str.isascii, map(str, cells))):
        return list(map(str, cells))  # fast path for the common case
    return [_format_label_cell(cell, column, row) for row, cell in enumerate(cells)]


def _format_label_cell(cell: object, column: str, row: int) -> str:
    if isinstance(cell, _LIST_TYPES):
        return ",".join(_format_scalar(item, column, row) for item in cell) or "[]"
    if isinstance(cell, Mapping) and all(map(_is_scalar, cell.values())):
        flags = {str(label): _format_scalar(flag, column, row) for label, flag in cell.items()}
        return json.dumps(flags)
    return _format_scalar(cell, column, row)


def _format_scalar(cell: object, column: str, row: int) -> str:
    if not _is_scalar(cell):
        raise _build_type_error(cell, column, row, "a label or an id")
    label = "" if _is_missing(cell) else format_cell(cell)
    # Lone surrogates are escaped, so that ids which differ only in them remain distinct.
    return label if label.isascii() else label.encode(errors="backslashreplace").decode()


def _is_scalar(cell: object) -> bool:
    """Return whether `cell` is a scalar that defines `__str__`, such as a number, date or UUID."""
    if isinstance(cell, str | Number) or _is_missing(cell):
        return True
    return not isinstance(cell, Iterable) and type(cell).__str__ is not object.__str__


def _is_missing(cell: object) -> bool:
    if isinstance(cell, str | int | None):
        return cell is None
    import pandas as pd  # slow to import, and most cells are strings

    return pd.isna(cell) is True


def _build_type_error(cell: object, column: str, row: int, expected: str) -> TopiclensError:
    if isinstance(cell, bytes):
        hint = "Decode it to strings first"
    elif isinstance(cell, Mapping):
        hint = f"Name one of its fields, as in {column}.{next(iter(cell), 'FIELD')}"
    else:
        hint = "Make each cell one string, or name another column"
    return TopiclensError(
        f"In data row {row}, the column {column!r} holds a value of type {type(cell).__name__}, "
        f"not {expected}. {hint}."
    )
