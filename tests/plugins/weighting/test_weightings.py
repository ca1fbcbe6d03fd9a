import re
from collections import Counter, defaultdict

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import topiclens
from helpers import (
    TEXTS,
    TOPICS,
    compare,
    explain,
    get_word_weight,
    make_linear_model,
    make_logistic_model,
)
from topiclens.stages.topic_statistics import statistics_input


def compute_reference_importances(weighting, salt, texts=TEXTS):
    """Return topic importances of the linear model for `salt`, by TopEx Eq. 1 and 3-7."""
    documents = [re.findall(r"\w+|\S", text.lower()) for text in texts]
    counts = Counter(word for words in documents for word in words)
    scores = dict.fromkeys([*TOPICS, "(other)"], 0.0)
    for words in documents:
        local_scores = defaultdict(float)
        for word in words:
            value = get_word_weight(word, salt) * word.isalpha()
            value = {"mean": abs(value) / counts[word], "sum": abs(value), "additive": value}[
                weighting
            ]
            topic_names = [name for name, members in TOPICS.items() if word in members] or [
                "(other)"
            ]
            for name in topic_names:
                local_scores[name] += value / len(topic_names)
        for name, value in local_scores.items():
            scores[name] += abs(value)
    return pd.Series(scores) / sum(scores.values())


@pytest.mark.parametrize("weighting", ["mean", "sum", "additive"])
def test_output_tables_match_paper_equations(weighting, monkeypatch):
    monkeypatch.setattr(statistics_input, "_CHUNK_TEXTS", 4)
    compare(
        {"A": make_linear_model("1"), "B": make_linear_model("2")}, weighting=weighting, out="out"
    )
    topics = pd.read_csv("out/topics.csv").set_index(["model", "label", "topic"]).sort_index()
    differences = pd.read_csv("out/differences.csv").set_index(["label", "topic"]).sort_index()
    for label in "ab":
        expected_a, expected_b = (
            compute_reference_importances(weighting, salt + label).sort_index() for salt in "12"
        )
        np.testing.assert_allclose(topics.importance["A", label], expected_a, atol=1e-9)
        np.testing.assert_allclose(topics.importance["B", label], expected_b, atol=1e-9)
        np.testing.assert_allclose(
            differences.difference[label], expected_a - expected_b, atol=1e-9
        )


@pytest.mark.parametrize("weighting", ["mean", "sum", "additive"])
def test_intervals_match_reference_jackknife(weighting):
    result = compare([make_linear_model("1"), make_linear_model("2")], weighting=weighting)
    leave_one_out_samples = [TEXTS[:index] + TEXTS[index + 1 :] for index in range(len(TEXTS))]
    replicates = np.array(
        [
            compute_reference_importances(weighting, "1a", texts)
            - compute_reference_importances(weighting, "2a", texts)
            for texts in leave_one_out_samples
        ]
    )
    standard_error = np.sqrt(5 / 6 * ((replicates - replicates.mean(axis=0)) ** 2).sum(axis=0))
    differences = result.differences
    np.testing.assert_allclose(
        differences.high[0, 0] - differences.difference[0, 0],
        stats.t.ppf(0.975, 5) * standard_error,
    )
    np.testing.assert_allclose(
        differences.p[0, 0], 2 * stats.t.sf(abs(differences.difference[0, 0]) / standard_error, 5)
    )
    np.testing.assert_allclose(
        differences.q.ravel(), stats.false_discovery_control(differences.p.ravel())
    )


def test_word_importance_is_mean_of_values_as_in_figure_1():
    def predict_scores(texts):
        return [[0.73 * ("tasty" in text) + 1.29 * ("Tasty" in text)] for text in texts]

    explain(predict_scores, ["tasty burgers", "Tasty fries"], out="out")
    tasty = pd.read_csv("out/words.csv").set_index("word").loc["tasty"]
    assert (tasty["count"], tasty.importance) == (2, pytest.approx(1.01))


def test_scaled_model_has_no_differences():
    result = compare(
        [make_linear_model(), lambda texts: 3 * make_linear_model()(texts)],
        TEXTS * 20,
        set={"model.labels": ["a", "b"]},
    )
    assert not result.findings
    assert result.differences.distance.max() < 1e-9


def test_injected_difference_produces_finding():
    def predict_with_service_bias(texts):
        return make_linear_model()(texts) + [[5 * text.lower().count("waiter")] for text in texts]

    predict_with_service_bias.labels = ["a", "b"]
    texts = [f"{text} {index}" for index in range(20) for text in TEXTS]
    table = topiclens.differences_table(
        compare([predict_with_service_bias, make_linear_model()], texts, detector="weight")
    )
    top_row = table.loc[table.difference.idxmax()]
    assert (top_row.topic, top_row.finding) == ("service", True)


@pytest.mark.parametrize("attribution", ["partition", "occlusion"])
def test_local_explanation_sums_to_output_minus_base(attribution):
    local = explain(make_logistic_model(), attribution=attribution).local(3, label="1")
    change = np.diff(make_logistic_model()(["", TEXTS[3]])[:, 1]).item()
    assert local.output - local.base == pytest.approx(change)
    assert sum(local.topics.values()) + local.remainder == pytest.approx(change)
    assert (abs(local.remainder) < 1e-12) == (attribution == "partition")
    assert local.topics["place"] == pytest.approx(
        sum(value for word, value in local.words if word in ("quiet", "room"))
    )
