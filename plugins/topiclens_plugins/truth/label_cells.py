"""Splitting a cell of true labels into its values, in the forms that annotation tools export."""

import ast
import json
import re
from collections.abc import Container, Mapping
from contextlib import suppress

import attrs

from topiclens.toolkit import normalize_label

EMPTY_LIST = "[]"
FLAGS = {"0": False, "1": True, "false": False, "true": True}
_SEPARATOR = re.compile(r"([,;|#])")
_MISSING_COMMA = re.compile(r"""(?<=['"\d.])\s+(?=['"\d])""")  # as numpy prints an array
_UNLABELLED_FLAGS = "", "-1"


@attrs.frozen
class LabelCell:
    """The `values` of a cell, as written: none if it is blank, and `EMPTY_LIST` for an empty list.

    If the cell maps labels to 0 or 1, `flagged_labels` are its keys and `values` those set to 1.
    `invalid_label` is the first whose flag is neither.
    """

    values: tuple[str, ...]
    flagged_labels: tuple[str, ...] = ()
    invalid_label: str | None = None


def parse_label_cell(cell: str, known_labels: Container[str] = ()) -> LabelCell:
    """Parse `cell`. A label in `known_labels`, which are normalized, may contain separators.

    A cell that cannot be parsed is one value.
    """
    cell = cell.strip()
    if not cell or normalize_label(cell) in known_labels:
        return LabelCell((cell,) if cell else ())
    literal = _parse_literal(cell)
    if isinstance(literal, Mapping) and literal.keys() == {"choices"}:  # Label Studio
        literal = literal["choices"]
    if isinstance(literal, Mapping):
        return _parse_flags(literal, cell)
    if isinstance(literal, list | tuple | set):
        return LabelCell(tuple(map(str, literal)) or (EMPTY_LIST,))
    return LabelCell(_split_values(cell, known_labels))


def _parse_literal(cell: str) -> object:
    """Return the JSON or Python collection that `cell` encodes, else None."""
    if cell.startswith(("[", "{", "(")):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(_MISSING_COMMA.sub(",", cell))
    return None


def _parse_flags(flag_by_label: Mapping[object, object], cell: str) -> LabelCell:
    """Parse the `flag_by_label` that `cell` encodes. If every flag is missing, it is blank."""
    flags = {str(label): _normalize_flag(str(flag)) for label, flag in flag_by_label.items()}
    if all(flag in _UNLABELLED_FLAGS for flag in flags.values()):
        return LabelCell(())
    if invalid_labels := [label for label, flag in flags.items() if flag not in FLAGS]:
        return LabelCell((cell,), invalid_label=invalid_labels[0])
    values = tuple(label for label, flag in flags.items() if FLAGS[flag])
    return LabelCell(values or (EMPTY_LIST,), tuple(flags))


def _normalize_flag(flag: str) -> str:
    try:
        return normalize_label(str(float(flag)))
    except ValueError:
        return normalize_label(flag)


def _split_values(cell: str, known_labels: Container[str]) -> tuple[str, ...]:
    """Split `cell` at each separator that is not inside the longest known label at that point."""
    pieces, values, start = _SEPARATOR.split(cell), [], 0
    while start < len(pieces):
        # A label with over eight separators is matched only as a whole cell.
        ends = range(min(len(pieces), start + 17), start, -2)
        known_ends = (i for i in ends if normalize_label("".join(pieces[start:i])) in known_labels)
        end = next(known_ends, start + 1)
        values.append("".join(pieces[start:end]).strip())
        start = end + 1
    return tuple(filter(None, values))
