"""Conversion of texts or business records to term counts."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import attrs
import numpy as np
from scipy.sparse import csr_array

from topiclens import Ints, Tokens, TopiclensError, word_keys
from topiclens_plugins.topics.common.source import is_punctuation


def extract_record_terms(columns: Mapping[str, Sequence[str]]) -> list[list[str]]:
    """Return each row's terms: one per non-empty cell of `columns`, such as `Country/Turkey`."""
    return [
        [
            f"{name}/{cell.strip()}"
            for name, cell in zip(columns, cells, strict=True)
            if cell.strip()
        ]
        for cells in zip(*columns.values(), strict=True)
    ]


def build_count_matrix(tokens: Tokens) -> csr_array:
    ones = np.ones(len(tokens.ids), np.float32)
    return csr_array(
        (ones, (tokens.owners, tokens.ids)), shape=(len(tokens), len(tokens.vocabulary))
    )


def compute_document_frequencies(counts: csr_array) -> Ints:
    """Return the number of documents that contain each term of `counts` (documents, terms)."""
    return np.bincount(counts.indices, minlength=counts.shape[1])


@attrs.frozen(eq=False)
class Terms:
    """A vocabulary. Out-of-vocabulary terms are not counted."""

    vocabulary: tuple[str, ...]

    @classmethod
    def learn(
        cls, documents: Iterable[Iterable[str]], min_documents: int = 2
    ) -> tuple[Terms, csr_array]:
        """Return the vocabulary of `documents`, and their counts with shape (documents, terms).

        Punctuation, and terms in fewer than `min_documents` documents, are excluded.
        """
        tokens = Tokens.of(documents)
        counts = build_count_matrix(tokens)
        is_frequent = compute_document_frequencies(counts) >= min_documents
        retained_ids = [
            term_id
            for term_id in np.flatnonzero(is_frequent)
            if not is_punctuation(tokens.vocabulary[term_id])
        ]
        if not retained_ids:
            raise TopiclensError(
                f"No term occurs in {min_documents} documents or more. Train on more data."
            )
        return cls(tuple(tokens.vocabulary[term_id] for term_id in retained_ids)), counts[
            :, retained_ids
        ]

    @cached_property
    def index(self) -> dict[str, int]:
        return {term: term_id for term_id, term in enumerate(self.vocabulary)}

    def count_terms(self, documents: Iterable[Iterable[str]]) -> csr_array:
        tokens = Tokens.of(documents)
        term_ids = np.array([self.index.get(term, -1) for term in tokens.vocabulary], np.int64)
        return build_count_matrix(tokens.within(self.vocabulary, term_ids))

    def count_texts(self, texts: Iterable[str]) -> csr_array:
        return self.count_terms(map(word_keys, texts))
