"""Validation, correction, ranking and gating of any detector's findings."""

from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pytest
from scipy import stats

import topiclens
from helpers import LEXICON, BagOfWordsModel, generate_texts, make_linear_model
from topiclens import Detection, Finding, TopiclensError

TEXTS = generate_texts(60)


@attrs.frozen(kw_only=True)
class StubDetector:
    detection: Any

    def detect(self, request):
        return self.detection(request) if callable(self.detection) else self.detection


def build_finding(effect=0.1, **fields):
    defaults = {"sentence": "They differ", "low": effect / 2, "high": 2 * effect, "pair": 0}
    return Finding(effect=effect, **defaults | fields)


def compare_with_detections(*detections, **options):
    detectors = [StubDetector(detection=detection) for detection in detections]
    options = {"topics": LEXICON, "attribution": "occlusion", "detector": detectors} | options
    return topiclens.compare(
        TEXTS, {"old": BagOfWordsModel.from_seed(0), "new": BagOfWordsModel.from_seed(1)}, **options
    )


def test_p_values_of_all_detectors_are_corrected_together():
    p_values, null_p_values = [1e-4, 0.002, 0.03], np.linspace(0.2, 1, 20)
    detection = Detection([build_finding(p=p) for p in p_values])
    assert len(compare_with_detections(detection).findings) == 3
    q_values = [
        finding.q
        for finding in compare_with_detections(detection, Detection(tests=null_p_values)).findings
    ]
    assert q_values == pytest.approx(stats.false_discovery_control([*p_values, *null_p_values])[:2])


def test_findings_are_ranked_and_merged_by_topic():
    topic = {"label": 1, "topic": 2}
    first = [
        build_finding(0.1, reason="a", **topic),
        build_finding(0.9, level="minor"),
        build_finding(0.2),
    ]
    second = [build_finding(0.3, reason="b", **topic), build_finding(0.5, level="detail")]
    result = compare_with_detections(Detection(first), Detection(second))
    assert [finding.effect for finding in result.findings] == [0.3, 0.2, 0.9]
    assert (result.findings[0].reason, result.findings[0].also) == ("a", ("b",))
    assert [finding.effect for finding in result.details] == [0.5]
    differences = result.table("differences")
    assert set(differences.topic[differences.finding]) == {"t2"}


@pytest.mark.parametrize(
    ("detection", "verdict"),
    [
        (Detection([build_finding(0.3)]), "fail"),
        (Detection([build_finding(0.3, p=0.5)]), "pass"),
        (Detection([build_finding(0.3, is_gated=False)]), "pass"),
        (Detection([build_finding(0.1)]), "inconclusive"),
        (Detection([build_finding(0.01)]), "pass"),
        (Detection(bound=0.2), "inconclusive"),
        (Detection(doubts=["Too few texts."]), "inconclusive"),
    ],
)
def test_gate_verdict_follows_from_the_detection(detection, verdict):
    assert compare_with_detections(detection, fail_above=0.1).gate.verdict == verdict


@pytest.mark.parametrize(
    ("detection", "message"),
    [
        ([build_finding()], "a list, not a topiclens.Detection"),
        (Detection([build_finding(np.nan)]), "not finite"),
        (Detection([build_finding(pair=1)]), "does not have"),
        (Detection([build_finding(topic=0)]), "without the label"),
        (Detection([build_finding(p=0.01)], tests=[0.5]), "not among its tests"),
        (Detection([build_finding(texts=[999])]), "not data rows"),
        (lambda request: 1 / 0, "failed: ZeroDivisionError"),
    ],
)
def test_invalid_detection_raises_an_error_that_names_the_detector(detection, message):
    with pytest.raises(TopiclensError, match=f"'StubDetector'.*{message}"):
        compare_with_detections(detection)


def test_detector_scores_new_texts_and_receives_nan_for_failures():
    def predict_or_fail(texts):
        if "poison" in texts:
            raise ValueError
        return make_linear_model()(texts)

    scores = []
    detector = StubDetector(
        detection=lambda request: scores.extend(request.score(0, ["soup", "poison"])) or Detection()
    )
    topiclens.explain(TEXTS, predict_or_fail, topics=LEXICON, label="1", detector=detector)
    np.testing.assert_allclose(scores, [make_linear_model()(["soup"])[0, 1:], [np.nan]])


def test_a_page_without_texts_hides_the_rare_words_of_any_finding():
    compare_with_detections(
        Detection([build_finding(words=["not", "Smith"])]), out="out", set={"html.texts": False}
    )
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert ("They differ: not." in page, "Smith" in page) == (True, False)


def test_gate_or_causal_check_without_a_detector_raises():
    with pytest.raises(TopiclensError, match="needs a detector"):
        compare_with_detections(fail_above=0.02)
    with pytest.raises(TopiclensError, match="--detector causal"):
        compare_with_detections(Detection(), causal_check=1)


def test_option_named_like_an_optional_method_does_not_match_its_protocol():
    from topiclens_plugins.attribution.occlusion import Occlusion

    @attrs.frozen(kw_only=True)
    class Annotated(Occlusion):
        notes: str = "mine"
        check: bool = True

    assert len(compare_with_detections(attribution=Annotated()).rows) == 60


def test_plugin_citation_appears_in_the_latex_report():
    Path("own.py").write_text(
        "import topiclens\n"
        "from topiclens_plugins.attribution.occlusion import Occlusion\n"
        "@topiclens.hookimpl\n"
        "def topiclens_attribution():\n"
        "    cited = {'phrase': 'leaving one out', 'citation': '@misc{mine2027, title={Mine}}'}\n"
        "    return [topiclens.Component(name='own', target=Occlusion, **cited)]\n"
    )
    compare_with_detections(attribution="own", plugin="own.py", out="out")
    topiclens.report(topiclens.load_result("out/result.json"), "latex", out="out")
    assert r"leaving one out~\cite{mine2027}" in Path("out/methods.tex").read_text()
    assert "@misc{mine2027" in Path("out/references.bib").read_text()
