"""The base of count-based topic models: document preparation and the time limit."""

import time
from abc import abstractmethod
from collections.abc import Callable, Iterator

import attrs
import numpy as np
from scipy import sparse

from topiclens import Floats, Tokens, TopiclensError, TopicRequest, Topics
from topiclens.toolkit import at_least
from topiclens_plugins.topics.common.capitals import Spellings, restore_lowercase
from topiclens_plugins.topics.common.learned import (
    NAME_WORD_COUNT,
    TOPIC_COUNT_VALIDATORS,
    LearnedSource,
    assess_stability,
    format_topic_name,
)
from topiclens_plugins.topics.common.matcher import attach_word_matches
from topiclens_plugins.topics.common.source import is_punctuation
from topiclens_plugins.topics.common.timing import extrapolate_seconds, subsample_corpus

MAX_MEMBERSHIPS = 50_000_000  # topics times distinct words; a fit allocates several such arrays
_MIN_SUBSAMPLE_SIZE = 1024  # texts; fewer would yield poor topics


@attrs.frozen(eq=False)
class Fit:
    """A fitted topic model. `memberships` and `profiles` have shape (terms, topics).

    `profiles` is P(term | topic), or any score that ranks a topic's terms.
    """

    terms: list[str]
    memberships: Floats
    profiles: Floats
    name_words: list[list[str]] | None = None  # per topic; by default selected from `profiles`

    def sort_profiles_by_term(self) -> Floats:
        return self.profiles[np.argsort(self.terms)]

    def build_topics(
        self, unstable_ids: tuple[int, ...] = (), notes: tuple[str, ...] = ()
    ) -> Topics:
        words_by_topic = enumerate(self.name_words or self._select_name_words())
        names = [
            format_topic_name(topic_id, words, topic_id in unstable_ids)
            for topic_id, words in words_by_topic
        ]
        # Converted in blocks, as scipy's peak memory is several times the input size.
        blocks = np.array_split(self.memberships, 1 + self.memberships.size // 1_000_000)
        weights = sparse.vstack(list(map(sparse.csr_array, blocks)))
        return Topics(names, self.terms, weights, notes=notes)

    def _select_name_words(self) -> Iterator[list[str]]:
        """Yield, for each topic, the terms that are both frequent in it and specific to it."""
        totals = self.memberships.sum(axis=1)
        for profile, memberships in zip(self.profiles.T, self.memberships.T, strict=True):
            scores = profile * memberships / totals
            top_terms = np.argsort(-scores, kind="stable")[:NAME_WORD_COUNT]
            yield [self.terms[term] for term in top_terms if scores[term] > 0]


Learner = Callable[[Tokens, int], Fit]


class _TimeLimitError(Exception):
    """The fit would exceed the time limit. The argument is the text count that would not."""


@attrs.frozen(kw_only=True)
class TopicModel(LearnedSource):
    count: int = attrs.field(
        default=30, validator=TOPIC_COUNT_VALIDATORS, metadata={"help": "the number of topics"}
    )
    stop_words: int = attrs.field(
        default=100,
        validator=at_least(0),
        metadata={"help": "exclude this many of the most frequent words, besides punctuation"},
    )

    @abstractmethod
    def build_learner(self, request: TopicRequest) -> tuple[Learner, str]:
        """Return a function from documents and a seed to a `Fit` for `request`, and its version."""

    def build_topics(self, request: TopicRequest) -> Topics:
        corpus_request = self.apply_corpus_option(request)
        try:
            topics = self._load_or_learn_topics(corpus_request, self._check_time_limit)
        except _TimeLimitError as error:
            (text_count,) = error.args
            topics = self._load_or_learn_topics(
                _subsample_request(corpus_request, text_count), lambda _: None
            )
            note = (
                f"To keep the time limit, topics were learned from a random {text_count:,} of the "
                f"{len(corpus_request.corpus.texts):,} texts."
            )
            topics = attrs.evolve(topics, notes=(*topics.notes, note))
        return attach_word_matches(topics, request)

    def seconds(self, request: TopicRequest) -> float:
        return (
            0
            if getattr(self, "source", None)
            else self._estimate_seconds(self.apply_corpus_option(request))
        )

    def _estimate_seconds(self, request: TopicRequest) -> float:
        def fit_subsample(text_count: int) -> Topics:
            subsample_request = _subsample_request(request, text_count)
            return self._learn_topics(self.build_learner(subsample_request)[0], subsample_request)

        return extrapolate_seconds(fit_subsample, len(request.corpus.texts))

    def _check_time_limit(self, request: TopicRequest) -> None:
        text_count = len(request.corpus.texts)
        if request.deadline < np.inf and text_count > _MIN_SUBSAMPLE_SIZE:
            required_seconds = self._estimate_seconds(request)
            if (fraction := (request.deadline - time.monotonic()) / required_seconds) < 1:
                # A power of two, so that the next run finds these topics in the store.
                raise _TimeLimitError(
                    2 ** int(np.log2(max(_MIN_SUBSAMPLE_SIZE, fraction * text_count)))
                )

    def _load_or_learn_topics(
        self, request: TopicRequest, check_request: Callable[[TopicRequest], None]
    ) -> Topics:
        learner, version = self.build_learner(request)

        def fit_topics() -> Topics:
            check_request(request)
            return self._learn_topics(learner, request)

        return request.remember(fit_topics, self.get_fit_options(), version)

    def _learn_topics(self, learner: Learner, request: TopicRequest) -> Topics:
        tokens = request.tokens
        words = Tokens.of([restore_lowercase(tokens.vocabulary, Spellings(request.corpus.texts))])
        documents = self._filter_documents(tokens.within(words.vocabulary, words.ids))
        fit = learner(documents, request.seed)
        if not self.stability:
            return fit.build_topics()
        seeds = [(request.seed + offset) % 2**31 for offset in range(1, self.stability + 1)]
        replicate_profiles = (learner(documents, seed).sort_profiles_by_term() for seed in seeds)
        unstable_ids, note = assess_stability(
            fit.sort_profiles_by_term(), replicate_profiles, "other seeds"
        )
        return fit.build_topics(unstable_ids, (note,))

    def _filter_documents(self, tokens: Tokens) -> Tokens:
        """Return `tokens` without punctuation and stop words, with one document per data row."""
        is_retained = np.array([not is_punctuation(word) for word in tokens.vocabulary], dtype=bool)
        frequency_order = np.argsort(-np.where(is_retained, tokens.counts, 0), kind="stable")
        is_retained[frequency_order[: self.stop_words]] = False
        if is_retained.sum() < self.count:
            raise TopiclensError(
                f"Only {is_retained.sum()} distinct words are left after the {self.stop_words} "
                f"most frequent, too few for {self.count} topics. Lower --set topics.stop_words "
                "and topics.count, or use a lexicon such as --topics empath."
            )
        if is_retained.sum() * self.count > MAX_MEMBERSHIPS:
            raise TopiclensError(
                f"{self.count:,} topics times {is_retained.sum():,} distinct words is over the "
                f"limit of {MAX_MEMBERSHIPS:,}. Use "
                f"--set topics.count={MAX_MEMBERSHIPS // is_retained.sum()} or "
                "fewer, or learn from fewer texts with --set topics.corpus=FILE."
            )
        vocabulary = tuple(np.array(tokens.vocabulary, dtype=object)[is_retained])
        return tokens.within(vocabulary, np.where(is_retained, np.cumsum(is_retained) - 1, -1))


def _subsample_request(request: TopicRequest, text_count: int) -> TopicRequest:
    return attrs.evolve(request, corpus=subsample_corpus(request.corpus, text_count, request.seed))
