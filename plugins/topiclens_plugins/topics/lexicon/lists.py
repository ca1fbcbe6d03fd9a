"""Lexicons that list each category's terms: along a row, down a column, or in a map."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from topiclens.toolkit import listing
from topiclens_plugins.common.tabular import Row
from topiclens_plugins.topics.common.entries import (
    Entries,
    Entry,
    build_parse_error,
    parse_number,
    replace_underscores,
)
from topiclens_plugins.topics.common.table import CATEGORY_HEADER, parse_membership

_TERMS_HEADER = re.compile(r"(key)?(words?|terms?)[ _]?\d*")


def parse_rows(rows: list[Row], source: object) -> Entries:
    """Parse `rows` in Empath's layout: a category, then its terms, with `_` inside phrases."""
    name, *cells = (cell.casefold() for cell in rows[0][1])
    if CATEGORY_HEADER.fullmatch(name) and all(map(_TERMS_HEADER.fullmatch, cells)):
        rows = rows[1:]
    entries = [
        Entry(replace_underscores(term), row[0], 1, line_number)
        for line_number, row in rows
        for term in row[1:]
        if term
    ]
    lexicon = Entries.build_flat(entries, "a row for each category")
    _check_lists(lexicon, source)
    return lexicon


def parse_columns(rows: list[Row], source: object) -> Entries:
    (_, names), *body = rows
    entries = []
    for line_number, row in body:
        if len(row) > len(names):
            raise build_parse_error(
                source, line_number, f"{len(row)} cells under a header of {len(names)}"
            )
        entries += [
            Entry(term, name, 1, line_number)
            for name, term in zip(names, row, strict=False)
            if term
        ]
    lexicon = Entries.build_flat(entries, "a column for each category")
    _check_lists(lexicon, source)
    return lexicon


def _check_lists(lexicon: Entries, source: object) -> None:
    """Raise if a term of `lexicon` has no category, or most categories have numeric terms."""
    for entry in lexicon.entries:
        if not entry.category:
            raise build_parse_error(source, entry.line, f"{entry.term!r} has no category")
    numeric_entries = [
        entry for entry in lexicon.entries if parse_number(entry.term.replace(",", ".")) is not None
    ]
    if len({entry.category for entry in numeric_entries}) > len(lexicon.categories) / 2:
        raise build_parse_error(
            source,
            numeric_entries[0].line,
            f"read as {lexicon.layout_description}, it has numbers for terms, such as "
            f"{numeric_entries[0].term!r}. "
            "Delete them, or write a table with the header term,category,weight",
        )


def is_topic_keys(rows: list[Row]) -> bool:
    """Return whether `rows` are MALLET's topic keys: a topic id, its alpha and its top words."""
    return all(
        len(row) in (2, 3) and row[0] == str(topic_id) and parse_membership(row[1]) is not None
        for topic_id, (_, row) in enumerate(rows)
    ) and any(" " in row[-1] for _, row in rows)


def parse_topic_keys(rows: list[Row]) -> Entries:
    entries = []
    for line_number, (topic_id, _, *word_cells) in rows:
        words = " ".join(word_cells).split()
        name = f"{topic_id}: {' '.join(words[:3])}"
        entries += [Entry(replace_underscores(word), name, 1, line_number) for word in words]
    note = (
        "Topic keys hold only top words, with no weights. MALLET's state file has the whole model."
    )
    return Entries.build_flat(entries, "MALLET's topic keys", [note])


def parse_map(topics: object, source: object, layout: str) -> Entries:
    """Parse `topics`, a map from topics to terms, or the reverse if `layout` is "long"."""
    if not isinstance(topics, Mapping):
        raise build_parse_error(source, 0, "expected a map from each topic to its words")
    if layout == "long":
        topics_by_term = {
            key: [value] if isinstance(value, str) else value for key, value in topics.items()
        }
        entries = [
            Entry(term, topic, weight)
            for term, topic, weight in _iterate_members(topics_by_term, source)
        ]
        return Entries.build_flat(entries, "a map from terms to topics")
    entries = [
        Entry(term, topic, weight) for topic, term, weight in _iterate_members(topics, source)
    ]
    terms = dict.fromkeys(entry.term for entry in entries)
    alphabetic_categories = {entry.category for entry in entries if entry.category.isalpha()}
    if layout == "auto" and len(alphabetic_categories) > max(len(terms), 2):
        raise build_parse_error(
            source,
            0,
            f"it has more topics than terms, which are {listing(terms, 3)}. If it maps each term "
            "to its topics, --set topics.layout=long. If not, --set topics.layout=rows",
        )
    return Entries.build_flat(entries, "a map from topics to terms", names=map(str, topics))


def _iterate_members(
    mapping: Mapping[Any, Any], source: object
) -> Iterator[tuple[str, str, float]]:
    """Yield (key, member, weight) for each member of each value of `mapping`."""
    for key, members in mapping.items():
        if not isinstance(members, Mapping | list | tuple | set | frozenset):
            raise build_parse_error(
                source, 0, f"topic {key!r} should be a list of words, or words with weights"
            )
        pairs = (
            members.items() if isinstance(members, Mapping) else ((member, 1) for member in members)
        )
        for member, weight in pairs:
            if not isinstance(member, str) or (parsed_weight := parse_number(str(weight))) is None:
                raise build_parse_error(
                    source, 0, f"{member!r} in topic {key!r} should be a word, with a number if any"
                )
            yield str(key), member, parsed_weight
