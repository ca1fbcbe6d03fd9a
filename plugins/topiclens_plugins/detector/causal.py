"""Confirmation of a topic finding by deleting the topic's words and scoring the texts again."""

import attrs
import numpy as np
from scipy import sparse

from topiclens import (
    AnalysisView,
    CausalCheck,
    DetectionRequest,
    Finding,
    Floats,
    Ints,
    Masks,
    Variants,
)
from topiclens.toolkit import jackknife

_MAX_TEXT_COUNT = 300
_CONTROL_COUNT = 3  # random deletions of non-topic words, for each text


@attrs.frozen(kw_only=True)
class Causal:
    """Tests the top N findings about topics, with `--causal-check N`. It adds no findings.

    In up to 300 texts it deletes the topic's words and, as a control, three random sets of as many
    other words.
    """

    def confirm(self, finding: Finding, request: DetectionRequest) -> CausalCheck | None:
        if finding.topic is None or finding.label is None or finding.pair is None:
            return None
        analysis = request.analysis
        view = AnalysisView(analysis, finding.label, finding.pair, finding.section)
        term_mask = _get_term_mask(analysis.topics.weights, finding.topic)
        is_topic_word = term_mask[analysis.topics.terms]
        text_indices, score_drops = _measure_score_drops(request, view, is_topic_word)
        if len(text_indices) < 2:
            return None
        if finding.leans:
            shifts = abs(score_drops)
        else:
            expected_signs = _compute_expected_signs(view, is_topic_word)
            shifts = score_drops * expected_signs[text_indices, None, None]
        topic_shifts, control_shifts = shifts[..., 0], shifts[..., 1:].mean(axis=2)
        mean_totals = view.totals / len(view.of.texts)
        excess_a, excess_b = jackknife.ratio(topic_shifts - control_shifts, mean_totals).T
        blocks = jackknife.assign_blocks(request.replicates.clusters[text_indices])
        excess = jackknife.interval(jackknife.mean(excess_a - excess_b, blocks), -1e9, 1e9)
        is_confirmed = bool(excess.high < 0 if finding.leans == view.names[1] else excess.low > 0)
        topic_means = topic_shifts.mean(axis=0).tolist()
        control_means = control_shifts.mean(axis=0).tolist()
        shift_summary = " and ".join(
            f"{name} by {topic_mean:.3f} ({control_mean:.3f} for as many other words)"
            for name, topic_mean, control_mean in zip(
                view.names, topic_means, control_means, strict=True
            )
        )
        return CausalCheck(
            finding=finding,
            sentence=f"Deleting the words of “{analysis.topics.names[finding.topic]}” from "
            f"{len(text_indices):,} texts moves {shift_summary}. This "
            f"{'confirms' if is_confirmed else 'does not confirm'} the finding.",
            texts=len(text_indices),
            topic_moves=tuple(topic_means),
            other_moves=tuple(control_means),
            excess=float(excess.value),
            low=float(excess.low),
            high=float(excess.high),
            is_confirmed=is_confirmed,
        )


def _get_term_mask(weights: sparse.csr_array, topic: int) -> Masks:
    """Return a mask of the terms whose largest weight in `weights` (terms, topics) is `topic`'s."""
    topic_weights = weights[:, [topic]].toarray().ravel()
    term_mask: Masks = topic_weights >= weights.max(axis=1).toarray().ravel() - 1e-9
    return term_mask


def _measure_score_drops(
    request: DetectionRequest, view: AnalysisView, is_topic_word: Masks
) -> tuple[Ints, Floats]:
    """Return indices into the texts of `view`, and their score drops (texts, models, deletions).

    The first deletion is of the words in `is_topic_word`, and the others are controls.
    """
    analysis = request.analysis
    topic_word_counts = np.bincount(analysis.tokens.owners, is_topic_word, len(analysis.rows))
    is_mixed = (topic_word_counts > 0) & (topic_word_counts < np.diff(analysis.tokens.offsets))
    text_indices = np.flatnonzero(is_mixed[view.of.texts])[:_MAX_TEXT_COUNT]
    rng = np.random.default_rng(request.seed)
    variants = [
        Variants(analysis.text(index), _sample_masks(is_topic_word[analysis.positions(index)], rng))
        for index in view.of.texts[text_indices]
    ]
    scores_by_model = [request.score_variants(model, variants) for model in view.models]
    shape = 2, len(text_indices), 2 + _CONTROL_COUNT, len(analysis.labels)
    scores = np.reshape(scores_by_model, shape)[..., view.label].swapaxes(0, 1)
    is_scored = np.isfinite(scores).all(axis=(1, 2))
    return text_indices[is_scored], (scores[..., :1] - scores[..., 1:])[is_scored]


def _sample_masks(is_topic_word: Masks, rng: np.random.Generator) -> Masks:
    """Return masks for the full text, a deletion of words in `is_topic_word`, and the controls.

    Every deletion removes the same number of words.
    """
    deleted_count = min(is_topic_word.sum(), (~is_topic_word).sum())
    masks = np.ones((2 + _CONTROL_COUNT, len(is_topic_word)), bool)
    deletable_masks = [is_topic_word] + [~is_topic_word] * _CONTROL_COUNT
    for row, is_deletable in enumerate(deletable_masks, 1):
        masks[row, rng.choice(np.flatnonzero(is_deletable), deleted_count, replace=False)] = False
    return masks


def _compute_expected_signs(view: AnalysisView, is_topic_word: Masks) -> Floats:
    """Return the sign of model A's minus model B's attribution to the words in `is_topic_word`.

    There is one for each text of `view`. A positive sign predicts that A's score drops further.
    """
    analysis = view.result
    values_a, values_b = (
        jackknife.ratio(analysis.models[model].values[:, view.label], total)
        for model, total in zip(view.models, view.totals, strict=True)
    )
    differences = jackknife.sum_by(
        analysis.tokens.owners, np.where(is_topic_word, values_a - values_b, 0), len(analysis.rows)
    )
    return np.sign(differences[view.of.texts])
