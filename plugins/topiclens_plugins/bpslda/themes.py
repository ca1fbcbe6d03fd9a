"""Themes: unsupervised NMF factors that give the topics of one class different subjects."""

import warnings

import numpy as np
from scipy.sparse import csr_array
from sklearn.decomposition import NMF
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer

from topiclens import Floats, Ints
from topiclens_plugins.bpslda.terms import compute_document_frequencies

_MAX_DOCUMENTS, _MAX_TERMS = 6000, 5000
_MAX_DOCUMENT_FREQUENCY = 0.2  # more frequent terms do not discriminate between themes
_MEMBERSHIP_EXPONENT = 4  # concentrates a document's membership on its top theme
_PSEUDOCOUNT = 7  # a term with fewer occurrences has a lift near 1 in every theme
_MIN_LIFT = 0.08  # the fraction of its baseline rate that a term retains in any theme


def compute_topic_lifts(counts: csr_array, strata: Ints, rows: Ints, topic_count: int) -> Floats:
    """Return each term's probability in each topic relative to its stratum, as (terms, topics).

    The lifts are estimated from the `rows` of `counts`. Topics are assigned to `strata`
    round-robin.
    """
    stratum_count, sample_rows = int(strata.max()) + 1, rows[:: 1 + len(rows) // _MAX_DOCUMENTS]
    counts, strata = counts[sample_rows], strata[sample_rows]
    topic_themes, topic_strata = np.divmod(np.arange(topic_count), stratum_count)
    memberships = _compute_memberships(counts, 3 * stratum_count)
    if _can_predict_strata(memberships, strata):
        lifts = np.ones((counts.shape[1], topic_count), np.float32)
        for stratum in range(stratum_count):
            stratum_topics = np.flatnonzero(topic_strata == stratum)
            lifts[:, stratum_topics] = _compute_theme_lifts(
                counts[strata == stratum], len(stratum_topics)
            )
        return lifts
    # Otherwise each theme gets a topic in every class, so that no theme biases the prediction.
    return _compute_theme_lifts(counts, int(topic_themes[-1]) + 1)[:, topic_themes]


def _can_predict_strata(memberships: Floats, strata: Ints) -> bool:
    """Return whether `memberships` halve the error of predicting the majority of `strata`."""
    joint_counts = memberships.T @ np.eye(strata.max() + 1)[strata]
    baseline_correct, theme_correct = joint_counts.sum(axis=0).max(), joint_counts.max(axis=1).sum()
    return bool(len(strata) - theme_correct < (len(strata) - baseline_correct) / 2)


def _compute_theme_lifts(counts: csr_array, theme_count: int) -> Floats:
    """Return lifts of shape (terms, `theme_count`). Themes repeat if `counts` has too few rows."""
    term_counts = counts.T @ _compute_memberships(counts, theme_count) + 1e-9
    theme_fractions = term_counts.sum(axis=0) / term_counts.sum()
    lifts = (term_counts / theme_fractions + _PSEUDOCOUNT) / (
        term_counts.sum(axis=1, keepdims=True) + _PSEUDOCOUNT
    )
    lifts = (_MIN_LIFT + (1 - _MIN_LIFT) * lifts).astype(np.float32)
    lifts[compute_document_frequencies(counts) >= _MAX_DOCUMENT_FREQUENCY * counts.shape[0]] = 1
    return np.asarray(lifts[:, np.arange(theme_count) % lifts.shape[1]])


def _compute_memberships(counts: csr_array, theme_count: int) -> Floats:
    """Return memberships (documents, themes) from an NMF of the TF-IDF weights of `counts`."""
    document_frequencies = compute_document_frequencies(counts)
    term_ids = np.flatnonzero(
        (document_frequencies > 0)
        & (document_frequencies < _MAX_DOCUMENT_FREQUENCY * counts.shape[0])
    )
    selected_counts = counts[
        :, term_ids[np.argsort(-document_frequencies[term_ids], kind="stable")[:_MAX_TERMS]]
    ]
    theme_count = min(theme_count, *selected_counts.shape)
    if theme_count < 2:
        return np.ones((counts.shape[0], 1))
    nmf = NMF(theme_count, init="nndsvd", max_iter=60, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        loadings = nmf.fit_transform(TfidfTransformer().fit_transform(selected_counts.log1p()))
    strengths = (loadings * np.linalg.norm(nmf.components_, axis=1)) ** _MEMBERSHIP_EXPONENT + 1e-20
    return np.asarray(strengths / strengths.sum(axis=1, keepdims=True))
