"""The payload of texts and their word values, within a byte limit."""

import json
from functools import cached_property
from typing import Any

import numpy as np

from topiclens import Floats, Ints, Layout, Reading, Result, Text, printable

_MAX_TOPICS_PER_TEXT = 4
_MAX_TEXT_LENGTH = 2000  # of a text with no word values


def round_values(values: Any) -> list[float]:
    """Round `values` to four significant digits."""
    return [float(f"{value:.4g}") for value in values]


def count_json_bytes(data: object) -> int:
    """Return the size of `data` in the page, where each of `<>&'` is escaped as six bytes."""
    serialized = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    return len(serialized.encode(errors="backslashreplace")) + 5 * sum(
        map(serialized.count, "<>&'")
    )


class TextPayload:
    """`texts` is keyed by data row, and `values` by "row label model".

    An entry's keys are short because they count towards the byte limit. `pred` has each model's
    prediction, `trunc` whether the text is truncated, `topic` each word's primary topic, and
    `second` the index of the first word of a text pair's second field.
    """

    def __init__(self, result: Result) -> None:
        self._result = result
        self.texts: dict[int, dict[str, Any]] = {}
        self.values: dict[str, dict[str, Any]] = {}
        self.byte_count = 0
        self._sample_indices = {row: index for index, row in enumerate(result.rows.tolist())}
        rows = result.scored.rows.tolist() if result.scored else []
        self._scored_indices = {row: index for index, row in enumerate(rows)}

    def add_text(self, row: int, label: int, models: list[int], max_bytes: int) -> bool:
        """Add the text of `row`, with the word values of `models` for `label`.

        Return False if something is missing and the payload already exceeds `max_bytes`.
        """
        reading = self._result.reading(row)
        keys = {f"{row} {label} {model}": model for model in models if reading}
        if row in self.texts and keys.keys() <= self.values.keys():
            return True
        if self.byte_count > max_bytes:
            return False
        if row not in self.texts:
            self.texts[row] = self._serialize_metadata(row) | self._serialize_words(row, reading)
            self.byte_count += count_json_bytes(self.texts[row])
        for key, model in keys.items():
            if reading and key not in self.values:
                self.values[key] = self._serialize_values(reading, label, model)
                self.byte_count += count_json_bytes(self.values[key])
        return True

    def _serialize_metadata(self, row: int) -> dict[str, Any]:
        result, sample_index = self._result, self._sample_indices.get(row)
        name = f"Row {row}" + (
            f", {result.ids[sample_index]}" if result.ids and sample_index is not None else ""
        )
        if result.scored and (scored_index := self._scored_indices.get(row)) is not None:
            truth = result.scored.true(scored_index)
            predictions = [
                result.scored.said_with_score(model, scored_index)
                for model in range(len(result.models))
            ]
        else:  # a result written by release 0.1.0 has no `scored`
            is_labelled = result.truth and result.truth.known[sample_index]
            truth = (
                self._format_labels(result.truth.labels[sample_index])
                if result.truth and is_labelled
                else ""
            )
            label_masks = (model.predicted for model in result.models)
            predictions = [
                "" if mask is None else self._format_labels(mask[sample_index])
                for mask in label_masks
            ]
        return {
            "name": printable(name),
            "truth": printable(truth),
            "pred": list(map(printable, predictions)),
        }

    def _format_labels(self, label_mask: Any) -> str:
        return ", ".join(np.array(self._result.labels)[label_mask]) or "no label"

    def _serialize_words(self, row: int, reading: Reading | None) -> dict[str, Any]:
        result = self._result
        if reading is None:
            assert result.scored is not None
            string = result.scored.strings[self._scored_indices[row]]
            lines = string[:_MAX_TEXT_LENGTH].splitlines()
            return {
                "plain": "\n".join(map(printable, lines)),
                "trunc": bool(string[_MAX_TEXT_LENGTH:]),
            }
        text = reading.text
        entry: dict[str, Any] = {
            "words": [
                " ".join(Text.split_fields(separator)) + printable(word)
                for separator, word in zip(text.gaps, text.words, strict=True)
            ]
        }
        if text.is_pair:
            entry["second"] = int((text.word_fields == 0).sum())
        if result.scored and row in self._scored_indices:
            entry["trunc"] = len(result.scored.strings[self._scored_indices[row]]) > len(
                text.string
            )
        if row in self._sample_indices:
            positions = result.positions(self._sample_indices[row])
            entry["ids"] = result.tokens.ids[positions].tolist()
            entry["topic"] = self._primary_topics[result.topics.terms[positions]].tolist()
        return entry

    @cached_property
    def _primary_topics(self) -> Ints:
        """Each term's primary topic, shape (terms,)."""
        return np.ravel(self._result.topics.weights.argmax(axis=1))

    @cached_property
    def _memberships(self) -> Any:
        return Layout(0, 0, self._result.topics.weights).matrix

    @cached_property
    def _mean_magnitudes(self) -> Floats:
        """The mean absolute word value, shape (models, labels)."""
        return np.array([abs(model.values).mean(axis=0) for model in self._result.models])

    def _serialize_values(self, reading: Reading, label: int, model: int) -> dict[str, Any]:
        """Return the word values of `reading` for `label` and `model`, as percent of the largest.

        `peak` is proportional to that largest value over the model's mean absolute value.
        """
        values = reading.values[model, :, label]
        scale = float(abs(values).max(initial=0)) / 100 or 1
        scale, peak = round_values([scale, scale / (self._mean_magnitudes[model, label] or 1)])
        entry = {
            "values": np.rint(values / scale).astype(int).tolist(),
            "scale": scale,
            "peak": peak,
        }
        if (index := self._sample_indices.get(reading.row)) is None:
            return entry
        return entry | self._sum_by_topic(index, values, label, model)

    def _sum_by_topic(self, index: int, values: Floats, label: int, model: int) -> dict[str, Any]:
        result, model_result = self._result, self._result.models[model]
        sums = values @ self._memberships[result.topics.terms[result.positions(index)]]
        largest = np.argsort(-abs(sums))[:_MAX_TOPICS_PER_TEXT]
        top_topics = largest[abs(sums[largest]) > abs(sums).max() / 50]
        base, output = model_result.base[index, label], model_result.output[index, label]
        remainder = 0 if result.traits.additive else output - base - values.sum()
        return {
            "topics": top_topics.tolist(),
            "sums": round_values(sums[top_topics]),
            "scalars": round_values([base, output, sums.sum() - sums[top_topics].sum(), remainder]),
        }
