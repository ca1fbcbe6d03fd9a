"""A synthetic language with known word effects, and the true topic scores of two models of it."""

from functools import cache

import numpy as np
from scipy import sparse

from topiclens import Tokens, Traits
from topiclens.components.resolution import resolve_component
from topiclens.config.validation import build_run_config
from topiclens.interfaces.values import OTHER_TOPIC, Assignment, Attributed
from topiclens.stages.findings.stage import Findings, detect_in_statistics
from topiclens.stages.topic_statistics.analysis import Analysis
from topiclens.stages.topic_statistics.measure import SectionBuilder
from topiclens.stages.topic_statistics.stage import TopicStatistics
from topiclens.stages.topic_statistics.statistics_input import StatisticsInput

VOCABULARY_SIZE, STOP_WORD_COUNT, MEAN_LENGTH = 50_000, 100, 30
resolve_weighting = cache(lambda name: resolve_component("weighting", name))


def compute_section(statistics_input, weighting_name):
    return SectionBuilder(
        statistics_input, resolve_weighting(weighting_name), None
    ).compute_sections()[0]


@cache
def build_default_config():
    return build_run_config(["text"], [len, len], detector="weight")


def has_findings(statistics_input, weighting_name):
    """Return whether the `weight` detector reports a topic for `statistics_input`."""
    builder = SectionBuilder(statistics_input, resolve_weighting(weighting_name), None)
    text_count = len(statistics_input.tokens)
    zero_scores = np.zeros((text_count, 1))
    analysis = Analysis(
        labels=("label",),
        models=tuple(
            Attributed(model, "none", values, zero_scores, zero_scores)
            for model, values in zip("ab", statistics_input.values, strict=True)
        ),
        traits=Traits(),
        rows=np.arange(text_count),
        ids=None,
        strings=tuple(map(str, range(text_count))),
        spans=np.zeros((0, 2), np.int32),
        tokens=statistics_input.tokens,
        topics=statistics_input.topics,
        sections=builder.compute_sections(),
    )
    config, statistics = build_default_config(), TopicStatistics(analysis, builder.get_replicates)
    findings = detect_in_statistics(statistics, Findings(), config.detectors, config.settings, [])
    return bool(findings.significant)


class CorpusSimulator:
    """Zipf frequencies and lognormal effects. The second model's differ by word and by topic."""

    def __init__(self, kind, rng):
        self.word_probabilities = (
            1 / np.arange(1, VOCABULARY_SIZE + 1) / (1 / np.arange(1, VOCABULARY_SIZE + 1)).sum()
        )
        self._cumulative = np.cumsum(self.word_probabilities)
        weights = (
            self._sample_lda_weights(rng) if kind == "lda" else self._sample_lexicon_weights(rng)
        )
        weights = np.column_stack([weights, weights.sum(axis=1) == 0])
        self.memberships = sparse.csr_array(weights / weights.sum(axis=1, keepdims=True))
        self.names = (*map(str, range(weights.shape[1] - 1)), OTHER_TOPIC)
        base_effects = rng.lognormal(0, 1, VOCABULARY_SIZE) * rng.choice([-1, 1], VOCABULARY_SIZE)
        topic_factors = self.memberships @ rng.lognormal(0, 0.2, len(self.names))
        self.effects = (
            base_effects,
            base_effects * topic_factors * rng.lognormal(0, 0.5, VOCABULARY_SIZE),
        )

    def _sample_lda_weights(self, rng):
        weights = rng.dirichlet(np.full(30, 0.05), VOCABULARY_SIZE)
        weights[:STOP_WORD_COUNT] = 0
        return weights

    def _sample_lexicon_weights(self, rng):
        """Return weights for 60 lists of 20 to 2,000 words, biased to frequent words like real
        lexicons.
        """
        weights, odds = np.zeros((VOCABULARY_SIZE, 60)), self.word_probabilities**0.7
        for topic, size in enumerate(np.geomspace(20, 2000, 60).astype(int)):
            weights[
                rng.choice(VOCABULARY_SIZE, size, replace=False, p=odds / odds.sum()), topic
            ] = 1
        return weights

    def sample_corpus(self, text_count, rng):
        offsets = np.append(0, np.cumsum(1 + rng.geometric(1 / MEAN_LENGTH, text_count)))
        return np.searchsorted(self._cumulative[:-1], rng.random(offsets[-1])), offsets

    def sample_values(self, model_index, ids, rng):
        return self.effects[model_index][ids] * rng.lognormal(0, 0.5, len(ids))

    def build_statistics_input(self, ids, offsets, *values):
        words, word_indices = np.unique(ids, return_inverse=True)
        return StatisticsInput(
            values=tuple(model_values[:, None] for model_values in values),
            predicted=(None,) * len(values),
            parent_model_indices=tuple(range(len(values))),
            tokens=Tokens(tuple(words), word_indices, offsets),
            topics=Assignment(self.names, self.memberships[words], word_indices),
            clusters=np.arange(len(offsets) - 1),
        )

    def compute_estimands(self, text_count, draw_count, rng):
        """Return each weighting's normalised expected scores, from the paper's equations alone.

        The expectation is over `draw_count` corpora of `text_count` texts.
        """
        means, sums = np.zeros((2, 2, VOCABULARY_SIZE))
        additive_scores = np.zeros((2, len(self.names)))
        for draw in range(draw_count):
            ids, offsets = self.sample_corpus(text_count, rng)
            counts = np.bincount(ids, minlength=VOCABULARY_SIZE).clip(min=1)
            for model_index in (0, 1):
                values = self.sample_values(model_index, ids, rng)
                total = np.bincount(ids, abs(values), VOCABULARY_SIZE)
                means[model_index] += total / counts
                sums[model_index] += total
                if draw % 4 == 0:
                    by_text = sparse.csr_array(
                        (values, ids, offsets), (text_count, VOCABULARY_SIZE)
                    )
                    additive_scores[model_index] += abs(by_text @ self.memberships).sum(axis=0)
        scores = {
            "mean": means @ self.memberships,
            "sum": sums @ self.memberships,
            "additive": additive_scores,
        }
        return {
            name: topic_scores / topic_scores.sum(axis=1, keepdims=True)
            for name, topic_scores in scores.items()
        }
