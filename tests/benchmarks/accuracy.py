"""The mean word-level relative L1 error of `partition` and shap, each against its exact values."""

import hashlib

import numpy as np

import classifiers
import corpora
from harness import open_attribution_run, parse_arguments, print_table
from peers import TunedShap
from topiclens import LoadedModel
from topiclens_plugins.model.huggingface.component import HuggingFace

SHAP_CACHE_DIRECTORY = classifiers.MODEL_DIRECTORY.parent / "shap"
FLOAT32 = {"model.precision": "float32"}
SETTINGS = {
    "default": {},
    "in float32": FLOAT32,
    "surrogate": {"partition.surrogate": True},
    "no surrogate": {"partition.surrogate": False},
    "budget 300": {"partition.budget": 300},
}


def compute_relative_error(values, exact):
    return abs(values - exact).sum() / abs(exact).sum()


def load_shap_values(name, explainer, text, predict):
    """Return shap's default and exact values for `text`, cached on disk as they take minutes."""
    path = (
        SHAP_CACHE_DIRECTORY / f"{name}-{hashlib.sha256(text.string.encode()).hexdigest()[:16]}.npy"
    )
    if not path.exists():
        SHAP_CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        np.save(path, explainer.compute_default_and_exact_values(text, predict))
    return np.load(path)


def compute_partition_values(source, texts, options, **overrides):
    strings = [text.string for text in texts]
    with open_attribution_run(strings, source, device=options.device, set=overrides) as (
        run,
        attribute_texts,
    ):
        return np.split(attribute_texts().values, run.sample.tokens.offsets[1:-1])


def measure_errors(name, word_count, text_count, options):
    source = classifiers.resolve_classifier(name)
    texts = corpora.sample_texts_of_length(word_count, text_count, options.seed)
    model, tokenizer = classifiers.load_classifier(source)
    explainer = TunedShap(model.to(options.device), tokenizer)
    # Nothing is timed here, so shap gets the packed float32 pass, whose scores equal the reference.
    packed = LoadedModel(name, HuggingFace(source=source, precision="float32"), options.device)
    shap_errors = [
        compute_relative_error(
            *load_shap_values(
                name, explainer, text, lambda batch: packed.predict(list(map(str, batch)))
            )
        )
        for text in (texts if options.shap else [])
    ] or [np.nan]
    exact = compute_partition_values(
        source, texts, options, **{"partition.budget": "exact"} | FLOAT32
    )
    row = {
        "model": name,
        "texts": f"{text_count} of {word_count} words",
        "shap": np.mean(shap_errors),
    }
    for setting, overrides in SETTINGS.items():
        values = compute_partition_values(source, texts, options, **overrides)
        row[setting] = np.mean(list(map(compute_relative_error, values, exact, strict=True)))
    return row


if __name__ == "__main__":
    options = parse_arguments(
        __doc__, shap=1, cases=["distilbert:20:12", "distilbert:60:8", "bert-tiny:200:2"]
    )
    for model_name, length, size in (case.split(":") for case in options.cases):
        print_table([measure_errors(model_name, int(length), int(size), options)])
