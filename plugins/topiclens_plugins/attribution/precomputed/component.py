"""Word values that were computed outside topiclens."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import attrs
import numpy as np

from topiclens import (
    Diagnostics,
    Explanation,
    Floats,
    Item,
    LoadedModel,
    TopiclensError,
    Traits,
    word_key,
)
from topiclens.toolkit import listing
from topiclens_plugins.attribution.masking import MaskedScorer
from topiclens_plugins.attribution.precomputed.value_table import (
    TokenValues,
    read_values,
    resolve_name,
)


@attrs.frozen(kw_only=True)
class Precomputed:
    """Values from a `shap.Explanation`, or from a table with the columns of `attributions.parquet`.

    Its tokens are summed into words. The model still provides the labels, outputs and base values.
    """

    traits: ClassVar[Traits] = Traits(stored=False)

    source: Any = attrs.field(
        metadata={
            "help": "a table, an Explanation in data row order, or a dict of them by model name"
        }
    )
    _cache: dict[str, tuple[dict[int, TokenValues], bool]] = attrs.field(
        init=False, factory=dict, repr=False, eq=False
    )

    def check(self, model: LoadedModel) -> None:
        self._load_values(model)

    def attribute(
        self, model: LoadedModel, items: Sequence[Item]
    ) -> Iterator[tuple[int, Explanation]]:
        values_by_row = self._load_values(model)
        bases, outputs = MaskedScorer(model).score_base_and_output(items)
        for index, (item, base, output) in enumerate(zip(items, bases, outputs, strict=True)):
            if item.row not in values_by_row:
                raise TopiclensError(
                    f"There are no precomputed values for data row {item.row}. Pass only the texts "
                    "that have values, or the --limit and --seed of the run that made them."
                )
            tokens, values_by_label = values_by_row[item.row]
            token_values = _stack_label_columns(values_by_label, model, output)
            offsets = _align_tokens(tokens, item)
            word_values = item.text.sum_tokens(
                np.reshape(offsets, (-1, 2)), token_values[: len(offsets)]
            )
            yield index, Explanation(word_values, base, output)

    def notes(self, explained: Mapping[LoadedModel, Diagnostics]) -> list[str]:
        if len(explained) > 1 and not all(self._cache[model.name][1] for model in explained):
            raise TopiclensError(
                "The precomputed values do not specify which model they are for. Add a `model` "
                "column, or pass a dict by model name."
            )
        return ["Word values were computed elsewhere."]

    def _load_values(self, model: LoadedModel) -> dict[int, TokenValues]:
        if model.name not in self._cache:
            is_named = isinstance(self.source, dict) and model.name in self.source
            source = self.source[model.name] if is_named else self.source
            if hasattr(source, "base_values"):
                self._cache[model.name] = _convert_shap_explanation(source, model), is_named
            else:
                values_by_row, has_model_name = read_values(source, model)
                self._cache[model.name] = values_by_row, is_named or has_model_name
        return self._cache[model.name][0]


def _convert_shap_explanation(explanation: Any, model: LoadedModel) -> dict[int, TokenValues]:
    output_names = explanation.output_names
    values_by_row: dict[int, TokenValues] = {}
    for row, (tokens, values) in enumerate(zip(explanation.data, explanation.values, strict=True)):
        columns = np.reshape(values, (len(tokens), -1)).T
        if not np.isfinite(columns).all():
            raise TopiclensError(f"The precomputed values for data row {row} are not all finite.")
        labels: Sequence[str | None]
        if output_names is not None:
            labels = [resolve_name(str(name), model.labels) for name in np.ravel(output_names)]
        else:
            labels = model.labels if len(columns) == len(model.labels) else [None]
        values_by_row[row] = list(tokens), dict(zip(labels, columns, strict=True))
    return values_by_row


def _stack_label_columns(
    values_by_label: dict[str | None, Any], model: LoadedModel, output: Floats
) -> Floats:
    """Return `values_by_label` as (tokens, labels), in the label order of `model`.

    If `output` is two probabilities, a missing label's values are the negation of the other's.
    """
    columns = (
        {model.labels[0]: values_by_label[None]}
        if None in values_by_label and len(output) == 1
        else values_by_label
    )
    missing_labels = [label for label in model.labels if label not in columns]
    if len(missing_labels) == 1 and len(output) == 2 and np.isclose(output.sum(), 1):
        (present_label,) = set(model.labels) - set(missing_labels)
        columns = {
            present_label: columns[present_label],
            missing_labels[0]: np.negative(columns[present_label]),
        }
    elif missing_labels:
        raise TopiclensError(
            f"The precomputed values lack {listing(missing_labels)} of the model {model.name!r}. "
            "Specify each of its labels by name."
        )
    return np.array([columns[label] for label in model.labels], np.float64).T


def _align_tokens(tokens: list[str], item: Item) -> list[tuple[int, int]]:
    """Return the character spans of `tokens` in `item`, omitting those after a truncation."""
    string, cursor, previous_token = item.text.string, 0, ""
    offsets: list[tuple[int, int]] = []
    for token in map(str.strip, tokens):
        while string[cursor : cursor + 1].isspace():
            cursor += 1
        if token and word_key(string[cursor : cursor + len(token)]) == word_key(token):
            offsets.append((cursor, cursor + len(token)))
            cursor, previous_token = cursor + len(token), token
        elif previous_token.endswith(token):
            # A special token, or shap's duplicate of a character that spans several tokens.
            offsets.append(offsets[-1] if token else (0, 0))
        elif word_key(token).startswith(word_key(string[cursor:])):
            return offsets
        else:
            raise _build_mismatch_error(item, repr(token), cursor)
    if string[cursor:].strip():
        raise _build_mismatch_error(item, "nothing", cursor)
    return offsets


def _build_mismatch_error(item: Item, actual: str, cursor: int) -> TopiclensError:
    return TopiclensError(
        f"The precomputed values for data row {item.row} have {actual} where the text has "
        f"{item.text.string[cursor : cursor + 20]!r}. Provide a value for every word of the "
        "same texts, in the same order."
    )
