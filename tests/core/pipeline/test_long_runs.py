"""Recovery from killed processes, corrupt stores, full disks, and failing texts or services."""

import os
import resource
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import topiclens
from helpers import (
    LEXICON,
    TEXTS,
    BagOfWordsModel,
    RecordingModel,
    compare,
    explain,
    generate_texts,
    make_linear_model,
    write_bag_of_words_project,
    write_file,
)
from topiclens import TopiclensError

CORPUS = generate_texts(300)
# Small chunks and a slow model, so that kills occur in every phase.
SLOW_RUN_SCRIPT = """
import sys, time, helpers, topiclens.cli, topiclens.pipeline.execution
import topiclens.stages.attributions.schedule
topiclens.stages.attributions.schedule._MAX_CHUNK_WORDS = 30
score = helpers.BagOfWordsModel.__call__
helpers.BagOfWordsModel.__call__ = lambda self, texts: time.sleep(0.004) or score(self, texts)
print(flush=True)
sys.exit(topiclens.cli.main(sys.argv[1:]))
"""


def start_run(*arguments, **options):
    """Start `compare` with `arguments` in a subprocess, and return it once the core is imported."""
    process = subprocess.Popen(
        [sys.executable, "-c", SLOW_RUN_SCRIPT, "compare", *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )
    process.stdout.readline()
    return process


def count_entries():
    if not Path("store/topiclens.sqlite").exists():
        return 0
    with closing(sqlite3.connect("store/topiclens.sqlite", timeout=30)) as connection:
        tables = connection.execute("SELECT name FROM sqlite_master").fetchall()
        return connection.execute("SELECT count(*) FROM entries").fetchone()[0] if tables else 0


@pytest.fixture
def project(cli):
    """The arguments of a run, whose uninterrupted result is in the directory `expected`."""
    arguments = write_bag_of_words_project(CORPUS)
    assert cli("compare", *arguments, "--cache", "uninterrupted", "--out", "expected")[0] == 0
    return arguments


def assert_matches_uninterrupted_run(directory):
    for name in ("topics.csv", "differences.csv", "words.csv"):
        pd.testing.assert_frame_equal(
            pd.read_csv(f"{directory}/{name}"), pd.read_csv(f"expected/{name}")
        )


def test_run_resumed_after_twenty_kills_matches_an_uninterrupted_run(project):
    rng, entry_counts = np.random.default_rng(0), [0]
    # 15 runs are killed at a random point of attribution, and 5 while they write reports.
    for target in [*np.sort(rng.integers(1, 560, 15)), *[600] * 5]:
        with start_run(*project, "--out", "out") as process:
            while count_entries() < target and process.poll() is None:
                time.sleep(0.002)
            time.sleep(rng.uniform(0, 0.01 if target < 600 else 0.6))
            process.kill()
        entry_counts.append(count_entries())
        for path in Path("out").glob("*.csv"):
            assert len(pd.read_csv(path)) == len(pd.read_csv(Path("expected", path.name)))
    assert entry_counts == sorted(entry_counts)
    assert len(set(entry_counts)) > 8
    with start_run(*project, "--out", "out") as process:
        assert process.communicate() and process.returncode == 0
    assert_matches_uninterrupted_run("out")
    assert not list(Path("out").glob(".partial*"))


def test_concurrent_runs_share_a_store(project):
    processes = [start_run(*project, "--out", directory) for directory in "ab"]
    assert [process.communicate() and process.returncode for process in processes] == [0, 0]
    assert_matches_uninterrupted_run("a")
    assert_matches_uninterrupted_run("b")


def test_full_disk_stops_the_run_without_data_loss(project, cli):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))

    with start_run(*project, preexec_fn=limit_file_size) as process:
        assert "Cannot use the store" in process.communicate()[1]
    assert 0 < count_entries() < 600
    assert cli("compare", *project, "--out", "out")[0] == 0
    assert_matches_uninterrupted_run("out")


@pytest.mark.parametrize("corruption", ["header", "schema", "pages", "truncation", "bits"])
def test_corrupt_store_is_repaired(corruption):
    model = RecordingModel(BagOfWordsModel.from_seed(0))
    options = {"topics": LEXICON, "attribution": "occlusion", "set": {"model.version": "1"}}
    expected, cold_text_count = explain(model, CORPUS, **options).models[0].values, len(model.seen)
    path = Path("store/topiclens.sqlite")
    data = bytearray(path.read_bytes())
    if corruption == "bits":
        for offset in np.random.default_rng(0).integers(8192, len(data), 30):
            data[offset] ^= 0x55
    elif corruption == "schema":
        data = data.replace(b"CREATE TABLE", b"CREATE T\xffBLE")
    else:
        byte_ranges = {
            "header": slice(20),
            "pages": slice(40_960, 49_152),
            "truncation": slice(-30_000, None),
        }
        data[byte_ranges[corruption]] = (
            b"" if corruption == "truncation" else b"\xab" * len(data[byte_ranges[corruption]])
        )
    path.write_bytes(data)
    model.seen.clear()
    np.testing.assert_allclose(explain(model, CORPUS, **options).models[0].values, expected)
    assert (
        len(model.seen)
        < (0.7 if corruption in ("pages", "truncation", "bits") else 1.1) * cold_text_count
    )


def test_the_store_shows_its_size_and_can_be_cleared_even_during_a_run(cli):
    expected = explain(make_linear_model(), TEXTS + CORPUS[:40]).models[0].values
    assert "holds 46 entries" in cli("store")[1]
    assert "holds 0 entries" in cli("store", "clear")[1]

    def clear_store_and_predict(texts):
        cli("store", "clear")
        return make_linear_model()(texts)

    np.testing.assert_allclose(
        explain(clear_store_and_predict, TEXTS + CORPUS[:40]).models[0].values, expected
    )


@pytest.mark.parametrize("fault", [ZeroDivisionError, np.nan])
def test_failing_text_is_excluded_for_all_models_and_counted_in_every_report(fault, capsys):
    def predict_or_fail(texts):
        is_invalid = np.array(["poison" in text for text in texts])
        if is_invalid.any() and fault is ZeroDivisionError:
            raise fault("cannot read it")
        return np.where(is_invalid[:, None], np.nan, BagOfWordsModel.from_seed(1)(texts))

    texts, reporters = (
        [*CORPUS[:20], "t0w1 poison"],
        ["terminal", "csv", "html", "markdown", "latex", "figures"],
    )
    options = {"topics": LEXICON, "set": {"figures.formats": ["svg"]}}
    result = compare(
        [BagOfWordsModel.from_seed(0), predict_or_fail],
        texts,
        report=reporters,
        out="out",
        **options,
    )
    expected = compare([BagOfWordsModel.from_seed(0), predict_or_fail], texts[:20], topics=LEXICON)
    np.testing.assert_allclose(result.importances.share, expected.importances.share)
    assert pd.read_csv("out/failures.csv")[["text", "model"]].values.tolist() == [
        [20, "predict_or_fail"]
    ]
    reports = [
        Path("out", name).read_text()
        for name in ("report.html", "report.md", "table.tex", "differences.svg")
    ]
    assert all("1 text made a model fail" in text for text in [capsys.readouterr().out, *reports])


def test_many_failures_stop_the_run():
    def predict_or_fail(texts):
        return [1 / ("t1w1 " not in text) * len(text) for text in texts]

    with pytest.raises(TopiclensError, match=r"Too many texts fail.*ZeroDivisionError"):
        explain(
            predict_or_fail,
            CORPUS[:60] + [f"t1w1 and {index}" for index in range(8)],
            topics=LEXICON,
        )


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda texts: [1 / len(text.strip(" .")) for text in texts], "rejects the empty text"),
        (lambda texts: make_linear_model()(sorted(texts)), "reorders its scores"),
        (lambda texts: make_linear_model()(texts[::-1]), "reorders its scores"),
        (
            lambda texts: (
                make_linear_model()(texts) + np.random.default_rng().normal(size=(len(texts), 2))
            ),
            "is random",
        ),
        (lambda texts: np.cumsum(make_linear_model()(texts), axis=0), "depends on the order"),
    ],
)
def test_probe_error_names_the_defect_of_the_model(model, cause):
    with pytest.raises(TopiclensError, match=cause):
        explain(model)
    if cause == "is random":
        assert len(explain(model, allow_random=True).rows) == 6


def test_service_is_called_in_concurrent_batches_with_retries_and_a_timeout():
    lock, release = threading.Lock(), threading.Event()
    state = {"calls": 0, "active": 0, "max_active": 0, "max_batch_size": 0}

    def call_service(texts):
        with lock:
            state["calls"] += 1
            call_count = state["calls"]
        if call_count % 7 == 0:
            raise ConnectionError
        if call_count == 10:
            return release.wait()
        with lock:
            state["active"] += 1
            state["max_active"] = max(state["max_active"], state["active"])
            state["max_batch_size"] = max(state["max_batch_size"], len(texts))
        time.sleep(0.02)
        with lock:
            state["active"] -= 1
        return make_linear_model()(texts)

    options = {"batch_size": 8, "concurrency": 3, "timeout": 1, "retries": 3, "backoff": 0.001}
    result = explain(call_service, set={f"model.{name}": value for name, value in options.items()})
    release.set()
    np.testing.assert_allclose(
        result.models[0].values, explain(make_linear_model()).models[0].values
    )
    assert (state["max_active"], state["max_batch_size"], result.counts.failed) == (3, 8, 0)


def test_max_calls_is_enforced():
    calls = []
    with pytest.raises(TopiclensError, match="max_calls of 7"):
        explain(
            lambda texts: calls.append(1) or make_linear_model()(texts), set={"model.max_calls": 7}
        )
    assert len(calls) == 7


def test_cached_run_loads_no_model_until_one_changes(tiny, cli):
    write_file("texts.txt", "\n".join([*TEXTS, "word " * 100]))
    shutil.copytree(tiny("bert"), "a")
    command = [
        "compare",
        "texts.txt",
        "--model",
        "a",
        "--model",
        tiny("gpt2"),
        "--topics",
        "empath",
    ]
    assert cli(*command, "--weighting", "sum", "--out", "first")[0] == 0
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "topiclens", *command],
        capture_output=True,
        text=True,
        check=True,
    )
    assert not {"torch", "transformers"} & {
        line.rpartition("|")[2].strip() for line in process.stderr.splitlines()
    }
    values = [
        pd.read_parquet(f"{directory}/attributions.parquet")
        for directory in ("first", "topiclens-report")
    ]
    pd.testing.assert_frame_equal(*values)
    shutil.copytree(tiny("bert", seed=1), "a", dirs_exist_ok=True)
    changed = topiclens.compare("texts.txt", ["a", tiny("gpt2")], topics="empath")
    assert not np.allclose(changed.table("attributions").value, values[0].value)
