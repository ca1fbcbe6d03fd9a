"""The `kind` and `values` of built-in findings, and detection with no loaded model."""

import json

import attrs
import numpy as np
import pytest

import topiclens
from helpers import LEXICON, BagOfWordsModel, generate_texts
from reviews import STAFF, TEST, get_trained_classifier, mentions_staff, perturb_model, run_gate
from topiclens_plugins.detector.accuracy import Accuracy
from topiclens_plugins.detector.inputs import Inputs
from topiclens_plugins.detector.labels import Labels
from topiclens_plugins.detector.slices.component import Slices


def build_stored_request(new_model, data=TEST, **options):
    """Return the `ScoreRequest` of a run against `new_model`, without its loaded models."""
    requests = []

    @attrs.frozen(kw_only=True)
    class RequestRecorder:
        def detect_in_scores(self, request):
            requests.append(request)
            return topiclens.Detection()

    run_gate(get_trained_classifier(0), new_model, data, detector=RequestRecorder(), **options)
    return attrs.evolve(requests[0], scorings=(), label_maps=())


def serialize_values(finding):
    return json.dumps(finding.values, allow_nan=False, ensure_ascii=False)


def test_word_slice_values_match_direct_counts_and_omit_words():
    old, new = get_trained_classifier(0), perturb_model(get_trained_classifier(1), mentions_staff)
    result = run_gate(old, new)
    finding, slice_data = result.findings[0], TEST[TEST.text.map(mentions_staff)]
    assert (finding.kind, finding.values["text_count"]) == ("words", len(slice_data))
    expected_accuracy = (old.predict(slice_data.text) == slice_data.label).mean()
    assert finding.values["accuracy_a"] == pytest.approx(expected_accuracy)
    assert finding.values["reverted_count"] > finding.values["control_reverted_count"]
    assert not any(word in serialize_values(finding) for word in STAFF)
    assert {detail.kind for detail in result.details} == {"overall", "predictions"}


def test_group_slice_values_omit_group_name():
    data = TEST.assign(shop=["north"] * 90 + ["south"] * (len(TEST) - 90))
    new = perturb_model(get_trained_classifier(1), set(TEST.text[:90]).__contains__)
    finding = run_gate(get_trained_classifier(0), new, data, group_column="shop").findings[0]
    assert (finding.kind, finding.values["text_count"]) == ("group", 90)
    assert "north" not in serialize_values(finding)


def test_swapped_label_values_name_both_labels():
    old = get_trained_classifier(0)
    finding = run_gate(old, perturb_model(old, lambda _: True), detector="labels").findings[0]
    assert (finding.kind, finding.values["change"]) == ("label", "swapped")
    assert finding.values["source_labels"] == ["neg", "pos"]
    assert finding.values["target_labels"] == ["pos", "neg"]


def test_permuted_truth_values_contain_both_accuracies():
    data = TEST.assign(label=TEST.label.map({"neg": "pos", "pos": "neg"}))
    models = get_trained_classifier(0), get_trained_classifier(1)
    (finding,) = run_gate(*models, data, detector="labels").findings
    assert (finding.kind, finding.values["change"]) == ("label", "permuted_truth")
    assert finding.values["accuracy"] == pytest.approx(1 - finding.values["permuted_accuracy"])
    assert "--truth-label neg=pos --truth-label pos=neg" in finding.rest


@pytest.mark.parametrize(("detector", "kind"), [("weight", "topic"), ("shortcuts", "shortcut")])
def test_word_value_findings_have_kind_and_omit_topic_name(detector, kind):
    old = BagOfWordsModel.from_seed(0)
    models = {"old": old, "new": old.scale_weights(LEXICON["t2"], 2)}
    result = topiclens.compare(
        generate_texts(400), models, topics=LEXICON, attribution="occlusion", detector=detector
    )
    (finding,) = result.findings
    assert finding.kind == kind
    assert "t2" in finding.sentence
    assert "t2" not in serialize_values(finding)


@pytest.mark.parametrize("options", [{}, {"truth_column": None}])
def test_score_detectors_run_without_models_and_report_no_ablation(options):
    new = perturb_model(get_trained_classifier(1), mentions_staff)
    request = build_stored_request(new, **options)
    assert not request.can_score
    assert Accuracy().detect_in_scores(request).findings[0].effect > 0
    assert not Labels().detect_in_scores(request).findings
    assert not Inputs().detect_in_scores(request).findings
    finding = Slices().detect_in_scores(request).findings[0]
    assert set(finding.members) == set(np.flatnonzero(TEST.text.map(mentions_staff)))
    assert (finding.rest, "ablated_count" in finding.values) == ("", False)


def test_rare_word_is_not_reported_without_models():
    row_mask = TEST.index.isin(
        [*TEST.index[TEST.label == "neg"][:2], *TEST.index[TEST.label == "pos"][:6]]
    )
    data = TEST.assign(text=TEST.text.mask(row_mask, TEST.text + " granite"))
    new = perturb_model(
        get_trained_classifier(1), lambda text: "granite" in text, lambda _: [0.02, 0.98]
    )
    assert not Slices().detect_in_scores(build_stored_request(new, data)).findings
