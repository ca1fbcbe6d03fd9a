"""Topics from a user-supplied lexicon."""

import json
import tomllib
from pathlib import Path
from typing import Any

import attrs

from topiclens import TopiclensError, TopicRequest, Topics, read_text
from topiclens.toolkit import listing
from topiclens_plugins.common.tabular import get_suffix, read_rows
from topiclens_plugins.topics.common.entries import Entries
from topiclens_plugins.topics.lexicon.lists import parse_map
from topiclens_plugins.topics.lexicon.liwc import parse_dic
from topiclens_plugins.topics.lexicon.table_layout import TableLayout, parse_table
from topiclens_plugins.topics.lexicon.wordlist import WordList

_EXAMPLE_COUNT = 3  # topics in the note, and terms per topic


@attrs.frozen(kw_only=True)
class Lexicon(WordList):
    """A LIWC `.dic` or `.dicx`, a long, wide or Empath-style table, or a TOML or JSON map.

    A word's weights are normalized over its categories. Wildcards and phrases are supported.
    """

    source: Any = attrs.field(metadata={"help": "a file, or a dict from each topic to its words"})
    layout: TableLayout = attrs.field(
        default="auto",
        metadata={
            "help": "a term and its category, terms by categories, or a category to a row or column"
        },
    )
    header: bool | None = attrs.field(
        default=None, metadata={"help": "whether a table's first row is a header, if ambiguous"}
    )
    weight_column: str | None = attrs.field(
        default=None,
        metadata={"help": "a long table's weights, if ambiguous; none ignores them"},
    )
    encoding: str = attrs.field(
        default="utf-8", metadata={"help": "used when the file has no byte order mark"}
    )

    def build_topics(self, request: TopicRequest) -> Topics:
        topics = super().build_topics(request)
        if not isinstance(self.source, str):
            return topics
        return attrs.evolve(
            topics,
            notes=(_describe_lexicon(topics, self._lexicon.layout_description), *topics.notes),
        )

    def load_entries(self) -> Entries:
        if not isinstance(self.source, str):
            return parse_map(self.source, "The lexicon", self.layout)
        extension = get_suffix(self.source)
        if extension not in (".dic", ".json", ".toml"):
            rows = read_rows(Path(self.source), self.encoding, "topics")
            layout = "wide" if extension == ".dicx" else self.layout
            return parse_table(
                rows,
                self.source,
                layout,
                header=self.header,
                weight_column=self.weight_column,
                categories=self.categories,
            )
        text = read_text(self.source, self.encoding, "topics.encoding")
        if extension == ".dic":
            return parse_dic(text, self.source)
        try:
            topics = (
                tomllib.loads(text)
                if extension == ".toml"
                else json.loads(text, object_pairs_hook=_build_unique_dict)
            )
        except ValueError as error:
            raise TopiclensError(
                f"{self.source} is not valid {extension[1:].upper()}: {error}."
            ) from error
        return parse_map(topics, self.source, self.layout)


def _describe_lexicon(topics: Topics, layout_description: str) -> str:
    """Return a note with `layout_description` and examples from `topics`, to expose a misparse."""
    examples = []
    for column, name in enumerate(topics.names[:_EXAMPLE_COUNT]):
        rows = topics.weights[:, [column]].nonzero()[0]
        examples.append(
            f"{name!r} has {listing((topics.terms[row] for row in rows), _EXAMPLE_COUNT)}"
        )
    if len(topics.names) > _EXAMPLE_COUNT:
        examples.append(f"{len(topics.names):,} topics in all")
    return f"The lexicon was read as {layout_description}: {'; '.join(examples)}."


def _build_unique_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return `pairs` as a dict. Raise for a key with two values, which `json` would allow."""
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping and mapping[key] != value:
            raise ValueError(f"{key!r} is given twice")
        mapping[key] = value
    return mapping
