"""Sparse optimisers, which update only the rows of Phi whose terms occur in a batch."""

from abc import ABC, abstractmethod

import attrs
import torch
from torch import Tensor

_MAX_LOG_STEP = 5.0
_MIN_PROBABILITY = 1e-12
# A term is frequent above both this probability and this multiple of the mean term probability.
_FREQUENT_TERM_PROBABILITY = 1e-3
_FREQUENT_TERM_RATIO = 5


class Optimiser(ABC):
    """The base class. It stores U, and Phi as unnormalised columns with their sums."""

    def __init__(self, phi: Tensor, weights: Tensor, learning_rate: float) -> None:
        self.weights, self._learning_rate = weights, learning_rate
        self._unnormalized_phi, self._column_sums = phi, phi.sum(dim=0)
        self._update_count = 0

    def gather_rows(self, term_ids: Tensor) -> Tensor:
        return self._unnormalized_phi.index_select(0, term_ids).div_(self._column_sums)

    def normalize_phi(self) -> Tensor:
        """Renormalise Phi and return it, without a copy: the next update modifies it in place."""
        self._unnormalized_phi.div_(self._unnormalized_phi.sum(dim=0)).clamp_(min=_MIN_PROBABILITY)
        self._column_sums = torch.ones_like(self._column_sums)
        return self._unnormalized_phi

    def apply_gradients(
        self,
        term_ids: Tensor,
        rows: Tensor,
        gradient: Tensor,
        inclusion_probabilities: Tensor,
        weights_gradient: Tensor,
    ) -> None:
        """Update U with `weights_gradient`, and the `rows` of Phi for `term_ids` with `gradient`.

        `gradient` is overwritten. `inclusion_probabilities` holds each term's probability of
        occurring in a batch.
        """
        self._update_count += 1
        step = self._compute_log_step(term_ids, rows, gradient, inclusion_probabilities).clamp_(
            -_MAX_LOG_STEP, _MAX_LOG_STEP
        )
        updated_rows = step.exp_().mul_(rows).clamp_(min=_MIN_PROBABILITY)
        sum_ratios = 1 + updated_rows.sum(dim=0) - rows.sum(dim=0)
        self._unnormalized_phi.index_copy_(0, term_ids, updated_rows.mul_(self._column_sums))
        self._column_sums = self._column_sums * sum_ratios
        if not ((self._column_sums > 0.25) & (self._column_sums < 4)).all():
            self.normalize_phi()
        self.weights -= self._compute_weights_step(weights_gradient)

    @abstractmethod
    def _compute_log_step(
        self, term_ids: Tensor, rows: Tensor, gradient: Tensor, inclusion_probabilities: Tensor
    ) -> Tensor: ...

    @abstractmethod
    def _compute_weights_step(self, gradient: Tensor) -> Tensor: ...


class MirrorDescent(Optimiser):
    """Stochastic mirror descent with one learning rate per topic, and SGD for U."""

    def __init__(self, phi: Tensor, weights: Tensor, learning_rate: float | None) -> None:
        super().__init__(phi, weights, learning_rate or 0.01)
        self._mean_squared_gradients = torch.zeros_like(self._column_sums)

    def _compute_log_step(
        self, term_ids: Tensor, rows: Tensor, gradient: Tensor, inclusion_probabilities: Tensor
    ) -> Tensor:
        self._mean_squared_gradients.lerp_(
            gradient.square().sum(dim=0) / len(self._unnormalized_phi), 1 / self._update_count
        )
        return gradient.mul_(
            -self._learning_rate / (self._mean_squared_gradients.sqrt() + self._learning_rate)
        )

    def _compute_weights_step(self, gradient: Tensor) -> Tensor:
        return gradient


@attrs.frozen
class LearningRates:
    phi: float
    weights: float
    damping: float  # reduces the step of terms with small gradients


class Adagrad(Optimiser):
    """Adagrad on log Phi with one learning rate per term, and on U with a single rate."""

    def __init__(
        self,
        phi: Tensor,
        weights: Tensor,
        learning_rate: float | None,
        default_rates: LearningRates,
    ) -> None:
        super().__init__(phi, weights, learning_rate or default_rates.phi)
        self._default_rates = default_rates
        self._squared_gradient_sums = phi.new_zeros(len(phi))
        self._weights_squared_gradient_sum = phi.new_zeros(())

    def _compute_log_step(
        self, term_ids: Tensor, rows: Tensor, gradient: Tensor, inclusion_probabilities: Tensor
    ) -> Tensor:
        gradient.mul_(rows)
        # Column normalisation adds a gradient to every term. Dividing it by the inclusion
        # probability compensates for the batches in which a term is absent.
        gradient.addcmul_(rows, gradient.sum(dim=0) / inclusion_probabilities[:, None], value=-1)
        return self._scale_gradient(term_ids, rows, gradient)

    def _scale_gradient(self, term_ids: Tensor, rows: Tensor, gradient: Tensor) -> Tensor:
        squared_sums = (
            self._squared_gradient_sums[term_ids] + gradient.norm(dim=1) ** 2 / rows.shape[1]
        )
        self._squared_gradient_sums[term_ids] = squared_sums
        scale = (squared_sums + self._default_rates.damping * squared_sums.mean() + 1e-30).rsqrt()
        return gradient.mul_(-self._learning_rate * scale[:, None])

    def _compute_weights_step(self, gradient: Tensor) -> Tensor:
        self._weights_squared_gradient_sum += gradient.square().sum() / max(1, gradient.numel())
        return (
            self._default_rates.weights
            * gradient
            * (self._weights_squared_gradient_sum + 1e-30).rsqrt()
        )


class ThemedAdagrad(Adagrad):
    """Adagrad that preserves the themes: `mixing_matrix` (topics, topics) mixes the gradients."""

    def __init__(
        self,
        phi: Tensor,
        weights: Tensor,
        learning_rate: float | None,
        default_rates: LearningRates,
        mixing_matrix: Tensor,
    ) -> None:
        super().__init__(phi, weights, learning_rate, default_rates)
        self._mixing_matrix = mixing_matrix
        self._frequency_threshold = max(_FREQUENT_TERM_PROBABILITY, _FREQUENT_TERM_RATIO / len(phi))

    def _scale_gradient(self, term_ids: Tensor, rows: Tensor, gradient: Tensor) -> Tensor:
        step = super()._scale_gradient(term_ids, rows, gradient @ self._mixing_matrix)
        # Undamped, frequent terms such as "the" would become top terms of every topic.
        return step.mul_((1 + rows.mean(dim=1, keepdim=True) / self._frequency_threshold).rsqrt())
