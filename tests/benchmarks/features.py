"""Each step of a run, on a small and a large input, through Python and the command line."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import attrs
import joblib
import numpy as np
from playwright.sync_api import sync_playwright

import corpora
import topiclens
from harness import parse_arguments, print_table, time_call
from scale import measure_command, train_sentiment_pipeline, write_comments
from topiclens import Explanation, Topics, Traits
from topiclens.pipeline import execution as stages

REPORTERS = ("terminal", "csv", "json", "html", "markdown", "latex", "figures")


@attrs.frozen(kw_only=True)
class RandomValues:
    traits = Traits()

    def attribute(self, model, items):
        for index, item in enumerate(items):
            rng = np.random.default_rng([item.seed, len(model.name)])
            yield (
                index,
                Explanation(rng.laplace(size=(len(item.text), 6)), *rng.random((2, 6))),
            )


@attrs.frozen(kw_only=True)
class RandomTopics:
    """Random topics, as dense as LDA's."""

    def fit(self, request):
        words = request.sample.vocabulary
        return Topics(
            range(200), words, np.random.default_rng(0).dirichlet([0.1] * 200, len(words))
        )


def benchmark_reports(options):
    """Time the statistics and each reporter, for two models, 200 topics and 6 labels."""
    models = {
        name: lambda texts, offset=offset: np.outer(
            [len(text) for text in texts], range(offset, offset + 6)
        )
        for offset, name in enumerate(("a", "bb"))
    }
    rows = []
    for name, pool, count in (
        ("comments", corpora.read_goemotions("train"), 100),
        ("comments", corpora.read_goemotions("train"), 10_000),
        ("reviews", corpora.read_imdb("train")[0], 10_000),
    ):
        row, analyse = {"texts": f"{count} {name}"}, stages.compute_topic_statistics

        def analyse_with_timing(*args, row=row, analyse=analyse):
            row["statistics"], sections = time_call(analyse, *args)
            return sections

        stages.compute_topic_statistics = analyse_with_timing
        texts = corpora.sample_texts(pool, count, options.seed)
        result = topiclens.compare(
            texts,
            models,
            attribution=RandomValues(),
            topics=RandomTopics(),
            limit="all",
            cache="c",
            detector=["accuracy"],
            label=list("012345"),
            set={"bb.labels": list("012345")},
        )
        stages.compute_topic_statistics = analyse
        with open(os.devnull, "w") as null_file, contextlib.redirect_stdout(null_file):
            for reporter in REPORTERS:
                # A copy omits the values that earlier reporters cached.
                uncached_result = attrs.evolve(result)
                row[reporter], _ = time_call(topiclens.report, uncached_result, reporter, out="out")
        row["page MB"] = Path("out/report.html").stat().st_size / 1e6
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            row["opens"], _ = time_call(page.goto, Path("out/report.html").absolute().as_uri())
            assert page.locator("#rows > li").count()
        rows.append(row)
    print_table(rows)


def benchmark_steps(options):
    """Time each attribution and topic source on a scikit-learn model, from an empty store."""
    pipeline, rows = train_sentiment_pipeline(), []
    joblib.dump(pipeline, "model.joblib")
    choices = [("attribution", name) for name in ("partition", "occlusion", "lime", "shap")]
    choices += [("topics", name) for name in ("lda", "gensim", "clusters", "bpslda")]
    for kind, name in choices:
        row = {kind: name}
        for count in (100, 2000) if name != "shap" else (100,):
            path = write_comments(count, options.seed)
            components = {"attribution": "occlusion", "topics": "empath", kind: name}
            row[f"Python {count}"], _ = time_call(
                topiclens.explain,
                path,
                pipeline,
                limit="all",
                cache=f"p{name}{count}",
                **components,
            )
            if count == 100:
                flags = [f"--{key}={value}" for key, value in components.items()]
                row[f"command {count}"], _ = measure_command(
                    "explain", path, "--model=model.joblib", f"--cache=c{name}", *flags
                )
        rows.append(row)
    print_table(rows)
    path = write_comments(200_000, options.seed)
    read_seconds, corpus = time_call(topiclens.read_data, path)
    segment_seconds, _ = time_call(lambda: [len(topiclens.segment(text)) for text in corpus.texts])
    print_table(
        [
            {
                "--help s": measure_command("--help")[0],
                "read 200,000 texts s": read_seconds,
                "split them s": segment_seconds,
            }
        ]
    )


if __name__ == "__main__":
    parts = {"reports": benchmark_reports, "steps": benchmark_steps}
    options = parse_arguments(__doc__, parts=list(parts))
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.chdir(temporary_directory)
        for part in options.parts:
            parts[part](options)
