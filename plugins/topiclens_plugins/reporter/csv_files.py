"""The `csv` reporter: writes a result's tables as CSV and Parquet files."""

from collections.abc import Iterable
from itertools import chain

import attrs
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import topiclens
from topiclens import OutputFolder, Result

_TABLE_NAMES = (
    *("metrics", "changes", "slices", "slice_lexicon", "traces", "findings", "failures"),
    *("topics", "words", "differences", "distances", "word_differences"),
)
_ROWS_PER_BATCH = 2_000_000


@attrs.frozen(kw_only=True)
class Csv:
    """Each table as a CSV file, except `predictions.parquet` and `attributions.parquet`.

    A cell that a spreadsheet would parse as a formula is prefixed with an apostrophe.
    """

    files = (
        *(f"{name}.csv" for name in _TABLE_NAMES),
        "predictions.parquet",
        "attributions.parquet",
    )

    def report(self, result: Result, folder: OutputFolder) -> None:
        for name in filter(_get_table_availability(result).__getitem__, _TABLE_NAMES):
            folder.write_table(f"{name}.csv", result.table(name))
        if result.scored:
            _write_parquet(folder, "predictions.parquet", [result.table("predictions")])
        if result.sections:
            row_count = len(result.tokens.ids) * len(result.models) * len(result.labels)
            batch_count = min(len(result.rows), 1 + row_count // _ROWS_PER_BATCH)
            batches = np.array_split(np.argsort(result.rows), batch_count)
            frames = (
                topiclens.attributions_table(result, text_indices) for text_indices in batches
            )
            _write_parquet(folder, "attributions.parquet", frames)


def _get_table_availability(result: Result) -> dict[str, object]:
    """Map each table name to a value that is truthy if `result` has that table."""
    scored, pairs = result.scored, result.pairs
    return {
        "metrics": scored,
        "changes": scored and pairs,
        "slices": scored and (pairs or scored.truth),
        "slice_lexicon": any(finding.members and finding.words for finding in result.findings),
        "traces": result.traces,
        "findings": pairs or result.findings,
        "failures": result.failures,
        **dict.fromkeys(("topics", "words"), result.sections),
        **dict.fromkeys(
            ("differences", "distances", "word_differences"), result.sections and pairs
        ),
    }


def _write_parquet(
    output_directory: OutputFolder, name: str, frames: Iterable[pd.DataFrame]
) -> None:
    tables = (pa.Table.from_pandas(frame, preserve_index=False) for frame in frames)
    first_table = next(tables)
    with (
        output_directory.create(name) as path,
        path.open("wb") as stream,  # Arrow cannot open a non-UTF-8 path
        pq.ParquetWriter(stream, first_table.schema) as writer,
    ):
        for table in chain([first_table], tables):
            writer.write_table(table)
