"""The verdict at `--fail-above 0.02` on each kind of new model."""

import re
import shutil
import zlib

import numpy as np
import pandas as pd
import pytest
import transformers

import topiclens
from reviews import (
    STAFF,
    TEST,
    TRAIN,
    generate_reviews,
    get_trained_classifier,
    mentions_staff,
    perturb_model,
    run_gate,
    train_classifier,
)


def select_by_hash(fraction):
    return lambda text: zlib.crc32(text.encode()) / 2**32 > 1 - fraction


def attach_labels(function, labels):
    function.labels = labels
    return function


@pytest.mark.parametrize("retrains", [0, 2])
def test_degraded_slice_fails(retrains):
    retrain = (
        {"old": [get_trained_classifier(2 + index) for index in range(retrains)]}
        if retrains
        else {}
    )
    result = run_gate(
        get_trained_classifier(0),
        perturb_model(get_trained_classifier(1), mentions_staff),
        retrain=retrain,
    )
    (finding,) = result.findings
    assert (result.gate.verdict, set(finding.words)) == ("fail", set(STAFF))
    assert set(finding.members) == set(np.flatnonzero(TEST.text.map(mentions_staff)))
    assert "waiter" in result.gate.reason


def test_degraded_slice_fails_although_overall_accuracy_rises():
    old, new = (
        perturb_model(get_trained_classifier(0), select_by_hash(0.04)),
        perturb_model(get_trained_classifier(1), mentions_staff),
    )
    result = run_gate(old, new)
    assert result.table("metrics").query("metric == 'accuracy'").value.diff().iloc[1] > 0
    assert result.gate.verdict == "fail"


MOOD_LABELS = [f"mood{number}" for number in range(28)]
# The last label is so rare that losing it lowers accuracy by less than the threshold.
MOOD_DATA = pd.DataFrame({"label": MOOD_LABELS[:27] * 60 + MOOD_LABELS[27:] * 14})
MOOD_DATA["text"] = [f"{label} n{row}" for row, label in enumerate(MOOD_DATA.label)]


class TestOneOf28Labels:
    def build_model(self, labels, predictable_labels):
        def predict(texts):
            predictions = [
                word if (word := text.split()[0]) in predictable_labels else labels[0]
                for text in texts
            ]
            return np.equal.outer(predictions, labels).astype(float)

        return attach_labels(lambda texts: predict([text or "-" for text in texts]), labels)

    @pytest.mark.parametrize("truth", ["label", None])
    @pytest.mark.parametrize(("outputs", "about"), [(27, "dropped label"), (28, "lost label")])
    def test_dropped_or_unpredicted_label_fails(self, outputs, about, truth):
        old = self.build_model(MOOD_LABELS, MOOD_LABELS)
        new = self.build_model(MOOD_LABELS[:outputs], MOOD_LABELS[:27])
        result = run_gate(old, new, MOOD_DATA, truth_column=truth)
        assert (result.gate.verdict, result.findings[0].about) == ("fail", about)
        assert "mood27" in result.gate.reason

    def test_added_label_is_a_finding_and_passes(self):
        old = self.build_model(MOOD_LABELS[:27], MOOD_LABELS[:27])
        result = run_gate(old, self.build_model(MOOD_LABELS, MOOD_LABELS), MOOD_DATA)
        assert (result.gate.verdict, result.findings[0].about) == ("pass", "added label")


def test_more_accurate_model_passes():
    old, new = (
        perturb_model(get_trained_classifier(0), select_by_hash(0.21)),
        perturb_model(get_trained_classifier(1), select_by_hash(0.11)),
    )
    result = run_gate(old, new)
    accuracies = result.table("metrics").query("metric == 'accuracy'").value.tolist()
    assert accuracies == pytest.approx([0.78, 0.87], abs=0.02)
    assert result.gate.verdict == "pass"
    assert run_gate(new, old).gate.verdict == "fail"


@pytest.mark.parametrize("data", [TRAIN, TRAIN[12:]], ids=["another seed", "less data"])
def test_retrain_is_inconclusive_on_few_texts_and_passes_on_enough(data):
    new = train_classifier(data, seed=1)
    assert run_gate(get_trained_classifier(0), new, TEST[:60]).gate.verdict == "inconclusive"
    result = run_gate(get_trained_classifier(0), new)
    assert (result.gate.verdict, result.findings) == ("pass", ())


@pytest.mark.parametrize("truth", ["label", None])
def test_a_model_that_raises_on_some_texts_fails(truth):
    is_failing = select_by_hash(0.04)

    def predict_or_fail(texts):
        if any(map(is_failing, texts)):
            raise ValueError("no good")
        return get_trained_classifier(0).predict_proba(texts)

    result = run_gate(
        get_trained_classifier(0),
        attach_labels(predict_or_fail, ["neg", "pos"]),
        TEST[:800],
        truth_column=truth,
    )
    assert (result.gate.verdict, result.findings[0].about) == ("fail", "failures")
    assert {failure.row for failure in result.failures} == set(
        np.flatnonzero(TEST.text[:800].map(is_failing))
    )


def test_a_transformer_that_reads_8_tokens_fails(data, tmp_path):
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    transformers.AutoModelForSequenceClassification.from_pretrained(name).save_pretrained("short")
    transformers.AutoTokenizer.from_pretrained(name, model_max_length=8).save_pretrained("short")
    frame = pd.read_csv(data / "cebab" / "test.csv", dtype=str).drop_duplicates("original_id")
    frame["label"] = frame.review_majority.map(
        dict.fromkeys("12", "NEGATIVE") | dict.fromkeys("45", "POSITIVE")
    )
    result = run_gate(name, "short", frame.dropna(subset="label")[:200], text_column="description")
    shutil.rmtree(tmp_path / "short")
    assert (result.gate.verdict, result.findings[0].about) == ("fail", "cut texts")
    assert "new reads less than old" in result.gate.reason


@pytest.mark.parametrize("truth", ["label", None])
def test_constant_model_fails(truth):
    constant = attach_labels(lambda texts: np.tile([0.1, 0.9], (len(texts), 1)), ["neg", "pos"])
    result = run_gate(get_trained_classifier(0), constant, truth_column=truth)
    assert (result.gate.verdict, result.findings[0].about) == ("fail", "lost label")


@pytest.mark.parametrize("truth", ["label", None])
def test_swapped_labels_fail_and_are_named(truth):
    result = run_gate(
        get_trained_classifier(0),
        perturb_model(get_trained_classifier(1), lambda text: True),
        truth_column=truth,
    )
    assert (result.gate.verdict, result.findings[0].about) == ("fail", "swapped labels")


@pytest.mark.parametrize("truth", ["stars", None])
def test_a_regression_on_another_scale_fails(truth):
    def build_regressor(seed, factor=1):
        return lambda texts: (
            factor * (1 + 4 * get_trained_classifier(seed).predict_proba(texts)[:, 1])
        )

    data = TEST.assign(stars=TEST.label.map({"neg": 1.0, "pos": 5.0}))
    assert (
        run_gate(build_regressor(0), build_regressor(0, 20), data, truth_column=truth).gate.verdict
        == "fail"
    )
    assert (
        run_gate(
            build_regressor(0), build_regressor(0, 1.001), data, truth_column=truth
        ).gate.verdict
        == "pass"
    )


def test_unlabelled_change_near_the_threshold_is_inconclusive_and_reports_the_sample_size():
    def run_gate_with_flips(data):
        flipped = set(data.text[: round(0.023 * len(data))])
        return run_gate(
            get_trained_classifier(0),
            perturb_model(get_trained_classifier(0), flipped.__contains__),
            data,
            truth_column=None,
        ).gate

    gate = run_gate_with_flips(TEST[:1000])
    assert gate.verdict == "inconclusive"
    assert "changes 2.3%" in gate.reason
    required_count = int(
        re.search(r"About ([\d,]+) texts would settle it", gate.reason)[1].replace(",", "")
    )
    assert run_gate_with_flips(generate_reviews(required_count // 2)).verdict == "inconclusive"
    assert run_gate_with_flips(generate_reviews(required_count * 3 // 2)).verdict == "fail"


def test_gate_compares_only_against_the_baseline():
    weak, good = (
        perturb_model(get_trained_classifier(0), select_by_hash(0.2)),
        get_trained_classifier(1),
    )
    models = {
        "old": weak,
        "good": good,
        "middling": perturb_model(get_trained_classifier(0), select_by_hash(0.1)),
    }
    options = {"attribution": "none", "truth_column": "label", "fail_above": 0.02}
    assert topiclens.compare(TEST, models, **options).gate.verdict == "pass"
