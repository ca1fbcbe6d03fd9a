"""The statistics of one section, each with its jackknife replicates."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from topiclens.common import jackknife
from topiclens.common.jackknife import ratio
from topiclens.components.resolution import ConfiguredComponent
from topiclens.interfaces.protocols import Weighting
from topiclens.interfaces.scored import find_disagreements
from topiclens.interfaces.values import Floats, Ints, Masks
from topiclens.stages.topic_statistics.statistics_input import Pair, StatisticsInput
from topiclens.stages.topic_statistics.sums import Sums
from topiclens.stages.topic_statistics.weighted import compute_weighted_scores


class Replicates:
    """A section's statistics as replicates, for `toolkit.jackknife`.

    `blocks` has the jackknife block of each text of the section, which may be all that a custom
    test needs. `clusters` has an id that related texts share.

    Arrays are replicates by labels by topics: row 0 is the estimate, and each later row omits one
    block. Lists have an array for each model, then for each retrain, and `a` and `b` index them.
    """

    def __init__(
        self, inputs: StatisticsInput, weighting: ConfiguredComponent[Weighting], sample_size: int
    ) -> None:
        self.inputs, self.clusters = inputs, inputs.clusters
        self.blocks = jackknife.assign_blocks(inputs.clusters)
        self.sums = Sums(inputs, self.blocks)
        self._apply_weighting = partial(compute_weighted_scores, weighting, inputs, sample_size)
        self._opposed_by_pair: dict[Pair, Floats] = {}

    @cached_property
    def weighting_outputs(self) -> list[tuple[Floats, Floats]]:
        return [self._apply_weighting(values, self.blocks) for values in self.inputs.values]

    @property
    def scores(self) -> list[Floats]:
        """The weighting's topic scores."""
        return [topics for topics, _ in self.weighting_outputs]

    @cached_property
    def shares(self) -> list[Floats]:
        """The importances: each score divided by its label's total."""
        return list(map(_normalize_scores, self.scores))

    def compute_uniform_shares(self) -> Floats:
        ones = np.broadcast_to(1.0, (len(self.inputs.tokens.ids), 1))
        scores, _ = self._apply_weighting(ones, np.zeros_like(self.blocks))
        return np.asarray(_normalize_scores(scores)[0])

    @cached_property
    def net(self) -> list[Floats]:
        """The sums of signed values."""
        return [self.sums.sum_by_topic(values.T) for values in self.inputs.values]

    @cached_property
    def gross(self) -> list[Floats]:
        """The sums of absolute values."""
        return [self.sums.sum_by_topic(map(np.abs, values.T)) for values in self.inputs.values]

    @cached_property
    def rare_topics(self) -> Masks:
        """A mask of the topics that occur in too few blocks to be a finding."""
        return self.sums.find_rare_topics()

    def rare_words(self, words: Ints) -> Masks:
        """Return a mask of the `words` that occur in too few blocks to be a finding."""
        return self.sums.find_rare_words(words)

    def word_sums(self, words: Ints, label: int) -> tuple[list[Floats], list[Floats], list[Floats]]:
        """Return, for `label`, `net` and `gross` by `words`, and the total of absolute values."""
        columns = [values[:, label] for values in self.inputs.values]
        return (
            [self.sums.sum_by_word(words, [column]) for column in columns],
            [self.sums.sum_by_word(words, [abs(column)]) for column in columns],
            [gross[:, [label]].sum(axis=2, keepdims=True) for gross in self.gross],
        )

    def direction_gap(self, a: int, b: int) -> Floats:
        """Return each topic's direction under model `a` minus that under model `b`."""
        return ratio(self.net[a], self.gross[a]) - ratio(self.net[b], self.gross[b])

    def opposed(self, a: int, b: int) -> Floats:
        """Return the fraction of each topic's weight on which `a` and `b` have opposite signs."""
        if (a, b) not in self._opposed_by_pair:
            by_label = [self._compute_opposed(a, b, label) for label in range(self.inputs.labels)]
            self._opposed_by_pair[a, b] = np.stack(by_label, axis=1)
        return self._opposed_by_pair[a, b]

    def _compute_opposed(self, a: int, b: int, label: int) -> Floats:
        first, second = (
            ratio(self.inputs.values[model][:, label], self.gross[model][0, label].sum())
            for model in (a, b)
        )
        shared = np.minimum(abs(first), abs(second))
        opposed = np.where(first * second < 0, shared, 0)
        return ratio(*self.sums.sum_by_topic([opposed, shared]).swapaxes(0, 1))

    def disagreement(self, a: int, b: int) -> Floats:
        """Return replicates of the rate at which `a` and `b` disagree, or NaN for a regression."""
        first, second = self.inputs.predicted[a], self.inputs.predicted[b]
        if first is None or second is None:
            return np.full(self.blocks.max() + 2, np.nan)
        return jackknife.mean(find_disagreements(first, second).astype(float), self.blocks)

    def retrains(self, a: int, b: int) -> list[list[Pair]]:
        """Return, for each of `a` and `b` that has retrains, the index pairs of its instances."""
        return self.inputs.retrains((a, b))

    def between_retrains(self, a: int, b: int, statistic: Callable[[int, int], Floats]) -> Floats:
        """Return the mean of `statistic` over the pairs of `retrains(a, b)`, or NaN with none."""
        if not (pairs_by_model := self.retrains(a, b)):
            return np.full_like(statistic(a, b), np.nan)
        means = [np.mean([statistic(*pair) for pair in pairs], axis=0) for pairs in pairs_by_model]
        return np.asarray(np.mean(means, axis=0))


def _normalize_scores(scores: Floats) -> Floats:
    return ratio(scores, scores.sum(axis=2, keepdims=True))
