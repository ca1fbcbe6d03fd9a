"""Conformance examples for the built-ins that need a source or a model. See `topiclens.testing`."""

import csv
from pathlib import Path
from typing import Any

import numpy as np

from topiclens import segment, word_key, word_keys
from topiclens.testing import AWKWARD, LABELS, TEXTS, WEIGHTS, Example, LinearModel

_TOPIC_OPTIONS = {"count": 3, "stop_words": 0}


def _write_csv(path: Path, rows: list[Any]) -> str:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    return str(path)


def build_table_example(directory: Path) -> Example:
    rows = [("id", "text"), *enumerate(TEXTS + AWKWARD)]
    return Example(options={"source": _write_csv(directory / "a.csv", rows)}, texts=TEXTS + AWKWARD)


def build_lines_example(directory: Path) -> Example:
    texts = [text for text in TEXTS + AWKWARD if "\n" not in text]
    (directory / "a.txt").write_text("\n".join(texts), encoding="utf-8")
    return Example(options={"source": str(directory / "a.txt")}, texts=texts)


def build_files_example(directory: Path) -> Example:
    for index, text in enumerate(AWKWARD):
        (directory / f"{index:02}.txt").write_text(text, encoding="utf-8")
    return Example(options={"source": directory}, texts=AWKWARD)


def build_function_example(directory: Path) -> Example:
    return Example(options={"source": LinearModel().predict})


def predict_example_labels() -> Any:
    return np.array(LABELS)[LinearModel().predict(list(TEXTS)).argmax(axis=1)]


def build_scikit_learn_example(directory: Path) -> Example:
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    pipeline = make_pipeline(CountVectorizer(), LogisticRegression()).fit(
        TEXTS, predict_example_labels()
    )
    return Example(options={"source": pipeline})


def build_huggingface_example(directory: Path) -> Example:
    from topiclens_plugins.examples.networks import build_linear_classifier, build_tokenizer

    return Example(options={"source": (build_linear_classifier(), build_tokenizer())})


def build_bpslda_example(directory: Path) -> Example:
    from topiclens_plugins.bpslda import BPsLDAClassifier, SavedModel, Terms

    terms, counts = Terms.learn(map(word_keys, TEXTS))
    estimator = BPsLDAClassifier(n_topics=4, device="cpu").fit(counts, predict_example_labels())
    return Example(options={"source": SavedModel.of(estimator, terms, counts)})


def build_bpslda_evidence_example(directory: Path) -> Example:
    return Example(model=build_bpslda_example(directory).options["source"])


def build_precomputed_example(directory: Path) -> Example:
    rows = [
        (label, row, position, word, sign * WEIGHTS.get(word_key(word), 0))
        for label, sign in zip(LABELS, (-1, 1), strict=True)
        for row, text in enumerate(TEXTS + AWKWARD)
        for position, word in enumerate(segment(text).words)
    ]
    header = "label", "text", "position", "word", "value"
    return Example(options={"source": _write_csv(directory / "values.csv", [header, *rows])})


def build_learned_example(directory: Path) -> Example:
    return Example(options=_TOPIC_OPTIONS)


def build_lda_example(directory: Path) -> Example:
    return Example(options=_TOPIC_OPTIONS | {"iterations": 20})


def build_mallet_example(directory: Path) -> Example:
    """Write a MALLET output file to `directory`, because running MALLET requires Java."""
    counts = (f"{index} {word} {index % 2}:5\n" for index, word in enumerate(WEIGHTS))
    (directory / "counts.txt").write_text("".join(counts), encoding="utf-8")
    return Example(options={"source": directory / "counts.txt", "beta": 0.01})


def build_clusters_example(directory: Path) -> Example:
    from topiclens_plugins.examples.networks import save_tiny_model

    save_tiny_model(directory / "embedder")
    return Example(options=_TOPIC_OPTIONS | {"embedder": str(directory / "embedder")})


def build_lexicon_example(directory: Path) -> Example:
    return Example(options={"source": {"food": ["tasty", "sal*"], "staff": ["was kind", "rude"]}})


def build_figures_example(directory: Path) -> Example:
    return Example(options={"formats": ["svg"]})


def build_dask_example(directory: Path) -> Example:
    return Example(options={"workers": 1})
