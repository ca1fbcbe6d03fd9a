"""The texts that each model was trained on."""

from collections.abc import Mapping
from functools import cache

import attrs

from topiclens import Corpus, TopiclensError, TrainingSource
from topiclens.toolkit import assign_group_names, normalize_label
from topiclens_plugins.truth.label_cells import EMPTY_LIST, parse_label_cell
from topiclens_plugins.truth.truth_checks import NO_LABEL

_DEFAULT_COLUMN = "label"


@attrs.frozen(eq=False)
class TrainingData:
    """`texts` and `labels` are by data row, without blank rows. `labels` may be empty.

    Each set of labels has one spelling in all the models' data.
    """

    texts: dict[int, str]
    labels: dict[int, str]


def read_training_data(sources: Mapping[str, TrainingSource]) -> dict[str, TrainingData]:
    """Read `sources`, by model name. Without `--truth-column`, labels are in any `label` column."""
    texts, cells = {}, {}
    for name, source in sources.items():
        try:
            corpus, rows = _read_source(source)
        except TopiclensError as error:
            raise TopiclensError(f"In the training data of {name!r}: {error}") from error
        texts[name] = {row: corpus.texts[row] for row in rows}
        cells[name] = _read_labels(corpus, source.truth_column or _DEFAULT_COLUMN, rows)
    all_cells = [cell for by_row in cells.values() for cell in by_row.values()]
    spellings = dict(
        zip(all_cells, assign_group_names(all_cells, _normalize_label_set), strict=True)
    )
    return {
        name: TrainingData(texts[name], {row: spellings[cell] for row, cell in cells[name].items()})
        for name in sources
    }


def _read_source(source: TrainingSource) -> tuple[Corpus, list[int]]:
    try:
        return source.read_corpus([source.truth_column or _DEFAULT_COLUMN])
    except TopiclensError:
        if source.truth_column:
            raise
    return source.read_corpus(())


def _read_labels(corpus: Corpus, column: str, rows: list[int]) -> dict[int, str]:
    """Return the labels of `rows` by name, with lists and flags joined by commas."""
    if column not in corpus.columns:
        return {}
    name_by_id = {str(i): name for i, name in enumerate(corpus.class_names.get(column, ()))}

    @cache
    def format_cell(cell: str) -> str:
        if not name_by_id and not cell.lstrip().startswith(("[", "{")):
            return cell
        names = (name_by_id.get(value, value) for value in parse_label_cell(cell).values)
        return ",".join(NO_LABEL if name == EMPTY_LIST else name for name in names)

    return {row: format_cell(corpus.columns[column][row]) for row in rows}


def _normalize_label_set(cell: str) -> str:
    return ",".join(sorted(map(normalize_label, parse_label_cell(cell).values)))
