"""Candidate slices, and the tail score that measures how unusual a candidate's signal is."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Literal

import attrs
import numpy as np
import regex
from scipy import sparse, special

from topiclens import Floats, Ints, Masks, ScoreRequest, Text, segment, word_key

# English only: another language's negations are still found, as single words.
_NEGATIONS = frozenset(
    ["not", "no", "never", "nor", "neither", "none", "nothing", "nobody", "cannot"]
)
_UPPERCASE_WORD_PATTERN = regex.compile(r"\b\p{Lu}{3,}\b")
_LENGTH_TAIL_FRACTIONS = (0.1, 0.25, 0.5)  # of the texts, counted from the longest or the shortest
# The fraction of all texts that a predefined candidate may cover, and that a frequent word may.
_MAX_TEXT_FRACTION, _MAX_FREQUENT_WORD_TEXT_FRACTION = 0.6, 0.9


def _is_negation(word: str) -> bool:
    return word in _NEGATIONS or word.endswith("n't")


def _has_digit(word: str) -> bool:
    return any(map(str.isdigit, word))


@attrs.frozen(eq=False, kw_only=True)
class Candidate:
    """The texts in `text_mask`, and an optional `edit` that removes what defines them.

    `penalty` corrects for multiple testing: it is the log of the number of comparable candidates.
    `kind` and `values` go into the finding. Every kind but `words` has a `name`.
    """

    text_mask: Masks
    penalty: float
    kind: Literal["words", "topic", "group", "trait"]
    values: Mapping[str, str | int] = attrs.field(factory=dict)
    words: tuple[str, ...] = ()
    needs_all: bool = False
    name: str = ""
    edit: Callable[[Text], str] | None = None
    edit_type: Literal["delete", "lowercase", "truncate"] = "delete"


def _build_deletion_edit(should_delete: Callable[[str], bool]) -> Callable[[Text], str]:
    def delete_words(text: Text) -> str:
        mask = np.array([[not should_delete(word_key(word)) for word in text.words]])
        return text.variants(mask)[0]

    return delete_words


def _lowercase_words(text: Text) -> str:
    return str(_UPPERCASE_WORD_PATTERN.sub(lambda match: match[0].lower(), text.string))


def compute_tail_score(total: Floats | float, count: Floats | float, null_mean: float) -> Floats:
    """Return minus the log of Hoeffding's bound on the probability of a sum of at least `total`.

    The sum is of `count` values from 0 to 1, whose expectation is `null_mean`.
    """
    mean = np.clip(np.divide(total, np.maximum(count, 1e-9)), null_mean, 1)
    divergence = special.rel_entr(mean, null_mean) + special.rel_entr(1 - mean, 1 - null_mean)
    return np.asarray(count * divergence)


class Candidates:
    """Builds candidates from the texts of `request`, and sums signals over them.

    Sums and counts are of clusters: the matching texts of one cluster count once, by their mean.
    """

    def __init__(self, request: ScoreRequest) -> None:
        self._request, self.clusters = request, request.scored.clusters
        tokens = request.tokens
        self.vocabulary, self.text_lengths = tokens.vocabulary, np.diff(tokens.offsets)
        self._word_ids = {word: word_id for word_id, word in enumerate(tokens.vocabulary)}
        shape = len(tokens), len(tokens.vocabulary)
        counts = sparse.csr_array((np.ones(len(tokens.ids)), (tokens.owners, tokens.ids)), shape)
        incidence = sparse.csr_array((counts > 0).astype(float))
        self._incidence_by_word = incidence.tocsc()
        entries = incidence.tocoo()
        keys = self.clusters[entries.row] * shape[1] + entries.col
        _, key_indices, key_counts = np.unique(keys, return_inverse=True, return_counts=True)
        self._weights = sparse.csr_array(
            (1 / key_counts[key_indices], (entries.row, entries.col)), shape
        )
        document_frequencies = np.diff(self._incidence_by_word.indptr)
        self._word_penalty = float(np.log(max(2, (document_frequencies > 2).sum())))

    def segment_text(self, text_index: int) -> Text:
        return segment(self._request.scored.strings[text_index])

    def sum_signal(self, signal: Floats, text_mask: Masks) -> tuple[float, float]:
        """Return the sum of `signal` over `text_mask`, and the count of clusters summed."""
        clusters = self.clusters[text_mask]
        weights = 1 / np.bincount(clusters)[clusters]
        return float(weights @ signal[text_mask]), float(weights.sum())

    def sum_signal_by_word(self, signal: Floats | Masks, text_mask: Masks) -> tuple[Floats, Floats]:
        """Return each word's sum of `signal` and count, over its texts that are in `text_mask`."""
        totals = np.where(text_mask, signal, 0) @ self._weights
        return totals, text_mask.astype(float) @ self._weights

    def build_from_words(self, words: Sequence[str], needs_all: bool = False) -> Candidate:
        """Return the candidate whose texts contain any of `words`, or all with `needs_all`."""
        return Candidate(
            text_mask=self._count_matches(words) >= (len(words) if needs_all else 1),
            penalty=len(words) * self._word_penalty - float(special.gammaln(len(words) + 1)),
            kind="words",
            words=tuple(words),
            needs_all=needs_all,
            edit=_build_deletion_edit(frozenset(words).__contains__),
        )

    def filter_by_frequency(self, words: Sequence[str], min_text_count: int) -> list[str]:
        """Return those of `words` that occur in at least `min_text_count` distinct texts."""
        strings = self._request.scored.strings
        indices_by_word = (np.flatnonzero(self._count_matches([word])) for word in words)
        return [
            word
            for word, text_indices in zip(words, indices_by_word, strict=True)
            if len({strings[index] for index in text_indices}) >= min_text_count
        ]

    def _count_matches(self, words: Sequence[str]) -> Ints:
        """Return how many of `words` each text contains."""
        word_ids = [self._word_ids[word] for word in words if word in self._word_ids]
        text_indices = self._incidence_by_word[:, word_ids].indices
        return np.bincount(text_indices, minlength=len(self.clusters))

    @cached_property
    def predefined_candidates(self) -> list[Candidate]:
        """The candidates that depend on no score: traits, topics, groups and frequent words."""
        candidates = [
            candidate
            for candidate in (
                *self._build_trait_candidates(),
                *self._build_length_candidates(),
                *self.topic_candidates,
                *self._build_group_candidates(),
            )
            if 0 < candidate.text_mask.mean() <= _MAX_TEXT_FRACTION
        ]
        candidates += self._build_frequent_word_candidates()
        return [
            attrs.evolve(candidate, penalty=float(np.log(len(candidates))))
            for candidate in candidates
        ]

    def _build_frequent_word_candidates(self) -> Iterator[Candidate]:
        """Yield a candidate for each word that is too frequent for the word search, such as "and".

        There are few such words, so they add little to the penalty.
        """
        all_texts = np.ones(len(self.clusters), bool)
        fractions = self.sum_signal_by_word(all_texts, all_texts)[1] / len(np.unique(self.clusters))
        for word_id in np.flatnonzero(fractions > _MAX_TEXT_FRACTION):
            candidate = self.build_from_words([self.vocabulary[word_id]])
            if candidate.text_mask.mean() <= _MAX_FREQUENT_WORD_TEXT_FRACTION:
                yield candidate

    def _build_trait_candidates(self) -> Iterator[Candidate]:
        word_traits: list[tuple[str, str, Callable[[str], bool]]] = [
            ("negation", "with a negation", _is_negation),
            ("digits", "with digits", _has_digit),
            ("non_ascii", "with emoji, accents or other scripts", lambda word: not word.isascii()),
        ]
        for trait, name, has_trait in word_traits:
            words = tuple(filter(has_trait, self.vocabulary))
            yield attrs.evolve(
                self.build_from_words(words),
                kind="trait",
                values={"trait": trait},
                name=name,
                words=words if trait == "negation" else (),
            )
        strings = self._request.scored.strings
        yield Candidate(
            text_mask=np.array([bool(_UPPERCASE_WORD_PATTERN.search(text)) for text in strings]),
            penalty=0,
            kind="trait",
            values={"trait": "uppercase"},
            name="with a word in capitals",
            edit=_lowercase_words,
            edit_type="lowercase",
        )

    def _build_length_candidates(self) -> Iterator[Candidate]:
        lengths = self.text_lengths
        upper_limits = np.quantile(lengths, 1 - np.array(_LENGTH_TAIL_FRACTIONS), method="lower")
        for limit in set(upper_limits.tolist()):
            yield Candidate(
                text_mask=lengths > limit,
                penalty=0,
                kind="trait",
                values={"trait": "long", "word_limit": limit},
                name=f"of over {limit} words",
                edit=lambda text, limit=limit: text.head(limit // 2).string,  # type: ignore[misc]
                edit_type="truncate",
            )
        lower_limits = np.quantile(lengths, _LENGTH_TAIL_FRACTIONS[:-1], method="lower")
        for limit in set(lower_limits.tolist()):
            yield Candidate(
                text_mask=lengths <= limit,
                penalty=0,
                kind="trait",
                values={"trait": "short", "word_limit": limit},
                name=f"of up to {limit} words",
            )

    @cached_property
    def topic_candidates(self) -> list[Candidate]:
        candidates = []
        for name, terms in self._request.topics.items():
            candidate = self.build_from_words([term for term in terms if term in self._word_ids])
            candidates.append(attrs.evolve(candidate, kind="topic", name=f"on the topic “{name}”"))
        penalty = float(np.log(max(1, len(candidates))))
        return [
            attrs.evolve(candidate, penalty=penalty)
            for candidate in candidates
            if candidate.text_mask.any()
        ]

    def _build_group_candidates(self) -> Iterator[Candidate]:
        groups = np.array(self._request.scored.groups or ())
        for group in np.unique(groups):
            yield Candidate(
                text_mask=groups == group, penalty=0, kind="group", name=f"in the group “{group}”"
            )
