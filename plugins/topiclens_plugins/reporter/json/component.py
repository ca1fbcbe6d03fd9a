"""The `json` reporter: writes a result as one JSON file."""

import json
from typing import Any

import attrs

from topiclens import OutputFolder, Result, toolkit
from topiclens_plugins.reporter.json.format_2 import ArrayReader, migrate_format_2
from topiclens_plugins.reporter.json.format_3 import migrate_format_3


@attrs.frozen(kw_only=True)
class Json:
    """`result.json`: readable notes, findings and tables, and the full result for `load_result`."""

    files = ("result.json",)

    def report(self, result: Result, folder: OutputFolder) -> None:
        document = {
            "notes": result.notes,
            "counts": attrs.asdict(result.counts),
            "gate": result.gate and attrs.asdict(result.gate),
        }
        topic_table_names = ("distances", "topics", "differences") if result.sections else ()
        for name in ("findings", "metrics", "slices", *topic_table_names):
            table = result.table(name).astype(object)
            document[name] = table.where(table.notna(), None).to_dict("records")
        with folder.create("result.json") as path, path.open("w", encoding="ascii") as file:
            json.dump(document | toolkit.result_document(result), file, allow_nan=False)

    def migrate_result(
        self, result: Result, version: int, stored: dict[str, Any], read_array: ArrayReader
    ) -> Result:
        """Return `result` with the findings of `stored`, a document of the format `version`."""
        if version == 2:
            return migrate_format_2(result, stored, read_array)
        return migrate_format_3(result)
