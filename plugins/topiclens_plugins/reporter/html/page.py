"""Builds the size-limited JSON payload that the page's script renders."""

from functools import cached_property
from typing import Any

import numpy as np
import regex

from topiclens import Ints, Masks, Result, View, printable
from topiclens_plugins.reporter.common.formatter import ReportFormatter
from topiclens_plugins.reporter.common.ordering import NumberedFinding, PairFindings
from topiclens_plugins.reporter.html.page_changes import ChangePayload
from topiclens_plugins.reporter.html.page_texts import TextPayload, count_json_bytes
from topiclens_plugins.reporter.html.page_topics import TopicPayload
from topiclens_plugins.reporter.html.privacy import compute_common_word_mask

MAX_FINDINGS = 200
_MAX_CHANGED_TEXTS = 5000
_MAX_CHANGE_BYTES, _MAX_TEXT_BYTES, _MAX_VOCABULARY_BYTES = 2_500_000, 4_500_000, 1_000_000
_RTL_LETTER = r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]"
_RTL_RUN_PATTERN = regex.compile(
    rf"{_RTL_LETTER}(?:[^\p{{Bidi_Class=L}}“”,:]*?{_RTL_LETTER})*\p{{M}}*"
)


def _isolate_rtl_runs(text: str) -> str:
    """Wrap right-to-left runs of `text` in Unicode isolates, so they cannot reorder a sentence."""
    return str(_RTL_RUN_PATTERN.sub("\u2068\\g<0>\u2069", printable(text)))


class PageBuilder:
    """Builds the page's payload. If `example_count` is 0, it has no text and no rare word."""

    def __init__(self, result: Result, example_count: int) -> None:
        self._result, self._example_count = result, example_count
        self.formatter = ReportFormatter(result, _isolate_rtl_runs, filter_words=self._filter_words)

    def find_view(self, numbered: NumberedFinding) -> View | None:
        return next((view for view in self.formatter.views if view.holds(numbered.finding)), None)

    def build_payload(self) -> dict[str, Any]:
        result, formatter, text_payload = self._result, self.formatter, TextPayload(self._result)
        pairs = [
            self._serialize_pair(pair_findings, position, text_payload)
            for position, pair_findings in enumerate(formatter.findings_by_pair, 1)
        ]
        topic_payload = TopicPayload(formatter)
        if self._example_count:
            topic_payload.add_examples(text_payload, self._example_count, _MAX_TEXT_BYTES)
        return {
            "models": [printable(model.name) for model in result.models],
            "labels": list(
                map(printable, result.scored.labels if result.scored else result.labels)
            ),
            "groups": [printable(section.group or "All texts") for section in result.sections],
            "topics": list(map(printable, result.topics.names)),
            "signed": result.traits.signed,
            "hasTexts": bool(self._example_count),
            "hasTruth": bool(result.scored and result.scored.labelled.any()),
            "hasPerViewHeadline": not formatter.format_comparison(formatter.findings_by_pair[0]),
            "findings": list(map(self._serialize_finding, formatter.findings[:MAX_FINDINGS])),
            "pairs": pairs,
            "views": topic_payload.serialized_views,
            "omittedViewCount": len(formatter.views) - len(topic_payload.serialized_views),
            "vocabulary": self._serialize_vocabulary(),
            "texts": text_payload.texts,
            "values": text_payload.values,
        }

    def _serialize_pair(
        self, pair_findings: PairFindings, position: int, text_payload: TextPayload
    ) -> dict[str, Any]:
        result, pair_count = self._result, len(self.formatter.findings_by_pair)
        models = [0] if pair_findings.pair is None else result.pairs[pair_findings.pair]
        pair_payload = {
            "index": pair_findings.pair or 0,
            "models": models,
            "changeCount": 0,
            "transitions": [],
            "texts": [],
        }
        if result.scored:
            changes = ChangePayload(result, result.scored, pair_findings)
            pair_payload |= changes.serialize_transitions()
            if self._example_count:
                limits = (
                    _MAX_CHANGED_TEXTS // pair_count,
                    _MAX_CHANGE_BYTES * position // pair_count,
                )
                pair_payload["texts"] = changes.serialize_texts(text_payload, *limits)
        return pair_payload

    def _serialize_finding(self, numbered: NumberedFinding) -> dict[str, Any]:
        finding = numbered.finding
        # A slice's `words` are not redacted and may be rare, unlike those in its sentence.
        words = finding.words if self._example_count or not finding.members else ()
        return {
            "number": numbered.number,
            "pair": finding.pair,
            "subject": printable(finding.about or finding.opening)[:80],
            "headline": self.formatter.format_headline(numbered),
            "words": [printable(word)[:80] for word in words[:MAX_FINDINGS]],
        }

    def _serialize_vocabulary(self) -> dict[int, str]:
        """Return the search index: each topic's primary words, by descending frequency."""
        tokens, words_by_topic, byte_count = self._result.tokens, dict[int, list[str]](), 0
        if not self.formatter.views:
            return {}
        primary_topics = np.ravel(self._result.word_topics.tocsr().argmax(axis=1)).tolist()
        for word in self._filter_words(None, np.argsort(-tokens.counts, kind="stable")).tolist():
            spelling = printable(tokens.vocabulary[word])[:80]
            if (byte_count := byte_count + count_json_bytes(spelling)) > _MAX_VOCABULARY_BYTES:
                break
            words_by_topic.setdefault(primary_topics[word], []).append(spelling)
        return {topic: "\n".join(words) for topic, words in words_by_topic.items()}

    @cached_property
    def _common_word_mask(self) -> Masks:
        return compute_common_word_mask(self._result)

    def _filter_words(self, _: View | None, words: Ints) -> Ints:
        return words if self._example_count else words[self._common_word_mask[words]]
