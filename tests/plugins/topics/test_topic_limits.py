"""Storage of topics, their size limits, and behavior without gensim."""

import sqlite3
import subprocess
import sys

import attrs
import numpy as np
import pytest

from helpers import TEXTS, compute_memberships, explain, make_linear_model, write_project
from topiclens import TopiclensError, Topics
from topiclens.interfaces.values import OTHER_TOPIC
from topiclens_plugins.topics.lda.tomotopy_lda import Tomotopy

FIT_CALLS = []


@attrs.frozen
class FirstWordSource:
    """One topic, for the first word of each text."""

    def fit(self, request):
        def fit_topics():
            FIT_CALLS.append("openings")
            matches = np.full(len(request.sample.ids), -1)
            matches[request.sample.offsets[:-1]] = 0
            return Topics(["opening"], ["the"], [[1.0]], matches)

        return request.remember(fit_topics)


def test_matches_are_cached_per_sample():
    FIT_CALLS.clear()
    for max_words in ("all", "all", 3, "all"):
        memberships = compute_memberships(FirstWordSource(), TEXTS, max_words=max_words)
        first_words = [word for word, topics in memberships if OTHER_TOPIC not in topics]
        assert sorted(first_words) == sorted(text.split()[0].lower() for text in TEXTS)
    assert len(FIT_CALLS) == 2
    assert (
        np.count_nonzero(
            explain(make_linear_model(), topics=FirstWordSource(), limit=2).topics.terms == 0
        )
        == 2
    )


@attrs.frozen
class LargeSource:
    def fit(self, request):
        def fit_topics():
            FIT_CALLS.append("large")
            terms = [*map(str, range(49_999)), "soup"]
            return Topics(range(100), terms, np.arange(1, 5_000_001).reshape(50_000, 100))

        return request.remember(fit_topics)


def test_topics_over_sqlite_length_limit_are_stored(monkeypatch):
    connect = sqlite3.connect

    def connect_with_length_limit(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 35_000_000)
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect_with_length_limit)
    FIT_CALLS.clear()
    weights = np.arange(4_999_901, 5_000_001)
    for _ in range(2):
        ((_, topics),) = compute_memberships(LargeSource(), ["soup"])
        np.testing.assert_allclose(list(topics.values()), weights / weights.sum(), rtol=1e-12)
    assert FIT_CALLS == ["large"]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (
            [" ".join(f"w{i}" for i in range(30_000))],
            r"30,000 distinct words .*count=1666 or fewer",
        ),
        ([f"w{i % 2000}" for i in range(125_001)], "125,001 texts is over the limit"),
    ],
)
def test_excessive_topic_count_raises_before_fit(monkeypatch, texts, message):
    monkeypatch.setattr("tomotopy.LDAModel", None)
    with pytest.raises(TopiclensError, match=message):
        explain(make_linear_model(), texts, topics=Tomotopy(count=2000, stop_words=0), limit=1)


NO_GENSIM_SCRIPT = """
import sys
sys.modules["gensim"] = None
sys.path[:] = {path}
from topiclens.cli import main
run = ["explain", "data.csv", "--model", "models.py:first", "--topics"]
commands = [["plugins", "list"], ["plugins", "describe", "topics", "gensim"]]
commands += [[*run, topics] for topics in ("topics.toml", "gensim", "gensim:data.csv")]
print([main(command) for command in commands])
"""


def test_missing_gensim_fails_only_gensim_topics():
    write_project()
    script = NO_GENSIM_SCRIPT.format(path=sys.path)
    process = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert process.stdout.splitlines()[-1] == "[0, 0, 0, 2, 2]"
    assert process.stderr.count("Install it from conda-forge") == 2
