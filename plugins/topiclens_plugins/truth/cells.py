"""Parses the column of true labels."""

from collections.abc import Iterator, Mapping, Sequence

import attrs
import numpy as np

from topiclens import LoadedModel, Masks, TopiclensError, Truth, TruthColumn, TruthRequest
from topiclens.toolkit import counted, listing, normalize_label
from topiclens_plugins.truth import truth_checks
from topiclens_plugins.truth.label_cells import EMPTY_LIST, FLAGS, LabelCell, parse_label_cell
from topiclens_plugins.truth.truth_checks import NO_LABEL


@attrs.frozen(kw_only=True)
class Cells:
    """Reads label names or ids, lists of them, flags, or the numbers of a regression."""

    def read_truth(self, request: TruthRequest) -> TruthColumn:
        if "regression" in request.problems:
            return _read_numbers(request.corpus.columns[request.column], request.renames)
        return _read_labels(request)


def _read_labels(request: TruthRequest) -> TruthColumn:
    """Read the column of `request`, whose cells name its labels or those of its models."""
    corpus, column, models = request.corpus, request.column, request.models
    single_label_models = [
        model
        for model, problem in zip(models, request.problems, strict=True)
        if problem == "single-label" and len(model.labels) > 1
    ]
    masks = _map_names_to_masks(request)
    renames = _parse_renames(request.renames, masks)
    cells, known_values = corpus.columns[column], masks.keys() | renames.keys()
    parsed = {cell: _parse_cell(cell, known_values) for cell in dict.fromkeys(cells)}
    truth_checks.check_flags(parsed, cells)
    parsed = _resolve_class_ids(parsed, corpus.class_names.get(column, ()), known_values)
    parsed = _resolve_flag_column(parsed, column, renames, masks, models)
    values = {value for cell in parsed.values() for value in cell.values}
    model_labels = list(map(normalize_label, models[0].labels))
    truth_checks.check_is_labelled(values, known_values)
    truth_checks.check_are_names([cell.values for cell in parsed.values()])
    truth_checks.check_numbering(values, renames, model_labels)
    truth_checks.check_renames_are_distinct(values, renames, masks)

    flagged = {renames.get(name, name) for cell in parsed.values() for name in cell.flagged_labels}
    has_lists = any(len(cell.values) > 1 for cell in parsed.values())
    # Annotation tools export an unannotated text with an empty list.
    has_one_label = len(single_label_models) == len(models) and not has_lists
    is_unannotated = has_one_label and (not flagged or flagged.issuperset(model_labels))
    targets = {EMPTY_LIST: "" if is_unannotated else NO_LABEL} | renames
    names = {cell: [targets.get(value, value) for value in parsed[cell].values] for cell in parsed}
    label_masks = {
        cell: np.any([masks[name] for name in cell_names], axis=0)
        for cell, cell_names in names.items()
        if cell_names and all(name in masks for name in cell_names)
    }
    unmatched = {
        row: [name for name in names[cell] if name not in masks]
        for row, cell in enumerate(cells)
        if cell not in label_masks and names[cell] and "" not in names[cell]
    }
    labelled = [parsed[cell] for cell in cells if cell in label_masks]
    missing_labels = _find_missing_labels(list(label_masks.values()), request.labels)
    filled_count = len(labelled) + len(unmatched)
    truth_checks.check_unmatched_values(unmatched, filled_count, request.labels, missing_labels)
    unmatched_cells = {row: normalize_label(cells[row]) for row in unmatched}
    truth_checks.check_no_partial_cell(unmatched_cells, masks.keys() - {NO_LABEL})
    if not labelled:
        raise TopiclensError(
            "No cell of the truth column has a label. Check it, and --truth-label."
        )
    truth_checks.check_is_not_constant([frozenset(cell.values) for cell in labelled], renames)

    no_labels = np.zeros(len(request.labels), bool)
    truth = Truth(
        np.array([label_masks.get(cell, no_labels) for cell in cells]),
        np.array([cell in label_masks for cell in cells]),
    )
    covered = [masks[name] for name in flagged if name in masks] or [~no_labels]
    notes = _write_notes(list(unmatched), labelled, single_label_models if has_lists else ())
    return TruthColumn(truth, np.any(covered, axis=0), tuple(notes))


def _parse_cell(cell: str, known_values: set[str]) -> LabelCell:
    parsed = parse_label_cell(cell, known_values)
    values = tuple(map(normalize_label, parsed.values))
    flagged_labels = tuple(map(normalize_label, parsed.flagged_labels))
    return LabelCell(values, flagged_labels, parsed.invalid_label)


def _resolve_class_ids(
    parsed: dict[str, LabelCell], class_names: Sequence[str], known_values: set[str]
) -> dict[str, LabelCell]:
    """Replace a dataset's ids by its `class_names`, unless only the ids match the labels."""
    if not class_names:
        return parsed
    name_by_id = {str(index): normalize_label(name) for index, name in enumerate(class_names)}
    ids = {value for cell in parsed.values() for value in cell.values} & name_by_id.keys()
    if ids & known_values and not known_values >= set(map(name_by_id.__getitem__, ids)):
        name_by_id = {}
    return {
        text: LabelCell(tuple(name_by_id.get(key, key) for key in cell.values if key != "-1"))
        for text, cell in parsed.items()
    }


def _resolve_flag_column(
    parsed: dict[str, LabelCell],
    column: str,
    renames: Mapping[str, str],
    masks: Mapping[str, Masks],
    models: Sequence[LoadedModel],
) -> dict[str, LabelCell]:
    """Parse 0 and 1 as flags of the label named like `column`, or of a single unnamed label."""
    label = normalize_label(column)
    model_labels = {normalize_label(name) for model in models for name in model.labels}
    if len(model_labels) == 1 and model_labels <= FLAGS.keys():
        (label,) = model_labels
    elif label == NO_LABEL or label not in masks or not model_labels.isdisjoint(FLAGS):
        return parsed
    cell_by_flag = {
        flag: LabelCell((label if is_set else EMPTY_LIST,), (label,))
        for flag, is_set in FLAGS.items()
    }
    has_other_meaning = any(
        renames[flag] != (label if FLAGS[flag] else NO_LABEL) for flag in renames.keys() & FLAGS
    )
    # A single label named 0 would itself be renamed by --truth-label 0=none.
    if has_other_meaning or label in renames:
        return parsed
    return {
        text: cell_by_flag.get(cell.values[0], cell) if len(cell.values) == 1 else cell
        for text, cell in parsed.items()
    }


def _write_notes(
    unmatched_rows: Sequence[int],
    labelled_cells: Sequence[LabelCell],
    single_label_models: Sequence[LoadedModel],
) -> Iterator[str]:
    if unmatched_rows:
        yield (
            f"The truth names no label in {counted(len(unmatched_rows), 'data row')}, first in row "
            f"{unmatched_rows[0]}."
        )
    count = sum(len(cell.values) > 1 or EMPTY_LIST in cell.values for cell in labelled_cells)
    for model in single_label_models:
        yield (
            f"{count:,} of {counted(len(labelled_cells), 'truth cell')} have several labels or "
            f"none, but {model.name} is read as predicting exactly one. If it is multi-label, add "
            f"--set {model.name}.problem=multi-label."
        )


def _map_names_to_masks(request: TruthRequest) -> dict[str, Masks]:
    """Return, for each normalized label of the models, its mask over `request.labels`."""
    masks = {NO_LABEL: np.zeros(len(request.labels), bool)}
    for model, label_map in zip(request.models, request.label_maps, strict=True):
        masks |= zip(map(normalize_label, model.labels), label_map > 0, strict=True)
    explained = np.eye(len(request.labels), dtype=bool)
    return masks | dict(zip(map(normalize_label, request.labels), explained, strict=True))


def _parse_renames(specs: Sequence[str], masks: Mapping[str, Masks] | None) -> dict[str, str]:
    """Return each value's label in `specs`, or "" if excluded. The keys of `masks` are valid."""
    renames = {}
    for spec in specs:
        value, _, label = map(normalize_label, spec.rpartition("="))
        if not value or (masks and label not in ("", value) and label not in masks):
            labels = f" The labels are {listing(masks)}." if masks else ""
            raise TopiclensError(f"--truth-label takes VALUE=LABEL, not {spec!r}.{labels}")
        renames[value] = NO_LABEL if label == EMPTY_LIST else label
    return renames


def _find_missing_labels(label_masks: list[Masks], names: Sequence[str]) -> list[str]:
    """Return the `names` that no text has. With one label, texts without it must occur too."""
    if len(names) == 1 and all(mask[0] for mask in label_masks):
        return [NO_LABEL]
    return [name for i, name in enumerate(names) if not any(mask[i] for mask in label_masks)]


def _read_numbers(cells: Sequence[str], rename_specs: Sequence[str]) -> TruthColumn:
    """Parse `cells` as regression targets, after the `--truth-label` specs in `rename_specs`."""
    renames, numbers = _parse_renames(rename_specs, None), np.full(len(cells), np.nan)
    values = list(map(normalize_label, cells))
    for row, value in enumerate(values):
        try:
            numbers[row] = float(renames.get(value, value) or "nan")
        except ValueError:
            raise TopiclensError(
                f"The models predict a number, but the truth in data row {row} is not one. Give "
                "numbers with a decimal point. If their score is a label's probability, name it: "
                "--set model.labels=NAME --set model.problem=single-label."
            ) from None
    is_known = np.isfinite(numbers)
    known_values = [frozenset([values[row]]) for row in np.flatnonzero(is_known)]
    truth_checks.check_is_not_constant(known_values, renames)
    return TruthColumn(Truth(np.zeros((len(cells), 1), bool), is_known, numbers), np.ones(1, bool))
