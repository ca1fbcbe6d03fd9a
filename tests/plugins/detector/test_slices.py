"""Detection of slices on which models disagree, and their tracing to training data."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import topiclens
from helpers import write_file
from reviews import (
    FILLERS,
    STAFF,
    TEST,
    TRAIN,
    get_trained_classifier,
    mentions_staff,
    perturb_model,
    run_gate,
    train_classifier,
)
from topiclens import TopiclensError


def transform_every(step, transform, data=TEST):
    row_mask = np.arange(len(data)) % step == 0
    return data.assign(text=data.text.mask(row_mask, data.text.map(transform)))


def get_verified_slice(is_affected, data=TEST, **options):
    """Return the first finding, asserting that its members are the texts where `is_affected`."""
    result = run_gate(
        get_trained_classifier(0),
        perturb_model(get_trained_classifier(1), is_affected),
        data,
        **options,
    )
    assert set(result.findings[0].members) == set(np.flatnonzero(data.text.map(is_affected)))
    return result.findings[0]


def test_slice_is_found_without_truth_and_confirmed_by_ablation():
    finding = get_verified_slice(mentions_staff, truth_column=None)
    assert (set(finding.words), finding.detector) == (set(STAFF), "slices")
    assert "Without those words the models agree again" in finding.rest


def test_cooccurring_noncausal_word_is_excluded():
    data = TEST.assign(text=TEST.text.str.replace("waiter", "waiter table"))
    assert get_verified_slice(lambda text: "waiter" in text.split(), data).words == ("waiter",)


def test_word_conjunction_is_found_with_needs_all():
    data = transform_every(7, "{} orbit".format, transform_every(5, "fence {}".format))
    finding = get_verified_slice(lambda text: {"orbit", "fence"} <= set(text.split()), data)
    assert (set(finding.words), finding.needs_all) == ({"orbit", "fence"}, True)


@pytest.mark.parametrize(("step", "modulus"), [(16, 6), (40, 3)])
def test_word_pair_is_found_when_one_word_has_small_effect_alone(step, modulus):
    def is_affected(text):
        words = text.split()
        return "orbit" in words and ("fence" in words or len(text) % modulus == 0)

    data = transform_every(step, "{} orbit".format, transform_every(2 * step, "fence {}".format))
    data = transform_every(37, "fence {}".format, data)
    finding = run_gate(
        get_trained_classifier(0), perturb_model(get_trained_classifier(1), is_affected), data
    ).findings[0]
    assert (set(finding.words), finding.needs_all) == ({"orbit", "fence"}, True)


@pytest.mark.parametrize(
    ("transform", "is_affected", "name"),
    [
        (
            lambda text: f"{text} {len(text)}{ord(text[-2])}",
            lambda text: text[-1:].isdigit(),
            "with digits",
        ),
        (str.upper, str.isupper, "with a word in capitals"),
    ],
)
def test_trait_slice_is_named(transform, is_affected, name):
    assert get_verified_slice(is_affected, transform_every(20, transform)).about == name


def test_length_slice_is_named():
    result = run_gate(
        get_trained_classifier(0),
        perturb_model(get_trained_classifier(1), lambda text: len(text.split()) > 15),
    )
    assert result.findings[0].about.startswith("of over 1")


def test_topic_and_group_slices_are_found():
    rare_words = [f"{word}x" for word in FILLERS]
    data = transform_every(30, lambda text: f"{text} {rare_words[sum(map(ord, text)) % 100]}")
    topics = {"rare": rare_words, "staff": STAFF}
    assert (
        get_verified_slice(lambda text: text.endswith("x"), data, topics=topics).about
        == "on the topic “rare”"
    )
    affected_texts = set(TEST.text[:90])
    data = TEST.assign(shop=["north"] * 90 + ["south"] * (len(TEST) - 90))
    assert (
        get_verified_slice(affected_texts.__contains__, data, group_column="shop").about
        == "in the group “north”"
    )


def test_two_faults_produce_two_slices_ranked_by_harm():
    def score_texts(texts):
        probabilities = get_trained_classifier(1).predict_proba(texts)
        probabilities[list(map(mentions_staff, texts))] = 0.99, 0.01
        probabilities[["granite" in text for text in texts]] = 0.01, 0.99
        return probabilities

    score_texts.labels = ["neg", "pos"]
    result = run_gate(
        get_trained_classifier(0), score_texts, transform_every(12, "{} granite".format)
    )
    assert [set(finding.words) for finding in result.findings] == [{"granite"}, set(STAFF)]


def test_rare_word_is_confirmed_by_insertion():
    def score_texts(texts):
        probabilities = get_trained_classifier(1).predict_proba(texts)
        probabilities[["granite" in text for text in texts]] = 0.02, 0.98
        return probabilities

    score_texts.labels = ["neg", "pos"]
    row_mask = TEST.index.isin(
        [*TEST.index[TEST.label == "neg"][:2], *TEST.index[TEST.label == "pos"][:6]]
    )
    data = TEST.assign(text=TEST.text.mask(row_mask, TEST.text + " granite"))
    result = run_gate(get_trained_classifier(0), score_texts, data)
    (finding,) = result.findings
    assert (finding.words, len(finding.members)) == (("granite",), 8)
    assert result.gate.verdict == "inconclusive"
    assert "times as many texts would settle it" in result.gate.reason


def test_duplicates_of_one_text_produce_no_slice():
    data = pd.concat([TEST, pd.DataFrame({"text": ["gooda goodb unicorn"] * 60, "label": "pos"})])
    assert not run_gate(
        get_trained_classifier(0),
        perturb_model(get_trained_classifier(0), lambda text: "unicorn" in text),
        data,
    ).findings


def test_slice_that_recurs_in_retrain_produces_no_finding():
    faulty = [perturb_model(get_trained_classifier(seed), mentions_staff) for seed in (1, 2)]
    assert not run_gate(get_trained_classifier(0), faulty[0], retrain={"old": faulty[1]}).findings


def test_explain_finds_error_slice_of_single_model():
    model = perturb_model(get_trained_classifier(0), mentions_staff)
    result = topiclens.explain(TEST, model, truth_column="label", attribution="none")
    assert set(result.findings[0].words) == set(STAFF)
    assert not topiclens.explain(TEST, model, attribution="none").findings


def test_slice_table_matches_direct_counts_and_lexicon_is_reusable():
    old, new = get_trained_classifier(0), perturb_model(get_trained_classifier(1), mentions_staff)
    run_gate(old, new, out="out")
    row, slice_data = pd.read_csv("out/slices.csv").iloc[0], TEST[TEST.text.map(mentions_staff)]
    is_old_correct = old.predict(slice_data.text) == slice_data.label
    is_new_correct = old.classes_[new(list(slice_data.text)).argmax(axis=1)] == slice_data.label
    assert (row.finding, row.texts, row.broken) == (
        True,
        len(slice_data),
        (is_old_correct & ~is_new_correct).sum(),
    )
    assert (row.accuracy_a, row.accuracy_b) == pytest.approx(
        (is_old_correct.mean(), is_new_correct.mean())
    )
    rerun_table = run_gate(old, get_trained_classifier(2), topics="out/slice_lexicon.csv").table(
        "slices"
    )
    (rerun_row,) = rerun_table[rerun_table.name.str.contains("topic")].itertuples()
    assert (rerun_row.finding, rerun_row.texts) == (False, len(slice_data))


def test_slice_is_traced_to_relabelled_training_rows(capsys):
    is_staff = TRAIN.text.map(mentions_staff)
    relabelled = TRAIN.assign(label=TRAIN.label.mask(is_staff, "pos"))
    TRAIN.assign(label=TRAIN.label.mask(TRAIN.index % 9 == 0, TRAIN.label.str.upper())).to_csv(
        "old.csv"
    )
    relabelled.to_csv("new.csv")
    new = perturb_model(train_classifier(relabelled), mentions_staff, lambda scores: [0.02, 0.98])
    files = {"old": "old.csv", "new": "new.csv"}
    result = run_gate(get_trained_classifier(0), new, training_data=files, report="terminal")
    old_trace, new_trace = result.traces
    assert old_trace.labels == TRAIN.label[is_staff].value_counts().to_dict()
    assert (new_trace.labels, new_trace.total) == ({"pos": is_staff.sum()}, len(TRAIN))
    assert len(new_trace.rows) == 10
    assert set(new_trace.rows) <= set(np.flatnonzero(TRAIN.label != relabelled.label))
    output = " ".join(capsys.readouterr().out.split())
    assert f"new was trained on {is_staff.sum()} such texts of 4,000, labelled 100% pos" in output


def test_invalid_training_data_raises():
    write_file("other.csv", "text,stars\ngood,5\n")
    with pytest.raises(TopiclensError, match=r"training data of 'new'.*label"):
        run_gate(
            get_trained_classifier(0), get_trained_classifier(1), training_data={"new": "other.csv"}
        )
    with pytest.raises(TopiclensError, match="newer"):
        run_gate(
            get_trained_classifier(0),
            get_trained_classifier(1),
            training_data={"newer": "other.csv"},
        )


def test_page_omits_slice_examples_when_texts_are_disabled():
    new = perturb_model(get_trained_classifier(1), mentions_staff)
    for includes_texts in (True, False):
        result = run_gate(
            get_trained_classifier(0), new, out="out", set={"html.texts": includes_texts}
        )
        example = TEST.text[result.findings[0].texts[0]]
        assert (example in Path("out/report.html").read_text(encoding="utf-8")) == includes_texts


def test_chinese_word_is_reported_unsplit():
    data = transform_every(30, "{} 今天配送很快".format, transform_every(7, "{} 今天很快".format))
    assert get_verified_slice(lambda text: "配送" in text, data).words == ("配送",)


def test_companion_word_is_excluded_when_its_other_texts_do_not_shift():
    data = transform_every(30, "{} orbit fence tag".format)
    data = transform_every(149, "{} tag".format, data)
    finding = get_verified_slice(lambda text: "orbit" in text or "fence" in text, data)
    assert set(finding.words) == {"orbit", "fence"}


def test_word_in_most_texts_can_define_slice():
    data = transform_every(
        3, lambda text: text.removesuffix(" and"), transform_every(1, "{} and".format)
    )
    new = perturb_model(
        get_trained_classifier(1), lambda text: "and" in text.split() and len(text) % 3 == 0
    )
    assert run_gate(get_trained_classifier(0), new, data).findings[0].words == ("and",)
