"""Small models, texts and helper functions that the tests share."""

import importlib.util
import os
import re
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import topiclens
from topiclens import Item, LoadedModel, segment
from topiclens.config.validation import build_run_config
from topiclens.stages.dataset.preparation import prepare_run
from topiclens.stages.topic_statistics.fitting import build_topic_requests, fit_topics
from topiclens.store.database import Store
from topiclens_plugins.model.function import Function

ROOT = Path(__file__).parents[1]
TEXTS = [
    "The burgers were tasty, and the fries were crisp.",
    "Slow waiter. Rude waiter! Tasty soup though.",
    "The room was loud and the soup was cold",
    "Friendly staff, quiet room, tasty tasty burgers.",
    "Cold fries; rude staff.",
    "We waited an hour, but the waiter was friendly.",
]
TOPICS = {
    "food": ["burgers", "fries", "soup", "tasty", "crisp", "cold"],
    "service": ["waiter", "staff", "rude", "friendly", "slow", "cold"],
    "place": ["room", "loud", "quiet", "cold"],
}
EDGE_CASE_TEXTS = [
    "",
    "  \n ",
    "good",
    "?!...",
    "so good 😀👍🏽 :) ❤️",
    "I don’t think it’s “bad”",
    "Café naïve, cafe\u0301",
    "这家餐厅很好吃。ok",
    "first line\nsecond\r\n\r\nthird",
    "nice " + "x" * 5000 + " food",
    "x" * 5000,
    "a [SEP] b <mask> c <pad> d <|endoftext|>",
    "word after word, " * 40,
]


INJECTION_TEXTS = [
    "=1+1",
    "</style></script><script>alert(1)</script><img src=x>",
    "[red]x[/red]",
    "\x1b[2Jx",
    "@cmd|' /C calc'",
    r"%_& $x^$ | \input{x}",
    "**b** [a](http://x) `c` ~~d~~",
]


def is_gensim_missing():
    """Return whether gensim is absent outside CI. pip cannot install it, so only CI requires it."""
    return not (os.environ.get("CI") or importlib.util.find_spec("gensim"))


def require_gensim():
    if is_gensim_missing():
        pytest.skip("gensim is not installed")
    return importlib.import_module("gensim")


def get_word_weight(word, salt=""):
    return (zlib.crc32((salt + word.lower()).encode()) % 2001 - 1000) / 1000


def make_linear_model(salt=""):
    """Return a model with two scores, each a sum of word weights that depend on `salt`."""

    def predict_scores(texts):
        words = [re.findall(r"[^\W\d]+", text) for text in texts]
        return np.array(
            [
                [
                    0.3 + sum(get_word_weight(word, salt + label) for word in text_words)
                    for label in "ab"
                ]
                for text_words in words
            ]
        )

    predict_scores.labels = ["a", "b"]
    return predict_scores


def make_logistic_model(salt=""):
    def predict_probabilities(texts):
        positive = 1 / (1 + np.exp(-make_linear_model(salt)(texts)[:, 0]))
        return np.stack([1 - positive, positive], axis=1)

    return predict_probabilities


class RecordingModel:
    """Wraps a model `function`, and records the texts that it scores."""

    def __init__(self, function):
        self.function, self.seen = function, []
        self.labels = getattr(function, "labels", None)

    def __call__(self, texts):
        self.seen += texts
        return self.function(texts)


def load_model(model):
    model_config = model if hasattr(model, "load") else Function(source=model)
    return LoadedModel("m", model_config, "cpu")


def attribute_texts(method, model, texts):
    """Return the explanations of `texts` by `method` for `model`, in order."""
    items = [Item(segment(text), row, row) for row, text in enumerate(texts)]
    explanations = dict(
        method.attribute(model if isinstance(model, LoadedModel) else load_model(model), items)
    )
    return [explanations[row] for row in range(len(texts))]


def explain(model, texts=TEXTS, **options):
    return topiclens.explain(texts, model, **{"topics": TOPICS} | options)


def compare(models, texts=TEXTS, **options):
    return topiclens.compare(texts, models, **{"topics": TOPICS} | options)


def prepare_test_run(data, model, **options):
    """Return the `config`, `store`, `dataset` and `context` of a run of `model` on `data`."""
    (config,) = build_run_config(data, [model], **options).list_combinations()
    store = Store(config.settings.cache)
    dataset, context = prepare_run(config, store)
    return SimpleNamespace(config=config, store=store, dataset=dataset, context=context)


def fit_run_topics(run):
    """Fit the topic source of `run`, a result of `prepare_test_run`."""
    requests = build_topic_requests(run.dataset, run.context.scorers[0], run.config, run.store)
    return fit_topics(*next(requests))


def compute_memberships(source, texts, **options):
    """Return each word position of `texts`, with the P(topic) that `source` assigns to it."""
    run = prepare_test_run(texts, make_linear_model(), topics=source, limit="all", **options)
    tokens, topics = run.dataset.sample.tokens, fit_run_topics(run).assignment
    rows = topics.weights.toarray()[topics.terms]
    return [
        (tokens.vocabulary[word], {name: p for name, p in zip(topics.names, row, strict=True) if p})
        for word, row in zip(tokens.ids, rows, strict=True)
    ]


def write_file(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


def install_package(name, files, target):
    """Write the package `name` with its `files` to `site`, with the entry point `target`."""
    for path, text in files.items():
        write_file(f"site/{path}", text)
    write_file(f"site/{name}-2.dist-info/METADATA", f"Name: {name}\nVersion: 2\n")
    write_file(f"site/{name}-2.dist-info/entry_points.txt", f"[topiclens]\n{name} = {target}\n")


def write_project():
    """Write data, models and topics to the working directory, and return their arguments."""
    write_file(
        "data.csv", "id,text\n" + "".join(f'r{i},"{text}"\n' for i, text in enumerate(TEXTS))
    )
    write_file("topics.toml", "".join(f"{name} = {words}\n" for name, words in TOPICS.items()))
    write_file(
        "models.py",
        "from helpers import make_linear_model\n"
        "first, second = make_linear_model('1'), make_linear_model('2')\n",
    )
    return [
        "data.csv",
        "--model",
        "models.py:first",
        "--model",
        "models.py:second",
        "--topics",
        "topics.toml",
    ]


LEXICON = {f"t{topic}": [f"t{topic}w{word}" for word in range(40)] for topic in range(8)}
WORDS = [word for words in LEXICON.values() for word in words]


def generate_texts(count, seed=0):
    """Return `count` texts of ten words from `LEXICON`, half of them with "not" as well."""
    random = np.random.default_rng(seed)
    return [" ".join([*random.choice(WORDS, 10), *["not"] * (i % 2)]) for i in range(count)]


class BagOfWordsModel:
    """Two opposite scores, each a sum of word weights."""

    def __init__(self, weights):
        self.weights = weights

    @classmethod
    def from_seed(cls, seed):
        weights = np.random.default_rng(seed).normal(0.1, 1, len(WORDS)).tolist()
        return cls(dict(zip(WORDS, weights, strict=True)) | {"not": -1.5})

    def scale_weights(self, words, factor):
        return BagOfWordsModel(self.weights | {word: factor * self.weights[word] for word in words})

    def __call__(self, texts):
        return np.outer([sum(self.weights.get(w, 0) for w in t.split()) for t in texts], [-1, 1.0])


def write_bag_of_words_project(texts):
    """Write `texts` and two models that differ in the topic t2, and return their arguments."""
    write_file("texts.txt", "\n".join(texts))
    write_file("lexicon.toml", "".join(f"{name} = {words}\n" for name, words in LEXICON.items()))
    write_file(
        "bags.py",
        "from helpers import LEXICON, BagOfWordsModel\nold = BagOfWordsModel.from_seed(0)\n"
        "new = old.scale_weights(LEXICON['t2'], 3)\n"
        "again = old.scale_weights(LEXICON['t5'], 1.05)\n",
    )
    models = ["--model", "bags.py:new", "--model", "bags.py:old"]
    return ["texts.txt", *models, "--topics", "lexicon.toml", "--attribution", "occlusion"]


PLUGIN_SOURCE = """
import attrs, numpy as np, topiclens

@attrs.frozen(kw_only=True)
class Length:
    "A word's value is its length."
    traits = topiclens.Traits(signed=False)
    scale: float = attrs.field(default=1.0, metadata={"help": "a factor"})

    def attribute(self, model, items):
        for i, item in reversed(list(enumerate(items))):
            values = np.outer([self.scale * len(w) + OFFSET for w in item.text.words], [1, 1])
            yield i, topiclens.Explanation(values, [0, 0], values.sum(axis=0))

@topiclens.hookimpl
def topiclens_attribution():
    return [topiclens.Component(name="length", target=Length)]
"""
