"""Reading a corpus, and validating its texts."""

from collections.abc import Sequence

import attrs

from topiclens.components.resolution import ConfiguredComponent
from topiclens.errors import TopiclensError
from topiclens.interfaces.protocols import CorpusReader
from topiclens.interfaces.segmentation import FIELD_BOUNDARY, has_words
from topiclens.interfaces.values import Corpus

MAX_TEXT_CHARACTERS = 5_000_000


def read_corpus(
    reader: ConfiguredComponent[CorpusReader],
    text_column: str | None,
    columns: Sequence[str] = (),
    pair_column: str | None = None,
) -> tuple[Corpus, list[int]]:
    """Return the corpus of `reader` with `columns`, and the data rows whose text has words."""
    columns = list(dict.fromkeys([*columns, pair_column])) if pair_column else columns
    with reader.wrap_errors():
        corpus = reader.instance.read(text_column, columns)
        for name in columns:
            if len(corpus.columns.get(name, ())) != len(corpus.texts):
                raise TopiclensError(
                    f"The corpus {reader.name!r} has no column {name!r} with a cell for each text."
                )
    _check_no_boundary(corpus.texts)
    if pair_column:
        corpus = _join_pairs(corpus, pair_column)
    rows = [row for row, text in enumerate(corpus.texts) if has_words(text)]
    if not rows:
        raise TopiclensError("The data contains no texts. Check the file and --text-column.")
    longest = max(rows, key=lambda row: len(corpus.texts[row]))
    if len(corpus.texts[longest]) > MAX_TEXT_CHARACTERS:
        raise TopiclensError(
            f"The text in data row {longest} is over the limit of {MAX_TEXT_CHARACTERS:,} "
            "characters. Split it into several texts."
        )
    return corpus, rows


def _check_no_boundary(texts: Sequence[str]) -> None:
    for row, text in enumerate(texts):
        if FIELD_BOUNDARY in text:
            raise TopiclensError(
                f"Data row {row} contains the character U+FDD0, which is reserved for the boundary "
                "between the two texts of a pair. Delete that character."
            )


def _join_pairs(corpus: Corpus, column: str) -> Corpus:
    second_texts = corpus.columns[column]
    _check_no_boundary(second_texts)
    if any(second_texts) and list(second_texts) == list(corpus.texts):
        raise TopiclensError(
            f"The column {column!r} is both texts of the pair. Name the first with --text-column."
        )
    pairs = zip(corpus.texts, second_texts, strict=True)
    return attrs.evolve(corpus, texts=list(map(FIELD_BOUNDARY.join, pairs)))
