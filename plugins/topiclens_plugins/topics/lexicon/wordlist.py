"""Conversion of a lexicon's entries to topics."""

from abc import abstractmethod
from functools import cached_property
from typing import Literal

import attrs
from scipy import sparse

from topiclens import TopiclensError, TopicRequest, Topics
from topiclens.toolkit import at_least, listing, unknown
from topiclens_plugins.topics.common.entries import (
    Entries,
    Entry,
    build_parse_error,
    normalize_topic_name,
    split_term_list,
)
from topiclens_plugins.topics.common.matcher import Pattern, match_sample, parse_term
from topiclens_plugins.topics.common.source import BaseTopicSource

_INTERCEPT = "_intercept"


@attrs.frozen(kw_only=True)
class WordList(BaseTopicSource):
    categories: tuple[str, ...] = attrs.field(
        default=(), metadata={"help": "keep only these categories"}
    )
    level: int | None = attrs.field(
        default=None,
        validator=at_least(1),
        metadata={"help": "keep one level of a hierarchy, 1 being the top; deeper ones join it"},
    )
    negative: Literal["refuse", "magnitude", "drop"] = attrs.field(
        default="refuse", metadata={"help": "what to do with a negative weight"}
    )

    @abstractmethod
    def load_entries(self) -> Entries: ...

    def check(self) -> None:
        super().check()
        self._map_categories_to_topics(self._lexicon.categories)

    @cached_property
    def _lexicon(self) -> Entries:
        return self.load_entries()

    def build_topics(self, request: TopicRequest) -> Topics:
        lexicon = self._lexicon
        targets = self._map_categories_to_topics(lexicon.categories)
        columns = {name: index for index, name in enumerate(dict.fromkeys(targets.values()))}
        patterns = {
            term: parse_term(term)
            for term in dict.fromkeys(entry.term for entry in lexicon.entries)
        }
        has_intercept = patterns.pop(_INTERCEPT, None) is not None
        rows: dict[Pattern, int] = {}
        terms: list[str] = []
        memberships: dict[tuple[int, int], float] = {}
        for entry in lexicon.entries:
            if not (pattern := patterns.get(entry.term)):
                continue
            # A term with no selected category still gets a row, so that it overrides a wildcard.
            if pattern not in rows:
                rows[pattern] = len(terms)
                terms.append(entry.term)
            if entry.category in targets and (weight := self._resolve_weight(entry)):
                coordinates = rows[pattern], columns[targets[entry.category]]
                memberships[coordinates] = max(weight, memberships.get(coordinates, 0))
        if not memberships:
            raise TopiclensError(
                "The lexicon has no usable entries. Check its layout and categories."
            )
        weights = sparse.coo_array(
            (list(memberships.values()), tuple(zip(*memberships, strict=True))),
            (len(rows), len(columns)),
        )
        notes = list(lexicon.notes)
        if unmatchable_terms := [term for term, pattern in patterns.items() if not pattern]:
            notes.append(f"These lexicon entries can never match: {listing(unmatchable_terms)}.")
        if list_like_terms := [
            term for term in terms if " " in term and len(split_term_list(term)) > 1
        ]:
            notes.append(
                f"These lexicon entries are phrases, and not lists: {listing(list_like_terms, 3)}."
            )
        if has_intercept:
            notes.append(
                f"The lexicon's {_INTERCEPT} is a constant and not a word, so it was left out."
            )
        return Topics(columns, terms, weights, match_sample(rows, patterns, request), tuple(notes))

    def _resolve_weight(self, entry: Entry) -> float:
        if entry.weight < 0 and self.negative == "refuse":
            raise build_parse_error(
                "The lexicon",
                entry.line,
                f"{entry.term!r} has a negative weight, which is not a valid membership. Add "
                "--set topics.negative=magnitude to use its absolute value, or =drop to omit it",
            )
        return abs(entry.weight) if self.negative == "magnitude" else max(entry.weight, 0)

    def _map_categories_to_topics(self, parents: dict[str, str | None]) -> dict[str, str]:
        """Return the topic of each retained category, given each one's parent in `parents`."""
        targets = {name: name for name in parents}
        if self.level is not None:
            paths: dict[str | None, list[str]] = {None: []}
            for name, parent in parents.items():
                paths[name] = [*paths[parent], name]
            parent_names = set(parents.values())
            targets = {
                name: paths[name][: self.level][-1]
                for name in parents
                if len(paths[name]) >= self.level or name not in parent_names
            }
        if not self.categories:
            return targets
        spellings = {normalize_topic_name(name): name for name in targets.values()}
        selected_topics = set()
        for name in self.categories:
            if normalize_topic_name(name) not in spellings:
                raise unknown("category", name, spellings.values())
            selected_topics.add(
                name if name in targets.values() else spellings[normalize_topic_name(name)]
            )
        return {name: topic for name, topic in targets.items() if topic in selected_topics}
