"""Scores in the form of records, as a transformers pipeline returns them."""

from collections.abc import Mapping, Sequence
from typing import Any

from topiclens import TopiclensError
from topiclens.toolkit import listing


def is_record_list(output: Any) -> bool:
    if not isinstance(output, list | tuple) or not output:
        return False
    first = output[0]
    return isinstance(first[0] if isinstance(first, list | tuple) and first else first, Mapping)


def tabulate_records(
    records: Sequence[Any], labels: Sequence[str] | None
) -> tuple[Sequence[str], list[list[Any]]]:
    """Return `labels` (by default, all, sorted) and a row of scores for each of `records`."""
    rows = list(map(_parse_record, records))
    labels = labels or sorted(rows[0])
    for row in rows:
        if row.keys() != set(labels):
            raise TopiclensError(
                f"The function gave scores for {listing(row)}, where {listing(labels)} were "
                "expected. Return every label's score for every text: for a pipeline, with "
                "top_k=None. To rename labels, use --label."
            )
    return labels, [[row[label] for label in labels] for row in rows]


def _parse_record(record: Any) -> dict[str, Any]:
    if isinstance(record, Mapping) and record.keys() >= {"labels", "scores"}:
        return dict(zip(map(str, record["labels"]), record["scores"], strict=True))
    if isinstance(record, Mapping) and not record.keys() >= {"label", "score"}:
        return {str(label): score for label, score in record.items()}
    entries = [record] if isinstance(record, Mapping) else record
    return {str(entry["label"]): entry["score"] for entry in entries}
