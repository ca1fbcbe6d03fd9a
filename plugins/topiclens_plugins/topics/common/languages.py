"""Language detection, stop lists, and comparison of word forms."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache

import simplemma
import stopwordsiso
from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from topiclens import Tokens, word_key

_MIN_STOP_WORD_FRACTION, _MIN_STOP_WORD_COUNT = (
    0.08,
    3,
)  # to detect a language
_STEM_LENGTH = 4  # characters


@cache
def _load_stop_list(language: str) -> frozenset[str]:
    return frozenset(map(word_key, stopwordsiso.stopwords(language)))


def count_words(tokens: Tokens) -> dict[str, int]:
    """Return the frequency of each word in `tokens`, excluding numbers and symbols."""
    counts = zip(tokens.vocabulary, tokens.counts.tolist(), strict=True)
    return {word: count for word, count in counts if count and word[0].isalpha()}


def detect_languages(counts: Mapping[str, int]) -> list[str]:
    """Return ISO codes of the languages whose stop lists cover much of `counts`, dominant first."""
    remaining_counts, total_count, languages = dict(counts), sum(counts.values()), list[str]()
    while True:
        matched_words = {
            language: _load_stop_list(language) & remaining_counts.keys()
            for language in sorted(stopwordsiso.langs())
        }
        match_counts = {
            language: sum(map(remaining_counts.__getitem__, words))
            for language, words in matched_words.items()
        }
        best_language = max(match_counts, key=match_counts.__getitem__)
        if (
            match_counts[best_language] < _MIN_STOP_WORD_FRACTION * total_count
            or len(matched_words[best_language]) < _MIN_STOP_WORD_COUNT
        ):
            return languages
        languages.append(best_language)
        remaining_counts = {
            word: count
            for word, count in remaining_counts.items()
            if word not in matched_words[best_language]
        }


def get_stop_words(languages: Iterable[str]) -> set[str]:
    # Stopwords ISO lists 1,300 words for English, "problem" and "invention" among them.
    stop_lists = (
        ENGLISH_STOP_WORDS if language == "en" else _load_stop_list(language)
        for language in languages
    )
    return set[str]().union(*stop_lists)


def are_word_variants(first_word: str, second_word: str, languages: Sequence[str]) -> bool:
    """Return whether `first_word` and `second_word` share a stem or a lemma.

    Examples are "noise" and "noisy", or "went" and "going".
    """
    supported_languages = [
        language for language in languages[:1] if language in SUPPORTED_LANGUAGES
    ]
    first_forms, second_forms = (
        {word, *(word_key(simplemma.lemmatize(word, language)) for language in supported_languages)}
        for word in (first_word, second_word)
    )
    return any(
        first_form.startswith(second_form[:_STEM_LENGTH]) or second_form.startswith(first_form)
        for first_form in first_forms
        for second_form in second_forms
    )
