"""Initial parameters: each topic gets the term distribution of one class, and a weight for it."""

import attrs
import numpy as np
from scipy.sparse import csr_array

from topiclens import Floats, Ints
from topiclens_plugins.bpslda.objectives import Objective
from topiclens_plugins.bpslda.optimisers import LearningRates


@attrs.frozen(kw_only=True)
class Initialization:
    background_weight: float  # of the corpus's term distribution, added to each class's
    pseudocount: float  # added to every term
    noise_scale: float  # on log Phi, to break the symmetry between the topics of one class
    class_weight: float  # of each topic for its class
    rates: LearningRates

    def compute_initial_values(
        self, counts: csr_array, objective: Objective, rows: Ints, topic_count: int
    ) -> tuple[Floats, Floats, Ints]:
        """Return each stratum's smoothed term counts and output weights, and each topic's stratum.

        Only the `rows` of `counts` are used. The shapes are (terms, strata), (outputs, strata) and
        (`topic_count`,).
        """
        strata = objective.assign_strata(topic_count)
        membership = csr_array(
            (np.ones(len(rows)), (strata[rows], rows)), (strata.max() + 1, len(strata))
        )
        term_counts = (membership @ counts).toarray().T
        background = (term_counts.sum(axis=1, keepdims=True) + 1) / (
            term_counts.sum() + len(term_counts)
        )
        smoothed = term_counts + self.background_weight * background * (
            term_counts.sum(axis=0) + len(term_counts)
        )
        mean_targets = (
            membership @ objective.targets / np.maximum(membership.sum(axis=1), 1)[:, None]
        )
        return (
            smoothed + self.pseudocount,
            self.class_weight * mean_targets.T,
            np.arange(topic_count) % len(mean_targets),
        )


# For classes with distinct vocabularies, such as news sections.
DISTINCT_CLASSES = Initialization(
    background_weight=1,
    pseudocount=0.5,
    noise_scale=0.1,
    class_weight=2,
    rates=LearningRates(0.15, 0.5, 0.01),
)
# For overlapping classes, such as star ratings: rare terms start and remain neutral.
OVERLAPPING_CLASSES = Initialization(
    background_weight=30,
    pseudocount=10,
    noise_scale=0.03,
    class_weight=8,
    rates=LearningRates(0.3, 2, 10),
)
