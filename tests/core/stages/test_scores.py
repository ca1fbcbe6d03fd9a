"""Metrics and tables from the scores of full texts, checked against scikit-learn."""

from pathlib import Path

import attrs
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics as oracle

import topiclens
from helpers import RecordingModel
from reviews import (
    POSITIVE_WORDS,
    STAFF,
    TEST,
    get_trained_classifier,
    mentions_staff,
    perturb_model,
    run_gate,
)
from topiclens_plugins.attribution.occlusion import Occlusion

OLD, NEW = get_trained_classifier(0), perturb_model(get_trained_classifier(1), mentions_staff)
SCORES = {"old": OLD.predict_proba(TEST.text), "new": NEW(list(TEST.text))}
PREDICTIONS = {name: OLD.classes_[scores.argmax(axis=1)] for name, scores in SCORES.items()}


def test_metrics_match_scikit_learn():
    table = run_gate(OLD, NEW).table("metrics").set_index(["model", "label", "metric"])
    for name, predictions in PREDICTIONS.items():
        expected = oracle.precision_recall_fscore_support(TEST.label, predictions, average=None)[:3]
        for metric, values in zip(("precision", "recall", "f1"), expected, strict=True):
            assert [table.value[name, label, metric] for label in OLD.classes_] == pytest.approx(
                values
            )
        is_correct, confidence = predictions == TEST.label, SCORES[name].max(axis=1)
        assert table.value[name, "(all)", "accuracy"] == pytest.approx(is_correct.mean())
        bin_errors = (
            pd.Series(confidence - is_correct)
            .groupby(np.minimum(confidence * 10, 9).astype(int))
            .sum()
        )
        error = table.value[name, "(all)", "calibration_error"]
        assert error == pytest.approx(bin_errors.abs().sum() / len(TEST))
    shift = abs(SCORES["new"] - SCORES["old"])[:, 0].mean()
    assert table.value["new", "(all)", "score_shift"] == pytest.approx(shift)


def test_the_change_in_accuracy_has_a_paired_interval():
    row = run_gate(OLD, NEW).table("metrics").query("metric == 'accuracy'").iloc[1]
    first, second = (
        (predictions == TEST.label).astype(float) for predictions in PREDICTIONS.values()
    )
    low, high = stats.ttest_rel(second, first).confidence_interval()
    assert row.change == pytest.approx((second - first).mean())
    assert row.change_high - row.change_low == pytest.approx(high - low, rel=0.25)


def test_regression_error_metrics_match_scikit_learn():
    stars = TEST.label.map({"neg": 1.0, "pos": 5.0})

    def predict_stars(texts):
        return 1 + 4 * OLD.predict_proba(texts)[:, 1]

    data, options = TEST.assign(stars=stars), {"attribution": "none", "truth_column": "stars"}
    table = topiclens.explain(data, predict_stars, **options).table("metrics").set_index("metric")
    assert table.value.to_dict() == pytest.approx(
        {
            "mean_absolute_error": oracle.mean_absolute_error(stars, predict_stars(TEST.text)),
            "root_mean_squared_error": oracle.root_mean_squared_error(
                stars, predict_stars(TEST.text)
            ),
        }
    )


def test_every_score_and_every_change_is_saved_by_data_row():
    run_gate(OLD, NEW, out="out")
    scores = pd.read_parquet("out/predictions.parquet").query("model == 'new' and label == 'pos'")
    np.testing.assert_allclose(scores.score, SCORES["new"][scores.text, 1])
    assert len(scores) == len(TEST)
    changes = pd.read_csv("out/changes.csv")
    assert (
        changes.text.tolist() == np.flatnonzero(PREDICTIONS["old"] != PREDICTIONS["new"]).tolist()
    )
    assert changes.content.tolist() == TEST.text[changes.text].tolist()
    assert changes.predicted_b.tolist() == PREDICTIONS["new"][changes.text].tolist()
    assert ((changes.outcome == "fixed") == (changes.truth == changes.predicted_b)).all()


def test_scored_texts_are_twenty_times_the_limit_and_include_the_sample():
    result = run_gate(
        OLD, NEW, limit=10, attribution="occlusion", topics={"praise": POSITIVE_WORDS}
    )
    assert (len(result.scored.rows), len(result.rows)) == (200, 10)
    assert set(result.rows) <= set(result.scored.rows)


def test_run_with_a_higher_limit_reuses_stored_scores():
    recorder, scored_counts = RecordingModel(NEW), []

    @attrs.frozen(kw_only=True)
    class ConclusiveModel:
        labels, activation, fingerprint = ("neg", "pos"), "none", topiclens.Fingerprint("one", True)
        predict = staticmethod(lambda texts: recorder(list(texts)))

        def load(self, device):
            return self

        def fits(self, text):
            return True

    for limit in (100, 100, 150):
        recorder.seen.clear()
        result = topiclens.explain(TEST, ConclusiveModel(), attribution="none", limit=limit)
        scored_counts.append(len(set(recorder.seen) & set(TEST.text)))
        scored = result.scored
        np.testing.assert_allclose(scored.models[0].scores, SCORES["new"][scored.rows])
    assert scored_counts[0] == 2000
    assert scored_counts[1] < 50
    assert 1000 <= scored_counts[2] < 1600


def test_the_verdict_is_printed_before_attribution_starts(capsys):
    printed = []

    @attrs.frozen(kw_only=True)
    class OutputRecordingOcclusion(Occlusion):
        def attribute(self, model, items):
            printed.append(capsys.readouterr().out)
            return super().attribute(model, items)

    run_gate(
        OLD,
        NEW,
        attribution=OutputRecordingOcclusion(),
        limit=150,
        topics={"staff": STAFF},
        report="terminal",
    )
    assert printed[0].startswith("FAIL  new is worse than old")
    assert "waiter" in printed[0]


def test_run_without_attribution_round_trips_and_reaches_every_reporter():
    reporters = ["csv", "json", "html", "markdown", "latex", "figures"]
    result = run_gate(OLD, NEW, out="out", report=reporters)
    loaded = topiclens.load_result("out/result.json")
    assert (loaded.findings, loaded.gate) == (result.findings, result.gate)
    for name in ("metrics", "changes", "slices", "predictions"):
        pd.testing.assert_frame_equal(loaded.table(name), result.table(name))
    for name in ("report.html", "report.md", "findings.tex", "findings.csv"):
        assert "waitress" in Path("out", name).read_text(encoding="utf-8")
    assert not Path("out/topics.csv").exists()
