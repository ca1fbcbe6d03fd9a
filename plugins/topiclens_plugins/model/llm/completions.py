"""Parsing a label and its probability from a chat completion."""

import math
import re
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from topiclens import Floats

_LEADING_PUNCTUATION = re.compile(r"^[\s\"'`*“‘\[(:]+")
# Reasoning that the server leaves in the content, and an echo of the default template's cue.
_PREAMBLE = re.compile(r"(?:.*</think>|\s*<think>.*)?\s*(?:\W*label\W*?:\s*)?", re.I | re.DOTALL)


def extract_answer(content: str) -> str:
    """Return `content` without its reasoning, and without an opening `Label:`."""
    return _PREAMBLE.sub("", content, count=1).strip()


def match_label(answer: str, labels: Sequence[str]) -> int | None:
    """Return the index of the longest of `labels` that `answer` begins with, in any letter case."""
    matches = [
        index
        for index, label in enumerate(labels)
        if re.match(rf"{re.escape(_normalize_text(label))}(?![^\W_])", _normalize_text(answer))
    ]
    return max(matches, key=lambda index: len(labels[index]), default=None)


def compute_probabilities(
    steps: Sequence[Any], answer: str, labels: Sequence[str]
) -> Floats | None:
    """Return the probabilities of `labels`, or None if the tokens of `steps` do not spell `answer`.

    A server lists top tokens only along the generated sequence. An alternative token counts for a
    label if that is its only completion. The generated tokens count only if `answer` is a label.
    """
    if (start := _find_answer(steps, answer)) is None:
        return None
    probabilities, prefix, prefix_probability = np.zeros(len(labels)), b"", 1.0
    answer_label = match_label(answer, labels)
    for step in steps[start:]:
        generated_bytes = _get_bytes(step)
        for alternative in step.top_logprobs or ():
            token_bytes = _get_bytes(alternative)
            label = _resolve_label(prefix + token_bytes, labels)
            if token_bytes != generated_bytes and label is not None:
                probabilities[label] += prefix_probability * math.exp(alternative.logprob)
        prefix += generated_bytes
        prefix_probability *= math.exp(step.logprob)
        if set(_find_completions(prefix, labels)) <= {answer_label}:
            break
    if answer_label is not None:
        probabilities[answer_label] += prefix_probability
    return probabilities


def _find_answer(steps: Sequence[Any], answer: str) -> int | None:
    """Return the index of the step that begins `answer`. Reasoning tokens may come before it."""
    tokens = list(map(_get_bytes, steps))
    generated, offsets = b"".join(tokens), list(accumulate(map(len, tokens), initial=0))
    for index, token in reversed(list(enumerate(tokens))):
        start = offsets[index] + len(token) - len(token.lstrip())
        if token.strip() and answer and generated.startswith(answer.encode(), start):
            return index
    return None


def _get_bytes(token: Any) -> bytes:
    """Return `token.bytes` if set: unlike `token.token`, it is exact for a partial character."""
    return bytes(token.bytes) if token.bytes else str(token.token).encode()


def _resolve_label(prefix: bytes, labels: Sequence[str]) -> int | None:
    """Return the label that `prefix` spells, else the only one that it can be completed to."""
    if (label := match_label(prefix.decode(errors="replace"), labels)) is not None:
        return label
    completions = _find_completions(prefix, labels)
    return completions[0] if len(completions) == 1 else None


def _find_completions(prefix: bytes, labels: Sequence[str]) -> list[int]:
    """Return the indices of the `labels` that start with `prefix`, which may end mid-character."""
    start = _normalize_text(prefix.decode(errors="surrogateescape")).encode(
        errors="surrogateescape"
    )
    return [
        index
        for index, label in enumerate(labels)
        if _normalize_text(label).encode().startswith(start)
    ]


def _normalize_text(text: str) -> str:
    return _LEADING_PUNCTUATION.sub("", text).casefold()
