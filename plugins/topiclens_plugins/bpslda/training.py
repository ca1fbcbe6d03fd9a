"""Training by back-propagation through the layers, with early stopping."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import attrs
import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor

from topiclens import Floats, Ints
from topiclens_plugins.bpslda import layers
from topiclens_plugins.bpslda.batches import drop_unused_terms, iterate_blocks
from topiclens_plugins.bpslda.initialization import (
    DISTINCT_CLASSES,
    OVERLAPPING_CLASSES,
    Initialization,
)
from topiclens_plugins.bpslda.network import Network, infer_in_blocks
from topiclens_plugins.bpslda.objectives import Objective
from topiclens_plugins.bpslda.optimisers import Adagrad, MirrorDescent, Optimiser, ThemedAdagrad
from topiclens_plugins.bpslda.terms import compute_document_frequencies
from topiclens_plugins.bpslda.themes import compute_topic_lifts
from topiclens_plugins.common.device import resolve_device

_MAX_VALIDATION_DOCUMENTS = 10_000
_UPDATES_PER_SNAPSHOT = 40
_MAX_SMALL_CORPUS_DOCUMENTS = 100_000
_MAX_THEME_LOSS_INCREASE = 0.05  # exceeds the noise in a small split's validation loss
_THEMED_NOISE_SCALE = 0.01  # breaks the symmetry between topics with the same theme
_UNMIXED_GRADIENT_FRACTION = 0.1  # the remainder is the mean gradient of the topic's class
_MIN_LOSS_RATIO = 1.01  # so that validation noise does not select the second initialisation


@dataclass(eq=False, repr=False, kw_only=True)
class Parameters:
    """The estimators' parameters: see docs/bpslda.md. scikit-learn needs them to be mutable."""

    n_topics: int = 20
    n_layers: int = 10
    alpha: float = 1.2
    beta: float = 1.0001
    gamma: float = 1.0
    likelihood: float = 0.0
    themes: bool = True
    optimiser: Literal["adagrad", "mirror"] = "adagrad"
    learning_rate: float | None = None
    batch_size: int | None = None
    max_epochs: int = 30
    validation_fraction: float = 0.1
    patience: int = 3
    random_state: int = 0
    device: str = "auto"


@attrs.frozen(eq=False)
class Snapshot:
    """The `network` after `epochs` epochs. `loss` is the validation loss, or NaN with no split."""

    epochs: float
    loss: float
    network: Network


def split_rows(
    row_count: int, fraction: float, groups: Ints | None, seed: int, max_held_out: float = np.inf
) -> tuple[Ints, Ints]:
    """Return training rows, and held-out rows: up to `fraction` of `row_count` and `max_held_out`.

    Rows with equal `groups` values stay on one side.
    """
    groups = np.arange(row_count) if groups is None else np.unique(groups, return_inverse=True)[1]
    ranks = np.random.default_rng(seed).permutation(groups.max() + 1)[groups]
    is_held_out = np.cumsum(np.bincount(ranks))[ranks] <= min(fraction * row_count, max_held_out)
    return np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)


def train_network(
    counts: csr_array,
    objective: Objective,
    parameters: Parameters,
    groups: Ints | None,
    on_snapshot: Callable[[Snapshot], object] | None,
) -> Snapshot:
    """Train on `counts` for `objective`, and return the snapshot with the lowest validation loss.

    On a small corpus, several initialisations are tried, and the best is retrained on every row.
    """
    document_count, seed = counts.shape[0], parameters.random_state
    train_rows, validation_rows = split_rows(
        document_count, parameters.validation_fraction, groups, seed, _MAX_VALIDATION_DOCUMENTS
    )
    is_small = len(validation_rows) > 0 and document_count <= _MAX_SMALL_CORPUS_DOCUMENTS
    is_supervised = objective.targets.shape[1] > 0
    should_try_alternatives = is_small and is_supervised and parameters.optimiser == "adagrad"

    def train_from_initialization(initialization: Initialization, lifts: Floats | None) -> Snapshot:
        trainer = Trainer(
            counts, objective, parameters, train_rows, validation_rows, initialization, lifts
        )
        return _train_with_early_stopping(trainer, parameters.patience, on_snapshot)

    initialization, lifts, topic_count = DISTINCT_CLASSES, None, parameters.n_topics
    best = unthemed = train_from_initialization(initialization, lifts)
    if should_try_alternatives and parameters.themes:
        lifts = compute_topic_lifts(
            counts, objective.assign_strata(topic_count), train_rows, topic_count
        )
        best = train_from_initialization(initialization, lifts)
    if should_try_alternatives:
        alternative = train_from_initialization(OVERLAPPING_CLASSES, lifts)
        if alternative.loss * _MIN_LOSS_RATIO < best.loss:
            initialization, best = OVERLAPPING_CLASSES, alternative
    # Topics constrained to themes cannot learn interactions between terms.
    if unthemed.loss + _MAX_THEME_LOSS_INCREASE < best.loss:
        initialization, lifts, best = DISTINCT_CLASSES, None, unthemed
    if not is_small:
        return best
    final_trainer = Trainer(
        counts,
        objective,
        parameters,
        np.arange(document_count),
        validation_rows[:0],
        initialization,
        lifts,
    )
    final_snapshot = next(
        snapshot for snapshot in final_trainer.iterate_snapshots() if snapshot.epochs >= best.epochs
    )
    return attrs.evolve(final_snapshot, loss=best.loss)


def _train_with_early_stopping(
    trainer: Trainer, patience: int, on_snapshot: Callable[[Snapshot], object] | None
) -> Snapshot:
    best, stale_count = None, 0
    for snapshot in trainer.iterate_snapshots():
        if on_snapshot:
            on_snapshot(snapshot)
        if best is None or not snapshot.loss >= best.loss:
            best, stale_count = snapshot, 0
        else:
            stale_count += 1
        if stale_count >= patience:
            break
    assert best is not None
    return best


class Trainer:
    def __init__(
        self,
        counts: csr_array,
        objective: Objective,
        parameters: Parameters,
        train_rows: Ints,
        validation_rows: Ints,
        initialization: Initialization = DISTINCT_CLASSES,
        lifts: Floats | None = None,
    ) -> None:
        self._counts, self._objective, self._parameters = counts, objective, parameters
        self._train_rows, self._validation_rows = train_rows, validation_rows
        self._device = resolve_device(parameters.device)
        self._rng = np.random.default_rng(parameters.random_state)
        self._targets = self._convert_to_tensor(objective.targets)
        self.batch_size = parameters.batch_size or int(np.clip(len(train_rows) // 80, 64, 1000))
        document_fractions = compute_document_frequencies(counts).clip(min=1) / counts.shape[0]
        self._inclusion_probabilities = self._convert_to_tensor(
            1 - (1 - document_fractions) ** min(self.batch_size, len(train_rows))
        )
        # For a document of average length, the likelihood term is a mean over its words.
        weight = parameters.likelihood if self._targets.shape[1] else 1
        self._likelihood_weight = weight * counts.shape[0] / counts.sum()
        self._optimiser = self._build_optimiser(initialization, lifts)
        self._buffer = self._targets.new_empty(0)

    def _convert_to_tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(self._device, torch.float32)

    def _build_optimiser(self, initialization: Initialization, lifts: Floats | None) -> Optimiser:
        parameters, output_count = self._parameters, self._targets.shape[1]
        shape = self._counts.shape[1], parameters.n_topics
        if parameters.optimiser == "mirror":
            phi = self._convert_to_tensor(1 + self._rng.random(shape, np.float32))
            weights = self._rng.uniform(0, 0.01, (output_count, parameters.n_topics))
            return MirrorDescent(phi, self._convert_to_tensor(weights), parameters.learning_rate)
        term_counts, weights, topic_strata = initialization.compute_initial_values(
            self._counts, self._objective, self._train_rows, parameters.n_topics
        )
        noise_scale = initialization.noise_scale if lifts is None else _THEMED_NOISE_SCALE
        phi = (
            self._convert_to_tensor(self._rng.standard_normal(shape, np.float32))
            .mul_(noise_scale)
            .exp_()
        )
        phi *= self._convert_to_tensor(term_counts)[:, topic_strata]
        scaled_weights = self._convert_to_tensor(weights[:, topic_strata] / parameters.gamma)
        if lifts is None:
            return Adagrad(phi, scaled_weights, parameters.learning_rate, initialization.rates)
        phi *= self._convert_to_tensor(lifts)
        is_same_stratum = topic_strata[:, None] == topic_strata
        mixing_matrix = _UNMIXED_GRADIENT_FRACTION * np.eye(len(topic_strata)) + (
            1 - _UNMIXED_GRADIENT_FRACTION
        ) * is_same_stratum / is_same_stratum.sum(0)
        return ThemedAdagrad(
            phi,
            scaled_weights,
            parameters.learning_rate,
            initialization.rates,
            self._convert_to_tensor(mixing_matrix),
        )

    def iterate_batches(self) -> Iterator[Ints]:
        """Return an iterator over the shuffled batches of row indices for one epoch."""
        shuffled_rows = self._rng.permutation(self._train_rows)
        return iter(np.array_split(shuffled_rows, math.ceil(len(shuffled_rows) / self.batch_size)))

    def iterate_snapshots(self) -> Iterator[Snapshot]:
        """Train, and periodically yield a recency-weighted running average of the parameters."""
        parameters, optimiser = self._parameters, self._optimiser
        updates_per_epoch = math.ceil(len(self._train_rows) / self.batch_size)
        snapshot_interval = min(
            updates_per_epoch, max(_UPDATES_PER_SNAPSHOT, updates_per_epoch // 8)
        )
        max_updates = updates_per_epoch * parameters.max_epochs
        phi = optimiser.normalize_phi().clone()
        weights = optimiser.weights.clone()
        snapshot_count = 0
        batches = (batch for _ in range(parameters.max_epochs) for batch in self.iterate_batches())
        for update_count, batch in enumerate(batches, 1):
            self.train_batch(batch)
            if update_count % snapshot_interval == 0 or update_count == max_updates:
                snapshot_count += 1
                phi = phi.lerp(optimiser.normalize_phi(), 2 / (snapshot_count + 1))
                weights = weights.lerp(optimiser.weights, 2 / (snapshot_count + 1))
                scaled_weights = parameters.gamma * weights
                network = Network(
                    phi.cpu().numpy(),
                    scaled_weights.cpu().double().numpy(),
                    parameters.alpha,
                    parameters.n_layers,
                )
                yield Snapshot(
                    update_count / updates_per_epoch,
                    self._compute_validation_loss(phi, scaled_weights),
                    network,
                )

    def _compute_validation_loss(self, phi: Tensor, weights: Tensor) -> float:
        if not len(self._validation_rows):
            return float("nan")
        thetas, log_likelihood = infer_in_blocks(
            self._counts[self._validation_rows],
            phi,
            self._parameters.alpha,
            self._parameters.n_layers,
        )
        loss, _ = self._objective.compute_loss(
            thetas @ weights.T, self._targets[self._validation_rows]
        )
        return float(loss if len(weights) else -log_likelihood) / len(self._validation_rows)

    def train_batch(self, documents: Ints) -> None:
        used_term_ids, counts = drop_unused_terms(self._counts[documents])
        term_ids = torch.from_numpy(used_term_ids).to(self._device)
        phi = self._optimiser.gather_rows(term_ids)
        inclusion_probabilities = self._inclusion_probabilities[term_ids]
        phi_gradient, weights_gradient = self.compute_gradients(
            counts, self._targets[documents], phi, self._optimiser.weights
        )
        prior = (self._parameters.beta - 1) / len(self._train_rows)
        phi_gradient.addcdiv_(-prior / inclusion_probabilities[:, None], phi)
        self._optimiser.apply_gradients(
            term_ids, phi, phi_gradient, inclusion_probabilities, weights_gradient
        )

    def compute_gradients(
        self, counts: csr_array, targets: Tensor, phi: Tensor, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the gradients for `phi` and `weights` of the mean loss on `counts`, `targets`."""
        parameters, document_count = self._parameters, counts.shape[0]
        phi_gradient, weights_gradient = torch.zeros_like(phi), torch.zeros_like(weights)
        self._buffer = self._buffer.to(phi.dtype)
        for block in iterate_blocks(counts, phi):
            rows = block.gather_rows(phi, self._buffer)
            trace = layers.run_forward_pass(
                rows, block.counts, parameters.alpha, parameters.n_layers
            )
            theta = trace.thetas[-1][:, 0]
            _, output_gradient = self._objective.compute_loss(
                parameters.gamma * theta @ weights.T, targets[block.documents]
            )
            output_gradient *= parameters.gamma / document_count
            weights_gradient.addmm_(output_gradient.T, theta)
            upstream = (output_gradient @ weights)[:, None]
            rows_gradient = layers.run_backward_pass(
                rows,
                block.counts,
                parameters.alpha,
                trace,
                upstream,
                self._likelihood_weight / document_count,
            )
            phi_gradient.index_add_(0, block.terms.flatten(), rows_gradient.flatten(0, 1))
        return phi_gradient, weights_gradient
