"""Named groups for words that are excluded from topics: function words, numbers and symbols."""

import tomllib
from collections.abc import Callable, Sequence
from importlib import resources

import regex
from sklearn.preprocessing import normalize

from topiclens import Floats
from topiclens_plugins.topics.common.languages import get_stop_words

CONTENT_GROUP = "content"
_FALLBACK_GROUP = "other function words"
_MIN_EXAMPLE_COSINE = 0.6  # for a word to be assigned to an example's group
_GROUP_PATTERNS = {
    "links and tags": regex.compile(r"https?://.+|www\..+|@.+|</?[a-z].*>"),
    "emoji": regex.compile(r"[\p{So}\p{Extended_Pictographic}].*|.+\u20e3|[:;=<^-].+"),
    "numbers": regex.compile(r"\p{N}[\p{N}.,:]*\p{L}{0,2}"),
    "punctuation": regex.compile(r"[^\p{L}\p{N}]+"),
    _FALLBACK_GROUP: regex.compile(
        r"[\p{Latin}\p{Cyrillic}\p{Greek}]|\p{Hiragana}{1,2}"
    ),  # detached suffixes
}
_EXAMPLES = tomllib.loads((resources.files(__package__) / "function_words.toml").read_text("utf-8"))
_GROUP_BY_EXAMPLE = {word: group for group, words in _EXAMPLES.items() for word in words.split()}
GROUP_NAMES = tuple(name for name in {**_EXAMPLES, **_GROUP_PATTERNS} if name != CONTENT_GROUP)
_UNINFORMATIVE_GROUPS = "pronouns", "articles and quantifiers", "prepositions", "auxiliary verbs"
# English words that are uninformative in isolation, unlike "not" and "but".
UNINFORMATIVE_WORDS = {
    "and",
    "or",
    *(word for group in _UNINFORMATIVE_GROUPS for word in _EXAMPLES[group].split()),
}


def assign_groups(
    words: Sequence[str], languages: Sequence[str], embed: Callable[[Sequence[str]], Floats]
) -> list[str]:
    """Return the group name of each of `words`, or `CONTENT_GROUP` for a content word."""
    listed_stop_words = [
        word for word in get_stop_words(languages).intersection(words) if word[0].isalpha()
    ]
    group_by_word = _find_nearest_groups(sorted(listed_stop_words), embed)
    if "en" in languages or not languages:
        # "dont" is a variant of "don't", but "well" and "shell" are distinct words.
        without_apostrophes = {
            word.replace("'", ""): group for word, group in _GROUP_BY_EXAMPLE.items()
        }
        group_by_word |= {
            word: group
            for word, group in without_apostrophes.items()
            if word.endswith(("nt", "ve", "ts"))
        }
        group_by_word |= _GROUP_BY_EXAMPLE
    function_word_groups = {
        word: group for word, group in group_by_word.items() if group != CONTENT_GROUP
    }
    return [function_word_groups.get(word) or _match_group_pattern(word) for word in words]


def _match_group_pattern(word: str) -> str:
    return next(
        (name for name, pattern in _GROUP_PATTERNS.items() if pattern.fullmatch(word)),
        CONTENT_GROUP,
    )


def _find_nearest_groups(
    words: Sequence[str], embed: Callable[[Sequence[str]], Floats]
) -> dict[str, str]:
    if not words:
        return {}
    example_vectors, groups = embed(list(_GROUP_BY_EXAMPLE)), list(_GROUP_BY_EXAMPLE.values())
    # Embeddings of function words are all similar, so they are centered before comparison.
    centroid = example_vectors.mean(axis=0)
    cosines = normalize(embed(words) - centroid) @ normalize(example_vectors - centroid).T
    return {
        word: groups[row.argmax()] if row.max() >= _MIN_EXAMPLE_COSINE else _FALLBACK_GROUP
        for word, row in zip(words, cosines, strict=True)
    }
