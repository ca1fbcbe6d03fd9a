"""Learning of named clusters from a corpus: text sampling and word assignment."""

import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from topiclens import (
    Floats,
    Ints,
    Tokens,
    TopiclensError,
    TopicRequest,
    Topics,
    progress,
    word_keys,
)
from topiclens.toolkit import counted
from topiclens_plugins.topics.clusters.word_clusters import (
    Clustering,
    build_passage_matrix,
    choose_cluster_count,
    cluster_words,
    select_core_words,
)
from topiclens_plugins.topics.common.capitals import Spellings, restore_lowercase
from topiclens_plugins.topics.common.embedding import Embedder, choose_embedder
from topiclens_plugins.topics.common.function_words import CONTENT_GROUP, GROUP_NAMES, assign_groups
from topiclens_plugins.topics.common.languages import (
    are_word_variants,
    count_words,
    detect_languages,
)
from topiclens_plugins.topics.common.learned import (
    NAME_WORD_COUNT,
    assess_stability,
    format_topic_name,
)

if TYPE_CHECKING:
    from topiclens_plugins.topics.clusters.component import Clusters

_MAX_CORPUS_CHARACTERS, _MAX_TEXT_CHARACTERS = 6_000_000, 10_000  # about a million words
_MAX_EXTRA_WORD_COUNT = 30_000  # words outside the core, most frequent first
_BATCH_SIZE = 1024


def learn_clusters(options: Clusters, request: TopicRequest) -> Topics:
    """Return clusters learned from `request.corpus` with `options`.

    The clusters do not depend on `request.sample`: its remaining words are assigned to the nearest
    one.
    """
    texts = list(_sample_texts(request.corpus.texts))
    tokens, sample_word_ids = _tokenize_with_sample(texts, request.sample)
    word_frequencies = count_words(tokens)
    languages = detect_languages(word_frequencies)
    embedder = Embedder(
        options.embedder or choose_embedder(word_frequencies, languages), request.device
    )
    groups = np.array(assign_groups(tokens.vocabulary, languages, embedder), object)

    content_ids = np.flatnonzero(groups == CONTENT_GROUP)
    content_ids = content_ids[np.argsort(-tokens.counts[content_ids], kind="stable")][
        options.stop_words :
    ]
    passages = build_passage_matrix(
        tokens.within(tuple(_get_words(tokens, content_ids)), _build_index_map(tokens, content_ids))
    )
    # Words that occur only in the sample are last, and are excluded from the core.
    core_indices = select_core_words(
        passages[:, : np.count_nonzero(tokens.counts[content_ids])], options.count
    )
    if len(core_indices) < (options.count or 0):
        raise TopiclensError(
            f"The texts have only {counted(len(core_indices), 'content word')}, too few for "
            f"{options.count} topics. Lower --set topics.count, or leave it out."
        )
    sample_counts = np.bincount(sample_word_ids[request.sample.ids], minlength=len(groups))[
        content_ids
    ]
    extra_indices = np.setdiff1d(np.flatnonzero(sample_counts), core_indices)
    extra_indices = extra_indices[
        np.argsort(-sample_counts[extra_indices], kind="stable")[:_MAX_EXTRA_WORD_COUNT]
    ]

    topic_by_word, names, notes = np.full(len(groups), -1), list[str](), list[str]()
    if len(core_indices):
        core_words = _get_words(tokens, content_ids[core_indices])
        embeddings = _embed_words(
            embedder, core_words, _get_words(tokens, content_ids[extra_indices]), request.deadline
        )
        embedded_indices = np.append(core_indices, extra_indices)[: len(embeddings)]
        if skipped_count := len(core_indices) + len(extra_indices) - len(embedded_indices):
            notes.append(
                f"The time limit left {counted(skipped_count, 'rare word')} out of the topics."
            )
        passages, cluster_count = (
            passages[:, embedded_indices],
            options.count or choose_cluster_count(core_indices),
        )
        clustering = cluster_words(
            passages, embeddings, np.arange(len(core_indices)), cluster_count
        )
        unstable_ids: Sequence[int] = ()
        if options.stability:
            half_profiles = _cluster_random_halves(
                passages, embeddings, cluster_count, options.stability, request.seed
            )
            unstable_ids, note = assess_stability(
                clustering.build_profiles().toarray(), half_profiles, "halves of the texts"
            )
            notes.append(note)
        topic_by_word[content_ids[embedded_indices]] = clustering.cluster_ids
        names += _generate_names(clustering, core_words, languages, unstable_ids)
    for group in GROUP_NAMES:
        if (groups == group).any():
            topic_by_word[groups == group] = len(names)
            names.append(group)

    term_ids = np.flatnonzero(topic_by_word >= 0)
    weights = sparse.eye_array(len(names), format="csr")[topic_by_word[term_ids]]
    matches = _build_index_map(tokens, term_ids)[sample_word_ids[request.sample.ids]]
    return Topics(names, _get_words(tokens, term_ids), weights, matches, tuple(notes))


def _sample_texts(texts: Sequence[str]) -> Iterator[str]:
    """Yield distinct `texts` in a fixed random order, so that the run's seed changes no topic."""
    seen_texts, character_count = set[str](), 0
    for row in map(int, np.random.default_rng(0).permutation(len(texts))):
        if (text := texts[row][:_MAX_TEXT_CHARACTERS]) not in seen_texts:
            seen_texts.add(text)
            yield text
            if (character_count := character_count + len(text)) >= _MAX_CORPUS_CHARACTERS:
                return


def _tokenize_with_sample(texts: Sequence[str], sample: Tokens) -> tuple[Tokens, Ints]:
    """Tokenize `texts` in a vocabulary that includes `sample`'s, and return its words' ids."""
    text_tokens = Tokens.of(map(word_keys, texts))
    words = (*text_tokens.vocabulary, *sample.vocabulary)
    merged_tokens = Tokens.of([restore_lowercase(words, Spellings(texts))])
    return text_tokens.within(merged_tokens.vocabulary, merged_tokens.ids), merged_tokens.ids[
        len(text_tokens.vocabulary) :
    ]


def _get_words(tokens: Tokens, word_ids: Ints) -> list[str]:
    return [tokens.vocabulary[word_id] for word_id in word_ids]


def _build_index_map(tokens: Tokens, word_ids: Ints) -> Ints:
    """Return, for each word in the vocabulary of `tokens`, its index in `word_ids`, or -1."""
    indices = np.full(len(tokens.vocabulary), -1)
    indices[word_ids] = np.arange(len(word_ids))
    return indices


def _embed_words(
    embedder: Embedder, core_words: list[str], extra_words: list[str], deadline: float
) -> Floats:
    """Return embeddings of all `core_words`, then of `extra_words` until `deadline`."""
    batches: list[Floats] = []
    with progress("Fitting topics", len(core_words) + len(extra_words)) as progress_bar:
        for words in (core_words, extra_words):
            for start in range(0, len(words), _BATCH_SIZE):
                if words is core_words or time.monotonic() < deadline:
                    batches.append(embedder(words[start : start + _BATCH_SIZE]))
                    progress_bar.update(len(batches[-1]))
    return np.concatenate(batches)


def _cluster_random_halves(
    passages: sparse.csr_array, embeddings: Floats, cluster_count: int, repeat_count: int, seed: int
) -> Iterator[Floats]:
    rng = np.random.default_rng(seed)
    for _ in range(repeat_count):
        half_passages = passages[rng.permutation(passages.shape[0])[::2]]
        yield (
            cluster_words(
                half_passages,
                embeddings,
                select_core_words(half_passages, cluster_count),
                cluster_count,
            )
            .build_profiles()
            .toarray()
        )


def _generate_names(
    clustering: Clustering,
    core_words: Sequence[str],
    languages: Sequence[str],
    unstable_ids: Sequence[int],
) -> Iterator[str]:
    # Single characters rank last, as they rarely describe a topic.
    is_short = np.array([len(word) == 1 for word in core_words])
    ranked_indices = np.lexsort((-clustering.typicality[: len(core_words)], is_short))
    for cluster_id in range(clustering.cluster_ids.max() + 1):
        name_words: list[str] = []
        for word in map(
            core_words.__getitem__,
            ranked_indices[clustering.cluster_ids[ranked_indices] == cluster_id],
        ):
            if len(name_words) < NAME_WORD_COUNT and not any(
                are_word_variants(word, name_word, languages) for name_word in name_words
            ):
                name_words.append(word)
        yield format_topic_name(cluster_id, name_words, cluster_id in unstable_ids)
