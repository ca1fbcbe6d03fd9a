"""Explanations of one text: by topic for one model, or by word for several models."""

import html

import attrs

from topiclens.common.escaping import printable
from topiclens.interfaces.scored import Scored
from topiclens.interfaces.values import Floats, Reading

_MAX_TOPICS = 8
_SECOND_TEXT_MARKER = "(second text)"
_POSITIVE_RGB, _NEGATIVE_RGB, _MAX_OPACITY = "0 158 135", "232 135 20", 0.62


@attrs.frozen(eq=False, repr=False)
class LocalExplanation:
    """One text's explanation by topic (TopEx Eq. 5-6): `base + sum(topics) + remainder == output`.

    `remainder` is rounding error if the attribution is additive.
    """

    topics: dict[str, float]
    words: list[tuple[str, float]]
    base: float
    output: float
    remainder: float
    model: str = ""
    label: str = ""

    def __repr__(self) -> str:
        parts = list(self.topics.items())
        if omitted := parts[_MAX_TOPICS:]:
            parts[_MAX_TOPICS:] = [("all further topics", sum(value for _, value in omitted))]
        if abs(self.remainder) >= 5e-5:
            parts.append(("remainder, which the method gives to no word", self.remainder))
        lines = [
            f"{self.model} gives {self.label} a score of {self.output:.4f}:",
            f"  {self.base: .4f}  with no words",
            *(f"  {value:+.4f}  {name}" for name, value in parts),
        ]
        return "\n".join(map(printable, lines))


@attrs.frozen(eq=False, repr=False)
class SideBySide:
    """One text's `words` and, by model name, the `predictions` and the word `values` for `label`.

    In a pair, `first_words` counts the first text's. It prints as a table, in colour in a notebook.
    """

    row: int
    truth: str
    label: str
    words: list[str]
    predictions: dict[str, str]
    values: dict[str, Floats]
    first_words: int | None = None

    @classmethod
    def from_reading(cls, reading: Reading, scored: Scored, label: int | None) -> SideBySide:
        (index,) = scored.places((reading.row,))
        text, names = reading.text, [model.name for model in scored.models]
        if label is None:
            label = scored.telling_label(index, range(len(names)), reading.values.shape[2])
        return cls(
            row=reading.row,
            truth=scored.true(index),
            label=scored.labels[label],
            words=text.words,
            predictions={name: scored.said_with_score(i, index) for i, name in enumerate(names)},
            values=dict(zip(names, reading.values[:, :, label], strict=True)),
            first_words=int((text.word_fields == 0).sum()) if text.is_pair else None,
        )

    @property
    def _title(self) -> str:
        truth = f", truly {self.truth}" if self.truth else ""
        return f"Row {self.row}{truth}. What each word adds to the score of {self.label}:"

    def __repr__(self) -> str:
        columns = [
            [printable(name), printable(self.predictions[name]), *(f"{x:+.3f}" for x in values)]
            for name, values in self.values.items()
        ]
        padded = [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
        rows = zip(*padded, ["", "(prediction)", *map(printable, self.words)], strict=True)
        lines = ["  ".join(row).rstrip() for row in rows]
        lines[2:] = self._insert_separator(lines[2:], _SECOND_TEXT_MARKER)
        return "\n".join([printable(self._title), *lines])

    def _insert_separator(self, pieces: list[str], separator: str) -> list[str]:
        """Return `pieces`, one for each word, with `separator` between the two texts of a pair."""
        index = self.first_words
        return pieces if index is None else [*pieces[:index], separator, *pieces[index:]]

    def _repr_html_(self) -> str:
        max_value = max(abs(values).max(initial=0) for values in self.values.values()) or 1

        def render_word(token: str, value: float) -> str:
            colour = _NEGATIVE_RGB if value < 0 else _POSITIVE_RGB
            style = f"background:rgb({colour} / {_MAX_OPACITY * abs(value) / max_value:.2f})"
            return f'<span style="{style}" title="{value:+.3f}">{html.escape(token)}</span>'

        def render_text(values: Floats) -> str:
            spans = list(map(render_word, self.words, values, strict=True))
            return " ".join(self._insert_separator(spans, f"<br>{_SECOND_TEXT_MARKER}"))

        rows = (
            f"<tr><th>{html.escape(name)}</th><td>{html.escape(self.predictions[name])}</td>"
            f'<td dir="auto" style="text-align:start">{render_text(values)}</td></tr>'
            for name, values in self.values.items()
        )
        return (
            f'<table class="tex2jax_ignore mathjax_ignore"><caption>{html.escape(self._title)} '
            f"green adds, and orange takes away.</caption>{''.join(rows)}</table>"
        )
