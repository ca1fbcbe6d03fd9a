"""Readers of tables as rows of string cells, so that "NA" and "007" are not converted."""

import csv
import io
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from topiclens import TopiclensError, read_text
from topiclens.toolkit import blame, existing_file, unknown

SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_DELIMITERS = ",;\t|"
NO_DELIMITER = "\0"  # absent from text files, so each record is one cell
Row = tuple[int, list[str]]  # (1-based starting line or sheet row, cells)

csv.field_size_limit(2**31 - 1)


def get_suffix(source: str | Path) -> str:
    """Return the lowercase extension of `source`, ignoring a final `.gz`."""
    return Path(str(source).lower().removesuffix(".gz")).suffix


def is_blank(row: Iterable[str]) -> bool:
    return not "".join(row).strip()


def format_cell(value: object) -> str:
    """Return `value` as a string: blank if missing, and "7" for 7.0, as a spreadsheet shows it."""
    if isinstance(value, str):
        return value
    if value is None or value != value:
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def sniff_delimiter(sample: str) -> str:
    try:
        return csv.Sniffer().sniff(sample, _DELIMITERS).delimiter
    except csv.Error:
        return NO_DELIMITER


def detect_delimiter(
    lines: Sequence[str], is_header: Callable[[list[str]], bool], *, prefer_tabs: bool = False
) -> str | None:
    """Return the delimiter of the first of `lines` whose cells satisfy `is_header`, or None.

    With `prefer_tabs`, return a tab if most lines contain one.
    """
    if prefer_tabs and sum("\t" in line for line in lines) > len(lines) / 2:
        return "\t"
    has_single_cell_header = False
    for line in lines:
        delimiter = sniff_delimiter(line)
        cells = [cell.strip('" ') for cell in line.split(delimiter)]
        if not is_header(cells):
            continue
        if delimiter == NO_DELIMITER:
            has_single_cell_header = True
        elif has_single_cell_header and not all(map(str.isidentifier, cells)):
            break  # a data row: only a line of identifiers supersedes a single-cell header
        else:
            return delimiter
    return NO_DELIMITER if has_single_cell_header else None


def parse_delimited_rows(
    lines: Iterable[str],
    delimiter: str,
    source: object,
    *,
    quoted: bool = True,
    error_hint: str = "",
) -> Iterator[Row]:
    """Yield the rows of `lines`. A quoting error names `source` and ends with `error_hint`."""
    reader = csv.reader(
        lines,
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        strict=True,
        skipinitialspace=True,
    )
    line_number = 1
    try:
        for cells in reader:
            yield line_number, cells
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise TopiclensError(
            f"{source}, line {line_number}: a quote is misplaced or unclosed. Enclose the cell "
            f"in quotes and double those inside it{error_hint}."
        ) from error


def read_sheet(
    source: str | Path,
    sheet_name: str | None,
    option_name: str | None,
    is_likely_sheet: Callable[[Iterable[list[str]]], bool] = bool,
) -> list[Row]:
    """Return the rows of `sheet_name` in `source`, or of its only nonempty sheet.

    If there are several, the error suggests setting `option_name` to a sheet whose top rows satisfy
    `is_likely_sheet`.
    """
    from python_calamine import CalamineWorkbook

    with blame(f"Reading {source}"), CalamineWorkbook.from_path(existing_file(source)) as workbook:
        if sheet_name is not None and sheet_name not in workbook.sheet_names:
            raise unknown("sheet", sheet_name, workbook.sheet_names)
        sheet_names = [sheet_name] if sheet_name else workbook.sheet_names
        sheets = {
            name: workbook.get_sheet_by_name(name, load_merged_cells=False) for name in sheet_names
        }
        nonempty_names = [name for name in sheet_names if sheets[name].height]
        if len(nonempty_names) > 1:
            top_rows = {name: sheets[name].to_python(nrows=20) for name in nonempty_names}
            likely_names = (
                name
                for name in nonempty_names
                if is_likely_sheet(list(map(format_cell, row)) for row in top_rows[name])
            )
            example = shlex.quote(f"{option_name}={next(likely_names, nonempty_names[0])}")
            hint = f"Choose one: --set {example}" if option_name else "Keep only one"
            raise TopiclensError(f"{source} has the sheets {nonempty_names}. {hint}.")
        cells = sheets[(nonempty_names or sheet_names)[0]].to_python(skip_empty_area=False)
    return [(row_number, list(map(format_cell, row))) for row_number, row in enumerate(cells, 1)]


def read_rows(path: Path, encoding: str = "utf-8", option_prefix: str | None = None) -> list[Row]:
    """Return the rows of the table at `path`, which must be small and have no long texts.

    `option_prefix` is the component kind whose `encoding` option a decoding error suggests.
    """
    if get_suffix(path) in SPREADSHEET_SUFFIXES:
        return read_sheet(path, None, None)
    text = read_text(path, encoding, f"{option_prefix}.encoding" if option_prefix else None)
    lines = [line for line in text[:20_000].split("\n") if line.strip()][:20]
    # Terms never contain tabs, but often contain commas and quotation marks.
    delimiter = detect_delimiter(lines, lambda cells: len(cells) > 1, prefer_tabs=True)
    quoted = delimiter != "\t" or any(line.startswith('"') for line in lines[:2])
    return list(
        parse_delimited_rows(io.StringIO(text), delimiter or NO_DELIMITER, path, quoted=quoted)
    )
