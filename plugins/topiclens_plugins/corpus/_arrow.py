"""Parquet and Arrow files, directories from `save_to_disk`, and their ClassLabel names."""

import json
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from topiclens.toolkit import blame, existing_file
from topiclens_plugins.corpus._columns import SAMPLE_ROW_COUNT

_DATASET_FILE, _SPLITS_FILE = "state.json", "dataset_dict.json"


class ParquetFile:
    """Columns of a Parquet file by name, decoded lazily in batches."""

    def __init__(self, source: str) -> None:
        from pyarrow import parquet

        with blame(f"Reading {source}"):
            self._file = parquet.ParquetFile(existing_file(source))
        self.schema = self._file.schema_arrow
        self.column_names = self.schema.names

    def __getitem__(self, name: str) -> Iterator[object]:
        batches = self._file.iter_batches(SAMPLE_ROW_COUNT, columns=[name], use_threads=False)
        return chain.from_iterable(batch.column(name).to_pylist() for batch in batches)


def read_arrow_file(source: str | Path) -> Any:
    """Return the memory-mapped table in `source`, which is in Arrow's file or stream format."""
    import pyarrow

    with blame(f"Reading {source} as Arrow"):
        buffer = pyarrow.memory_map(str(existing_file(source))).read_buffer()
        is_stream = buffer[:6].to_pybytes() != b"ARROW1"
        return (pyarrow.ipc.open_stream if is_stream else pyarrow.ipc.open_file)(buffer).read_all()


def is_saved_dataset(directory: Path) -> bool:
    has_data = (directory / _DATASET_FILE).is_file() and any(directory.glob("*.arrow"))
    return has_data or (directory / _SPLITS_FILE).is_file()


def read_saved_dataset(directory: Path) -> Any:
    """Return the table that `save_to_disk` wrote to `directory`, or a dict of its splits."""
    import pyarrow

    with blame(f"Reading {directory} as a saved Hugging Face dataset"):
        if (directory / _SPLITS_FILE).is_file():
            splits = json.loads((directory / _SPLITS_FILE).read_bytes())["splits"]
            return {split: read_saved_dataset(directory / split) for split in splits}
        shards = json.loads((directory / _DATASET_FILE).read_bytes())["_data_files"]
        return pyarrow.concat_tables(
            read_arrow_file(directory / shard["filename"]) for shard in shards
        )


def read_class_names(table: Any) -> dict[str, list[str]]:
    """Return the names of each ClassLabel column of `table`, a dataset or its saved Arrow table."""
    if hasattr(type(table), "features") and hasattr(table.features, "to_dict"):
        features = table.features.to_dict()
    else:
        is_arrow = isinstance(table, ParquetFile) or type(table).__module__.startswith("pyarrow")
        metadata = (is_arrow and table.schema.metadata) or {}
        features = (
            json.loads(metadata.get(b"huggingface", "{}")).get("info", {}).get("features", {})
        )
    names_by_column = {column: _find_class_names(feature) for column, feature in features.items()}
    return {column: class_names for column, class_names in names_by_column.items() if class_names}


def _find_class_names(feature: Any) -> list[str]:
    """Return the names of `feature` if it is a ClassLabel or a list of them, otherwise []."""
    if isinstance(feature, list) and feature:
        return _find_class_names(feature[0])
    if not isinstance(feature, Mapping):
        return []
    if feature.get("_type") == "ClassLabel":
        return list(feature.get("names") or ())
    return _find_class_names(feature.get("feature"))
