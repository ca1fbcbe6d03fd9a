"""Checks for weightings."""

from typing import Any

import attrs
import numpy as np
from scipy import sparse

from topiclens.interfaces.values import Chunk, Floats, Layout
from topiclens.testing.subject import Subject, register_check, require, require_close

_TEXT_COUNT, _WORD_COUNT, _LABEL_COUNT, _TOPIC_COUNT = 12, 30, 2, 3
_MEMBERSHIPS = np.eye(_TOPIC_COUNT)[np.arange(_WORD_COUNT) % _TOPIC_COUNT]
_LAYOUT = Layout(_TEXT_COUNT, _WORD_COUNT, sparse.csr_array(_MEMBERSHIPS))
_ONES = np.ones((1, _TEXT_COUNT))


def _build_chunk() -> Chunk:
    rng = np.random.default_rng(0)
    texts = np.arange(_TEXT_COUNT).repeat(8)
    words = rng.integers(_WORD_COUNT - 1, size=len(texts))  # the last word never occurs
    return Chunk(texts, words, words.copy(), rng.normal(size=(len(texts), _LABEL_COUNT)))


def _filter_chunk(chunk: Chunk, mask: Any) -> Chunk:
    return Chunk(*(array[mask] for array in attrs.astuple(chunk, recurse=False)))


def _score_topics(subject: Subject, weights: Floats, *chunks: Chunk) -> Floats:
    return np.asarray(subject.component.prepare(iter(chunks), _LAYOUT).topics(weights))


@register_check("weighting", "shapes")
def check_shapes(subject: Subject) -> None:
    """Check `subject`: topic and word scores are finite, non-negative and of the right shape."""
    scorer = subject.component.prepare(iter([_build_chunk()]), _LAYOUT)
    topic_scores = scorer.topics(1 - np.eye(_TEXT_COUNT))
    for name, scores, shape in (
        ("topics", topic_scores, (_TEXT_COUNT, _LABEL_COUNT, _TOPIC_COUNT)),
        ("words", scorer.words(), (_LABEL_COUNT, _WORD_COUNT)),
    ):
        require(np.shape(scores) == shape, f"{name} gave shape {np.shape(scores)}, not {shape}")
        require((np.isfinite(scores) & (scores >= 0)).all(), f"{name} gave NaN or a negative score")


@register_check("weighting", "chunks")
def check_chunk_independence(subject: Subject) -> None:
    """Check `subject`: scores do not depend on how the texts are split into chunks."""
    chunk = _build_chunk()
    halves = _filter_chunk(chunk, chunk.texts < 5), _filter_chunk(chunk, chunk.texts >= 5)
    expected = _score_topics(subject, _ONES, chunk)
    require_close(expected, _score_topics(subject, _ONES, *halves), "scores depend on the chunks")


@register_check("weighting", "zero_weight")
def check_zero_weight(subject: Subject) -> None:
    """Check `subject`: a text of weight 0 counts as absent, which every interval requires."""
    chunk, weights = _build_chunk(), 1 - np.eye(_TEXT_COUNT)
    expected = [
        _score_topics(subject, weights[[index]], _filter_chunk(chunk, chunk.texts != index))[0]
        for index in range(_TEXT_COUNT)
    ]
    require_close(expected, _score_topics(subject, weights, chunk), "a text of weight 0 counts")


@register_check("weighting", "repeatable")
def check_determinism(subject: Subject) -> None:
    """Check `subject`: equal values give equal scores."""
    first, second = (_score_topics(subject, _ONES, _build_chunk()) for _ in range(2))
    require_close(first, second, "two runs differ")


@register_check("weighting", "inputs_unchanged")
def check_inputs_unchanged(subject: Subject) -> None:
    """Check `subject`: the weighting does not modify the chunks or the weights."""
    chunk, weights = _build_chunk(), 1 - np.eye(_TEXT_COUNT)
    _score_topics(subject, weights, chunk)
    before = *attrs.astuple(_build_chunk(), recurse=False), 1 - np.eye(_TEXT_COUNT)
    after = *attrs.astuple(chunk, recurse=False), weights
    is_unchanged = all(map(np.array_equal, before, after, strict=True))
    require(is_unchanged, "the chunks or the weights were changed")


@register_check("weighting", "larger_values")
def check_monotonicity(subject: Subject) -> None:
    """Check `subject`: larger values for a topic's words increase its fraction of the total."""
    chunk = _build_chunk()
    factors = np.where(chunk.words % _TOPIC_COUNT == 0, 10, 1)[:, None]
    before = _score_topics(subject, _ONES, chunk)[0]
    after = _score_topics(subject, _ONES, attrs.evolve(chunk, values=chunk.values * factors))[0]
    has_grown = after[:, 0] * before.sum(axis=1) > before[:, 0] * after.sum(axis=1)
    require(has_grown.all(), "larger values do not raise their topic's fraction")
