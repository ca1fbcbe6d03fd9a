"""Every model's scores and predictions for the full texts."""

from collections.abc import Iterable
from functools import cached_property
from itertools import combinations

import attrs
import numpy as np

from topiclens.interfaces.values import FailedText, Floats, Ints, Masks, Problem, Truth

_CHANGE_THRESHOLD = 0.5  # for a regression, as a fraction of `Scored.spread`
NO_LABEL, FAILED = "(none)", "(failed)"


def find_disagreements(first: Masks, second: Masks) -> Masks:
    """Return a mask of the texts on which `first` and `second`, texts by labels, differ."""
    return np.asarray((first != second).any(axis=1))


def find_correct(predicted: Masks, truth: Truth) -> Masks:
    """Return a mask of the labelled texts on which `predicted` equals `truth` for every label."""
    return ~find_disagreements(predicted, truth.labels) & truth.known


def compute_accuracy(is_correct: Masks, is_labelled: Masks) -> float | None:
    """Return the fraction of `is_labelled` texts that are `is_correct`, or None without any."""
    return int(is_correct.sum()) / int(is_labelled.sum()) if is_labelled.any() else None


@attrs.frozen(eq=False, kw_only=True)
class ModelScores:
    """One checkpoint's `scores` and `predicted` labels (None for regression), texts by labels.

    `family` is the index of the model that it is, or is a retrain of. `has_label` is a mask of the
    labels that it has, and `words_read` counts the words that it read of each text.
    """

    name: str
    family: int
    problem: Problem
    has_label: Masks
    scores: Floats
    predicted: Masks | None
    words_read: Ints

    @cached_property
    def failed(self) -> Masks:
        """A mask of the texts on which the model failed. Their scores are NaN."""
        return np.asarray(np.isnan(self.scores).any(axis=1))

    @property
    def is_probability(self) -> bool:
        """Whether `scores` are probabilities of labels."""
        return self.predicted is not None and not ((self.scores < 0) | (self.scores > 1)).any()


@attrs.frozen(eq=False, kw_only=True)
class Scored:
    """Every model's scores for up to 20 times `--limit` full texts, indexed in random order.

    `rows` are their data rows. Texts on which every model fails are omitted, and related texts have
    one id in `clusters`. `labels` are the explained ones, then any that only some models have.
    `checkpoints` are the named models, then their retrains. A result retains only the `strings`
    that its reports show.
    """

    labels: tuple[str, ...]
    checkpoints: tuple[ModelScores, ...]
    rows: Ints
    strings: tuple[str, ...]
    clusters: Ints
    planned: int
    truth: Truth | None = None
    groups: tuple[str, ...] | None = None
    failures: tuple[FailedText, ...] = ()

    @property
    def models(self) -> tuple[ModelScores, ...]:
        """The named models. The first is the baseline."""
        return self.checkpoints[: len({model.family for model in self.checkpoints})]

    @property
    def is_cut_short(self) -> bool:
        """Whether a time limit left some of the `planned` texts unscored."""
        return len({*self.rows.tolist(), *(text.row for text in self.failures)}) < self.planned

    def changed(self, a: int, b: int) -> Masks:
        """Return a mask of the texts on which checkpoints `a` and `b` differ, or only one fails.

        Predicted labels are compared. A regression's scores must differ by over half of `spread`.
        """
        first, second = self.checkpoints[a], self.checkpoints[b]
        if first.predicted is None or second.predicted is None:
            shifts = abs(first.scores - second.scores)
            differs = (shifts > _CHANGE_THRESHOLD * self.spread).any(axis=1)
        else:
            differs = find_disagreements(first.predicted, second.predicted)
        return np.asarray(differs | (first.failed != second.failed))

    @cached_property
    def notable(self) -> Masks:
        """A mask of the texts on which any two models differ or, with one model, it is wrong."""
        pairs = combinations(range(len(self.models)), 2)
        changes = [self.changed(a, b) for a, b in pairs] or [self.labelled & ~self.right(0)]
        return np.asarray(np.any(changes, axis=0))

    @cached_property
    def spread(self) -> Floats:
        """The standard deviation of the baseline's scores, for each label."""
        return np.asarray(np.nanstd(self.checkpoints[0].scores, axis=0))

    @cached_property
    def labelled(self) -> Masks:
        """A mask of the texts that have a true label. All false for a regression."""
        if self.truth is None or self.truth.numbers is not None:
            return np.zeros(len(self.rows), bool)
        return self.truth.known

    def right(self, model: int) -> Masks:
        """Return a mask of the labelled texts on which checkpoint `model` has every label right."""
        model_scores = self.checkpoints[model]
        if self.truth is None or model_scores.predicted is None:
            return np.zeros(len(self.rows), bool)
        return find_correct(model_scores.predicted, self.truth) & ~model_scores.failed

    def said(self, model: int, place: int) -> str:
        """Format the prediction of checkpoint `model` for the text at index `place`."""
        model_scores = self.checkpoints[model]
        if model_scores.failed[place]:
            return FAILED
        if model_scores.predicted is None:
            return ", ".join(f"{score:.4g}" for score in model_scores.scores[place])
        return self._format_labels(model_scores.predicted[place])

    def said_with_score(self, model: int, place: int) -> str:
        """Return `said(model, place)`, with the score if exactly one label is predicted."""
        model_scores, prediction = self.checkpoints[model], self.said(model, place)
        if model_scores.predicted is None or model_scores.predicted[place].sum() != 1:
            return prediction
        return f"{prediction} {model_scores.scores[place, model_scores.predicted[place]][0]:.2f}"

    def true(self, place: int) -> str:
        """Format the truth of the text at index `place`. The string is empty if it has none."""
        if self.truth is None or not self.truth.known[place]:
            return ""
        if self.truth.numbers is not None:
            return f"{self.truth.numbers[place]:.4g}"
        return self._format_labels(self.truth.labels[place])

    def telling_label(self, place: int, models: Iterable[int], among: int) -> int:
        """Return which of the first `among` labels differs most between `models` at text `place`.

        If none differs, it is the label with the highest score.
        """
        scores = np.nan_to_num([self.checkpoints[model].scores[place, :among] for model in models])
        score_ranges = np.ptp(scores, axis=0)
        # Two swapped labels have similar ranges, so the first model's score breaks the tie.
        return int(
            np.argmax(np.where(score_ranges >= 0.8 * score_ranges.max(), scores[0], -np.inf))
        )

    def places(self, rows: tuple[int, ...]) -> Ints:
        """Return the text index of each data row in `rows`."""
        order = np.argsort(self.rows)
        return order[np.searchsorted(self.rows, np.array(rows, np.int64), sorter=order)]

    def _format_labels(self, label_mask: Masks) -> str:
        names = ", ".join(self.labels[label] for label in np.flatnonzero(label_mask))
        return names or (f"not {self.labels[0]}" if len(self.labels) == 1 else NO_LABEL)
