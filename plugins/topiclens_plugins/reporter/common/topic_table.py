"""One view's topics as a compact table: the lists of the paper's Table 2, stacked vertically."""

import attrs
import numpy as np

from topiclens import View
from topiclens_plugins.reporter.common.formatter import ReportFormatter, get_extremes

_IMPORTANCE_LEGEND = "A topic's importance is its share of all that the words do to the score."
_MARKER_LEGENDS = {"*": "marks a finding", "~": "marks one that rests on few words or texts"}


@attrs.frozen
class TopicTable:
    """Each row has the list name (in a list's first row only), a topic, statistics and words."""

    header: list[str]
    rows: list[list[str]]
    legend: str


def build_topic_table(formatter: ReportFormatter, view: View, topic_count: int) -> TopicTable:
    """Build the table of `view`, with the top and bottom `topic_count` topics of each ranking."""
    result, importances = formatter.result, view.of.importances
    fractions = importances.share[view.models, view.label]
    used_topics = np.array(
        sorted({topic for model in view.models for topic in view.by_importance(model).tolist()}),
        int,
    )
    ranking = used_topics[
        np.argsort(-fractions[:, used_topics].max(axis=0), kind="stable")
    ].tolist()
    top_topics = {
        topic for model in view.models for topic in view.by_importance(model)[:topic_count].tolist()
    }
    topic_lists = {
        "Most important": [topic for topic in ranking if topic in top_topics],
        "Least important": [topic for topic in reversed(ranking) if topic not in top_topics][
            :topic_count
        ],
    }
    if view.pair is None:
        header = ["Importance", "95% interval", *(["Direction"] if result.traits.signed else [])]
    else:
        most_different, most_similar = get_extremes(view.by_difference(), topic_count)
        topic_lists |= {
            "Most different": most_different.tolist(),
            "Most similar": most_similar.tolist(),
        }
        header = [*view.names, "Difference", "95% interval"]

    rows, used_markers = [], set[str]()
    for name, topics in topic_lists.items():
        for rank, topic in enumerate(topics):
            markers = ["*"] if topic in view.by_topic else []
            markers += ["~"] if view.of.thin[view.label, topic] else []
            used_markers.update(markers)
            if name in ("Most different", "Most similar"):
                words = formatter.get_driving_words(view, topic)
            else:
                words = formatter.get_top_words(
                    view, topic, view.models[fractions[:, topic].argmax()]
                )
            title = " ".join([result.topics.names[topic], *markers])
            statistics = _format_statistics(formatter, view, topic)
            rows.append(["" if rank else name, title, *statistics, " ".join(view.spelt(words))])
    legend = [_IMPORTANCE_LEGEND]
    if view.pair is not None:
        legend.append(f"The difference is {' minus '.join(view.names)}.")
    legend += [
        f"{marker} {description}."
        for marker, description in _MARKER_LEGENDS.items()
        if marker in used_markers
    ]
    return TopicTable(["", "Topic", *header, "Words"], rows, " ".join(legend))


def _format_statistics(formatter: ReportFormatter, view: View, topic: int) -> list[str]:
    importances = view.of.importances
    importance_cells = [
        f"{fraction:.1%}" for fraction in importances.share[view.models, view.label, topic]
    ]
    if view.pair is None:
        index = 0, view.label, topic
        direction_cells = (
            [formatter.describe_direction(view, 0, topic)] if formatter.result.traits.signed else []
        )
        return [
            *importance_cells,
            f"{importances.low[index]:.1%} to {importances.high[index]:.1%}",
            *direction_cells,
        ]
    differences, index = view.of.differences, view.at(topic)
    return [
        *importance_cells,
        f"{differences.difference[index]:+z.1%}",
        f"{differences.low[index]:+z.1%} to {differences.high[index]:+z.1%}",
    ]
