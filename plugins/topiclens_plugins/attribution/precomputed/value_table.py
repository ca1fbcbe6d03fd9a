"""Reading a table of word values that has the columns of `attributions.parquet`."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from topiclens import LoadedModel, TopiclensError, restored
from topiclens.toolkit import listing
from topiclens_plugins.corpus._columns import normalize_name
from topiclens_plugins.corpus.table import Table

TokenValues = tuple[list[str], dict[str | None, Any]]  # a text's tokens, and their values by label
_NUMERIC_COLUMNS = ("text", "position", "value")


def resolve_name(query: str, names: Iterable[str]) -> str:
    """Return the only one of `names` that equals `query` ignoring case and spacing, or `query`."""
    matches = [name for name in names if normalize_name(name) == normalize_name(query)]
    return matches[0] if len(matches) == 1 else query.strip()


def read_values(source: Any, model: LoadedModel) -> tuple[dict[int, TokenValues], bool]:
    """Return the values in `source` for `model`, by data row, and whether `source` names it."""
    words, columns = _read_table(source)
    blank_cells = [""] * len(words)
    model_cells = [cell.strip() for cell in columns.get("model", blank_cells)]
    label_cells = columns.get("label", blank_cells)
    label_by_cell = {cell: resolve_name(cell, model.labels) for cell in set(label_cells)}
    model_names = set(model_cells) - {""}
    if len(model_names) > 1 and model.name not in model_names:
        raise TopiclensError(
            f"The precomputed values are for {listing(sorted(model_names))}. Name the model to "
            "match: --model NAME=SPEC."
        )
    tokens: defaultdict[int, dict[int, str]] = defaultdict(dict)
    values: defaultdict[int, defaultdict[str, dict[int, float]]] = defaultdict(
        lambda: defaultdict(dict)
    )
    for index, word in enumerate(map(restored, words)):
        is_blank = not word.strip() and not columns["value"][index].strip()
        if is_blank or (len(model_names) > 1 and model_cells[index] != model.name):
            continue
        row, position, value = (
            _parse_number(columns[name][index], name, index) for name in _NUMERIC_COLUMNS
        )
        row, position = int(row), int(position)
        if values[row][label_by_cell[label_cells[index]]].setdefault(position, value) != value:
            raise TopiclensError(f"Text {row} has two precomputed values at position {position}.")
        if tokens[row].setdefault(position, word).strip() != word.strip():
            raise TopiclensError(f"Text {row} has two precomputed words at position {position}.")
    return {
        row: _sort_by_position(row, tokens[row], values[row]) for row in tokens
    }, model.name in model_names


def _read_table(source: Any) -> tuple[Sequence[str], dict[str, Sequence[str]]]:
    try:
        source_columns, _ = Table(source=source).open_columns("word")
        optional_names = [name for name in ("label", "model") if source_columns.has_column(name)]
        table = source_columns.build_corpus("word", [*_NUMERIC_COLUMNS, *optional_names])
    except TopiclensError as error:
        # The reader's messages suggest corpus options, which do not apply to this table.
        message, separator, _ = str(error).partition("--set corpus.")
        if separator:
            message = (
                f"{message.rpartition('. ')[0]}. Save it as Parquet, or UTF-8 CSV with a header."
            )
        raise TopiclensError(f"The precomputed values cannot be read. {message}") from error
    return table.texts, dict(table.columns)


def _parse_number(cell: str, column: str, row: int) -> float:
    try:
        number = float(cell)
    except ValueError:
        number = math.nan
    if number.is_integer() or (column == "value" and math.isfinite(number)):
        return number
    expected = "a finite number with a decimal point" if column == "value" else "an integer"
    actual = repr(cell) if cell.strip() else "NaN or an empty cell"
    raise TopiclensError(
        f"Data row {row} of the precomputed values has {actual} for `{column}`. "
        f"Expected {expected}."
    )


def _sort_by_position(
    row: int, words: dict[int, str], values: dict[str, dict[int, float]]
) -> TokenValues:
    positions = sorted(words)
    values_by_label: dict[str | None, Any] = {}
    for label, values_by_position in values.items():
        if missing_positions := [
            position for position in positions if position not in values_by_position
        ]:
            raise TopiclensError(
                f"Text {row} has no precomputed value for the label {label!r} at position "
                f"{missing_positions[0]}. Give every word a value for each of {listing(values)}."
            )
        values_by_label[label or None] = [values_by_position[position] for position in positions]
    return [words[position] for position in positions], values_by_label
