"""The frozen values that the core and its plugins exchange."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import count
from typing import Any, Literal

import attrs
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from topiclens.interfaces.segmentation import Text

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Masks = NDArray[np.bool_]
# The scale of a model's scores: softmax or sigmoid probabilities, logits, or its raw output.
Activation = Literal["softmax", "sigmoid", "logit", "none"]
# The prediction type: the top label, each label with a probability above 0.5, or numbers.
Problem = Literal["single-label", "multi-label", "regression"]

# An attribution's per-text measurements, by name. NaN where a text has none.
Diagnostics = Mapping[str, Floats]

OTHER_TOPIC = "(other)"


def _convert_to_floats(values: Any) -> Floats:
    return np.asarray(values, dtype=np.float64)


def _convert_to_sparse(matrix: Any) -> csr_array:
    return csr_array(matrix, dtype=np.float64)


def _convert_to_strings(values: Iterable[object]) -> tuple[str, ...]:
    return tuple(map(str, values))


@attrs.frozen(eq=False)
class Corpus:
    """One text for each data row, blank where the row has none, and the requested columns.
    `class_names` has, for a column of integer ids, the name of each id if the data records them.
    """

    texts: Sequence[str]
    columns: Mapping[str, Sequence[str]] = attrs.field(factory=dict)
    notes: tuple[str, ...] = ()
    class_names: Mapping[str, Sequence[str]] = attrs.field(factory=dict)


@attrs.frozen(eq=False)
class Tokens:
    """The words of many texts, concatenated, as indices into `vocabulary`. A word position is an
    index into `ids`. Text `i` is `ids[offsets[i]:offsets[i + 1]]`.
    """

    vocabulary: tuple[str, ...]
    ids: Ints
    offsets: Ints

    @classmethod
    def of(cls, documents: Iterable[Iterable[str]]) -> Tokens:
        """Assign ids to the lookup forms in `documents`, in order of first occurrence."""
        word_ids: defaultdict[str, int] = defaultdict(count().__next__)
        ids, offsets = array("q"), array("q", [0])
        for words in documents:
            ids.extend(map(word_ids.__getitem__, words))
            offsets.append(len(ids))
        return cls(tuple(word_ids), np.asarray(ids, np.int64), np.asarray(offsets, np.int64))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def counts(self) -> Ints:
        """The number of occurrences of each word."""
        return np.bincount(self.ids, minlength=len(self.vocabulary))

    @property
    def owners(self) -> Ints:
        """The text index of each word position."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    def within(self, vocabulary: tuple[str, ...], numbers: Ints) -> Tokens:
        """Map the texts to `vocabulary`. `numbers` has each word's new index, or -1 to drop it."""
        ids = numbers[self.ids]
        return Tokens(vocabulary, ids[ids >= 0], np.append(0, np.cumsum(ids >= 0))[self.offsets])

    def positions(self, texts: Ints) -> tuple[Ints, Ints]:
        """Return the concatenated word positions of the indices `texts`, and their offsets."""
        starts, lengths = self.offsets[texts], self.offsets[texts + 1] - self.offsets[texts]
        offsets = np.append(0, np.cumsum(lengths))
        return np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(lengths), offsets


@attrs.frozen
class Fingerprint:
    """Identifies what a model computes. `pins` are the options that load the same model again.

    A `conclusive` digest changes whenever the model does. With any other, stored values are reused
    only while the model reproduces the stored scores of each text and of parts of it. If the digest
    is `declared`, by a version that the user maintains, only complete texts are scored again.
    """

    digest: str
    conclusive: bool = False
    pins: Mapping[str, str] = attrs.field(factory=dict)
    declared: bool = False


@attrs.frozen(eq=False)
class Variants:
    """Variants of one text: a row of `masks` for each, true where a word is present. They are
    `rough` if the method's own error is large, so that rounding matters less.
    """

    text: Text
    masks: Masks
    filler: str | None = None
    rough: bool = False

    def strings(self) -> list[str]:
        """Return each variant, with absent words deleted or replaced by `filler`."""
        return self.text.variants(self.masks, self.filler)


@attrs.frozen(eq=False)
class Item:
    """A text to attribute, with its data row and its own seed."""

    text: Text
    row: int
    seed: int


@attrs.frozen(kw_only=True)
class Traits:
    """Properties of an attribution's values. `scale` names their unit, for reports.

    `additive` values sum to output minus base value. `needs_gradients` requires a `TorchPredictor`.
    Values read from elsewhere are not `stored`. With `explains` false, a run ends with its verdict.
    """

    scale: str = "the model's output"
    signed: bool = True
    additive: bool = False
    needs_gradients: bool = False
    stored: bool = True
    explains: bool = True


@attrs.frozen(eq=False)
class Explanation:
    """One text's `values` (words by labels), with each label's base value and output. The base
    value is the score with every word absent, as the method defines absence.
    """

    values: Floats = attrs.field(converter=_convert_to_floats)
    base: Floats = attrs.field(converter=_convert_to_floats)
    output: Floats = attrs.field(converter=_convert_to_floats)
    diagnostics: Mapping[str, float] = attrs.field(factory=dict)


@attrs.frozen(eq=False)
class Topics:
    """Sparse or dense `weights[i, t]` is P(topic t given term i), up to a factor for each term.
    `matches` replaces lookup, for wildcards and phrases: each sample word position's term, or -1.
    """

    names: tuple[str, ...] = attrs.field(converter=_convert_to_strings)
    terms: tuple[str, ...] = attrs.field(converter=_convert_to_strings)
    weights: csr_array = attrs.field(converter=_convert_to_sparse)
    matches: Ints | None = None
    notes: tuple[str, ...] = ()


@attrs.frozen(eq=False)
class Chunk:
    """Complete texts, with an entry for each word position: its text's index in `texts`, its word's
    in `words`, its `memberships` row in `terms`, and a row of `values` (positions by labels).
    """

    texts: Ints
    words: Ints
    terms: Ints
    values: Floats


@attrs.frozen(eq=False)
class Layout:
    """Counts of `texts` and unique `words`. `memberships` is P(topic | term), terms by topics."""

    texts: int
    words: int
    memberships: csr_array

    @cached_property
    def matrix(self) -> csr_array | Floats:
        """`memberships`, as a dense array if that multiplies faster: LDA's have no zeros."""
        sparse = self.memberships
        return sparse.toarray() if sparse.nnz > 0.1 * np.prod(sparse.shape) else sparse


@attrs.frozen(eq=False)
class Assignment:
    """Topics over a sample: `weights[terms[i]]` is P(topic) at word position `i`. The last topic is
    `(other)`, and the last row of `weights` is for the words in no topic.
    """

    names: tuple[str, ...]
    weights: csr_array
    terms: Ints


@attrs.frozen(eq=False)
class Attributed:
    """One model's results on the sample. `retrains` counts its retrains in the run.

    `values` is word positions by labels, sliced by `analysis.positions(index)`. `output` (scores),
    `base` (scores with no words) and `predicted` (a mask; None for regression) are texts by labels.
    """

    name: str
    activation: str
    values: Floats
    base: Floats
    output: Floats
    predicted: Masks | None = None
    retrains: int = 0


@attrs.frozen(eq=False)
class Reading:
    """One text with its word values. `values` is models by words by labels."""

    row: int
    string: str
    spans: NDArray[np.int32]
    values: Floats

    @property
    def text(self) -> Text:
        """The text, truncated to the part that every model read."""
        return Text(self.string, self.spans.astype(np.int64))


@attrs.frozen(kw_only=True)
class Counts:
    """Text counts. The data has a `total`, of which some are `empty`. Of the `planned` sample,
    attribution `reached` some, of which `cut` were truncated. Texts that `failed` are excluded.
    """

    total: int
    empty: int
    planned: int
    reached: int
    cut: int
    failed: int = 0
    interrupted: bool = False


@attrs.frozen
class FailedText:
    """A data row on which a model failed, with the reason."""

    row: int
    model: str
    reason: str


@attrs.frozen(eq=False)
class Truth:
    """The sample's true `labels` from `--truth-column`: texts by labels, like `predicted`. `known`
    masks the texts that have one. A regression has `numbers` instead, one for each text.
    """

    labels: Masks
    known: Masks
    numbers: Floats | None = None

    def select_texts(self, text_indices: Ints, label_count: int | None = None) -> Truth:
        numbers = None if self.numbers is None else self.numbers[text_indices]
        return Truth(self.labels[text_indices, :label_count], self.known[text_indices], numbers)
