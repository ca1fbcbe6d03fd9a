import os
import subprocess
import sys
from pathlib import Path

import distributed
import numpy as np
import pytest

import topiclens
from helpers import (
    LEXICON,
    PLUGIN_SOURCE,
    ROOT,
    TEXTS,
    explain,
    generate_texts,
    make_linear_model,
    write_file,
)
from topiclens import TopiclensError

MODEL = """
import os, signal, time
from helpers import BagOfWordsModel

open(f"loaded-{os.getpid()}", "a").write("x")

def score(texts):
    if os.environ.get("IS_WORKER"):
        time.sleep(0.02)
        open("calls", "a").write("x")
        if os.path.getsize("calls") > 12 and os.path.exists("armed"):
            os.remove("armed")
            os.kill(os.getpid(), signal.SIGKILL)
    return BagOfWordsModel.from_seed(0)(texts)
"""


@pytest.fixture
def scheduler():
    """A scheduler on loopback with two worker processes, which nothing restarts."""
    options = {"n_workers": 0, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", "--no-dashboard"]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "IS_WORKER": "1"}
        workers = [subprocess.Popen(command, env=environment, cwd=ROOT) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=120)
            client.run(os.chdir, os.getcwd())
            yield cluster.scheduler_address, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_results_equal_local_runner_even_when_worker_is_killed(scheduler):
    address, workers = scheduler
    write_file("model.py", MODEL)
    options = {"topics": LEXICON, "texts": generate_texts(400), "refresh": True}
    expected = explain("model.py:score", **options).models[0].values

    actual = explain("model.py:score", runner=f"dask:{address}", **options)
    np.testing.assert_allclose(actual.models[0].values, expected)
    assert [Path(f"loaded-{worker.pid}").read_text() for worker in workers] == ["x", "x"]

    write_file("calls", "")
    write_file("armed", "")
    actual = explain("model.py:score", runner=address, **options)
    np.testing.assert_allclose(actual.models[0].values, expected)
    assert sum(worker.poll() is not None for worker in workers) == 1


def test_run_raises_when_worker_loads_different_model(scheduler):
    write_file("model.py", MODEL + "score.version = os.environ.get('IS_WORKER', '0')")
    with pytest.raises(TopiclensError, match="not the one that the run began with"):
        explain("model.py:score", generate_texts(5), topics=LEXICON, runner=scheduler[0])


def test_local_cluster_runs_plugin_file_on_in_memory_model():
    write_file("mine.py", f"OFFSET = 1\n{PLUGIN_SOURCE}")
    runner = {"use": "dask", "workers": 1}
    result = explain(make_linear_model(), plugin="mine.py", attribution="length", runner=runner)
    assert result.local(4).words[0] == ("Cold", 5)


def test_local_cluster_runs_transformers(tiny):
    expected, actual = (
        topiclens.compare(
            TEXTS, [tiny("bert"), tiny("gpt2")], topics="empath", runner=runner, refresh=True
        )
        for runner in ("local", {"use": "dask", "workers": 1})
    )
    np.testing.assert_allclose(
        actual.table("attributions").value, expected.table("attributions").value, atol=1e-4
    )


@pytest.mark.parametrize(
    ("device", "is_single_worker"), [("cuda:1", True), ("mps", True), ("cpu", False)]
)
def test_explicit_accelerator_device_starts_one_worker(monkeypatch, device, is_single_worker):
    def raise_worker_count(workers, **_):
        raise TopiclensError(f"{len(workers)} workers")

    monkeypatch.setattr(distributed.worker, "CPU_COUNT", 8)
    monkeypatch.setattr(distributed, "SpecCluster", raise_worker_count)
    with pytest.raises(TopiclensError, match=f"{1 if is_single_worker else 8} workers"):
        explain(make_linear_model(), runner="dask", device=device)
