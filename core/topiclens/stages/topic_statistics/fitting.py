"""The input of a topic source, and the assignment of its topics to the sample's words."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

import attrs
import icu4py
import numpy as np
import xxhash
from scipy import sparse

from topiclens.common.digests import digest
from topiclens.common.progress import progress
from topiclens.components.kinds import KINDS
from topiclens.components.resolution import ConfiguredComponent, resolve_spec
from topiclens.config.run_config import RunConfig
from topiclens.errors import TopiclensError, listing
from topiclens.interfaces.protocols import TopicSource
from topiclens.interfaces.segmentation import SEGMENTATION_VERSION, word_keys
from topiclens.interfaces.values import (
    OTHER_TOPIC,
    Assignment,
    Corpus,
    Floats,
    Ints,
    Tokens,
    Topics,
)
from topiclens.models.scoring import CachedScorer
from topiclens.stages.dataset.corpus import read_corpus
from topiclens.stages.dataset.dataset import Dataset
from topiclens.store import topics as stored_topics
from topiclens.store.database import Store

_DEFAULT_SPECS = KINDS["topics"].default_specs


@attrs.frozen(eq=False, kw_only=True)
class TopicRequest:
    """The `sample` of words to cover, and on demand the data that a source may learn from.

    `corpus` is the full file, even when a sample is attributed. `predict` returns the first model's
    scores, for texts that it truncates to fit, with NaN where it fails. `read(spec, text_column,
    columns)` reads another corpus, or with None for `spec` this one again with more columns, such
    as labels. To respect `--time-limit`, a fit should end before `time.monotonic()` passes
    `deadline`.
    """

    sample: Tokens
    corpus: Corpus
    seed: int
    device: str
    deadline: float
    predict: Callable[[Sequence[str]], Floats]
    read: Callable[[object, str | None, Sequence[str]], Corpus]
    _store: Store
    _scope: str
    _refresh: bool

    @cached_property
    def tokens(self) -> Tokens:
        """The words of the whole corpus, one text for each data row."""

        def generate_documents() -> Iterator[list[str]]:
            with progress("Reading words", len(self.corpus.texts)) as bar:
                for text in self.corpus.texts:
                    yield word_keys(text)
                    bar.update()

        return Tokens.of(generate_documents())

    def remember(self, fit: Callable[[], Topics], *inputs: object) -> Topics:
        """Return `fit()`, or its stored result for this code, corpus and seed, and for `inputs`.

        Topics with `matches` are reused only for the same sample. Others are reused for any, so
        they must not depend on `sample`. A fit that ends after the deadline is not stored, as it
        may be incomplete.
        """
        versions = stored_topics.FORMAT_VERSION, SEGMENTATION_VERSION, icu4py.icu_version
        corpus_key = digest(versions, self.seed, tuple(self.corpus.texts), inputs)
        token_digest = xxhash.xxh3_128_hexdigest(
            np.append(self.sample.offsets, self.sample.ids).data
        )
        sample_key = digest(corpus_key, self.sample.vocabulary, len(self.sample), token_digest)
        for key in () if self._refresh else (sample_key, corpus_key):
            if stored := stored_topics.load_cached_topics(self._store, self._scope, key):
                return stored
        topics = fit()
        key = corpus_key if topics.matches is None else sample_key
        if time.monotonic() < self.deadline:
            stored_topics.save_topics(self._store, self._scope, key, topics)
        return topics


@attrs.frozen(eq=False)
class FittedTopics:
    topics: Topics
    assignment: Assignment


def fit_topics(source: ConfiguredComponent[TopicSource], request: TopicRequest) -> FittedTopics:
    """Fit `source` to `request`, and assign its topics to the words of the sample."""
    with source.wrap_errors():
        topics = source.instance.fit(request)
        if error := _find_topics_error(topics, request.sample):
            raise TopiclensError(f"The topic source {source.name!r} gave {error}.")
    assignment = _assign_topics(topics, request.sample)
    if assignment.weights.shape[0] == 1:
        raise TopiclensError(
            f"The topics from {source.name!r} match no word of the texts. Check that both are in "
            "the same language, or choose other topics."
        )
    return FittedTopics(topics, assignment)


def build_topic_requests(
    dataset: Dataset, baseline: CachedScorer, config: RunConfig, store: Store
) -> Iterator[tuple[ConfiguredComponent[TopicSource], TopicRequest]]:
    """Yield each topic source of `config` that the run needs, with its request for `dataset`."""
    settings = config.settings

    def read_texts(spec: object, text_column: str | None, columns: Sequence[str]) -> Corpus:
        if spec is None:
            return read_corpus(config.corpus, text_column or settings.text_column, columns)[0]
        reader = resolve_spec(config.registry, "corpus", spec).build_component()
        return read_corpus(reader, text_column, columns)[0]

    for source in config.components["topics"]:
        # With no attribution, the default topics would take longer than the verdict.
        if config.active_attributions or source.entry.full_name not in _DEFAULT_SPECS:
            request = TopicRequest(
                sample=dataset.sample.tokens,
                corpus=dataset.corpus,
                seed=settings.seed,
                device=settings.device,
                deadline=time.monotonic() + settings.time_limit_seconds,
                predict=lambda texts: baseline.score_texts(texts).scores,
                read=read_texts,
                store=store,
                scope=source.code_digest,
                refresh=settings.refresh,
            )
            yield source, request


def match_terms(topics: Topics, sample: Tokens) -> Ints:
    """Return the term of `topics` at each word position of `sample`, or -1 for no topic."""
    matches = topics.matches
    if matches is None:
        rows = {term: row for row, term in enumerate(topics.terms)}
        matches = np.array([rows.get(word, -1) for word in sample.vocabulary], np.int64)[sample.ids]
    has_topic = np.append(topics.weights.sum(axis=1) > 0, False)
    return np.where(has_topic[matches], matches, -1)


def _find_topics_error(topics: Topics, sample: Tokens) -> str | None:
    if topics.weights.shape != (len(topics.terms), len(topics.names)):
        return f"weights of shape {topics.weights.shape}, not terms by topics"
    if not (np.isfinite(topics.weights.data) & (topics.weights.data >= 0)).all():
        return "negative or infinite weights"
    if len({*topics.names, OTHER_TOPIC}) <= len(topics.names):
        repeated = {name for name in topics.names if topics.names.count(name) > 1} or {OTHER_TOPIC}
        return f"names that are repeated or reserved: {listing(sorted(repeated))}. Rename them"
    if topics.matches is not None and topics.matches.shape != sample.ids.shape:
        return "matches that are not one for each word position"
    if topics.matches is not None and (topics.matches >= len(topics.terms)).any():
        return "matches beyond its terms"
    return None


def _assign_topics(topics: Topics, sample: Tokens) -> Assignment:
    matches = match_terms(topics, sample)
    used_terms = np.unique(matches[matches >= 0])
    weights = topics.weights[used_terms]
    weights = sparse.diags_array(1 / weights.sum(axis=1)) @ weights
    return Assignment(
        names=(*topics.names, OTHER_TOPIC),
        weights=sparse.csr_array(sparse.block_diag([weights, sparse.csr_array([[1.0]])])),
        terms=np.where(matches >= 0, np.searchsorted(used_terms, matches), len(used_terms)),
    )


def list_topic_words(tokens: Tokens, fits: Iterable[FittedTopics]) -> dict[str, list[str]]:
    """Return, by topic of `fits`, its terms of membership 0.5 or more and their `tokens`."""
    words = {}
    for topics in (fitted.topics for fitted in fits):
        matched = np.full(len(tokens.vocabulary), -1)
        np.maximum.at(matched, tokens.ids, match_terms(topics, tokens))
        spellings = [*topics.terms, *(tokens.vocabulary[i] for i in np.flatnonzero(matched >= 0))]
        weights = topics.weights[np.append(np.arange(len(topics.terms)), matched[matched >= 0])]
        memberships = sparse.diags_array(1 / weights.sum(axis=1).clip(min=1e-300)) @ weights
        members = sparse.csc_array(memberships >= 0.5)
        for topic, name in enumerate(topics.names):
            member_indices = members.indices[slice(*members.indptr[topic : topic + 2])]
            words[name] = list(dict.fromkeys(spellings[index] for index in member_indices))
    return words
