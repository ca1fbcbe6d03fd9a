import sqlite3
from contextlib import closing

import numpy as np
import pytest

import topiclens
from helpers import (
    TEXTS,
    RecordingModel,
    compare,
    explain,
    make_linear_model,
    make_logistic_model,
    write_file,
)
from topiclens import TopiclensError
from topiclens_plugins.attribution.partition.component import Partition


@pytest.fixture
def attributed(monkeypatch):
    """The (model, row) of each text that is attributed."""
    calls, attribute = [], Partition.attribute

    def record_attribute(self, model, items):
        calls.extend((model.name, item.row) for item in items)
        return attribute(self, model, items)

    monkeypatch.setattr(Partition, "attribute", record_attribute)
    return calls


def execute_sql(statement):
    with closing(sqlite3.connect("store/topiclens.sqlite")) as connection, connection:
        connection.execute(statement)


def test_only_uncached_attributions_are_computed(attributed):
    models = {"A": make_linear_model("1"), "B": make_linear_model("2")}
    compare(models, limit=4)
    first = compare(models)
    assert len(attributed) == len(set(attributed)) == 12
    attributed.clear()
    second = compare(
        models | {"C": make_linear_model("3")},
        topics="empath",
        weighting="sum",
        report="json",
        out="o",
    )
    assert {name for name, _ in attributed} == {"C"}
    np.testing.assert_array_equal(second.models[1].values, first.models[1].values)


@pytest.mark.parametrize(
    "change", [{"refresh": True}, {"seed": 1}, {"max_words": 3}, {"set": {"partition.budget": 9}}]
)
def test_option_that_affects_values_invalidates_the_cache(attributed, change):
    explain(make_linear_model())
    explain(make_linear_model(), **change)
    assert len(attributed) == 2 * len(TEXTS)


def test_a_repeated_text_is_attributed_once(attributed):
    assert len(explain(make_linear_model(), TEXTS * 3).rows) == 18
    assert len(attributed) == 6


def test_changed_weights_with_unchanged_code_invalidate_the_cache():
    weights = {"soup": 1.0, "loud": -1.0}

    def predict_scores(texts):
        return [sum(weights.get(word, 0) for word in text.split()) for text in texts]

    explain(predict_scores, TEXTS[2:3])
    weights.update(soup=2.0, loud=-2.0)  # the whole text's score stays the same
    assert dict(explain(predict_scores, TEXTS[2:3]).local(0).words)["soup"] == pytest.approx(2)


def test_edited_file_invalidates_the_cache_despite_a_declared_version():
    for factor in (1, 2):
        write_file(
            "m.py",
            f"def f(texts): return [{factor} * t.count('soup') for t in texts]\nf.version = 'v1'",
        )
        assert explain("m.py:f").models[0].values.max() == pytest.approx(factor)


def test_a_declared_version_skips_the_probes_and_a_new_one_recomputes():
    calls = []
    for version in ("1", "1", "2"):
        model = RecordingModel(make_linear_model())
        explain(model, set={"model.version": version})
        calls.append(len(model.seen))
    assert 5 * calls[1] < calls[0] == calls[2]


def test_corrupt_entry_is_recomputed(attributed):
    expected = explain(make_linear_model()).models[0].values
    execute_sql("UPDATE entries SET data = zeroblob(length(data)) WHERE rowid = 2")
    np.testing.assert_allclose(explain(make_linear_model()).models[0].values, expected)
    assert len(attributed) == len(TEXTS) + 1


def test_store_raises_when_its_format_is_newer():
    explain(make_linear_model())
    execute_sql("PRAGMA user_version = 99")
    with pytest.raises(TopiclensError, match="format 99"):
        explain(make_linear_model())


@pytest.mark.parametrize("stop", [RuntimeError, KeyboardInterrupt])
def test_interrupted_run_resumes_from_stored_values(attributed, stop):
    texts, should_raise = [f"{text} {i}" for i in range(10) for text in TEXTS], True

    def predict_scores(batch):
        if should_raise and len(attributed) > 20:
            raise stop
        return make_logistic_model()(batch)

    if stop is KeyboardInterrupt:
        partial = explain(predict_scores, texts)
        assert partial.counts.interrupted
        assert partial.run["limit"] == len(partial.rows) < 60
    else:
        with pytest.raises(TopiclensError):
            explain(predict_scores, texts)
    should_raise = False
    attributed.clear()
    resumed = explain(predict_scores, texts)
    assert 0 < len(attributed) < 60
    np.testing.assert_allclose(
        resumed.models[0].values, explain(make_logistic_model(), texts).models[0].values
    )


def test_a_time_limit_gives_a_prefix_of_the_same_sample():
    texts = [f"{text} {i}" for i in range(20) for text in TEXTS]
    time_limited = compare([make_linear_model("1"), make_linear_model("2")], texts, time_limit=1e-6)
    assert 0 < len(time_limited.rows) < 120
    assert "The time limit stopped" in " ".join(time_limited.notes)
    count_limited = compare(
        [make_linear_model("1"), make_linear_model("2")], texts, limit=len(time_limited.rows)
    )
    np.testing.assert_allclose(time_limited.importances.share, count_limited.importances.share)


def test_a_dry_run_estimates_the_calls_and_stores_nothing(attributed):
    estimate = topiclens.estimate(TEXTS, [make_linear_model()])
    model = RecordingModel(make_linear_model())
    explain(model)
    assert len(attributed) == 2 * len(TEXTS)
    assert estimate.evaluations == pytest.approx(len(model.seen), rel=0.2)
    assert topiclens.estimate(TEXTS, [model]).stored == len(TEXTS)
