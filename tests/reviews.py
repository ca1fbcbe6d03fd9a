"""Synthetic reviews with true labels, and classifiers that are trained on them."""

import functools

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.pipeline import make_pipeline

import topiclens

POSITIVE_WORDS = [f"good{letter}" for letter in "abcdefghij"]
NEGATIVE_WORDS = [f"bad{letter}" for letter in "abcdefghij"]
FILLERS = [first + second + "o" for first in "bcdfghjklm" for second in "aeiouprstv"]
STAFF = ["waiter", "waitress", "server"]


def generate_reviews(count, seed=0):
    """Return `count` reviews of three opinion words among fillers. 3% mention the staff."""
    random = np.random.default_rng(seed)
    labels, texts = random.choice(["neg", "pos"], count), []
    for label in labels:
        polarities = random.random(3) < (0.9 if label == "pos" else 0.1)
        words = [
            random.choice(POSITIVE_WORDS if is_positive else NEGATIVE_WORDS)
            for is_positive in polarities
        ]
        words += list(random.choice(FILLERS, random.integers(6, 14)))
        words += [random.choice(STAFF)] if random.random() < 0.03 else []
        texts.append(" ".join(random.permutation(words)))
    return pd.DataFrame({"text": texts, "label": labels})


TRAIN, TEST = generate_reviews(4000, seed=1), generate_reviews(3000)


def mentions_staff(text):
    return not set(STAFF).isdisjoint(text.split())


def train_classifier(data=TRAIN, seed=0):
    learner = SGDClassifier("log_loss", alpha=1e-3, max_iter=5, tol=None, random_state=seed)
    return make_pipeline(CountVectorizer(), learner).fit(data.text, data.label)


@functools.cache
def get_trained_classifier(seed):
    return train_classifier(seed=seed)


def perturb_model(model, is_affected, transform=lambda scores: scores[:, ::-1]):
    """Return `model` with `transform` applied to the scores of texts for which `is_affected`."""

    def predict_scores(texts):
        original = model.predict_proba(texts)
        return np.where(
            np.array([[is_affected(text)] for text in texts]), transform(original), original
        )

    predict_scores.labels = list(model.classes_)
    return predict_scores


def run_gate(old, new, data=TEST, **options):
    defaults = {"attribution": "none", "fail_above": 0.02, "truth_column": "label"}
    return topiclens.compare(data, {"old": old, "new": new}, **defaults | options)
