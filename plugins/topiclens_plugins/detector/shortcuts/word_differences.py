"""The difference between two models' values for each word, and its outlying words and topics."""

from collections.abc import Iterator

import attrs
import numpy as np
from scipy import sparse

from topiclens import AnalysisView, Floats, Ints
from topiclens.toolkit import jackknife

# Calibrated on pairs of transformers that differ only in their seed: docs/validation.md.
# An outlying word's difference is this multiple of that of the word at the reference rank.
_MIN_WORD_RATIO, _REFERENCE_WORD_RANK = 3.5, 20
_MIN_TOPIC_Z_SCORE = 8.0  # a robust z-score of a topic's mean difference among all topics
# Multiples of the median topic's relative difference: for a topic whose words differ in one
# direction, and for one whose words differ in any direction.
_MIN_SIGNED_TOPIC_RATIO, _MIN_ABSOLUTE_TOPIC_RATIO = 2.0, 4.0
_MIN_WORD_DIFFERENCE, _MIN_TOPIC_DIFFERENCE = 0.03, 0.005
# Differences over the words' mean absolute values. At 0.8, one model's is 2.3 times the other's.
_MIN_WORD_RELATIVE_DIFFERENCE, _MIN_TOPIC_RELATIVE_DIFFERENCE = 0.8, 0.25
_PSEUDOCOUNT = 5  # occurrences with no difference, added to each word's to shrink rare words
_MIN_TOPIC_WORD_COUNT, _MIN_TOPIC_COUNT, _MIN_WORD_TEXT_COUNT = 5, 5, 3
_MIN_DOMINANCE_RATIO = 1.5  # of one model's absolute values to the other's
_MAD_TO_SD = 1.4826  # from a median absolute deviation to a normal standard deviation


@attrs.frozen(eq=False)
class ShortcutCandidate:
    """`word_ids` with their `differences`, model B's value minus model A's, largest first."""

    word_ids: Ints
    differences: Floats
    topic: int | None = None


class WordValueDifferences:
    """Each word's difference in mean value between the models of `view`, for one occurrence.

    Values are in `units`: twice the standard deviation of each model's scores. The median word's
    difference is subtracted, since a different base value shifts every word.
    """

    def __init__(self, view: AnalysisView, clusters: Ints) -> None:
        analysis, self._view = view.result, view
        self.units = np.array(
            [2 * analysis.models[model].output[:, view.label].std() for model in view.models]
        )
        values_a, values_b = jackknife.ratio(view.means, self.units[:, None])
        word_count = len(view.counts)
        positions, offsets = analysis.tokens.positions(view.of.texts)
        cluster_word_keys = np.unique(
            clusters.repeat(np.diff(offsets)) * word_count + analysis.tokens.ids[positions]
        )
        self.cluster_counts = np.bincount(cluster_word_keys % word_count, minlength=word_count)
        is_frequent = self.cluster_counts >= _PSEUDOCOUNT
        if is_frequent.any():
            # A value near 0 in either model carries no information about their relative scale.
            min_magnitudes = np.minimum(abs(values_a), abs(values_b))
            is_informative = is_frequent & (min_magnitudes > 1e-3 * abs(values_a).max())
            scale = (
                np.median(abs(values_b / np.where(values_a, values_a, 1))[is_informative])
                if is_informative.any()
                else 1
            )
            self.units[1] *= scale
            values_b = values_b / scale
            values_b -= np.median((values_b - values_a)[is_frequent])
        self._weights = self.cluster_counts / (self.cluster_counts + _PSEUDOCOUNT)
        self._differences = self._weights * (values_b - values_a)
        self._magnitudes = self._weights * abs(np.stack([values_a, values_b]))
        self._mean_magnitudes = self._magnitudes.mean(axis=0)

    def get_dominant_model(self, word_ids: Ints) -> str:
        """Return the name of the model with far larger absolute values for `word_ids`, or ""."""
        totals = self._magnitudes[:, word_ids].sum(axis=1)
        has_dominant_model = totals.max() > _MIN_DOMINANCE_RATIO * totals.min()
        return self._view.names[totals.argmax()] if has_dominant_model else ""

    def find_word_candidates(self) -> Iterator[ShortcutCandidate]:
        """Yield the outlying words with a positive difference, then those with a negative one."""
        absolute_differences = abs(self._differences)
        ranked = np.sort(absolute_differences[self.cluster_counts > 0])[::-1]
        reference = ranked[min(_REFERENCE_WORD_RANK - 1, len(ranked) // 2)]
        is_outlier = (
            (absolute_differences >= max(_MIN_WORD_DIFFERENCE, _MIN_WORD_RATIO * reference))
            & (absolute_differences >= _MIN_WORD_RELATIVE_DIFFERENCE * self._mean_magnitudes)
            & (self.cluster_counts >= _MIN_WORD_TEXT_COUNT)
        )
        for sign_mask in (self._differences > 0, self._differences < 0):
            if len(word_ids := np.flatnonzero(is_outlier & sign_mask)):
                yield self._build_candidate(word_ids)

    def find_topic_candidates(self) -> Iterator[ShortcutCandidate]:
        """Yield the topics whose mean difference, signed or absolute, is an outlier."""
        membership = sparse.csc_array(self._view.result.word_topics[:, :-1] >= 0.5).astype(float)
        topics = np.flatnonzero((self.cluster_counts > 0) @ membership >= _MIN_TOPIC_WORD_COUNT)
        if len(topics) < _MIN_TOPIC_COUNT:
            return
        membership = membership[:, topics]
        weights, magnitudes = self._weights @ membership, self._mean_magnitudes @ membership
        absolute_totals = abs(self._differences) @ membership
        means, absolute_means = self._differences @ membership / weights, absolute_totals / weights
        relative_differences = jackknife.ratio(absolute_totals, magnitudes)
        median_relative = np.median(relative_differences)
        deviations = abs(means - np.median(means))
        robust_sd = _MAD_TO_SD * np.median(deviations)
        is_signed_outlier = deviations >= max(_MIN_TOPIC_DIFFERENCE, _MIN_TOPIC_Z_SCORE * robust_sd)
        # Seeds differ in proportion to each value, so the strongest topics differ the most.
        is_signed_outlier &= (
            deviations >= _MIN_SIGNED_TOPIC_RATIO * median_relative * magnitudes / weights
        )
        is_absolute_outlier = (absolute_means >= _MIN_TOPIC_DIFFERENCE) & (
            relative_differences
            >= max(_MIN_TOPIC_RELATIVE_DIFFERENCE, _MIN_ABSOLUTE_TOPIC_RATIO * median_relative)
        )
        for column in np.flatnonzero(is_signed_outlier | is_absolute_outlier):
            word_ids = membership.indices[slice(*membership.indptr[column : column + 2])]
            word_ids = word_ids[self._differences[word_ids] != 0]
            if abs(means[column]) >= absolute_means[column] / 2:
                word_ids = word_ids[self._differences[word_ids] * means[column] > 0]
            yield self._build_candidate(word_ids, int(topics[column]))

    def _build_candidate(self, word_ids: Ints, topic: int | None = None) -> ShortcutCandidate:
        word_ids = word_ids[np.argsort(-abs(self._differences[word_ids]), kind="stable")]
        return ShortcutCandidate(word_ids, self._differences[word_ids], topic)
