"""Reference values of each built-in with a `version`. Run this file to record new versions."""

import json
import os
import tempfile
import zlib

import numpy as np

import topiclens
from helpers import ROOT, TOPICS, make_logistic_model
from topiclens import testing
from topiclens.components.registry import Registry
from topiclens_plugins.examples.models import build_server_example

RECORD = ROOT / "tests" / "formats" / "stored-values.json"
BPSLDA = str(ROOT / "tests" / "formats" / "model-1.bpslda")
# Long enough that a default budget is not exact.
TEXTS = ["The soup was tasty, but the waiter was rude.", " ".join(testing.TEXTS[:4])]
# Fitting is random, and differs a little between processors.
TOLERANCES = {"model": 1e-4, "attribution": 1e-4, "topics": 0.02}


def build_network():
    """Return the spec of a small BERT whose weights are seeded by their parameter names."""
    import torch
    import transformers

    from topiclens_plugins.examples.networks import build_tokenizer

    bert_tokenizer = build_tokenizer()
    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=len(bert_tokenizer), intermediate_size=8, **sizes)
    model = transformers.BertForSequenceClassification(config).eval()
    for name, weights in model.named_parameters():
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        mean = 1 if name.endswith("LayerNorm.weight") else 0
        std = 0.05 if name.endswith("bias") else 0.4
        weights.data = torch.from_numpy(rng.normal(mean, std, weights.shape)).float()
    return {
        "use": "huggingface",
        "source": (model, bert_tokenizer),
        "precision": "float32",
        "activation": "logit",
    }


def fit_pipeline():
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.linear_model import RidgeClassifier
    from sklearn.pipeline import make_pipeline

    steps = make_pipeline(CountVectorizer(), RidgeClassifier(solver="lsqr", tol=1e-12))
    return steps.fit(testing.TEXTS, ["rude" in text for text in testing.TEXTS])


MODELS = {
    "huggingface": build_network,
    "function": make_logistic_model,
    "sklearn": fit_pipeline,
    "bpslda": lambda: BPSLDA,
    "openai": lambda: {"use": "openai", **build_server_example(None).options},
}


def compute_word_values(model, method):
    (attributed,) = topiclens.explain(TEXTS, model, attribution=method, topics=TOPICS).models
    return np.concatenate([attributed.values, attributed.base, attributed.output])[:, -1]


def compute_memberships(name):
    """Return each word's sorted memberships from the source `name`, on two distinct themes."""
    rng = np.random.default_rng(0)
    themes = [testing.material.THEMES[theme].split() for theme in ("food", "room")]
    texts = [" ".join(["the", *rng.choice(themes[i % 2], 12)]) for i in range(200)]
    source = {"use": name, "count": 2, "stop_words": 1}
    if name == "clusters":
        source["embedder"] = "sentence-transformers/all-MiniLM-L6-v2"

    def score_food(batch):
        return [[1, sum(word in themes[0] for word in text.split())] for text in batch]

    result = topiclens.explain(texts, score_food, topics=source, attribution="occlusion", limit=20)
    by_word = result.word_topics.toarray()[np.argsort(result.tokens.vocabulary)]
    return np.sort(by_word[:, :-1], axis=1).ravel()


def compute_values(kind, name):
    if kind == "model":
        return compute_word_values(MODELS[name](), "occlusion")
    if kind == "attribution":
        return compute_word_values(BPSLDA if name == "bpslda-evidence" else build_network(), name)
    return compute_memberships(name)


def get_versions():
    entries = [entry for entry in Registry().entries if entry.component.version is not None]
    return {f"{entry.kind} {entry.component.name}": entry.component.version for entry in entries}


def record_values():
    """Record the values of new versions. Those of a recorded version are never replaced."""
    recorded = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    for key, version in get_versions().items():
        if recorded.get(key, {}).get("version") != version:
            recorded[key] = {
                "version": version,
                "values": compute_values(*key.split()).round(6).tolist(),
            }
    lines = (f"{json.dumps(key)}: {json.dumps(entry)}" for key, entry in recorded.items())
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as store:
        os.environ["TOPICLENS_CACHE"] = store
        record_values()
