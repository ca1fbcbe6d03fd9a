"""The `text` reader: one text per line."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import Any

import attrs

from topiclens import Corpus, TopiclensError
from topiclens.toolkit import listing, read_lines
from topiclens_plugins.common.tabular import detect_delimiter
from topiclens_plugins.corpus._columns import SAMPLE_ROW_COUNT, Columns, contains_text_column
from topiclens_plugins.corpus._objects import KeyedColumns, build_columns
from topiclens_plugins.corpus.table import MAX_HEADER_LENGTH, Format, Table, reject_markdown

_LABEL_PREFIX_PATTERN = re.compile(r"(?<!\S)(__[^\W_]+__)\S")
_LABEL = r"-?\w[\w.-]{0,30}"
_LABELLED_LINE_PATTERNS = (
    re.compile(rf"[,;|@](?P<label>{_LABEL})$"),
    re.compile(rf"^(?P<label>{_LABEL})[,;|]\S"),
    re.compile(r"^(?P<label>[+-]?\d) "),
)
_WHOLE_LINES_HINT = "If each whole line is a text, add --set corpus.whole_lines=true."


@attrs.frozen(kw_only=True)
class Lines:
    """One text per line. If the first line is a table's header, the file is read as that table.

    fastText's `__label__` tokens go to the column `label`.
    """

    source: Any = attrs.field(
        metadata={"help": "a file, which may be gzipped, or - for standard input"}
    )
    encoding: str = attrs.field(
        default="utf-8", metadata={"help": "used when the file has no byte order mark"}
    )
    whole_lines: bool = attrs.field(
        default=False, metadata={"help": "true if what looks like a header or a label is text"}
    )
    label_prefix: str = attrs.field(
        default="__label__",
        validator=attrs.validators.min_len(1),
        metadata={"help": "the prefix of labels in a fastText file"},
    )

    def read(self, text_column: str | None, columns: Sequence[str]) -> Corpus:
        return self._read_columns(text_column).build_corpus(text_column, columns)

    def _read_columns(self, text_column: str | None) -> Columns:
        remaining_lines = read_lines(self.source, self.encoding, "corpus.encoding")
        sample_lines = list(islice(remaining_lines, SAMPLE_ROW_COUNT))
        lines = chain(sample_lines, remaining_lines)
        nonblank_lines = [line.strip() for line in sample_lines if line.strip()]
        if nonblank_lines and not self.whole_lines:
            reject_markdown(nonblank_lines, self.source)
            if file_format := _detect_table_format(nonblank_lines[0], text_column):
                table = Table(source=self.source).parse_lines(lines, file_format, text_column)
                return build_columns(table, text_column)
            label_pattern = re.compile(rf"(?<!\S){re.escape(self.label_prefix)}(\S+)")
            if _is_majority_true(map(label_pattern.search, nonblank_lines)):
                return _parse_fasttext_columns(_convert_lines_to_texts(lines), label_pattern)
            self._reject_inline_labels(nonblank_lines)
        return KeyedColumns({"text": _convert_lines_to_texts(lines)})

    def _reject_inline_labels(self, lines: Sequence[str]) -> None:
        """Raise if `lines` appear to contain labels, which would be attributed as words."""
        if _is_majority_true(matches := list(map(_LABEL_PREFIX_PATTERN.search, lines))):
            prefix = next(filter(None, matches))[1]
            raise TopiclensError(
                f"The lines of {self.source} seem to have fastText labels that start with "
                f"{prefix}. If so, add --set corpus.label_prefix={prefix}. {_WHOLE_LINES_HINT}"
            )
        if _is_majority_true("\t" in line for line in lines):
            raise TopiclensError(
                f"The lines of {self.source} contain tabs, as if a label column adjoined the "
                f"texts. If so, pass table:{self.source} with --set corpus.delimiter=tab, and "
                f"--set corpus.header=false if it has no header. {_WHOLE_LINES_HINT}"
            )
        for pattern in _LABELLED_LINE_PATTERNS:
            labels = [match["label"] for match in map(pattern.search, lines) if match]
            if len(labels) == len(lines) and 1 < len(set(labels)) <= len(lines) / 2:
                raise TopiclensError(
                    f"Each line of {self.source} seems to contain a label: "
                    f"{listing(dict.fromkeys(labels), 5)}. If so, save it as a table with a text "
                    f"column and a label column. {_WHOLE_LINES_HINT}"
                )


def _convert_lines_to_texts(lines: Iterable[str]) -> list[str]:
    texts = [line.removesuffix("\n") for line in lines]
    while texts and not texts[-1].strip():
        texts.pop()
    return texts


def _is_majority_true(values: Iterable[object]) -> bool:
    flags = list(map(bool, values))
    return flags.count(True) > flags.count(False)


def _parse_fasttext_columns(lines: Sequence[str], label_pattern: re.Pattern[str]) -> Columns:
    texts = [label_pattern.sub("", line).strip() for line in lines]
    labels = [",".join(label_pattern.findall(line)) for line in lines]
    return KeyedColumns({"text": texts, "label": labels})


def _detect_table_format(line: str, text_column: str | None) -> Format | None:
    """Return the table format that the first `line` indicates, or None for plain text.

    Excel's "Unicode text" and piped tables reach this reader, and only one of their columns is
    text.
    """
    if line.startswith('{"') and line.endswith("}"):
        return "jsonl"
    if line in ("[", "{") or line.startswith(('[{"', '["')):
        return "json"
    delimiter = detect_delimiter(
        [line[:MAX_HEADER_LENGTH]], lambda cells: contains_text_column(cells, text_column)
    )
    if delimiter is None or line.endswith((".", "!", "?")):
        return None
    are_identifiers = all(cell.strip('" ').isidentifier() for cell in line.split(delimiter))
    return "csv" if are_identifiers or f"{delimiter} " not in line else None
