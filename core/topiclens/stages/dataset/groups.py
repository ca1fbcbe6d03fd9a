"""Groups of texts, which are reported separately, and clusters, which are resampled as units."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from scipy.sparse import coo_array, csgraph

from topiclens.errors import TopiclensError
from topiclens.interfaces.segmentation import word_key
from topiclens.interfaces.values import Ints

MAX_GROUPS = 30
_NO_GROUP = "(blank)"


def check_group_count(column: str, cells: Sequence[str]) -> None:
    if (count := len(set(assign_group_names(cells)))) > MAX_GROUPS:
        raise TopiclensError(
            f"The column {column!r} makes {count:,} groups, over the limit of {MAX_GROUPS}. "
            "Merge some, or use --cluster-column if it identifies related texts."
        )


def _normalize_cell(cell: str) -> str:
    return word_key(" ".join(cell.split()))


def assign_group_names(
    cells: Sequence[str], normalize: Callable[[str], str] = _normalize_cell
) -> list[str]:
    """Return the group of each of `cells`: its most frequent spelling, under `normalize`."""
    counts = Counter(cells)
    names = {"": _NO_GROUP}
    for cell in sorted(counts, key=lambda cell: (-counts[cell], cell)):
        names.setdefault(normalize(cell), cell.strip())
    by_cell = {cell: names[normalize(cell)] for cell in counts}
    return [by_cell[cell] for cell in cells]


def assign_cluster_ids(texts: Sequence[str], cells: Sequence[str] = ()) -> Ints:
    """Return a cluster id for each of `texts`, linking duplicates and equal `cells` transitively.

    Case is ignored in `cells`: merging only widens an interval, but splitting risks false findings.
    """
    first_indices: dict[tuple[str, str], int] = {}
    keys = [(index, ("text", text)) for index, text in enumerate(texts)]
    keys += [(index, ("cell", key)) for index, key in enumerate(map(_normalize_cell, cells)) if key]
    links = np.array([(index, first_indices.setdefault(key, index)) for index, key in keys])
    graph = coo_array((np.ones(len(links)), tuple(links.T)), shape=(len(texts), len(texts)))
    # scipy returns int32, which overflows in a product with a vocabulary's size.
    return np.asarray(csgraph.connected_components(graph, directed=False)[1], np.int64)
