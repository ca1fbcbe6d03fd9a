"""Reported statistics and sentences are consistent, and mention only detectors that ran."""

import re
import threading
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import topiclens
from helpers import (
    LEXICON,
    WORDS,
    BagOfWordsModel,
    compare,
    explain,
    generate_texts,
    make_linear_model,
)
from reviews import TEST, get_trained_classifier, mentions_staff, perturb_model, run_gate
from topiclens import Tokens, TopiclensError
from topiclens.stages.dataset.groups import assign_cluster_ids
from topiclens_plugins.detector.common.candidates import Candidates
from topiclens_plugins.detector.shortcuts.word_differences import WordValueDifferences


def test_word_counts_do_not_overflow_with_many_texts_and_words():
    text_count, word_count = 50_000, 60_000
    ids = np.arange(text_count) + word_count - text_count
    tokens = Tokens(tuple(map(str, range(word_count))), ids, np.arange(text_count + 1))
    clusters = assign_cluster_ids(list(map(str, ids)))
    assert clusters.dtype == np.int64
    expected = np.bincount(ids, minlength=word_count)
    request = SimpleNamespace(scored=SimpleNamespace(clusters=clusters), tokens=tokens)
    text_mask = np.ones(text_count, bool)
    np.testing.assert_array_equal(
        Candidates(request).sum_signal_by_word(text_mask, text_mask)[1], expected
    )
    model = SimpleNamespace(output=np.arange(2.0)[:, None])
    view = SimpleNamespace(
        result=SimpleNamespace(models=[model], tokens=tokens),
        of=SimpleNamespace(texts=np.arange(text_count)),
        models=[0, 0],
        label=0,
        means=np.ones((2, word_count)),
        counts=expected,
    )
    np.testing.assert_array_equal(WordValueDifferences(view, clusters).cluster_counts, expected)


def test_disagrees_is_true_for_the_group_on_which_the_models_differ():
    data = pd.DataFrame({"text": generate_texts(400), "group": ["plain", "negated"] * 200})
    models = {
        "old": BagOfWordsModel.from_seed(0),
        "new": BagOfWordsModel.from_seed(0).scale_weights(["not"], -4),
    }
    result = compare(models, data, topics=LEXICON, attribution="occlusion", group_column="group")
    disagrees = result.table("distances").groupby("group").disagrees.all()
    assert (disagrees["negated"], disagrees["plain"]) == (True, False)


def test_period_in_a_model_name_does_not_split_the_sentence():
    models = {
        "ver. 1": get_trained_classifier(0),
        "ver. 2": perturb_model(get_trained_classifier(1), mentions_staff),
    }
    result = topiclens.compare(
        TEST, models, attribution="none", fail_above=0.02, truth_column="label"
    )
    assert re.search(r"for ver\. 1 and \d+% for ver\. 2\.$", result.gate.reason)
    assert result.findings[0].rest.startswith("Without those words")


def test_an_error_slice_is_less_accurate_than_the_other_texts():
    generator = np.random.default_rng(0)
    has_soup, fillers = np.arange(400) < 60, generate_texts(400)
    texts = [
        f"{filler} soup" if is_member else filler
        for filler, is_member in zip(fillers, has_soup, strict=True)
    ]

    def score_texts(batch):
        return [[0.9, 0.05, 0.05] if "soup" in text else [0.3, 0.36, 0.34] for text in batch]

    is_right = generator.random(400) < np.where(has_soup, 0.65, 0.45)
    labels = np.where(has_soup, np.where(is_right, 0, 1), np.where(is_right, 1, 2))
    data = {"text": texts, "label": labels}
    result = explain(score_texts, data, attribution="none", truth_column="label", topics=LEXICON)
    assert [finding for finding in result.findings if "soup" in finding.words] == []


def test_note_on_unassigned_words_matches_the_topics_table():
    texts = [f"t0w0 t0w0 t0w0 t0w0 {word}" for word in WORDS]
    result = explain(
        BagOfWordsModel.from_seed(0), texts, topics={"one": ["t0w0"]}, attribution="occlusion"
    )
    importance = result.table("topics").query("topic == '(other)'").importance.iloc[0]
    (note,) = [note for note in result.notes if "(other)" in note]
    assert re.findall(r"\d+%", note) == [f"{importance:.0%}"]


@pytest.mark.parametrize("detectors", [["accuracy", "weight", "shortcuts"], ["weight"]])
def test_the_preview_names_no_detector_that_has_not_run(capsys, detectors):
    compare([make_linear_model("1"), make_linear_model("2")], detector=detectors, report="terminal")
    preview = capsys.readouterr().out.partition("Now explaining")[0]
    assert not re.search("weight|shortcuts|no kind of text", preview)
    result = run_gate(
        get_trained_classifier(0), get_trained_classifier(1), detector=["accuracy", "weight"]
    )
    assert "weight" not in [method.name for method in result.methods]


@pytest.mark.parametrize("concurrency", [1, 2])
@pytest.mark.parametrize("call_count", [0, 8])
def test_a_model_that_hangs_is_stopped_by_the_time_limit(monkeypatch, call_count, concurrency):
    monkeypatch.setattr("topiclens.models.watchdog._MIN_TIMEOUT", 0.5)
    is_released, calls = threading.Event(), []

    def score_texts(texts):
        calls.append(texts)
        if len(calls) > call_count:
            is_released.wait(20)
        return make_linear_model()(texts)

    with pytest.raises(TopiclensError, match=r"did not return .* --time-limit"):
        explain(score_texts, time_limit=0.5, set={"model.concurrency": concurrency})
    blocking_threads = [
        thread for thread in threading.enumerate() if not thread.daemon and "Pool" in thread.name
    ]
    is_released.set()
    assert blocking_threads == []
