"""Formatting of counts and lists in sentences."""

from collections.abc import Iterable, Sequence
from typing import SupportsIndex


def counted(number: SupportsIndex, noun: str) -> str:
    """Format `number` with `noun` in the singular or plural, as in "1 text" and "2,000 texts"."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def joined(parts: Sequence[str]) -> str:
    """Join `parts` as in "a, b and c"."""
    *leading, last = parts
    return f"{', '.join(leading)} and {last}" if leading else last


def word_list(words: Iterable[str]) -> str:
    """Join `words` with commas, quoting any that end in punctuation."""
    return ", ".join(word if word[-1:].isalnum() else f"“{word}”" for word in words)
