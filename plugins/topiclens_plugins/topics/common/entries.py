"""The parsed form of a lexicon, and utilities for its parsers."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import attrs

from topiclens import TopiclensError, word_key
from topiclens.toolkit import listing

SAVED_HEADER = ["term", "topic", "weight"]
_LIST_SEPARATOR = re.compile(r"(?<=[^\W\d]|\*) *[,;|\n，、]\s*(?=\w|$)")


class Entry(NamedTuple):
    term: str
    category: str
    weight: float = 1.0
    line: int = 0


@attrs.frozen(eq=False)
class Entries:
    """A parsed lexicon.

    `categories` maps each category, in file order, to its parent or None. `layout_description`
    names the layout that the file was parsed as.
    """

    entries: list[Entry]
    categories: dict[str, str | None]
    layout_description: str
    notes: tuple[str, ...] = ()

    @classmethod
    def build_flat(
        cls,
        entries: list[Entry],
        layout_description: str,
        notes: Iterable[str] = (),
        names: Iterable[str] = (),
    ) -> Entries:
        """Return a lexicon of `entries` with no hierarchy, whose categories start with `names`.

        Categories with the same normalized name are merged under their first spelling.
        """
        first_spellings: dict[str, str] = {}
        spellings = dict.fromkeys([*names, *(entry.category for entry in entries)])
        canonical_names = {
            name: first_spellings.setdefault(normalize_topic_name(name), name) for name in spellings
        }
        if merged_names := [name for name in canonical_names if canonical_names[name] != name]:
            entries = [
                entry._replace(category=canonical_names[entry.category]) for entry in entries
            ]
            notes = [
                *notes,
                f"These lexicon categories joined one spelt alike: {listing(merged_names)}.",
            ]
        return cls(
            entries, dict.fromkeys(first_spellings.values()), layout_description, tuple(notes)
        )


def normalize_topic_name(name: str) -> str:
    """Return `name` with case, spacing, character width and a final period normalized."""
    normalized = unicodedata.normalize("NFKC", name).replace("İ", "i").removesuffix(".")
    return word_key(" ".join(normalized.split()))


def replace_underscores(term: str) -> str:
    """Return `term` with a space for each underscore between two words."""
    return re.sub(r"(?<=\w)_(?=\w)", " ", term)


def split_term_list(cell: str) -> list[str]:
    return [part for part in _LIST_SEPARATOR.split(cell) if part]


def parse_number(cell: str) -> float | None:
    try:
        number = float(cell)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def build_parse_error(source: object, line_number: int, cause: str) -> TopiclensError:
    return TopiclensError(
        f"{source}, line {line_number}: {cause}." if line_number else f"{source}: {cause}."
    )
