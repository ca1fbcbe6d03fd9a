"""Values that are nested in a cell, named by a dotted path such as `data.text`."""

from collections.abc import Mapping, Sequence

import numpy as np

from topiclens import TopiclensError
from topiclens_plugins.corpus._cells import Cells


def select_field(cells: Cells, path: Sequence[str], name: str) -> Cells:
    """Return the value at `path` in each of `cells`, or None. Raise, citing `name`, if none has
    one.

    In a list, an integer selects one item, and a key collects that field from every item.
    """
    if not path:
        return cells
    values = [_resolve_path(cell, path) for cell in cells]
    if all(value is None or (isinstance(value, list) and not value) for value in values):
        raise TopiclensError(f"No row has a value in the field {name!r}. Check its spelling.")
    return values


def _resolve_path(value: object, path: Sequence[str]) -> object:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if not path:
        return value
    if isinstance(value, Mapping):
        return _resolve_path(value.get(path[0]), path[1:])
    if not isinstance(value, list | tuple):
        return None
    if path[0].isdecimal():
        return _resolve_path(value[int(path[0])], path[1:]) if int(path[0]) < len(value) else None
    fields = [field for item in value if (field := _resolve_path(item, path)) is not None]
    items = [item for field in fields for item in (field if isinstance(field, list) else [field])]
    return items if fields else None
