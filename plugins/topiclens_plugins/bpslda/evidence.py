"""The evidence for one class against another: Eq. 7-12 of Chen et al.'s evidence analysis."""

import attrs
import numpy as np
from scipy.sparse import csr_array

from topiclens import Floats, Ints, TopiclensError
from topiclens_plugins.bpslda.network import Network


@attrs.frozen(eq=False)
class Evidence:
    """The evidence analysis of a batch, with one row per document in each field.

    `weights` is each topic's weight of evidence. `positive` and `negative` are theta renormalised
    over the topics with weight >= 0 and < 0. `scores` is each term's eta, and each of its rows sums
    to the log-likelihood ratio of `positive` to `negative`.
    """

    weights: Floats
    positive: Floats
    negative: Floats
    scores: csr_array


def find_runner_up(outputs: Floats, excluded_classes: Ints) -> Ints:
    """Return the argmax of each row of `outputs`, ignoring its entry of `excluded_classes`."""
    masked_outputs = np.where(
        np.arange(outputs.shape[1]) == excluded_classes[:, None], -np.inf, outputs
    )
    return np.asarray(masked_outputs.argmax(axis=1), np.int64)


def compute_evidence(
    network: Network, counts: csr_array, thetas: Floats, classes: Ints, contrast_classes: Ints
) -> Evidence:
    """Return the evidence in each row of `counts` for `classes` against `contrast_classes`.

    Both hold one class index per document. `thetas` has shape (documents, topics).
    """
    counts = csr_array(counts)
    weights = network.weights[classes] - network.weights[contrast_classes]
    is_positive = weights >= 0
    if (is_one_sided := is_positive.all(axis=1) | ~is_positive.any(axis=1)).any():
        first_invalid = int(is_one_sided.argmax())
        raise TopiclensError(
            f"For class indices {classes[first_invalid]} and {contrast_classes[first_invalid]}, "
            "every topic's weight of evidence has the same sign, so evidence is undefined. Choose "
            "another pair, or train with more topics."
        )
    masked_thetas = np.where(is_positive, thetas, 0), np.where(is_positive, 0, thetas)
    positive, negative = (masked / masked.sum(axis=1, keepdims=True) for masked in masked_thetas)
    log_ratios = np.empty(counts.nnz)
    for document in range(counts.shape[0]):
        data_slice = slice(counts.indptr[document], counts.indptr[document + 1])
        phi_rows = network.phi[counts.indices[data_slice]]
        log_ratios[data_slice] = np.log(phi_rows @ positive[document]) - np.log(
            phi_rows @ negative[document]
        )
    scores = csr_array((counts.data * log_ratios, counts.indices, counts.indptr), counts.shape)
    return Evidence(weights, positive, negative, scores)
