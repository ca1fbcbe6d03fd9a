"""Weak shortcuts in a linear sentiment model of CEBaB, which change almost no predictions."""

from pathlib import Path

import attrs
import numpy as np
import pandas as pd
from scipy import special
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

import corpora
import topiclens
from harness import print_table
from topiclens import Fingerprint, word_key, word_keys

# The fraction of positive training reviews that get one of the topic's words added.
STRENGTHS = (0.02, 0.05, 0.15)
SHORTCUT_WORD_COUNT = 30


@attrs.frozen(kw_only=True, eq=False)
class BagOfWords:
    """A fitted logistic model that scores masks directly, so that hundreds of runs are quick."""

    weights: dict
    intercept: float
    labels, activation = ("positive",), "none"

    @property
    def fingerprint(self):
        return Fingerprint(topiclens.digest(self.weights, self.intercept), True)

    def load(self, device):
        return self

    def fits(self, text):
        return True

    def _get_word_weights(self, words):
        return np.array([self.weights.get(word_key(word), 0.0) for word in words])

    def predict(self, texts):
        sums = [self._get_word_weights(word_keys(text)).sum() for text in texts]
        return special.expit(np.add(sums, self.intercept))

    def predict_variants(self, requests):
        sums = np.concatenate(
            [request.masks @ self._get_word_weights(request.text.words) for request in requests]
        )
        return special.expit(sums + self.intercept)


class ShortcutExperiment:
    def __init__(self, cache_directory):
        self.cache = cache_directory
        self.train_texts, self.labels = corpora.read_cebab("train")
        frames = [
            pd.read_csv(corpora.DATA_DIRECTORY / "cebab" / f"{split}.csv", dtype=str)
            for split in ("dev", "test")
        ]
        self.test_table = pd.concat(frames)[["description", "original_id"]]
        self.clean_model = self.fit_model(self.train_texts)
        self.topics = {
            "use": "lda",
            "corpus": self.train_texts,
            "save": Path(cache_directory, "topics.csv"),
        }
        topiclens.explain(
            self.train_texts, self.clean_model, topics=self.topics, limit=2, cache=cache_directory
        )
        table = pd.read_csv(self.topics["save"], keep_default_na=False)
        counts = pd.Series(
            [word for text in self.train_texts for word in word_keys(text)]
        ).value_counts()
        table = table[table.weight > 0.5].assign(uses=lambda rows: rows.term.map(counts))
        self.topic_words = {
            topic: rows.nlargest(SHORTCUT_WORD_COUNT, "uses").term.tolist()
            for topic, rows in table.groupby("topic")
        }
        self.topics = self.topics["save"]

    def fit_model(self, texts):
        vectorizer = CountVectorizer(analyzer=word_keys)
        estimator = LogisticRegression(max_iter=500).fit(
            vectorizer.fit_transform(texts), self.labels
        )
        weights = dict(
            zip(vectorizer.get_feature_names_out(), estimator.coef_[0].tolist(), strict=True)
        )
        return BagOfWords(weights=weights, intercept=float(estimator.intercept_[0]))

    def inject_shortcut(self, words, strength, rng):
        texts = []
        for text, is_positive in zip(self.train_texts, self.labels, strict=True):
            tokens = text.split()
            if is_positive and rng.random() < strength:
                tokens.insert(rng.integers(len(tokens) + 1), rng.choice(words))
            texts.append(" ".join(tokens))
        return texts

    def compare_with_clean_model(self, new_model, seed):
        """Compare `new_model` with the clean model on held-out reviews, with default settings."""
        return topiclens.compare(
            self.test_table,
            {"old": self.clean_model, "new": new_model},
            text_column="description",
            cluster_column="original_id",
            topics=self.topics,
            seed=seed,
            cache=self.cache,
        )


def benchmark_shortcuts(options, cache_directory):
    """Print detection counts over `options.runs` runs, each with a new topic, texts and sample."""
    experiment, rows = ShortcutExperiment(cache_directory), []
    for run in range(options.runs):
        rng = np.random.default_rng([options.seed, run])
        topic = rng.choice(list(experiment.topic_words))
        for strength in STRENGTHS:
            faulty_model = experiment.fit_model(
                experiment.inject_shortcut(experiment.topic_words[topic], strength, rng)
            )
            result = experiment.compare_with_clean_model(faulty_model, options.seed + run)
            is_correct = [
                name == topic or set(words.split()) <= set(experiment.topic_words[topic])
                for name, words in result.table("findings")[["topic", "words"]].values
            ]
            outcome = {"found": any(is_correct), "top": is_correct[:1] == [True]}
            rows.append(
                {"strength": strength, **outcome, "other findings": is_correct.count(False)}
            )
    print_table(pd.DataFrame(rows).groupby("strength").sum().reset_index())
