"""The binary tree over a text's words, built from the text alone."""

from collections.abc import Sequence

import attrs
import numpy as np
import regex

from topiclens import Floats, Ints, Text, word_keys

_SENTENCE_END = regex.compile(r"[\p{Sentence_Terminal}…]|<(?i:br|/p)\b.*>")
_CLAUSE_END = regex.compile(r"[\p{Terminal_Punctuation}–—]")
_TRAILING_PUNCTUATION = regex.compile(r"""[\p{Terminal_Punctuation}\p{Pe}\p{Pf}…"']""")
_WORD_BOUNDARY, _CLAUSE_BOUNDARY, _SENTENCE_BOUNDARY = range(3)


@attrs.frozen(eq=False)
class Level:
    """The groups at one depth, as spans of word positions, left to right."""

    text_index: Ints
    start: Ints
    end: Ints


@attrs.frozen(eq=False)
class Forest:
    """The trees of several texts, whose words are indexed consecutively.

    The halves of a level's `i`th group of two words or more are groups `2i` and `2i + 1` of the
    next. Bit `d` of a word's path is set if it is in the right half at depth `d`.
    """

    offsets: Ints
    levels: list[Level]
    paths: Ints
    unresolved_counts: Floats  # (depths, texts): words still in a group of two or more

    @classmethod
    def from_texts(cls, texts: Sequence[Text]) -> Forest:
        offsets = np.cumsum([0, *map(len, texts)])
        boundary_strengths = np.array(
            [strength for text in texts for strength in _compute_boundary_strengths(text)], np.int64
        )
        levels = [Level(np.arange(len(texts)), offsets[:-1], offsets[1:])]
        paths = np.zeros(offsets[-1], np.int64)
        unresolved_counts: list[Ints] = []
        while (is_split := levels[-1].end - levels[-1].start > 1).any():
            text_index, start, end = (
                array[is_split] for array in attrs.astuple(levels[-1], recurse=False)
            )
            sizes = end - start
            # The positions of the groups' words, skipping those that are already resolved.
            skipped_counts = end - np.cumsum(sizes)
            positions = np.arange(sizes.sum()) + skipped_counts.repeat(sizes)
            middle = _find_split_positions(boundary_strengths, positions, start, end)
            right_positions = positions[positions >= middle.repeat(sizes)]
            paths[right_positions] |= 1 << len(unresolved_counts)
            unresolved_counts.append(np.bincount(text_index, sizes, len(texts)))
            edges = np.stack([start, middle, end], axis=1)
            levels.append(Level(text_index.repeat(2), edges[:, :2].ravel(), edges[:, 1:].ravel()))
        return cls(offsets, levels, paths, np.array(unresolved_counts))

    def compute_budget_fraction(self, depth: int) -> Floats:
        """Return each text's fraction of the remaining splitting that is at `depth`. Never 0."""
        remaining_counts = self.unresolved_counts[depth:].sum(axis=0)
        fraction: Floats = np.maximum(self.unresolved_counts[depth], 1) / np.maximum(
            remaining_counts, 1
        )
        return fraction


def _find_split_positions(
    boundary_strengths: Ints, positions: Ints, start: Ints, end: Ints
) -> Ints:
    """Return where each group `start:end` splits: its strongest boundary, nearest the centre."""
    sizes = end - start
    group = np.arange(len(sizes)).repeat(sizes)
    centre_distance = abs(2 * positions - (start + end)[group])
    # A split must lie in the middle half, as exact values cost 2**depth evaluations.
    strength = np.where(2 * centre_distance <= sizes[group], boundary_strengths[positions], -1)
    order = np.lexsort((centre_distance, -strength, group))
    group_starts = np.cumsum(sizes) - sizes
    split_positions: Ints = positions[order[group_starts]]
    return split_positions


def _compute_boundary_strengths(text: Text) -> list[int]:
    """Return the strength of the boundary before each word of `text`."""
    strengths, pending_strength = [], _WORD_BOUNDARY
    for separator, word in zip(text.gaps, text.words, strict=True):
        contains_fixed_part = separator.strip() and (
            word_keys(separator) or Text.split_fields(separator)[1:]
        )
        if "\n" in separator or contains_fixed_part:
            pending_strength = _SENTENCE_BOUNDARY
        if word.isalnum():
            strengths.append(pending_strength)
            pending_strength = _WORD_BOUNDARY
            continue
        ends_sentence = _SENTENCE_END.fullmatch(word)
        # The boundary comes after a sequence such as `?!"` or `.<br />`, not inside it.
        if ends_sentence or (not separator and _TRAILING_PUNCTUATION.fullmatch(word)):
            strengths.append(_WORD_BOUNDARY)
        else:
            strengths.append(pending_strength)
            pending_strength = _WORD_BOUNDARY
        if ends_sentence:
            pending_strength = _SENTENCE_BOUNDARY
        elif _CLAUSE_END.fullmatch(word):
            pending_strength = max(pending_strength, _CLAUSE_BOUNDARY)
    return strengths
