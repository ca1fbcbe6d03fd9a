"""The payload of each view's topics, words and example texts."""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from topiclens import View, printable
from topiclens_plugins.reporter.common.formatter import ReportFormatter
from topiclens_plugins.reporter.html.page_texts import TextPayload, round_values

_MAX_ROWS, _MAX_VIEWS = 3000, 200
_MAX_TOPIC_WORDS, _MAX_DIFFERENT_WORDS = 8, 12
_MAX_WORD_LENGTH = 40
ExampleRequest = tuple[float, View, int, list[int]]


class TopicPayload:
    def __init__(self, formatter: ReportFormatter) -> None:
        self._formatter, self._result = formatter, formatter.result
        self._filter_words = formatter.filter_words
        self._views = formatter.views[:_MAX_VIEWS]
        self.serialized_views = list(map(self._serialize_view, self._views))

    def add_examples(self, text_payload: TextPayload, count: int, max_bytes: int) -> None:
        """Add up to `count` texts per topic to `text_payload`, by priority, within `max_bytes`."""
        requests = [
            request
            for view, view_payload in zip(self._views, self.serialized_views, strict=True)
            for request in _iter_example_requests(view, view_payload, count)
        ]
        for _, view, text_index, target_rows in sorted(requests, key=lambda request: request[0]):
            if text_payload.add_text(
                row := int(self._result.rows[text_index]), view.label, view.models, max_bytes
            ):
                target_rows.append(row)

    def _serialize_view(self, view: View) -> dict[str, Any]:
        unassigned_topic = len(self._result.topics.names) - 1
        topics = view.ranking().tolist()
        is_used = view.of.importances.share[0, view.label, unassigned_topic] > 0
        if view.pair is None and is_used and unassigned_topic not in topics:
            topics.append(unassigned_topic)
        max_rows = _MAX_ROWS // len(self._views)
        rows = [self._serialize_topic(view, topic) for topic in topics[:max_rows]]
        different_words = []
        if view.pair is not None:
            indices = view.different_words(_MAX_DIFFERENT_WORDS)
            word_statistics = view.of.words
            significant_words = set(word_statistics.words[view.word_findings].tolist())
            different_words = [
                (word, word in significant_words)
                for word in self._filter_words(view, word_statistics.words[indices]).tolist()
            ]
        topic_words = [
            word for row in rows for words in (row["drivingWords"], *row["words"]) for word in words
        ]
        return {
            "label": view.label,
            "group": view.section,
            "models": view.models,
            "pair": view.pair or 0,
            "heading": self._formatter.format_heading(view),
            "topTopicsSentence": self._formatter.describe_top_topics(view),
            "overview": list(self._formatter.describe_view(view)),
            "rows": rows,
            "omittedRowCount": len(topics[max_rows:]),
            "differentWords": different_words,
            # For each word: its spelling, count, mean values, and the row of an example text.
            "words": {
                word: [
                    printable(view.spelt(np.array([word]))[0])[:_MAX_WORD_LENGTH],
                    int(view.counts[word]),
                    round_values(view.means[:, word]),
                    [],
                ]
                for word in dict.fromkeys([*(word for word, _ in different_words), *topic_words])
            },
        }

    def _serialize_topic(self, view: View, topic: int) -> dict[str, Any]:
        importances, index = view.of.importances, (view.models, view.label, topic)
        words = [
            self._formatter.get_top_words(view, topic, model, _MAX_TOPIC_WORDS)
            for model in view.models
        ]
        row = {
            "topic": topic,
            "hasLowSupport": bool(view.of.thin[view.label, topic]),
            **{
                name: round_values(getattr(importances, name)[index])
                for name in ("share", "direction", "lift")
            },
            "words": [word_ids.tolist() for word_ids in words],
            "drivingWords": self._formatter.get_driving_words(
                view, topic, _MAX_TOPIC_WORDS
            ).tolist(),
            "examples": [],
        }
        if view.pair is None:
            row["estimate"] = round_values(
                [
                    array[index][0]
                    for array in (importances.share, importances.low, importances.high)
                ]
            )
        else:
            differences = view.of.differences
            arrays = differences.difference, differences.low, differences.high
            row["estimate"] = round_values([array[view.at(topic)] for array in arrays])
        if finding := view.by_topic.get(topic):
            checks = [check.sentence for check in self._result.checks if check.finding == finding]
            row["finding"] = [
                self._formatter.format_finding(finding),
                self._formatter.format_test_statistics(finding),
            ]
            row["finding"] += map(self._formatter.sanitize, checks)
        return row


def _iter_example_requests(
    view: View, view_payload: dict[str, Any], count: int
) -> Iterator[ExampleRequest]:
    """Yield (priority, `view`, text index, list in `view_payload` to append its row to).

    There are up to `count` texts per topic, and one per word. Lower priorities are added first.
    """
    view_copy = attrs.evolve(view)  # a copy, so that its large cached arrays are freed
    word_priorities = {word: 3.0 for word, _ in view_payload["differentWords"]}
    for rank, row in enumerate(view_payload["rows"], 1):
        priority = (1 if "finding" in row else 10) * (1 + view.section) * rank**0.5
        for position, text_index in enumerate(view_copy.examples(row["topic"], count).tolist()):
            yield priority * 4**position, view, text_index, row["examples"]
        for words in (row["drivingWords"], *row["words"]):
            for position, word in enumerate(words):
                word_priorities.setdefault(word, priority * (5 + position))
    for word, text_index in zip(
        word_priorities,
        view_copy.examples_of(np.array(list(word_priorities), int)).tolist(),
        strict=True,
    ):
        if text_index >= 0:
            yield word_priorities[word], view, text_index, view_payload["words"][word][3]
