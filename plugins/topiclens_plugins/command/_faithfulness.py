"""Comprehensiveness and sufficiency (DeYoung et al. 2020), and agreement between methods."""

from collections.abc import Sequence

import numpy as np

from topiclens import DetectionRequest, Floats, Ints, Variants

FRACTIONS = np.array([0.1, 0.2, 0.5])
METRICS = ("comprehensiveness", "sufficiency")


def compute_faithfulness(
    request: DetectionRequest, word_values: Sequence[Floats], labels: Ints, filler: str | None
) -> Floats:
    """Return the score drop without the top words and with only them, shape (texts, metrics).

    `word_values` ranks each text's words, and `labels` has each text's label index. `filler`
    replaces a removed word; None deletes it.
    """
    variants = []
    for index, text_values in enumerate(word_values):
        ranks = np.argsort(np.argsort(-text_values, kind="stable"))
        top_masks = ranks < np.ceil(FRACTIONS * len(text_values))[:, None]
        masks = np.vstack([np.ones(len(text_values), bool), ~top_masks, top_masks])
        variants.append(Variants(request.analysis.text(index), masks, filler))
    variant_scores = request.score_variants(0, variants)
    scores = np.array(
        [text_scores[:, label] for text_scores, label in zip(variant_scores, labels, strict=True)]
    )
    score_drops: Floats = (
        (scores[:, :1] - scores[:, 1:]).reshape(len(word_values), 2, -1).mean(axis=2)
    )
    return score_drops


def compute_mean_interval(samples: Floats) -> tuple[float, float, float]:
    """Return the mean of `samples`, and the bounds of its 95% t interval."""
    from scipy import stats

    if len(samples) < 2:
        return float(samples[0]) if len(samples) else np.nan, np.nan, np.nan
    margin = stats.t.ppf(0.975, len(samples) - 1) * stats.sem(samples)
    return float(samples.mean()), float(samples.mean() - margin), float(samples.mean() + margin)


def compute_rank_correlations(arrays_a: Sequence[Floats], arrays_b: Sequence[Floats]) -> Floats:
    """Return Spearman's correlation for each pair from `arrays_a` and `arrays_b`.

    A pair with an empty or constant array is skipped.
    """
    from scipy import stats

    pairs = [
        (a, b)
        for a, b in zip(arrays_a, arrays_b, strict=True)
        if len(a) and np.ptp(a) and np.ptp(b)
    ]
    return np.array([stats.spearmanr(a, b).statistic for a, b in pairs])
