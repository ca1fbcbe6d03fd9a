"""Parsers of MALLET's three output formats."""

import math
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse

from topiclens import Floats, Tokens, TopiclensError, read_text
from topiclens_plugins.topics.common.topic_models import MAX_MEMBERSHIPS
from topiclens_plugins.topics.lda.base import LdaModel

TermWeight = tuple[str, int, float]  # term, topic, weight
# A term may contain spaces, and so may the name of a text's source.
_COUNTS_LINE = re.compile(r"\d+ +(?P<term>\S+(?: (?!\d+:)\S+)*)(?P<pairs>(?: +\d+:\d+)*)")
_FIRST_STATE_LINE = re.compile(r"(?P<source>\d+ .+) 0 \d+ .+ \d+")
_STATE_LINE_SUFFIX = re.compile(r" \d+ \d+ (?P<term>.+) (?P<topic>\d+)")
_KEYS_LINE = re.compile(r"0\t[\d.,]+\t.* .*")


def read_mallet(path: Path, beta: float | None) -> LdaModel:
    lines = [line.strip() for line in read_text(path).split("\n")]
    first_line = next(filter(None, lines), "")
    if _KEYS_LINE.fullmatch(first_line):
        raise TopiclensError(
            f"{path} is a topic-keys file, which has only top words. Give MALLET's state file, "
            "or read this one as a word list with --topics lexicon:FILE."
        )
    if first_line.startswith("#doc"):
        return _parse_state(path, lines, beta)
    if (match := _COUNTS_LINE.fullmatch(first_line)) and (
        match["pairs"] or " " not in match["term"]
    ):
        if beta is None:
            raise TopiclensError(
                f"{path} is a word-topic-counts file, which does not record beta. Give the value "
                "that MALLET ended with: --set topics.beta=0.01 unless it optimised it."
            )
        terms, counts = _parse_matrix(path, lines, "word-topic-counts", _parse_counts_line)
        return LdaModel(terms, counts + beta, counts.sum(axis=0))
    terms, weights = _parse_matrix(
        path, lines, "state, word-topic-counts or topic-word-weights", _parse_weights_line
    )
    if not (weights > 0).all():
        raise TopiclensError(
            f"{path} lacks some words of some topics. It may be truncated. Export it again."
        )
    # A weight is a count plus beta, and some count is always zero.
    counts = weights - weights.min()
    return LdaModel(terms, weights if beta is None else counts + beta, counts.sum(axis=0))


def _parse_state(path: Path, lines: list[str], beta: float | None) -> LdaModel:
    try:
        header = dict(line.split(" : ") for line in lines[:8] if line.startswith(("#a", "#b")))
        alpha, file_beta = list(map(float, header["#alpha"].split())), float(header["#beta"])
    except (KeyError, ValueError) as error:
        raise TopiclensError(
            f"{path}, lines 2 and 3, should give MALLET's #alpha and #beta."
        ) from error
    terms, counts = _parse_matrix(path, lines, "state", partial(_parse_state_line, sources={}))
    if counts.shape[1] > len(alpha):
        raise TopiclensError(f"{path} has more topics than its #alpha line. Export it again.")
    counts = np.pad(counts, [(0, 0), (0, len(alpha) - counts.shape[1])])
    return LdaModel(terms, counts + (beta or file_beta), counts.sum(axis=0), alpha)


def _require_match(pattern: re.Pattern[str], line: str) -> re.Match[str]:
    if match := pattern.fullmatch(line):
        return match
    raise ValueError(line)


def _parse_state_line(line: str, sources: dict[str, str]) -> list[TermWeight]:
    """Parse a `line` of a state file.

    `sources` caches the line prefix of each document, taken from its word at position 0.
    """
    if line.startswith("#"):
        return []
    line = " ".join(line.split())
    document_id = line.partition(" ")[0]
    if document_id not in sources:
        sources[document_id] = _require_match(_FIRST_STATE_LINE, line)["source"]
    match = _require_match(_STATE_LINE_SUFFIX, line.removeprefix(sources[document_id]))
    return [(match["term"], int(match["topic"]), 1)]


def _parse_counts_line(line: str) -> list[TermWeight]:
    match = _require_match(_COUNTS_LINE, " ".join(line.split()))
    pairs = (pair.split(":") for pair in match["pairs"].split())
    return [(match["term"], int(topic), int(count)) for topic, count in pairs]


def _parse_weights_line(line: str) -> list[TermWeight]:
    topic, term, weight = map(str.strip, line.split("\t"))
    if not term or int(topic) < 0 or not 0 <= float(weight) < math.inf:
        raise ValueError(line)
    return [(term, int(topic), float(weight))]


def _parse_matrix(
    path: Path, lines: list[str], format_name: str, parse_line: Callable[[str], list[TermWeight]]
) -> tuple[tuple[str, ...], Floats]:
    term_weights: list[TermWeight] = []
    for line_number, line in enumerate(lines, 1):
        if not line:
            continue
        try:
            term_weights += parse_line(line)
        except ValueError as error:
            raise TopiclensError(
                f"{path}, line {line_number}, is not a line of a MALLET {format_name} file."
            ) from error
    if not term_weights:
        raise TopiclensError(f"{path} contains no words.")
    words, topics, weights = zip(*term_weights, strict=True)
    terms = Tokens.of([words])
    if len(terms.vocabulary) * (max(topics) + 1) > MAX_MEMBERSHIPS:
        raise TopiclensError(
            f"{path} has {max(topics) + 1:,} topics times {len(terms.vocabulary):,} words, over "
            f"the limit of {MAX_MEMBERSHIPS:,}. Use a smaller model."
        )
    return terms.vocabulary, sparse.coo_array((weights, (terms.ids, topics)), dtype=float).toarray()
