"""The mirror-descent layers that infer each document's topics, and their backward pass.

A document needs only its own rows of Phi: `rows` is (documents, terms, topics) and `counts` is
(documents, 1, terms), with zeros for padding. Theta is (documents, 1, topics).
"""

from collections.abc import Sequence

import attrs
import torch
from torch import Tensor

_FIXED_STEP = 0.01  # for alpha < 1, where the problem is not convex
_MAX_HALVINGS = 48
_CANDIDATES_PER_PASS = 3  # step sizes that share one pass over the rows
_MIN_THETA = 2e-12  # keeps 1 / theta**2 finite in float32


@attrs.frozen(eq=False)
class Trace:
    """Theta and Phi theta before each layer and after the last, and each layer's step size."""

    thetas: list[Tensor]
    mixtures: list[Tensor]
    steps: list[Tensor]


def run_forward_pass(
    rows: Tensor,
    counts: Tensor,
    alpha: float,
    layer_count: int,
    steps: Sequence[Tensor] | None = None,
) -> Trace:
    """Minimise `-counts . log(Phi theta) - (alpha - 1) sum(log theta)` over the simplex.

    Return the trace of `layer_count` steps. `steps`, if set, fixes each layer's step sizes.
    """
    theta = rows.new_full((len(rows), 1, rows.shape[2]), 1 / rows.shape[2])
    trace = Trace([theta], [theta @ rows.mT], [])
    step = rows.new_ones(len(rows), 1, 1)
    gradient_offset = counts.sum(dim=2, keepdim=True) + (alpha - 1) * rows.shape[2]
    for layer in range(layer_count):
        theta, mixture = trace.thetas[-1], trace.mixtures[-1]
        gradient = torch.baddbmm(theta.reciprocal(), counts / mixture, rows, beta=alpha - 1)
        # A step on the simplex is invariant to a constant offset, and removing it reduces rounding
        # error. This offset makes gradient . theta equal 0.
        gradient -= gradient_offset
        point = _LayerState(rows, counts, alpha, theta, mixture, gradient)
        if steps is not None:
            step = steps[layer]
            theta, mixture = point.apply_steps(step)
        elif alpha < 1:
            step = torch.full_like(step, _FIXED_STEP)
            theta, mixture = point.apply_steps(step)
        else:
            step, theta, mixture = point.search_step(2 * step, is_first_layer=layer == 0)
        trace.thetas.append(theta)
        trace.mixtures.append(mixture)
        trace.steps.append(step)
    return trace


@attrs.frozen(eq=False)
class _LayerState:
    rows: Tensor
    counts: Tensor
    alpha: float
    theta: Tensor
    mixture: Tensor
    gradient: Tensor

    def select_documents(self, documents: Tensor) -> _LayerState:
        return _LayerState(
            self.rows.index_select(0, documents),
            self.counts.index_select(0, documents),
            self.alpha,
            self.theta.index_select(0, documents),
            self.mixture.index_select(0, documents),
            self.gradient.index_select(0, documents),
        )

    def apply_steps(self, steps: Tensor) -> tuple[Tensor, Tensor]:
        """Return theta and Phi theta after each of `steps`, of shape (documents, candidates, 1)."""
        theta = torch.addcmul(self.theta.log(), steps, self.gradient).softmax(dim=2)
        return theta.clamp_(min=_MIN_THETA), theta @ self.rows.mT

    def search_step(
        self, step: Tensor, is_first_layer: bool, halving_count: int = 0
    ) -> list[Tensor]:
        """Halve each document's `step` until the objective decreases sufficiently.

        Return the accepted step, and the resulting theta and Phi theta.
        """
        # The first layer's initial step is far too large for a long document.
        candidate_count = 2 * _CANDIDATES_PER_PASS if is_first_layer else _CANDIDATES_PER_PASS
        steps = (
            step
            * 0.5 ** torch.arange(candidate_count, dtype=step.dtype, device=step.device)[:, None]
        )
        theta, mixture = self.apply_steps(steps)
        is_accepted, first_accepted = self._has_sufficient_decrease(steps, theta, mixture)[
            ..., 0
        ].max(dim=1)
        (pending_documents,) = (~is_accepted).nonzero(as_tuple=True)
        can_halve, next_step = halving_count < _MAX_HALVINGS, step * 0.5**candidate_count
        if can_halve and len(pending_documents) == len(step):
            return self.search_step(next_step, is_first_layer, halving_count + candidate_count)
        flat_indices = (
            torch.arange(len(first_accepted), device=first_accepted.device) * candidate_count
            + first_accepted
        )
        results = [
            candidates.flatten(0, 1).index_select(0, flat_indices)[:, None]
            for candidates in (steps, theta, mixture)
        ]
        if can_halve and len(pending_documents):
            pending_results = self.select_documents(pending_documents).search_step(
                next_step[pending_documents], is_first_layer, halving_count + candidate_count
            )
            for result, pending_result in zip(results, pending_results, strict=True):
                result.index_copy_(0, pending_documents, pending_result)
        return results

    def _has_sufficient_decrease(self, steps: Tensor, theta: Tensor, mixture: Tensor) -> Tensor:
        """Test f(new) - f(old) <= -gradient . change + |change|_1 ** 2 / (2 step) for all `steps`.

        `theta` and `mixture` are the new values. The terms are rearranged to need few passes.
        """
        topic_count, prior = theta.shape[2], self.alpha - 1
        # Each log theta changes by step * gradient minus a shared constant. Recover the constant
        # from the topic with the largest gradient, which cannot have been clamped to _MIN_THETA.
        max_gradient, max_topic = self.gradient.max(dim=2, keepdim=True)
        theta_ratio = theta.gather(2, max_topic.expand_as(steps)) / self.theta.gather(2, max_topic)
        log_theta_change = (
            steps * (self.gradient.sum(dim=2, keepdim=True) - topic_count * max_gradient)
            + topic_count * theta_ratio.log()
        )
        term_gains = self.counts * (mixture / self.mixture).log_()
        decrease = term_gains.sum(dim=2, keepdim=True) + prior * log_theta_change
        distance = 2 - 2 * torch.minimum(theta, self.theta).sum(dim=2, keepdim=True)
        min_decrease = theta @ self.gradient.mT - distance**2 / (2 * steps)
        scale = self.counts.sum(dim=2, keepdim=True) + 10 * prior * topic_count
        return decrease >= min_decrease - 4 * torch.finfo(decrease.dtype).eps * scale


def run_backward_pass(
    rows: Tensor,
    counts: Tensor,
    alpha: float,
    trace: Trace,
    upstream: Tensor,
    likelihood_weight: float,
) -> Tensor:
    """Overwrite `rows` with the loss's gradient for them, and return it.

    The step sizes in `trace` are treated as constants. `upstream` is the gradient for the last
    theta. The loss includes `likelihood_weight` times the documents' negative log-likelihood.
    """
    # The gradient is a sum of outer products. One batched product at the end forms them all.
    term_factors = [-likelihood_weight * counts / trace.mixtures[-1]]
    topic_factors = [trace.thetas[-1]]
    upstream = torch.baddbmm(upstream, term_factors[0], rows) if likelihood_weight else upstream
    for layer in reversed(range(len(trace.steps))):
        input_theta, output_theta = trace.thetas[layer : layer + 2]
        mixture, step = trace.mixtures[layer], trace.steps[layer]
        weighted_upstream = (
            torch.nn.functional.threshold(output_theta, 1.001 * _MIN_THETA, 0) * upstream
        )
        delta = torch.addcmul(
            weighted_upstream, output_theta, weighted_upstream.sum(dim=2, keepdim=True), value=-1
        )
        ratio = step * counts / mixture
        mixture_gradient = -ratio * (delta @ rows.mT) / mixture
        term_factors += [ratio, mixture_gradient]
        topic_factors += [delta, input_theta]
        if layer:
            direct_gradient = delta / input_theta
            upstream = torch.baddbmm(
                torch.addcdiv(direct_gradient, (1 - alpha) * step * direct_gradient, input_theta),
                mixture_gradient,
                rows,
            )
    return torch.bmm(torch.cat(term_factors, dim=1).mT, torch.cat(topic_factors, dim=1), out=rows)
