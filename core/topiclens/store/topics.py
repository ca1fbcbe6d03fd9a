"""Fitted topics in the store."""

import json

import numpy as np
import xxhash
from scipy import sparse

from topiclens.interfaces.values import Topics
from topiclens.store.database import Store

FORMAT_VERSION = 2
_MAX_CHUNK_LENGTH = 4_000_000  # SQLite takes no entry over 1 GB


def save_topics(store: Store, scope: str, key: str, topics: Topics) -> None:
    """Store the arrays of `topics` in content-addressed chunks, then their manifest under `key`."""
    arrays = {name: getattr(topics.weights, name) for name in ("data", "indices", "indptr")}
    if topics.matches is not None:
        arrays["matches"] = topics.matches
    manifest = {}
    for name, array in arrays.items():
        chunk_keys = []
        for start in range(0, len(array), _MAX_CHUNK_LENGTH):
            data = array[start : start + _MAX_CHUNK_LENGTH].tobytes()
            chunk_keys.append(xxhash.xxh3_128_hexdigest(data))
            store.put_entries(scope, {chunk_keys[-1]: data})
        manifest[name] = array.dtype.str, chunk_keys
    entry = json.dumps([topics.names, topics.terms, topics.notes, manifest])
    store.put_entries(scope, {key: entry.encode()})


def load_cached_topics(store: Store, scope: str, key: str) -> Topics | None:
    """Return the topics stored under `scope` and `key`, or None if any chunk is missing."""
    if not (entries := store.get_entries(scope, [key])):
        return None
    names, terms, notes, manifest = json.loads(entries[key])
    arrays = {}
    for name, (dtype, chunk_keys) in manifest.items():
        data = bytearray()
        for chunk_key in chunk_keys:
            if not (entries := store.get_entries(scope, [chunk_key])):
                return None
            data += entries[chunk_key]
        arrays[name] = np.frombuffer(data, dtype)
    parts = arrays["data"], arrays["indices"], arrays["indptr"]
    weights = sparse.csr_array(parts, shape=(len(terms), len(names)))
    return Topics(names, terms, weights, arrays.get("matches"), tuple(notes))
