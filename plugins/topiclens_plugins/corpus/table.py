"""The `table` reader: texts in a column of a table."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, tee
from pathlib import Path
from typing import Any, Literal

import attrs

from topiclens import Corpus, TopiclensError
from topiclens.toolkit import read_lines
from topiclens_plugins.common import tabular
from topiclens_plugins.corpus import _arrow
from topiclens_plugins.corpus._columns import Columns, contains_text_column
from topiclens_plugins.corpus._delimited import QUOTE_HINT, parse_tsv_rows
from topiclens_plugins.corpus._objects import build_columns, select_split
from topiclens_plugins.corpus._rows import HEADER_SEARCH_ROW_COUNT, RowColumns

Format = Literal["auto", "csv", "tsv", "jsonl", "json", "parquet", "arrow", "xlsx"]
_FORMAT_BY_SUFFIX: dict[str, Format] = {
    **dict.fromkeys((".tsv", ".tab"), "tsv"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".feather"), "arrow"),
    **dict.fromkeys(tabular.SPREADSHEET_SUFFIXES, "xlsx"),
    ".json": "json",
}
MAX_HEADER_LENGTH = 10_000
_MARKDOWN_RULE_PATTERN = re.compile(r"[|: ]*---[-|: ]*")  # follows the header
_JSON_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)


@attrs.frozen(kw_only=True)
class Table:
    """CSV, TSV, JSON Lines, JSON, Parquet, Arrow, a spreadsheet, or a `save_to_disk` directory.

    Text formats may be gzipped.
    In Python also a list of texts or records, a pandas or polars frame, or a Hugging Face dataset.
    """

    source: Any = attrs.field(metadata={"help": "a file, - for standard input, or a live table"})
    format: Format = attrs.field(default="auto", metadata={"help": "auto uses the extension"})
    header: bool = attrs.field(
        default=True, metadata={"help": "false if there is none; columns are then 0, 1, ..."}
    )
    delimiter: str | None = attrs.field(
        default=None,
        validator=attrs.validators.optional(attrs.validators.matches_re(r'[^"\n]|tab|\\t')),
        metadata={"help": "one character, or tab; by default the header's"},
    )
    quoted: bool | None = attrs.field(
        default=None, metadata={"help": "false if quotation marks are ordinary characters"}
    )
    encoding: str = attrs.field(
        default="utf-8", metadata={"help": "used when the file has no byte order mark"}
    )
    sheet: str | None = attrs.field(default=None, metadata={"help": "a spreadsheet's sheet"})
    split: str | None = attrs.field(
        default=None, metadata={"help": "one of several tables in a JSON file or a dataset"}
    )

    def read(self, text_column: str | None, columns: Sequence[str]) -> Corpus:
        table, text_column = self.open_columns(text_column)
        return table.build_corpus(text_column, columns)

    def open_columns(self, text_column: str | None) -> tuple[Columns, str | None]:
        """Return the source's columns, and `text_column` unless that named a split."""
        table, text_column = select_split(self._load_source(text_column), self.split, text_column)
        return build_columns(table, text_column), text_column

    def _load_source(self, text_column: str | None) -> Any:
        """Return the source with `text_column`: as objects, or as `Columns` if it is delimited."""
        if not isinstance(self.source, str):
            return self.source
        if _arrow.is_saved_dataset(directory := Path(self.source)):
            return _arrow.read_saved_dataset(directory)
        file_format = (
            _FORMAT_BY_SUFFIX.get(tabular.get_suffix(self.source))
            if self.format == "auto"
            else self.format
        )
        if file_format == "parquet":
            return _arrow.ParquetFile(self.source)
        if file_format == "arrow":
            return _arrow.read_arrow_file(self.source)
        if file_format == "xlsx":

            def has_text_column(rows: Iterable[list[str]]) -> bool:
                return any(contains_text_column(row, text_column) for row in rows)

            sheet_rows = tabular.read_sheet(
                self.source, self.sheet, "corpus.sheet", has_text_column
            )
            return RowColumns(sheet_rows, self.source, self.header, text_column)
        lines = read_lines(self.source, self.encoding, "corpus.encoding")
        return self.parse_lines(lines, file_format, text_column)

    def parse_lines(
        self, lines: Iterable[str], file_format: Format | None, text_column: str | None
    ) -> Any:
        """Parse `lines` into Python objects if `file_format` is JSON, otherwise into `Columns`."""
        first_lines, lines = _peek_lines(lines)
        reject_markdown(first_lines, self.source)
        if file_format == "json":
            return self._parse_json("".join(lines), file_format, 1)
        if file_format == "jsonl":
            return self._parse_json_lines(lines)
        delimiter = self._resolve_delimiter(first_lines, file_format, text_column)
        notes: list[str] = []
        if delimiter == "\t" and self.quoted is None:
            rows = parse_tsv_rows(lines, self.source, notes)
        else:
            quoted = self.quoted is not False
            rows = tabular.parse_delimited_rows(
                lines, delimiter, self.source, quoted=quoted, error_hint=QUOTE_HINT
            )
        return RowColumns(rows, self.source, self.header, text_column, notes)

    def _resolve_delimiter(
        self, first_lines: Sequence[str], file_format: Format | None, text_column: str | None
    ) -> str:
        if self.delimiter is not None:
            return "\t" if self.delimiter in ("tab", "\\t") else self.delimiter
        is_header = partial(contains_text_column, text_column=text_column)
        if self.header and (delimiter := tabular.detect_delimiter(first_lines, is_header)):
            return delimiter
        if file_format == "tsv":
            return "\t"
        return tabular.sniff_delimiter("\n".join(first_lines[:1] if self.header else first_lines))

    def _parse_json_lines(self, lines: Iterable[str]) -> Iterator[Any]:
        """Yield the value on each of `lines`, or None for a blank line that is not trailing."""
        blank_count = 0
        for line_number, line in enumerate(lines, 1):
            if line.isspace():
                blank_count += 1
            else:
                yield from [None] * blank_count
                blank_count = 0
                yield self._parse_json(line.rstrip(), "jsonl", line_number)

    def _parse_json(self, text: str, file_format: str, first_line_number: int) -> Any:
        try:
            return _JSON_DECODER.decode(text)
        except json.JSONDecodeError as error:
            alternative_format = "jsonl" if file_format == "json" else "json"
            raise TopiclensError(
                f"{self.source}, line {first_line_number + error.lineno - 1}, is not valid JSON: "
                f"{error.msg}. Fix it, or if the file is {alternative_format}, add "
                f"--set corpus.format={alternative_format}."
            ) from error


def _peek_lines(lines: Iterable[str]) -> tuple[list[str], Iterator[str]]:
    """Return the first nonblank `lines`, truncated, and an iterator over all of them."""
    lookahead, lines = tee(lines)
    first_lines = islice(filter(str.strip, lookahead), HEADER_SEARCH_ROW_COUNT)
    return [line.rstrip("\n")[:MAX_HEADER_LENGTH] for line in first_lines], lines


def reject_markdown(first_lines: Sequence[str], source: object) -> None:
    """Raise if `first_lines` are a Markdown fence or table, as in data pasted from a README."""
    if first_lines and first_lines[0].startswith("```"):
        raise TopiclensError(f"{source} starts with a Markdown fence. Delete its ``` lines.")
    if (
        len(first_lines) > 1
        and "|" in first_lines[0]
        and _MARKDOWN_RULE_PATTERN.fullmatch(first_lines[1])
    ):
        raise TopiclensError(f"{source} is a Markdown table. Save it as CSV.")
