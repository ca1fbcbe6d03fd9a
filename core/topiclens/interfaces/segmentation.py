"""The one segmentation that models, topics and reports share."""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise

import attrs
import numpy as np
import regex
from icu4py.breakers import WordBreaker
from numpy.typing import NDArray
from regex import Match

from topiclens.errors import TopiclensError

# Part of every store key: increment it when any text would split or rejoin differently.
SEGMENTATION_VERSION = 2

_UNSPACED = r"[[\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=Complex_Context}ー]&&\p{L}]"
_UNSPACED_RUN = rf"(?:{_UNSPACED}\p{{M}}*+)++"
_LETTER = rf"[[\p{{L}}\p{{N}}_]--{_UNSPACED}--\p{{Extended_Pictographic}}]"
_RUN = rf"{_LETTER}[{_LETTER}\p{{M}}\u00ad\u200c\u200d]*+"
_URL_CHARACTER = rf"[{_LETTER}\-.~:/?#@!$&*+,;=%]"
_SPACE = r"\s\x1c-\x1f\u200b\ufeff"
_WORD = regex.compile(
    rf"""
      [A-Za-z]++(?=[ \n]|\Z)                                    # fast path for most words
    | (?i:https?://|www\.){_URL_CHARACTER}*[{_LETTER}/]         # URL
    | [0-9]+(?:[.,:][0-9]+)+(?:{_RUN})?                         # 3.5, 1,000, 7:30pm
    | [0-9\#*]\ufe0f?\u20e3                                     # keycap emoji
    | @?{_RUN}(?:['’]{_RUN})*+                                  # word, contraction, mention
    | </?[A-Za-z][A-Za-z0-9]*                                   # HTML tag
      (?:[ ]+[\w:-]+=(?:"[^"<>\n]*"|'[^'<>\n]*'|[^\s"'<>]+))*[ ]*/?>
    | (?:[:;=]['-]?(?:\)+|\(+|[\]\[|*]|[DPpO/](?![\w/]))|</?3(?![0-9])|\^_*\^|-_+-)  # emoticon
    | [^{_SPACE}](?<=[\x00-\x7f])                               # ASCII punctuation
    | {_UNSPACED_RUN}                                           # which ICU splits further
    | (?![{_SPACE}\ufdd0])\X                                # anything else
    """,
    regex.VERBOSE | regex.VERSION1,
)
_CLOSER = regex.compile(rf"""[.,!?;:…"'\p{{Pe}}\p{{Pf}}。、！？，；：]|{_UNSPACED_RUN}""", regex.V1)
_IDEOGRAPH = regex.compile(_UNSPACED, regex.V1)
_EMOTICON_EYES = frozenset(":;=")
_NON_SPACE = regex.compile(f"[^{_SPACE}]")
# A Unicode noncharacter, reserved for internal use. A run rejects data that contains it.
FIELD_BOUNDARY = "\ufdd0"
_ABSENT, _FIRST = 0, 3  # rows of `Text._word_forms`


@lru_cache(maxsize=1 << 18)
def word_key(word: str) -> str:
    """Return the lookup form of `word`: case-folded, NFC, with straight apostrophes."""
    folded = unicodedata.normalize("NFC", unicodedata.normalize("NFD", word).casefold())
    return folded.replace("’", "'").replace("‘", "'").replace("ʼ", "'")


def word_keys(text: str) -> list[str]:
    """Return the lookup forms of the words in `text`."""
    words = segment(text).words if is_unspaced(text) else _WORD.findall(text)
    return list(map(word_key, words))


def is_unspaced(text: str) -> bool:
    """Return whether `text` contains a script without word spacing, such as Chinese or Thai."""
    return not text.isascii() and _IDEOGRAPH.search(text) is not None


def _find_spans(string: str) -> Iterator[tuple[int, int]]:
    for match in _WORD.finditer(string):
        if not _IDEOGRAPH.match(match[0]):
            yield match.span()
            continue
        # ICU's own offsets count UTF-16 units, not characters.
        lengths = map(len, WordBreaker(match[0], ""))
        yield from pairwise(accumulate(lengths, initial=match.start()))


def has_words(text: str) -> bool:
    return _WORD.search(text) is not None


@attrs.frozen(eq=False)
class Text:
    """A string, and the character span of each removable word. Its `len` is in words.

    `segment` creates a text with only whitespace between words. Anything else is fixed: a prompt, a
    hypothesis, or the boundary in a pair. Variants, `head` and `tail` keep it, with its spacing.
    """

    string: str
    spans: NDArray[np.int64]

    @classmethod
    def join(cls, *parts: Text | str) -> Text:
        """Concatenate `parts` with no separator. A `str` becomes a fixed part, such as a prompt:
        `Text.join("Review: ", segment(review), " Is it positive?")`.
        """
        string, spans = "", [np.empty((0, 2), np.int64)]
        for part in parts:
            if isinstance(part, Text):
                spans.append(part.spans + len(string))
            string += _get_string(part)
        return cls(string, np.concatenate(spans))

    @classmethod
    def pair(cls, first: Text | str, second: Text | str) -> Text:
        """Return a text with the fields `first` and `second`. A `str` is fixed, as a hypothesis is.
        The pair and each of its variants is one string, which `split_fields` splits.
        """
        for field in map(_get_string, (first, second)):
            if FIELD_BOUNDARY in field:
                raise TopiclensError(
                    f"The text {field[:60]!r} contains the character U+FDD0, which is reserved for "
                    "the boundary between the two texts of a pair. Delete that character."
                )
        return cls.join(first, FIELD_BOUNDARY, second)

    @staticmethod
    def split_fields(string: str) -> list[str]:
        """Return the two fields, possibly empty, in the `string` of a pair or of its variant."""
        return string.split(FIELD_BOUNDARY)

    def __len__(self) -> int:
        return len(self.spans)

    @cached_property
    def words(self) -> list[str]:
        """The words, in their original spelling."""
        return [self.string[start:end] for start, end in self.spans.tolist()]

    @property
    def identity(self) -> str:
        """The store key. It includes the spans from ICU, whose dictionaries can change."""
        return f"{self.string}{self.spans.tolist()}" if is_unspaced(self.string) else self.string

    @property
    def gaps(self) -> list[str]:
        """The separator before each word: whitespace, and any fixed part."""
        return self._separators[:-1]

    @property
    def word_fields(self) -> NDArray[np.int64]:
        """Each word's field index: 1 in the second text of a pair, and otherwise 0."""
        boundary_counts = [separator.count(FIELD_BOUNDARY) for separator in self.gaps]
        return np.cumsum(boundary_counts, dtype=np.int64)

    @property
    def is_pair(self) -> bool:
        """Whether the text has two fields."""
        return FIELD_BOUNDARY in self.string

    def head(self, count: int) -> Text:
        """Return the first `count` words, and every fixed part."""
        return self if count >= len(self) else self._retain_words(0, count)

    def tail(self, count: int) -> Text:
        """Return the last `count` words, and every fixed part."""
        return self if count >= len(self) else self._retain_words(len(self) - count, len(self))

    def variants(self, masks: NDArray[np.bool_], filler: str | None = None) -> list[str]:
        """Return a string for each row of `masks`. False words are deleted, or become `filler`."""
        if not self._fixed_parts:
            return self._build_variants(masks, filler)
        columns = [[self._fixed_parts[0]] * len(masks)]
        for start, end in pairwise(self._fixed_parts):
            columns.append(self._slice_words(start, end).variants(masks[:, start:end], filler))
            columns.append([self._fixed_parts[end]] * len(masks))
        return list(map("".join, zip(*columns, strict=True)))

    @cached_property
    def _separators(self) -> list[str]:
        """The separator before each word, and the one after the last."""
        edges = [0, *self.spans.ravel().tolist(), len(self.string)]
        return [self.string[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]

    @cached_property
    def _fixed_parts(self) -> dict[int, str]:
        """Each fixed part by word offset. If there is one, both ends have one, possibly empty."""
        parts = self._separators
        if not (parts[0] or parts[-1] or _NON_SPACE.search("".join(parts))):
            return {}
        ends = 0, len(self)
        return {i: part for i, part in enumerate(parts) if i in ends or _NON_SPACE.search(part)}

    def _slice_words(self, start: int, end: int) -> Text:
        return _trim_to_spans(self.string, self.spans[start:end])

    def _retain_words(self, start: int, end: int) -> Text:
        """Return the words `start:end`, and every fixed part."""
        if not self._fixed_parts:
            return self._slice_words(start, end)
        parts: list[Text | str] = [self._fixed_parts[0]]
        for part_start, part_end in pairwise(self._fixed_parts):
            parts.append(self._slice_words(max(part_start, start), min(part_end, end)))
            parts.append(self._fixed_parts[part_end])
        return Text.join(*parts)

    def _build_variants(self, masks: NDArray[np.bool_], filler: str | None) -> list[str]:
        if not len(self):
            return [""] * len(masks)
        # Each word's row of `_word_forms`: 1 if it is present, and 2 if the previous word is too.
        forms, form_indices = self._word_forms, masks.astype(np.int8)
        form_indices[:, 1:] += masks[:, 1:] & masks[:, :-1]
        if filler is None:
            rows, first_words = np.arange(len(masks)), masks.argmax(axis=1)
            form_indices[rows, first_words] *= _FIRST
        else:
            form_indices[:, 0] *= _FIRST
            forms = forms.copy()
            forms[_ABSENT] = [filler, *((separator or " ") + filler for separator in self.gaps[1:])]
        # Most variants of a long text are short, so skip the absent words.
        if filler is None and 4 * np.count_nonzero(masks) < masks.size:
            present = np.flatnonzero(masks)
            pieces = forms[form_indices.ravel()[present], present % len(self)].tolist()
            ends = [0, *np.cumsum(np.count_nonzero(masks, axis=1)).tolist()]
            return ["".join(pieces[start:end]) for start, end in pairwise(ends)]
        return list(map("".join, forms[form_indices, np.arange(len(self))].tolist()))

    @cached_property
    def _word_forms(self) -> NDArray[np.object_]:
        """Each word absent, after a deleted word, after its predecessor, and as the first word."""
        separators = self.gaps
        adjacent = list(map(str.__add__, separators, self.words, strict=True))
        can_attach = self._find_attachable(separators)
        detached = [
            word if separators[i] or can_attach[i] else " " + word
            for i, word in enumerate(adjacent)
        ]
        return np.array([[""] * len(self), detached, adjacent, self.words], dtype=object)

    def _find_attachable(self, separators: Sequence[str]) -> list[bool]:
        """Return whether each word can follow any word without merging, given its `separators`."""
        has_eyes = not _EMOTICON_EYES.isdisjoint(self.words)
        can_attach, tail_is_safe = [False] * len(self), True
        for i in reversed(range(len(self))):
            word = self.words[i]
            if not separators[i] and tail_is_safe and _CLOSER.fullmatch(word):
                can_attach[i] = not (has_eyes and word in ")]'")
            tail_is_safe = bool(separators[i]) or can_attach[i] or bool(_IDEOGRAPH.match(word))
        return can_attach

    def sum_tokens(
        self, offsets: NDArray[np.int64], values: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """Sum token `values` (tokens by labels) into words by character `offsets` (TopEx Eq. 2).

        `offsets` is tokens by start and end. To preserve totals, an added token or one in no word
        counts for the next word, else the last. Omit added tokens that should count for no word.
        """
        totals = np.zeros((len(self), *values.shape[1:]))
        if len(self):
            # A tokenizer gives an added token the span (0, 0), at any position.
            is_added = offsets[:, 1] == 0
            starts = np.where(is_added, np.maximum.accumulate(offsets[:, 1]), offsets[:, 0])
            word_indices = np.searchsorted(self.spans[:, 1], starts, side="right")
            np.add.at(totals, np.minimum(word_indices, len(self) - 1), values)
        return totals


def _get_string(part: Text | str) -> str:
    return part.string if isinstance(part, Text) else part


def segment(string: str) -> Text:
    """Split `string` into words. Leading and trailing whitespace is dropped."""
    if FIELD_BOUNDARY in string:
        first, *remaining = map(segment, string.split(FIELD_BOUNDARY))
        return Text.join(first, *(part for text in remaining for part in (FIELD_BOUNDARY, text)))
    spans = _find_spans(string) if is_unspaced(string) else map(Match.span, _WORD.finditer(string))
    return _trim_to_spans(string, np.array(list(spans), np.int64).reshape(-1, 2))


def _trim_to_spans(string: str, spans: NDArray[np.int64]) -> Text:
    """Return the text of `string` from the first to the last of `spans`."""
    if not len(spans):
        return Text("", spans)
    return Text(string[spans[0, 0] : spans[-1, 1]], spans - spans[0, 0])
