"""Matching of words whose uppercase form is ambiguous, for which case folding is not enough.

Turkish has a dotted and a dotless i, each with its own capital, and Greek drops accents in
uppercase. Lowercase letters are taken as written, since a dot or an accent can distinguish two
words.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property

from topiclens import segment, word_key

WordPattern = tuple[str, bool]  # a word's lookup form, and whether it is only a prefix

_FOLDED_DOTTED_I = word_key("İ")
_LOWERCASE_VARIANTS = {
    "I": "iı",
    "İ": "i",
    "Α": "αά",
    "Ε": "εέ",
    "Η": "ηή",
    "Ι": "ιί",
    "Ϊ": "ϊΐ",
    "Ο": "οό",
    "Υ": "υύ",
    "Ϋ": "ϋΰ",
    "Ω": "ωώ",
}
_BASE_LETTER_TABLE = str.maketrans({small[-1]: small[0] for small in _LOWERCASE_VARIANTS.values()})


class Spellings:
    """The spellings of each word in `texts`, which are indexed only when a word is ambiguous."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = texts

    @cached_property
    def _spellings_by_key(self) -> dict[str, list[str]]:
        spellings = defaultdict(list)
        for word in {word for text in self._texts for word in segment(text).words}:
            spellings[word_key(word)].append(unicodedata.normalize("NFC", word))
        return spellings

    def get_spellings(self, key: str) -> list[str]:
        return self._spellings_by_key.get(key, [key])


def _normalize_letters(key: str) -> str:
    """Return `key` without the dots and accents that its uppercase form may omit."""
    return (
        key if key.isascii() else key.replace(_FOLDED_DOTTED_I, "i").translate(_BASE_LETTER_TABLE)
    )


def _is_case_compatible(spelling: str, key: str) -> bool:
    """Return whether `spelling` can be lowercased to `key`, comparing up to the shorter length."""
    letters = re.findall(f"{_FOLDED_DOTTED_I}|.", key)
    return all(
        letter in _LOWERCASE_VARIANTS.get(character, word_key(character))
        for character, letter in zip(spelling, letters, strict=False)
    )


def respell_words(
    words: Sequence[str],
    patterns: Collection[WordPattern],
    text_spellings: Spellings,
    term_spellings: Spellings,
) -> tuple[str, ...]:
    """Return `words`, each respelled as the one of `patterns` that differs from it only by case."""
    if all(_normalize_letters(word) == word for word in (*words, *(word for word, _ in patterns))):
        return tuple(words)
    variants = defaultdict(list)
    for variant, is_prefix in patterns:
        variants[_normalize_letters(variant), is_prefix].append(variant)

    def generate_candidates(word: str) -> Iterator[tuple[str, list[str]]]:
        """Yield (suffix, variants) for all of `word`, then for each prefix from the longest."""
        normalized = _normalize_letters(word)
        yield "", variants.get((normalized, False), [])
        for length in range(len(normalized), 0, -1):
            yield (
                word.replace(_FOLDED_DOTTED_I, "i")[length:],
                variants.get((normalized[:length], True), []),
            )

    def is_same_word(word: str, variant: str) -> bool:
        if any(
            _is_case_compatible(term, word.replace(_FOLDED_DOTTED_I, "i"))
            for term in term_spellings.get_spellings(variant)
        ):
            return True
        # Most lowercasing routines convert İ to i plus a combining dot.
        spellings = (
            text.replace(_FOLDED_DOTTED_I, "İ") for text in text_spellings.get_spellings(word)
        )
        return all(_is_case_compatible(spelling, variant) for spelling in spellings)

    def respell_word(word: str) -> str:
        for suffix, spellings in generate_candidates(word):
            if any(variant + suffix == word for variant in spellings):
                return word
            for variant in spellings:
                if is_same_word(word, variant):
                    return variant + suffix
        return word

    return tuple(map(respell_word, words))


def restore_lowercase(words: Sequence[str], text_spellings: Spellings) -> tuple[str, ...]:
    """Return `words`, each with its lowercase spelling from `text_spellings` if it has one."""
    if all(_normalize_letters(word) == word for word in words):
        return tuple(words)
    lowercase_patterns = [
        (word, False)
        for word in words
        if _FOLDED_DOTTED_I not in word
        and any(map(str.islower, text_spellings.get_spellings(word)))
    ]
    return respell_words(words, lowercase_patterns, text_spellings, Spellings(()))
