"""The cost of topiclens itself: overhead, scaling with the corpus, reruns and workers."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import shap
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import classifiers
import corpora
from accuracy import compute_relative_error
from harness import open_attribution_run, parse_arguments, print_table, time_call

TRIVIAL_MODEL_SOURCE = """
def score(texts):
    return [len(text) % 7 for text in texts]
score.version = "1"
"""


RANDOM_PLUGIN_SOURCE = """
import attrs, numpy as np, topiclens, topiclens.testing

@attrs.frozen(kw_only=True)
class Drawn:
    traits = topiclens.Traits()

    def attribute(self, model, items):
        random = np.random.default_rng(items[0].seed + model.model_config.power)
        for index, item in enumerate(items):
            base, output, *_ = values = random.random((len(item.text) + 2, 2))
            yield index, topiclens.Explanation(values[2:], base, output)

@attrs.frozen(kw_only=True)
class Model(topiclens.testing.LinearModel):
    pass

@topiclens.hookimpl
def topiclens_attribution():
    return [topiclens.Component(name="drawn", target=Drawn)]

@topiclens.hookimpl
def topiclens_model():
    return [topiclens.Component(name="drawn", target=Model)]
"""


def measure_command(*arguments, thread_count=None):
    """Run topiclens with `arguments`, and return its elapsed seconds and peak memory in GB."""
    thread_limits = (
        dict.fromkeys(("OMP_NUM_THREADS", "RAYON_NUM_THREADS"), str(thread_count))
        if thread_count
        else {}
    )
    # Use a new parent process, since a child inherits its parent's peak memory.
    monitor_source = (
        "import resource, subprocess, sys, time; began = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print([time.perf_counter() - began, "
        "resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6])"
    )
    command = [
        sys.executable,
        "-c",
        monitor_source,
        sys.executable,
        "-m",
        "topiclens",
        *map(str, arguments),
    ]
    return json.loads(subprocess.check_output(command, env=os.environ | thread_limits))


def write_comments(count, seed):
    """Write `count` GoEmotions comments, made distinct by their indices, and return the path."""
    pool, rng = corpora.read_goemotions("train"), np.random.default_rng(seed)
    sampled_rows = enumerate(rng.integers(len(pool), size=count))
    texts = [f"{pool[row]} {index % 1000} {index // 1000}" for index, row in sampled_rows]
    pd.DataFrame({"text": texts}).to_csv(f"{count}.csv", index=False)
    return f"{count}.csv"


def train_sentiment_pipeline():
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression(alpha=0.1))
    return pipeline.fit(*corpora.read_cebab("train"))


def benchmark_overhead(options):
    """Time `partition` on a scikit-learn pipeline, against shap and the model calls alone."""
    pipeline, rows = train_sentiment_pipeline(), []
    shap_explainer = shap.explainers.Partition(
        pipeline.predict_proba, shap.maskers.Text(mask_token=" ")
    )
    shap_explainer(["A first call compiles shap's kernels."], silent=True)

    model_seconds = []

    def predict_with_timing(batch):
        seconds, scores = time_call(pipeline.predict_proba, batch)
        model_seconds.append(seconds)
        return scores

    def compute_partition_values(texts, budget):
        with open_attribution_run(texts, pipeline, set={"partition.budget": budget}) as (
            run,
            attribute_texts,
        ):
            return np.split(attribute_texts().values, run.sample.tokens.offsets[1:-1])

    def compute_shap_values(texts, evaluations):
        return shap_explainer(texts, max_evals=evaluations, batch_size=64, silent=True).values

    for name, pool, count, alternative_budget in (
        ("cebab", corpora.read_cebab()[0], 400, 450),
        ("imdb", corpora.read_imdb()[0], 60, 100),
    ):
        texts = corpora.sample_texts(pool, count, options.seed)
        subset = texts[: count // 10]
        shap_seconds = time_call(shap_explainer, texts[: count // 4], batch_size=64, silent=True)[
            0
        ] / (count // 4)
        shap_error = np.mean(
            list(
                map(
                    compute_relative_error,
                    compute_shap_values(subset, 500),
                    compute_shap_values(subset, 10**9),
                    strict=True,
                )
            )
        )
        exact = compute_partition_values(subset, "exact")
        for budget in ("auto", alternative_budget):
            overrides = {"model.batch_size": 8192, "partition.budget": budget}
            with open_attribution_run(texts, predict_with_timing, set=overrides) as (
                _,
                attribute_texts,
            ):
                model_seconds.clear()
                partition_seconds = time_call(attribute_texts)[0] / count
            rows.append(
                {
                    "texts": f"{count} {name}",
                    "budget": budget,
                    "ours ms": 1000 * partition_seconds,
                    "shap ms": 1000 * shap_seconds,
                    "speed-up": shap_seconds / partition_seconds,
                    "over the function alone": partition_seconds * count / sum(model_seconds),
                    "our error": np.mean(
                        list(
                            map(
                                compute_relative_error,
                                compute_partition_values(subset, budget),
                                exact,
                                strict=True,
                            )
                        )
                    ),
                    "shap's error": shap_error,
                }
            )
    print_table(rows)


def benchmark_growth(options):
    """Time a full command, including reports, with a model of negligible cost."""
    Path("cheap.py").write_text(TRIVIAL_MODEL_SOURCE)
    rows = []
    for count in (10_000, 100_000):
        command = [
            "explain",
            write_comments(count, options.seed),
            "--model",
            "cheap.py:score",
            "--limit",
            "all",
        ]
        seconds, peak_gigabytes = measure_command(
            *command, "--topics", "empath", "--cache", count, "--out", f"out{count}"
        )
        rows.append(
            {
                "texts": count,
                "s": seconds,
                "peak GB": peak_gigabytes,
                "times the first": seconds / (rows or [{"s": seconds}])[0]["s"],
            }
        )
    print_table(rows)


def benchmark_million_texts(options):
    """Time a comparison of two 2-label models, with an attribution that returns random values."""
    Path("drawn.py").write_text(RANDOM_PLUGIN_SOURCE)
    command = [
        "compare",
        write_comments(options.texts, options.seed),
        "--limit=all",
        "--topics=empath",
    ]
    command += ["--plugin=drawn.py", "--attribution=drawn", "--model=a=drawn", "--model=b=drawn"]
    command += ["--set=b.power=3", "--cache=million", "--out=million"]
    rows = []
    for step in ("attribute and report", "report from the store"):
        seconds, peak_gigabytes = measure_command(*command)
        rows.append({"texts": options.texts, "step": step, "s": seconds, "peak GB": peak_gigabytes})
    print_table(rows)


def benchmark_rerun(options):
    """Time a rerun with another weighting. The first run uses the minimum budget, for speed."""
    models = [
        "--model",
        classifiers.resolve_classifier("bert-tiny"),
        "--model",
        f"b={classifiers.resolve_classifier('bert-tiny')}",
    ]
    command = [
        "compare",
        write_comments(1000, options.seed),
        *models,
        "--set",
        "partition.budget=0",
        "--cache",
        "rerun",
    ]
    first_seconds, _ = measure_command(*command)
    rerun_seconds = min(
        measure_command(*command, "--weighting", name)[0] for name in ("sum", "additive")
    )
    print_table([{"texts": 1000, "first run s": first_seconds, "rerun s": rerun_seconds}])


def initialize_worker():
    import topiclens_plugins.model.huggingface.predictor  # noqa: F401

    torch.set_num_threads(1)


def benchmark_workers(options):
    """Time single-threaded workers of a running scheduler, including model loading."""
    import distributed

    texts, rows = corpora.sample_texts(corpora.read_goemotions(), options.spread, options.seed), []
    for worker_count in (1, 2):
        with distributed.LocalCluster(
            n_workers=worker_count, threads_per_worker=1, dashboard_address="127.0.0.1:0"
        ) as cluster:
            cluster.get_client().run(initialize_worker)
            runner = {"use": "dask", "source": cluster.scheduler_address}
            with open_attribution_run(
                texts, classifiers.resolve_classifier("distilbert"), runner=runner
            ) as (
                _,
                attribute_texts,
            ):
                seconds, _ = time_call(attribute_texts)
        rows.append(
            {
                "workers": worker_count,
                "s": seconds,
                "speed-up": (rows or [{"s": seconds}])[0]["s"] / seconds,
            }
        )
    print_table(rows)


if __name__ == "__main__":
    parts = {
        "overhead": benchmark_overhead,
        "growth": benchmark_growth,
        "million": benchmark_million_texts,
        "rerun": benchmark_rerun,
        "workers": benchmark_workers,
    }
    options = parse_arguments(__doc__, parts=list(parts), texts=1_000_000, spread=100)
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.chdir(temporary_directory)
        for part in options.parts:
            parts[part](options)
