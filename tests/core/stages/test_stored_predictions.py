"""The stages after scoring depend on the predictions alone."""

import json
import pickle
import subprocess
import sys

import attrs
import pytest

import topiclens
from helpers import write_file
from reviews import STAFF, TEST, get_trained_classifier, mentions_staff, perturb_model, run_gate

OLD = get_trained_classifier(0)
NEW = perturb_model(OLD, mentions_staff)

EVALUATE_STORED_PREDICTIONS = """
import json, sys

import attrs

import topiclens
from topiclens.components.kinds import KINDS
from topiclens.components.resolution import resolve_components
from topiclens.config.settings import Settings
from topiclens.stages.findings.gate import evaluate_gate
from topiclens.stages.findings.stage import detect_in_predictions
from topiclens.stages.predictions.stage import Predictions

stored, texts = topiclens.load_result("out/result.json"), topiclens.read_data("data.csv").texts
scored = attrs.evolve(stored.scored, strings=tuple(texts[row] for row in stored.scored.rows))
detectors = resolve_components("detector", KINDS["detector"].default_specs, None, None)
predictions = Predictions(scored=scored, labels=stored.labels)
findings = detect_in_predictions(predictions, detectors, Settings(fail_above=0.02), {})
gate = evaluate_gate(findings, len(scored.models), 0.02)
modules = [name for name in sys.modules if name.startswith("topiclens_plugins.model")]
print(json.dumps([gate.verdict, [finding.words for finding in findings.listed], modules]))
"""


def test_findings_and_verdict_are_built_from_stored_predictions_without_a_model():
    TEST.to_csv("data.csv", index=False)
    expected = run_gate(OLD, NEW, "data.csv", out="out")
    command = [sys.executable, write_file("evaluate.py", EVALUATE_STORED_PREDICTIONS)]
    verdict, words, model_modules = json.loads(subprocess.check_output(command))
    assert verdict == expected.gate.verdict == "fail"
    assert set(words[0]) == set(expected.findings[0].words) == set(STAFF)
    assert model_modules == []


def test_finding_id_is_stable_across_samples_and_named_by_the_gate():
    first, second = run_gate(OLD, NEW), run_gate(OLD, NEW, TEST[500:], seed=1)
    finding = first.findings[0]
    assert finding.sentence != second.findings[0].sentence
    assert finding.id == second.findings[0].id == first.gate.finding_id
    assert first.table("findings").loc[0, ["id", "kind"]].tolist() == [finding.id, "words"]


@attrs.frozen(kw_only=True)
class LengthDetector:
    """Reports one finding twice, after it checks the `length` column against the texts."""

    def list_columns(self):
        return ["length"]

    def detect_in_scores(self, request):
        return self.check_lengths(request.metadata, request.scored.strings)

    def detect(self, request):
        return self.check_lengths(request.metadata, request.analysis.strings)

    def check_lengths(self, metadata, strings):
        assert list(map(int, metadata["length"])) == list(map(len, strings))
        values = {"text_count": len(strings)}
        finding = topiclens.Finding(sentence="Checked", effect=0, low=0, high=0, values=values)
        return topiclens.Detection([finding, finding])


def test_detector_receives_its_columns_and_its_findings_get_distinct_ids():
    data, models = TEST[:60].assign(length=TEST.text.str.len()), {"old": OLD, "new": NEW}
    options = {"detector": LengthDetector(), "topics": {"staff": STAFF, "good": ["gooda"]}}
    result = topiclens.compare(data, models, limit=10, out="out", **options)
    assert [finding.values["text_count"] for finding in result.findings] == [60, 60, 10, 10]
    assert len({finding.id for finding in result.findings}) == 4
    assert {finding.kind for finding in result.findings} == {"LengthDetector"}
    assert topiclens.load_result("out/result.json").findings == result.findings
    with pytest.raises(topiclens.TopiclensError, match="length"):
        topiclens.compare(TEST[:60], models, **options)


def test_result_without_attribution_has_no_analysis_and_pickles_without_its_models():
    result = run_gate(OLD, NEW, out="out")
    for copy in (pickle.loads(pickle.dumps(result)), topiclens.load_result("out/result.json")):
        assert (copy.analysis, copy.sections, len(copy.rows)) == (None, (), 0)
        assert [model.name for model in copy.models] == ["old", "new"]
        assert copy.table("metrics").equals(result.table("metrics"))
        with pytest.raises(topiclens.TopiclensError, match="needs word values"):
            _ = copy.importances


def test_result_forwards_every_public_member_of_analysis():
    members = {name for name in dir(topiclens.Analysis) if not name.startswith("_")}
    assert members <= set(dir(topiclens.Result))


def test_metric_option_selects_the_rows_and_a_model_may_share_a_metric_name():
    options = {"truth_column": "label", "attribution": "none"}
    options["set"] = {"f1.problem": "single-label"}
    result = topiclens.compare(TEST, {"f1": NEW, "old": OLD}, metric=["f1", "accuracy"], **options)
    assert result.table("metrics").metric.tolist() == ["accuracy", "f1", "f1"] * 2
