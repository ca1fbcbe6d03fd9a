"""Checks that reject a truth column that does not match the labels.

`values` are normalized cell values, and `renames` maps one to its label from `--truth-label`. A
message quotes a text cell only if several rows contain it, since a rare one may be private.
"""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from topiclens import TopiclensError
from topiclens.toolkit import listing
from topiclens_plugins.truth.label_cells import FLAGS, LabelCell

NO_LABEL = "none"
_INTEGER = re.compile(r"-?[0-9]{1,9}")
_MAX_UNMATCHED_FRACTION = 0.2
_MIN_REPEATS = 3
_RENAME_HELP = f"VALUE={NO_LABEL} means none of the labels, and VALUE= excludes such texts."
_REGRESSION_HELP = " If the score predicts a number, add --set model.problem=regression."


def check_flags(parsed: Mapping[str, LabelCell], cells: Sequence[str]) -> None:
    """Raise if one of `cells`, which are the keys of `parsed`, has a flag that is not 0 or 1."""
    for cell, label_cell in parsed.items():
        if label_cell.invalid_label is not None:
            raise TopiclensError(
                f"In data row {cells.index(cell)}, the truth for {label_cell.invalid_label[:60]!r} "
                "is not 0 or 1. Give every label a flag, or leave all of the row's flags blank."
            )


def check_is_labelled(values: Collection[str], known_values: Collection[str]) -> None:
    """Raise if `values` is empty, or only -1 as in the test splits of Hugging Face datasets."""
    if all(value == "-1" and value not in known_values for value in values):
        raise TopiclensError(
            "Every cell of the truth column is blank or -1, so this split is unlabelled. Use a "
            "split that has labels, or omit --truth-column."
        )


def check_are_names(value_lists: Collection[Sequence[str]]) -> None:
    """Raise if `value_lists` are one-hot rows or votes, which would read as the labels 0 and 1."""
    filled = list(filter(None, value_lists))
    are_flags = all(len(values) > 1 and FLAGS.keys() >= set(values) for values in filled)
    if are_flags or any(len(set(values)) < len(values) for values in filled):
        raise TopiclensError(
            "The lists in the truth column are flags, scores or votes, not labels. Let each list "
            "name the labels that apply, once each. Or give each label a column of 0 and 1 under "
            "its name, as in --truth-column food,price."
        )


def check_numbering(values: set[str], renames: Mapping[str, str], labels: Sequence[str]) -> None:
    """Raise if `values` and `labels` are numbered differently, as stars 1-5 and labels 0-4 are."""
    if len(labels) < 2 or not all(map(_INTEGER.fullmatch, labels)):
        return
    numbers = {value for value in values if _INTEGER.fullmatch(value) and renames.get(value) != ""}
    if numbers <= set(labels) or numbers >= set(labels) or numbers <= renames.keys():
        return
    actual, expected = sorted(numbers, key=int), sorted(labels, key=int)
    is_shifted = len(actual) == len(expected)
    pairs = zip(actual, expected, strict=True) if is_shifted else [("VALUE", "LABEL")]
    flags = " ".join(f"--truth-label {value}={label}" for value, label in pairs)
    raise TopiclensError(
        f"The truth column has the numbers {listing(actual)}, but the labels are numbered "
        f"{listing(expected)}. Give the label of every number, as in {flags}. To exclude the "
        "texts with an unmatched one, add --truth-label VALUE= with no label."
    )


def check_renames_are_distinct(
    values: set[str], renames: Mapping[str, str], label_names: Collection[str]
) -> None:
    named = values.intersection(label_names)
    renamed = {renames.get(value, value) for value in values}.intersection(label_names)
    if len(named) > 1 and len(renamed) == 1 and all(renames.get(value) != "" for value in named):
        raise TopiclensError(
            f"{listing(sorted(named))} are labels already, and --truth-label would give every text "
            f"the label {listing(renamed)}. Omit the option, or map each of them."
        )


def check_unmatched_values(
    unmatched: Mapping[int, Sequence[str]],
    filled_count: int,
    labels: Sequence[str],
    missing_labels: Sequence[str],
) -> None:
    """Raise unless the values that match no label are sporadic, and so bias no comparison.

    `unmatched` has them by data row, of `filled_count` non-blank rows. No row has `missing_labels`.
    """
    counts = Counter(value for values in unmatched.values() for value in values)
    advice = _RENAME_HELP + (_REGRESSION_HELP if len(labels) == 1 else "")
    if repeated := [value for value, count in counts.most_common() if count >= _MIN_REPEATS]:
        target = missing_labels[0] if len(repeated) == len(missing_labels) == 1 else "LABEL"
        quoted = listing((value[:60] for value in repeated), 8)
        example = shlex.quote(f"{repeated[0][:60]}={target}")
        raise TopiclensError(
            f"The truth column has {quoted}, but the labels are {listing(labels)}. Map the values "
            f"to labels, as in --truth-label {example}. {advice}"
        )
    if len(unmatched) > _MAX_UNMATCHED_FRACTION * filled_count:
        raise TopiclensError(
            f"{len(unmatched):,} of {filled_count:,} truth cells name no label, the first in "
            f"data row {min(unmatched)}. The labels are {listing(labels)}. Map the values "
            f"with --truth-label VALUE=LABEL. {advice}"
        )


def check_no_partial_cell(unmatched_cells: Mapping[int, str], labels: Collection[str]) -> None:
    """Raise if one of `unmatched_cells` contains one of `labels`: it probably lists several."""
    pattern = re.compile(rf"(?<![^\W_])({'|'.join(map(re.escape, labels))})(?![^\W_])")
    for row, cell in unmatched_cells.items():
        if not _INTEGER.fullmatch(cell) and (match := pattern.search(cell)):
            raise TopiclensError(
                f"The truth in data row {row} contains the label {match[1]!r}, and more that "
                "cannot be read. Separate its labels by commas, or blank the cell."
            )


def check_is_not_constant(value_sets: Sequence[frozenset[str]], renames: Mapping[str, str]) -> None:
    """Raise if all `value_sets` are equal, unless `renames` confirms the value.

    Such a column is usually the question that annotators were asked, not their answer.
    """
    if len(value_sets) >= _MIN_REPEATS and len(set(value_sets)) == 1:
        values = sorted(value_sets[0])
        if renames.keys().isdisjoint(values):
            confirmation = shlex.quote(f"{values[0]}={values[0]}")
            raise TopiclensError(
                f"All {len(value_sets):,} labelled cells of the truth column are "
                f"{listing(values)}, so a model that always predicts it would score 100%. Check "
                f"--truth-column. If it is right, confirm it with --truth-label {confirmation}."
            )
