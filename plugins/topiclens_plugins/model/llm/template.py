"""A prompt template with placeholders for the text."""

import re
from collections.abc import Sequence

from topiclens import Text, TopiclensError

TEMPLATE_HELP = (
    "the prompt, with {text}, and optionally {labels}; {pair} is the second text of a pair"
)
_MIN_LABEL_MASS = 0.01
_PLACEHOLDER_PATTERN = re.compile(r"\{(text|pair|labels)\}")
_DEFAULT_TEMPLATE = (
    "Classify this text as one of: {labels}. Answer with the label alone.\n\nText: {text}\n\nLabel:"
)


class Template:
    """Substitutes `{text}`, `{pair}` and `{labels}`. Other braces, and those in a text, are
    literal.
    """

    def __init__(self, template: str | None, labels: Sequence[str]) -> None:
        self.template, self._labels = template or _DEFAULT_TEMPLATE, ", ".join(labels)
        if len(labels) < 2:
            raise TopiclensError("A prompt needs two labels or more: --set model.labels=A,B.")
        if "{text}" not in self.template:
            raise TopiclensError(f"The template {self.template[:60]!r} has no {{text}}.")

    def render_prompt(self, text: str) -> str:
        first, *second = Text.split_fields(text)
        values = {"text": first, "pair": "".join(second), "labels": self._labels}
        return _PLACEHOLDER_PATTERN.sub(lambda match: values[match[1]], self.template)

    def check_placeholders(self, texts: Sequence[str]) -> None:
        """Raise unless the template has `{pair}` exactly when `texts` contain pairs."""
        if any(len(Text.split_fields(text)) > 1 for text in texts) != ("{pair}" in self.template):
            raise TopiclensError(
                "A template has {pair} if the run has a --pair-column, and only then."
            )


def build_mass_note(mass: float, top_answer: str) -> str:
    """Return the note on the labels' probability `mass`. Raise if it is under `_MIN_LABEL_MASS`."""
    if mass < _MIN_LABEL_MASS:
        raise TopiclensError(
            f"The prompt leaves only {mass:.2%} of the probability on the labels, so their scores "
            f"would be noise. The model's top answer is {top_answer!r}. Spell the labels as it "
            "does, or end the template so that a label comes next."
        )
    return f"puts {mass:.0%} of its probability on the labels. Scores are shares of that."
