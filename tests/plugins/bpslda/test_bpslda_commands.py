import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import topiclens
from helpers import ROOT, compute_memberships, explain, make_linear_model, write_file
from topiclens import TopiclensError
from topiclens_plugins.bpslda import SavedModel, compute_evidence, saved

POSITIVE_WORDS = ["tasty", "friendly", "crisp"]
NEGATIVE_WORDS = ["rude", "cold", "slow"]
NEUTRAL_WORDS = ["the", "soup", "was", "staff"]
TRAIN_COMMAND = ["bpslda", "train", "data.csv", "--out", "model", "--label-column", "verdict"]


@pytest.fixture
def reviews():
    rng = np.random.default_rng(0)
    is_good = rng.random(200) < 0.5
    frame = pd.DataFrame(
        {
            "text": [
                " ".join(
                    [
                        *rng.choice(NEUTRAL_WORDS, 4),
                        *rng.choice(POSITIVE_WORDS if is_positive else NEGATIVE_WORDS, 2),
                    ]
                )
                + "."
                for is_positive in is_good
            ],
            "verdict": np.where(is_good, "good", "bad"),
            "stars": 2 + 2 * is_good,
            "Country": np.where(is_good, "Turkey", rng.choice(["Peru", "New Zealand"], 200)),
            "Code": rng.choice(["007", "NA", ""], 200),
        }
    )
    frame.loc[3, "verdict"], frame.loc[4, "text"] = "", ""
    frame.to_csv("data.csv", index=False)
    return frame


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "topiclens", "bpslda", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "show the terms behind each prediction" in process.stdout
    assert "topiclens" in imported
    assert "torch" not in imported


def test_train_predict_and_evidence_on_texts(cli, reviews):
    status, output, _ = cli(*TRAIN_COMMAND, "--set", "bpslda.n_topics=4")
    assert (status, "Skipped 2 rows" in output) == (0, True)
    scores = [line.split()[-2:] for line in output.strip().splitlines()[-3:]]
    assert scores == [["1.000", "1.000"]] * 3
    assert "200-unit tanh network" in output
    assert SavedModel.read("model").network.phi.shape == (10, 4)

    assert cli("bpslda", "predict", "model", "data.csv", "--out", "p.csv")[0] == 0
    predictions = pd.read_csv("p.csv")
    assert (predictions.prediction == reviews.verdict).drop([3, 4]).all()
    np.testing.assert_allclose(predictions.p_good + predictions.p_bad, np.ones(200))

    status, output, _ = cli(
        "bpslda", "evidence", "model", "data.csv", "--truth-column", "verdict", "--out", "o"
    )
    assert (status, f"“{reviews.text[0]}”" in output) == (0, True)
    assert "Row 4: predicted" in output and "knows none of its terms" in output
    top_rows = pd.read_csv("o/evidence.csv").groupby("text").first().drop(4)
    assert all(
        row.term in (POSITIVE_WORDS if row.prediction == "good" else NEGATIVE_WORDS)
        for row in top_rows.itertuples()
    )
    assert all(
        Path("o", name).read_bytes().startswith(b"\x89PNG")
        for name in ("weights.png", "topics.png")
    )


def test_evidence_prints_terms_and_topic_for_both_classes(cli, reviews):
    cli(*TRAIN_COMMAND, "--no-baselines", "--set", "bpslda.n_topics=4")
    write_file("new.csv", 'text\n"=tasty and friendly,\nbut rude \x1b[2J $x^$"\n')
    status, output, _ = cli("bpslda", "evidence", "model", "new.csv", "--out", "o")
    heading, text, label_line, contrast_line = output.splitlines()[:4]
    assert (status, heading.startswith("Row 0: predicted good")) == (0, True)
    assert text == "  “=tasty and friendly, but rude \\x1b[2J $x^$”"
    assert re.match(
        r"  For good: (tasty|friendly) \d.* is topic \d: (tasty|friendly|crisp) ", label_line
    )
    assert re.match(r"  For bad: rude \d\.\d.* is topic \d: (rude|cold|slow) ", contrast_line)
    table = pd.read_csv("o/evidence.csv")
    assert set(table.term) == {"tasty", "friendly"}
    assert table.term_against.dropna().tolist() == ["rude"]
    assert table.score_against[0] < 0 < table.score.min()
    assert table.content[0].startswith("'=tasty")
    for topic in pd.read_csv("o/topic_terms.csv").itertuples():
        assert topic.terms.split(", ")[0] in (
            POSITIVE_WORDS if topic.speaks_for == "good" else NEGATIVE_WORDS
        )
        assert (topic.weight_good > topic.weight_bad) == (topic.speaks_for == "good")


def test_function_words_are_pooled_in_terminal_but_not_in_csv(cli, reviews):
    cli(*TRAIN_COMMAND, "--no-baselines")
    write_file("new.csv", "text\nthe the was was was tasty\n")
    output = cli("bpslda", "evidence", "model", "new.csv", "--out", "o")[1]
    table = pd.read_csv("o/evidence.csv")
    scores = pd.Series([*table.score, *table.score_against], [*table.term, *table.term_against])
    assert f"(small words) {abs(scores['the'] + scores['was']):.1f}" in output
    assert not {"the", "was"} & set(", ".join(pd.read_csv("o/topic_terms.csv").terms).split(", "))


def test_topic_terms_rank_words_before_numbers(cli, reviews):
    suffixes = reviews.verdict.map({"good": " 5 5 a+", "bad": " 1 1 f"})
    reviews.assign(text=reviews.text + suffixes).to_csv("data.csv")
    cli(*TRAIN_COMMAND, "--no-baselines", "--set", "bpslda.n_topics=2")
    model = SavedModel.read("model")
    assert {
        model.terms.vocabulary[term_id] for (term_id,) in model.network.rank_discriminative_terms(1)
    } == {"1", "5"}
    assert sorted(map(sorted, model.select_topic_terms(3))) == sorted(
        map(sorted, [POSITIVE_WORDS, NEGATIVE_WORDS])
    )


def test_record_cells_are_converted_to_terms(cli, reviews):
    assert cli(*TRAIN_COMMAND, "--record-columns", "Country,Code", "--no-baselines")[0] == 0
    vocabulary = {"Country/Turkey", "Country/Peru", "Country/New Zealand", "Code/007", "Code/NA"}
    assert set(SavedModel.read("model").terms.vocabulary) == vocabulary
    cli("bpslda", "evidence", "model", "data.csv", "--against", "bad", "--top", 1, "--out", "o")
    assert set(pd.read_csv("o/evidence.csv").query("prediction == 'good'").term) == {
        "Country/Turkey"
    }
    with pytest.raises(TopiclensError, match="reads records"):
        explain("model")


def test_regression_and_unsupervised_tasks(cli, reviews):
    assert "R2" in cli(*TRAIN_COMMAND[:-1], "stars", "--task", "regression")[1]
    cli("bpslda", "predict", "model", "data.csv", "--out", "p.csv")
    assert (pd.read_csv("p.csv").prediction - reviews.stars).abs().mean() < 0.3
    cli(*TRAIN_COMMAND[:-2], "--task", "unsupervised", "--set", "bpslda.n_topics=2")
    cli("bpslda", "predict", "model", "data.csv", "--out", "p.csv")
    np.testing.assert_allclose(pd.read_csv("p.csv")[["topic_0", "topic_1"]].sum(axis=1), 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--task regression", "data row 0, 'bad', is not a number"),
        ("--set bpslda.n_topic=4", "Did you mean 'n_topics'?"),
        ("--set bpslda.n_topics=2.5", "takes a whole number"),
        ("--set bpslda.n_layers=0", "at least 1"),
        ("--record-columns Verdict", "leak the label"),
        ("--out data.csv", "did not write"),
    ],
)
def test_invalid_train_arguments_print_one_line_error(cli, reviews, arguments, message):
    command = TRAIN_COMMAND[:3] + TRAIN_COMMAND[5:] if "--out" in arguments else TRAIN_COMMAND
    status, _, errors = cli(*command, *arguments.split())
    assert (status, errors.count("\n"), message in errors) == (2, 1, True)


def test_saved_model_works_as_model_attribution_and_topic_source(cli, reviews):
    cli(*TRAIN_COMMAND, "--no-baselines")
    text = "Tasty tasty soup, unheard of"
    result = explain("model", [text], attribution="bpslda-evidence", topics="model")
    model = SavedModel.read("model")
    counts = model.terms.count_texts([text])
    thetas, outputs = model.infer_documents(counts, torch.device("cpu"))
    eta = compute_evidence(
        model.network, counts, thetas, np.array([1]), np.array([0])
    ).scores.toarray()[0]
    tasty, soup = (eta[model.terms.index[word]] for word in ("tasty", "soup"))
    np.testing.assert_allclose(result.models[0].values[:, 1], [tasty / 2, tasty / 2, soup, 0, 0, 0])
    np.testing.assert_allclose(result.models[0].output, outputs)
    joint = model.network.phi[model.terms.index["soup"]] * model.shares
    ((_, topics),) = compute_memberships("model", ["soup"])
    np.testing.assert_allclose(list(topics.values()), joint / joint.sum(), rtol=1e-4)
    assert explain(model, [text]).local(0, label="good").words[0][1] > 0.05
    with pytest.raises(TopiclensError, match="only a BP-sLDA classifier"):
        explain(make_linear_model(), attribution="bpslda-evidence")


@pytest.mark.parametrize(
    "options", [{"label_column": "verdict"}, {}], ids=["labels", "predictions"]
)
def test_topics_are_learned_from_labels_or_predictions(reviews, options):
    def score_texts(texts):
        return [
            [sum(map(text.count, words)) for words in (POSITIVE_WORDS, NEGATIVE_WORDS)]
            for text in texts
        ]

    result = topiclens.explain(
        "data.csv", score_texts, topics={"use": "bpslda", "count": 2} | options, limit=20
    )
    primary_topics = dict(
        zip(result.tokens.vocabulary, result.word_topics.toarray().argmax(axis=1), strict=True)
    )
    assert sorted(
        tuple({primary_topics[word] for word in words})
        for words in (POSITIVE_WORDS, NEGATIVE_WORDS)
    ) == [(0,), (1,)]


def test_format_1_model_loads():
    result = explain(
        str(ROOT / "tests" / "formats" / "model-1.bpslda"), ["tasty", "rude"], limit="all"
    )
    assert result.labels == ("bad", "good")
    assert result.local(0, label="good").output > 0.6 > 0.4 > result.local(1, label="good").output


def test_read_raises_on_newer_format_or_invalid_file(cli, reviews, monkeypatch):
    monkeypatch.setattr(saved, "MODEL_VERSION", 99)
    cli(*TRAIN_COMMAND, "--no-baselines")
    monkeypatch.setattr(saved, "MODEL_VERSION", 1)
    with pytest.raises(TopiclensError, match="format 99"):
        SavedModel.read("model")
    with pytest.raises(TopiclensError, match="as a BP-sLDA model"):
        SavedModel.read(write_file("other", "text"))
