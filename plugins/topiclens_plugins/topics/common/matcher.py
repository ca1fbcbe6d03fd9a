"""Matching a lexicon's words, wildcards and phrases to word positions."""

import re
from collections.abc import Collection, Iterable, Iterator

import attrs
import numpy as np
import regex

from topiclens import Ints, Tokens, TopicRequest, Topics, word_keys
from topiclens.toolkit import is_unspaced
from topiclens_plugins.topics.common.capitals import Spellings, respell_words
from topiclens_plugins.topics.common.entries import replace_underscores

Pattern = tuple[tuple[str, bool], ...]  # each word, and whether it is only a prefix

# LIWC2015's "(i) like" specifies a context, and a wildcard can only end a word.
_UNMATCHABLE_PATTERN = re.compile(r"^\([^()]+\) *\w|\*\w")
_WILDCARD_PATTERN = re.compile(r"(?<=[^\s:;=*-])\*|(?<=\w-)\*")


def parse_term(term: str) -> Pattern:
    """Return `term` segmented in the same way as texts, or () if it can never match."""
    if _UNMATCHABLE_PATTERN.search(term):
        return ()
    *stems, remainder = _WILDCARD_PATTERN.split(term)
    pattern: list[tuple[str, bool]] = []
    for stem in stems:
        words = _split_units(stem)
        if len(words) > 1 and stem[-1] in "'’":
            words[-2:] = [words[-2] + "'"]  # "don'*" is a prefix of one word
        pattern += [(word, index + 1 == len(words)) for index, word in enumerate(words)]
    return (*pattern, *((word, False) for word in _split_units(remainder)))


def _split_units(string: str) -> list[str]:
    return [unit for word in word_keys(string) for unit in _split_unspaced_word(word)]


def _split_unspaced_word(word: str) -> list[str]:
    """Return the graphemes of `word` if its script has no spaces, otherwise `[word]`.

    In such scripts, a term may be segmented differently in isolation than in a text.
    """
    return regex.findall(r"\X", word) if is_unspaced(word) else [word]


class _TrieNode:
    """A trie over words."""

    __slots__ = ("exact_children", "stem_children", "stem_lengths", "term_index")

    def __init__(self) -> None:
        self.exact_children: dict[str, _TrieNode] = {}
        self.stem_children: dict[str, _TrieNode] = {}
        self.stem_lengths: list[int] = []
        self.term_index = -1

    def add_pattern(self, pattern: Pattern, term_index: int) -> None:
        node = self
        for word, is_stem in pattern:
            if is_stem and len(word) not in node.stem_lengths:
                node.stem_lengths = sorted([*node.stem_lengths, len(word)], reverse=True)
            children = node.stem_children if is_stem else node.exact_children
            node = children.get(word) or children.setdefault(word, _TrieNode())
        node.term_index = term_index

    def find_children(self, word: str) -> Iterator[_TrieNode]:
        """Yield the children that `word` matches: the exact one, then stems from the longest."""
        if word in self.exact_children:
            yield self.exact_children[word]
        for length in self.stem_lengths:
            if length <= len(word) and (child := self.stem_children.get(word[:length])):
                yield child

    def find_longest_match(self, words: list[str], start: int, end: int) -> tuple[int, int]:
        """Return (end, term index) of the longest phrase at `words[start:end]`, or (start, -1)."""
        best_match = (start, self.term_index)
        if start >= end:
            return best_match
        for child in self.find_children(words[start]):
            child_match = child.find_longest_match(words, start + 1, end)
            if child_match[1] >= 0 and child_match[0] > best_match[0]:
                best_match = child_match
        return best_match


def match_sample(
    patterns: Collection[Pattern], terms: Iterable[str], request: TopicRequest
) -> Ints:
    """Return the index in `patterns` at each word position of `request.sample`, or -1.

    `terms` are the source file's spellings, which resolve ambiguous uppercase words.
    """
    sample = _respell_sample(patterns, terms, request)
    if not any(map(is_unspaced, sample.vocabulary)):
        return match_patterns(patterns, sample)
    units = Tokens.of(map(_split_unspaced_word, sample.vocabulary))
    positions, starts = units.positions(sample.ids)
    unit_matches = match_patterns(
        patterns, Tokens(units.vocabulary, units.ids[positions], starts[sample.offsets])
    )
    # A word takes the term of the first of its characters that has one.
    matched_positions = np.where(unit_matches >= 0, np.arange(len(unit_matches)), len(unit_matches))
    word_matches: Ints = np.append(unit_matches, -1)[
        np.minimum.reduceat(matched_positions, starts[:-1])
    ]
    return word_matches


def _respell_sample(
    patterns: Collection[Pattern], terms: Iterable[str], request: TopicRequest
) -> Tokens:
    word_patterns = dict.fromkeys(word for pattern in patterns for word in pattern)
    words = respell_words(
        request.sample.vocabulary, word_patterns, Spellings(request.corpus.texts), Spellings(terms)
    )
    return attrs.evolve(request.sample, vocabulary=words)


def attach_word_matches(topics: Topics, request: TopicRequest) -> Topics:
    """Return `topics` with matches for `request.sample`. Terms must be single normalized words."""
    patterns = [((term, False),) for term in topics.terms]
    return attrs.evolve(
        topics, matches=match_patterns(patterns, _respell_sample(patterns, (), request))
    )


def attach_phrase_matches(topics: Topics, request: TopicRequest) -> Topics:
    """Return `topics` with matches for `request.sample`, for terms from an external tool.

    A term such as `ice_cream` or `well-made` can match several words of a text.
    """
    rows = {term: row for row, term in enumerate(topics.terms)}
    for row, term in enumerate(topics.terms):
        rows.setdefault(replace_underscores(term), row)
    patterns: dict[Pattern, int] = {
        ((term, False),): term_index for term_index, term in enumerate(rows)
    }
    for term_index, term in enumerate(rows):
        if words := _split_units(term):
            patterns.setdefault(tuple((word, False) for word in words), term_index)
    term_indices = np.array([*patterns.values(), -1])  # index -1 means no match
    matches = term_indices[match_sample(patterns, (), request)]
    return Topics(topics.names, rows, topics.weights[list(rows.values())], matches, topics.notes)


def match_patterns(patterns: Iterable[Pattern], sample: Tokens) -> Ints:
    """Return the index in `patterns` at each word position of `sample`, or -1.

    Phrases take precedence over words, from left to right.
    """
    exact_terms: dict[str, int] = {}
    stem_terms: dict[str, int] = {}
    phrase_trie = _TrieNode()
    for term_index, pattern in enumerate(patterns):
        if len(pattern) > 1:
            phrase_trie.add_pattern(pattern, term_index)
        else:
            word, is_stem = pattern[0]
            terms_by_word = stem_terms if is_stem else exact_terms
            terms_by_word[word] = term_index
    matches = _match_words(exact_terms, stem_terms, sample.vocabulary)[sample.ids]
    if phrase_trie.exact_children or phrase_trie.stem_children:
        starts_phrase = np.array(
            [next(phrase_trie.find_children(word), None) is not None for word in sample.vocabulary]
        )
        words = np.array(sample.vocabulary, dtype=object)[sample.ids].tolist()
        starts = np.flatnonzero(starts_phrase[sample.ids])
        text_ends = sample.offsets[np.searchsorted(sample.offsets, starts, side="right")]
        match_end = 0
        for start, text_end in zip(starts.tolist(), text_ends.tolist(), strict=True):
            if start >= match_end:
                match_end, term_index = phrase_trie.find_longest_match(words, start, text_end)
                matches[start:match_end] = term_index
    return matches


def _match_words(
    exact_terms: dict[str, int], stem_terms: dict[str, int], words: tuple[str, ...]
) -> Ints:
    """Return the term index of each of `words`, or -1: an exact match, else the longest stem."""
    min_stem_length = min(map(len, stem_terms), default=0)
    # Candidate stem lengths, longest first, for each word prefix.
    lengths_by_prefix: dict[str, list[int]] = {}
    for prefix, length in sorted(
        {(stem[:min_stem_length], len(stem)) for stem in stem_terms}, reverse=True
    ):
        lengths_by_prefix.setdefault(prefix, []).append(length)

    def find_term_index(word: str) -> int:
        if word in exact_terms:
            return exact_terms[word]
        for length in lengths_by_prefix.get(word[:min_stem_length], ()):
            if word[:length] in stem_terms:
                return stem_terms[word[:length]]
        return -1

    return np.fromiter(map(find_term_index, words), np.int64, len(words))
