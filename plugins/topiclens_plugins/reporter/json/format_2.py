"""Format 2 of `result.json` stores findings as masks. This converts them to records."""

from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np

from topiclens import CausalCheck, Finding, Result, View, views

ArrayReader = Callable[[dict[str, Any]], Any]
_UNIT = "share of all attribution"
_LOCATION_FIELDS = "section", "pair", "label", "topic"


def migrate_format_2(result: Result, stored: dict[str, Any], read_array: ArrayReader) -> Result:
    """Add to `result` the findings and checks of `stored`, whose arrays `read_array` unpacks."""
    findings: list[Finding] = []
    details: list[Finding] = []
    for section_index, section in enumerate(stored["sections"]):
        differences = section["differences"]
        arrays = {
            name: read_array(differences[name])
            for name in ("by_weight", "by_sign", "by_word", "effect")
        }
        arrays |= {
            f"sign_{end}": read_array(differences["sign_effect"][end]) for end in ("low", "high")
        }
        words = read_array(section["words"]["finding"])
        for view in views(result):
            if view.section == section_index and view.pair is not None:
                findings += _convert_topic_findings(view, arrays)
                details += _convert_word_findings(view, words[view.pair, view.label])
        details += _convert_prediction_findings(
            result, section_index, read_array(section["disagreements"]["finding"])
        )
    findings.sort(
        key=lambda finding: (finding.section > 0, finding.level == "minor", -finding.effect)
    )
    by_location = {
        tuple(getattr(finding, name) for name in _LOCATION_FIELDS): finding for finding in findings
    }
    checks = [
        _convert_check(
            result, by_location[tuple(check["finding"][name] for name in _LOCATION_FIELDS)], check
        )
        for check in stored["checks"]
    ]
    return attrs.evolve(
        result,
        findings=tuple(findings),
        details=tuple(details),
        checks=tuple(checks),
    )


def _convert_topic_findings(view: View, arrays: dict[str, Any]) -> Iterator[Finding]:
    masks = {name: array[view.pair, view.label] for name, array in arrays.items()}
    differences, (a, b) = view.of.differences, view.names
    for topic in np.flatnonzero(masks["by_weight"] | masks["by_sign"] | masks["by_word"]).tolist():
        index, name = view.at(topic), f"“{view.result.topics.names[topic]}”"
        reasons = [reason for reason in ("weight", "sign", "word") if masks[f"by_{reason}"][topic]]
        if "sign" in reasons and differences.opposed[index] >= 0.5:
            reasons.reverse()
        # The format has no bounds for a topic that depends on one word.
        leans, bounds = "", (0.0, 2.0)
        if reasons[0] == "weight":
            leans, counterpart = (a, b) if differences.difference[index] > 0 else (b, a)
            sentence, bounds = (
                f"{leans} leans more on {name} than {counterpart} does",
                _get_absolute_bounds(differences, index),
            )
            detector = "weight"
        elif reasons[0] == "sign":
            sentence = f"{a} and {b} differ in whether {name} speaks for the label"
            bounds = masks["sign_low"][topic], masks["sign_high"][topic]
            detector = "opposition" if differences.opposed[index] > 0.5 else "direction"
        else:
            sentence, detector = f"{a} and {b} weigh some words of {name} very differently", "word"
        yield Finding(
            **_build_common_fields(view, masks["effect"][topic], *bounds),
            sentence=sentence,
            topic=topic,
            reason=reasons[0],
            also=tuple(reasons[1:]),
            leans=leans,
            words=view.spelt(view.words_behind(topic, signed=not leans)),
            texts=view.result.rows[view.texts_behind(topic, signed=not leans)],
            level="minor" if detector == "word" else "main",
            detector=detector,
        )


def _convert_word_findings(view: View, is_finding: Any) -> Iterator[Finding]:
    words, (a, b) = view.of.words, view.names
    for column in np.flatnonzero(is_finding):
        index = view.pair, view.label, column
        yield Finding(
            **_build_common_fields(
                view,
                abs(words.difference.value[index]),
                *_get_absolute_bounds(words.difference, index),
            ),
            sentence=f"{a} and {b} weigh a word differently",
            words=view.spelt(words.words[[column]]),
            **_build_detail_fields("word", "word"),
        )


def _convert_prediction_findings(
    result: Result, section: int, is_finding: Any
) -> Iterator[Finding]:
    rate = result.sections[section].disagreements.rate
    for pair in np.flatnonzero(is_finding):
        yield Finding(
            sentence=f"{rate.value[pair]:.1%} of the texts are predicted differently",
            effect=rate.value[pair],
            low=rate.low[pair],
            high=rate.high[pair],
            unit="share of texts",
            section=section,
            pair=pair,
            is_gated=False,
            **_build_detail_fields("predictions", "prediction"),
        )


def _build_common_fields(view: View, effect: Any, low: float, high: float) -> dict[str, Any]:
    location = {"section": view.section, "pair": view.pair, "label": view.label}
    return location | {"effect": effect, "low": max(low, 0), "high": high, "unit": _UNIT}


def _build_detail_fields(about: str, detector: str) -> dict[str, Any]:
    return {"about": about, "detector": detector, "reason": detector, "level": "detail"}


def _get_absolute_bounds(signed: Any, index: tuple[Any, ...]) -> tuple[float, float]:
    low, high = signed.low[index], signed.high[index]
    return max(low, -high), max(-low, high)


def _convert_check(result: Result, finding: Finding, stored: dict[str, Any]) -> CausalCheck:
    verdict = "confirms" if stored["is_confirmed"] else "does not confirm"
    name = result.topics.names[stored["finding"]["topic"]]
    sentence = f"Deleting the words of “{name}” from {stored['texts']} texts {verdict} the finding."
    shifts: dict[str, Any] = {name: tuple(stored[name]) for name in ("topic_moves", "other_moves")}
    fields: dict[str, Any] = stored | shifts | {"finding": finding, "sentence": sentence}
    return CausalCheck(**fields)
