"""Clustering of words by their embeddings and their co-occurrence in a corpus."""

import attrs
import numpy as np
from scipy import sparse
from scipy.cluster import hierarchy
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

from topiclens import Floats, Ints, Tokens

# Tuned on CEBaB, AG News, GoEmotions and Yelp: docs/algorithms.md.
_PASSAGE_WORD_COUNT = 20
_CONTEXT_WEIGHT, _CONTEXT_DIMENSIONS = 0.35, 48
_CONTEXT_PSEUDOCOUNT = 10  # the passage count at which a context vector is scaled by 1/2
_MIN_CORE_PASSAGE_COUNT = 3  # for a word in the core, which the clusters are fitted on
_MIN_CORE_SIZE, _MAX_CORE_SIZE = 200, 3000  # these override the minimum passage count
_WARD_WORD_COUNT = 1250
_MAX_CLUSTER_COUNT = 40


@attrs.frozen(eq=False)
class Clustering:
    """Each word's cluster id, and how typical it is of that cluster. Cluster 0 is the largest."""

    cluster_ids: Ints
    typicality: Floats

    def build_profiles(self) -> sparse.csc_array:
        """Return each word's typicality in its cluster, with shape (words, clusters)."""
        return sparse.csc_array(
            (self.typicality, (np.arange(len(self.cluster_ids)), self.cluster_ids))
        )


def build_passage_matrix(documents: Tokens) -> sparse.csr_array:
    """Split `documents` into passages, and return a binary occurrence matrix (passages, words)."""
    positions = np.arange(len(documents.ids)) - documents.offsets[documents.owners]
    passage_ids = np.cumsum(positions % _PASSAGE_WORD_COUNT == 0) - 1
    shape = passage_ids.max(initial=0) + 1, len(documents.vocabulary)
    counts = sparse.csr_array((np.ones(len(passage_ids)), (passage_ids, documents.ids)), shape)
    return sparse.csr_array(counts > 0, dtype=np.float32)


def select_core_words(passages: sparse.csr_array, cluster_count: int | None) -> Ints:
    """Return the columns of `passages` that the clusters are fitted on, most frequent first.

    There are at least `cluster_count`, if available. Other words are only assigned to a cluster.
    """
    passage_counts = passages.sum(axis=0)
    core_size = np.clip(
        (passage_counts >= _MIN_CORE_PASSAGE_COUNT).sum(), _MIN_CORE_SIZE, _MAX_CORE_SIZE
    )
    core_indices: Ints = np.argsort(-passage_counts, kind="stable")[
        : max(core_size, cluster_count or 0)
    ]
    return core_indices


def choose_cluster_count(core_indices: Ints) -> int:
    return int(np.clip(round(0.75 * np.sqrt(len(core_indices))), 1, _MAX_CLUSTER_COUNT))


def cluster_words(
    passages: sparse.csr_array, embeddings: Floats, core_indices: Ints, cluster_count: int
) -> Clustering:
    """Cluster words deterministically by `embeddings` (words, dimensions) and their `passages`."""
    passage_counts = passages.sum(axis=0).astype(float)
    context_reliability = (passage_counts / (passage_counts + _CONTEXT_PSEUDOCOUNT))[:, None]
    vectors = normalize(
        np.hstack(
            [
                np.sqrt(1 - _CONTEXT_WEIGHT)
                * normalize(embeddings - embeddings[core_indices].mean(axis=0)),
                np.sqrt(_CONTEXT_WEIGHT)
                * context_reliability
                * _compute_context_vectors(passages, core_indices),
            ]
        )
    )
    # Square-root weights favor frequent words without letting them dominate.
    centroids = _fit_centroids(
        vectors[core_indices], np.sqrt(passage_counts[core_indices].clip(min=1)), cluster_count
    )
    cosines = vectors @ normalize(centroids).T
    nearest_ids = cosines.argmax(axis=1)
    cluster_sizes = np.bincount(
        nearest_ids[core_indices], passage_counts[core_indices], minlength=len(centroids)
    )
    ranks = np.argsort(np.argsort(-cluster_sizes, kind="stable"))
    return Clustering(ranks[nearest_ids], passage_counts * cosines.max(axis=1).clip(min=0.01) ** 2)


def _compute_context_vectors(passages: sparse.csr_array, core_indices: Ints) -> Floats:
    """Return unit vectors of each word's positive PMI with `core_indices`, after PCA."""
    cooccurrences = (passages.T @ passages[:, core_indices]).tocoo()
    cooccurrences.data[cooccurrences.row == core_indices[cooccurrences.col]] = 0
    word_totals, context_totals = (
        cooccurrences.sum(axis=1),
        cooccurrences.tocsr()[core_indices].sum(axis=0) ** 0.75,
    )
    if len(core_indices) <= _CONTEXT_DIMENSIONS or not context_totals.any():
        return np.zeros((passages.shape[1], 0))
    expected = (
        word_totals[cooccurrences.row] * context_totals[cooccurrences.col] / context_totals.sum()
    )
    cooccurrences.data = np.log((cooccurrences.data + 0.5) / (expected + 0.5)).clip(min=0)
    ppmi = normalize(cooccurrences.tocsr())
    pca = PCA(_CONTEXT_DIMENSIONS, svd_solver="randomized", random_state=0)
    return np.asarray(normalize(pca.fit(ppmi[core_indices].toarray()).transform(ppmi)))


def _fit_centroids(vectors: Floats, weights: Floats, cluster_count: int) -> Floats:
    """Return k-means centroids of `vectors`, initialized by Ward clustering of top words."""
    if cluster_count == 1:
        return vectors[:1]
    frequent_vectors = vectors[: max(_WARD_WORD_COUNT, cluster_count)]
    cluster_ids = hierarchy.fcluster(hierarchy.ward(frequent_vectors), cluster_count, "maxclust")
    initial_centroids = [
        np.average(
            frequent_vectors[cluster_ids == cluster_id],
            axis=0,
            weights=weights[: len(frequent_vectors)][cluster_ids == cluster_id],
        )
        for cluster_id in np.unique(cluster_ids)
    ]
    kmeans = KMeans(
        len(initial_centroids), init=np.array(initial_centroids), n_init=1, random_state=0
    )
    return np.asarray(kmeans.fit(vectors, sample_weight=weights).cluster_centers_)
