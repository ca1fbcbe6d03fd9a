"""A trained model's parameters, and inference with them."""

import attrs
import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor

from topiclens import Floats, Ints
from topiclens_plugins.bpslda.batches import drop_unused_terms, iterate_blocks
from topiclens_plugins.bpslda.layers import run_forward_pass


@attrs.frozen(eq=False)
class Network:
    """Trained parameters. `phi` is P(term | topic), with shape (terms, topics).

    `weights` is gamma U, with shape (outputs, topics). Pickled estimators store these field names.
    """

    phi: NDArray[np.float32]
    weights: Floats
    alpha: float
    layers: int

    def rank_discriminative_terms(self, count: int) -> Ints:
        """Return the ids of the `count` terms that best separate each topic from the mean topic."""
        return _select_top_terms(
            self._compute_divergence_terms(self.phi.mean(axis=1, keepdims=True)), count
        )

    def rank_contrastive_terms(self, count: int) -> Ints:
        """Return the ids of the `count` terms that best separate each topic from similar topics.

        The most similar topics are those with the same theme in other classes.
        """
        profiles = np.sqrt(
            self._compute_divergence_terms(self.phi.mean(axis=1, keepdims=True)).clip(min=0)
        )
        profiles /= np.linalg.norm(profiles, axis=0) + 1e-30
        similarity = (profiles.T @ profiles) ** 4 + 1e-12
        np.fill_diagonal(similarity, 0)
        return _select_top_terms(
            self._compute_divergence_terms(self.phi @ (similarity / similarity.sum(axis=0))), count
        )

    def _compute_divergence_terms(self, reference: NDArray[np.float32]) -> NDArray[np.float32]:
        return np.asarray(self.phi * np.log(self.phi / reference))

    def infer_thetas(self, counts: csr_array, device: torch.device) -> Floats:
        """Return theta for each row of `counts`, with shape (documents, topics)."""
        term_ids, counts = drop_unused_terms(counts)
        # In float32, rounding could change a line search, making results depend on the batch.
        dtype = torch.float32 if device.type == "mps" else torch.float64
        phi = torch.from_numpy(self.phi[term_ids]).to(device, dtype)
        return infer_in_blocks(counts, phi, self.alpha, self.layers)[0].cpu().double().numpy()


def _select_top_terms(scores: NDArray[np.float32], count: int) -> Ints:
    return np.argsort(-scores.T, kind="stable")[:, :count]


def infer_in_blocks(
    counts: csr_array, phi: Tensor, alpha: float, layer_count: int
) -> tuple[Tensor, float]:
    """Return theta for each row of `counts`, and the total log-likelihood under `phi`."""
    thetas, log_likelihood = phi.new_empty(counts.shape[0], phi.shape[1]), phi.new_zeros(())
    for block in iterate_blocks(counts, phi):
        trace = run_forward_pass(block.gather_rows(phi), block.counts, alpha, layer_count)
        thetas[torch.from_numpy(block.documents)] = trace.thetas[-1][:, 0]
        log_likelihood += (block.counts * trace.mixtures[-1].log()).sum()
    return thetas, float(log_likelihood)
