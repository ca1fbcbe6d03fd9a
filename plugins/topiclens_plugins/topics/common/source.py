"""The base of the built-in topic sources: renaming, saving, and handling of unassigned words."""

import csv
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Literal

import attrs
import numpy as np
import regex
from scipy import sparse

from topiclens import Ints, OutputFolder, TopicRequest, Topics, inert
from topiclens.toolkit import match_terms
from topiclens_plugins.topics.common.entries import SAVED_HEADER
from topiclens_plugins.topics.common.renames import apply_renames, read_renames

_PUNCTUATION = regex.compile(r"[\p{P}\p{Sm}\p{Sk}\p{Sc}\p{C}]")


def is_punctuation(word: str) -> bool:
    return _PUNCTUATION.fullmatch(word) is not None


@attrs.frozen(kw_only=True)
class BaseTopicSource(ABC):
    outside: Literal["pooled", "each", "nearest"] = attrs.field(
        default="pooled",
        metadata={
            "help": "words in no topic: pooled as (other), each its own, or to the nearest topic"
        },
    )
    embedder: Any = attrs.field(
        default=None,
        converter=attrs.converters.optional(str),
        metadata={"help": "a word embedder's hub id or directory; by default chosen by language"},
    )
    rename: Path | None = attrs.field(
        default=None,
        metadata={"help": "a table of two columns: a topic's name or number, its new name"},
    )
    save: Path | None = attrs.field(
        default=None,
        metadata={"help": "write the topics to this CSV, to edit and use as a lexicon"},
    )

    @abstractmethod
    def build_topics(self, request: TopicRequest) -> Topics: ...

    def check(self) -> None:
        if self.rename:
            read_renames(self.rename)
        if self.save:
            OutputFolder(self.save.parent).check([self.save.name])

    def fit(self, request: TopicRequest) -> Topics:
        renames = read_renames(self.rename) if self.rename else []
        topics = self.build_topics(request)
        topics = attrs.evolve(topics, names=apply_renames(topics.names, renames, self.rename))
        if self.save:
            _save_topics(topics, self.save)
        matches = match_terms(topics, request.sample)
        if self.outside == "pooled" or (matches < 0).all():
            return topics
        return self._assign_remaining_words(topics, matches, request)

    def _assign_remaining_words(
        self, topics: Topics, matches: Ints, request: TopicRequest
    ) -> Topics:
        sample = request.sample
        unassigned_ids = np.unique(sample.ids[matches < 0])
        if self.outside == "nearest":
            unassigned_ids = unassigned_ids[
                [not is_punctuation(sample.vocabulary[word_id]) for word_id in unassigned_ids]
            ]
        if not len(unassigned_ids):
            return topics
        words = [sample.vocabulary[word_id] for word_id in unassigned_ids]
        if self.outside == "each":
            names = (*topics.names, *(f"word: {word}" for word in words))
            weights = sparse.block_diag([topics.weights, sparse.eye_array(len(words))])
        else:
            names, nearest_topics = (
                topics.names,
                self._find_nearest_topics(topics, matches, unassigned_ids, request),
            )
            weights = sparse.vstack(
                [topics.weights, sparse.eye_array(len(names), format="csr")[nearest_topics]]
            )
        rows = np.full(len(sample.vocabulary), -1)
        rows[unassigned_ids] = len(topics.terms) + np.arange(len(words))
        matches = np.where(matches < 0, rows[sample.ids], matches)
        return Topics(names, (*topics.terms, *words), weights, matches, topics.notes)

    def _find_nearest_topics(
        self, topics: Topics, matches: Ints, unassigned_ids: Ints, request: TopicRequest
    ) -> Ints:
        """Return, for each of `unassigned_ids`, the topic with the nearest centroid of sample
        words.
        """
        from topiclens_plugins.topics.common.embedding import Embedder, choose_embedder
        from topiclens_plugins.topics.common.languages import count_words, detect_languages

        counts = count_words(request.sample)
        embedder = self.embedder or choose_embedder(counts, detect_languages(counts))
        vectors = Embedder(embedder, request.device)(request.sample.vocabulary)
        is_matched = matches >= 0
        word_ids, term_ids = np.unique(
            [request.sample.ids[is_matched], matches[is_matched]], axis=1
        )
        weights = topics.weights[term_ids]
        centroids = weights.T @ (vectors[word_ids] / weights.sum(axis=1)[:, None])
        norms = np.linalg.norm(centroids, axis=1)
        nonempty_topics = np.flatnonzero(norms)
        cosines = vectors[unassigned_ids] @ centroids[nonempty_topics].T / norms[nonempty_topics]
        nearest_topics: Ints = nonempty_topics[cosines.argmax(axis=1)]
        return nearest_topics


def _save_topics(topics: Topics, path: Path) -> None:
    memberships = topics.weights.tocoo()
    fractions = memberships.data / np.maximum(topics.weights.sum(axis=1), 1e-300)[memberships.row]
    terms, names = list(map(inert, topics.terms)), list(map(inert, topics.names))
    order = np.lexsort((-fractions, memberships.col))
    with (
        OutputFolder(path.parent).create(path.name) as temporary_path,
        temporary_path.open("w", encoding="utf-8-sig", newline="") as file,
    ):
        rows = zip(
            memberships.row[order],
            memberships.col[order],
            map(float, fractions[order]),
            strict=True,
        )
        writer = csv.writer(file)
        writer.writerow(SAVED_HEADER)
        writer.writerows((terms[term], names[topic], fraction) for term, topic, fraction in rows)
