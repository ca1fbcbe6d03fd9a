"""Estimation of the duration of a fit from fits to subsamples."""

import time
from collections.abc import Callable

import attrs
import numpy as np

from topiclens import Corpus, TopiclensError

_MIN_TEXT_COUNT = 128
_GROWTH_FACTOR = 4
_MIN_DIFFERENCE_SECONDS = 1.0  # between two fits, to separate per-text cost from startup cost


def measure_seconds(function: Callable[[], object]) -> float:
    start_time = time.monotonic()
    function()
    return time.monotonic() - start_time


def subsample_corpus(corpus: Corpus, text_count: int, seed: int) -> Corpus:
    """Return `corpus` with all but `text_count` random texts blank, which preserves row indices."""
    texts = [""] * len(corpus.texts)
    for row in np.random.default_rng(seed).permutation(len(texts))[:text_count].tolist():
        texts[row] = corpus.texts[row]
    return attrs.evolve(corpus, texts=texts)


def extrapolate_seconds(fit: Callable[[int], object], text_count: int) -> float:
    """Return the estimated seconds for `fit(text_count)`, from timings of smaller counts."""
    sample_size, timings = _MIN_TEXT_COUNT, list[tuple[int, float]]()
    while sample_size < text_count:
        try:
            timings.append((sample_size, measure_seconds(lambda: fit(sample_size))))  # noqa: B023
        except TopiclensError:  # too few words, or an error that the full fit will raise
            timings.clear()
        if len(timings) > 1:
            (small_size, small_seconds), (large_size, large_seconds) = timings[-2:]
            if large_seconds - small_seconds >= _MIN_DIFFERENCE_SECONDS:
                return large_seconds + (large_seconds - small_seconds) * (
                    text_count - large_size
                ) / (large_size - small_size)
        sample_size *= _GROWTH_FACTOR
    return measure_seconds(lambda: fit(text_count))
