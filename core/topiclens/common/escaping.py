"""Escaping of user text for terminals and spreadsheets."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
_BOUNDARY = "\ufdd0"  # FIELD_BOUNDARY; importing it from `segmentation` would slow --help
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Escape the control characters in `text`, so that a terminal does not interpret them."""
    escaped = _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)
    return escaped.replace(_BOUNDARY, " | ")


def inert(cell: str) -> str:
    """Escape `cell`, so that no spreadsheet evaluates it. `restored` is the inverse."""
    stripped = cell.lstrip("' ")
    return "'" + cell if stripped.startswith(_FORMULA_PREFIXES) and len(stripped) > 1 else cell


def restored(cell: str) -> str:
    """Return the value that a `cell` of a topiclens CSV file had before `inert`."""
    return cell[1:] if inert(cell[1:]) == cell else cell


def table_text(table: "pd.DataFrame") -> str:
    """Format `table` for the terminal, with control characters escaped."""
    escaped = table.map(lambda cell: printable(cell) if isinstance(cell, str) else cell)
    return str(escaped.to_string(index=False, float_format="{:.3f}".format, na_rep=""))
