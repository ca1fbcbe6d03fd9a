"""The training objectives: targets for theta to predict, and their losses."""

from typing import Protocol

import attrs
import numpy as np
import torch
from torch import Tensor

from topiclens import Floats, Ints


class Objective(Protocol):
    @property
    def targets(self) -> Floats:
        """The targets, with shape (documents, outputs)."""

    def compute_loss(self, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Return the summed loss of `outputs` against `targets`, and its gradient for `outputs`."""

    def assign_strata(self, max_count: int) -> Ints:
        """Return each document's stratum: a group with similar targets, used to initialise topics.

        Continuous targets are binned into at most `max_count` strata.
        """


@attrs.frozen(eq=False)
class Classification:
    classes: Ints

    @property
    def targets(self) -> Floats:
        return np.eye(self.classes.max() + 1)[self.classes]

    def compute_loss(self, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        log_probabilities = outputs.log_softmax(dim=1)
        return -(log_probabilities * targets).sum(), log_probabilities.exp() - targets

    def assign_strata(self, max_count: int) -> Ints:
        return self.classes


@attrs.frozen(eq=False)
class Regression:
    """Squared error on standardised `targets`. With zero columns, training is unsupervised."""

    targets: Floats

    def compute_loss(self, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        return torch.square(outputs - targets).sum(), 2 * (outputs - targets)

    def assign_strata(self, max_count: int) -> Ints:
        values = self.targets.sum(axis=1)
        edges = np.quantile(values, np.linspace(0, 1, min(max_count, 4) + 1)[1:-1])
        strata: Ints = np.unique(np.searchsorted(edges, values), return_inverse=True)[1]
        return strata
