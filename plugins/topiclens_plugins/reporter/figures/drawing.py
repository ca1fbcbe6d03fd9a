"""Draws the bar charts and word clouds with matplotlib and wordcloud."""

import textwrap
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from wordcloud import WordCloud

from topiclens import Floats, Result, View, printable
from topiclens_plugins.common.fonts import apply_figure_style, find_best_font_path
from topiclens_plugins.reporter.common.formatter import ReportFormatter, get_extremes

_BLUE, _RED, _GREY = "#2563b0", "#c8372d", "#5d6878"
_POSITIVE_COLOUR, _NEGATIVE_COLOUR = "#4fbfae", "#f0ab5b"
_WIDTH_INCHES = 6.5  # the text width of a printed page
_MAX_CLOUD_WORDS = 18
_MAX_CAPTION_FINDINGS = 3


def use_style(result: Result, font: str | None) -> AbstractContextManager[None]:
    """Return a matplotlib style context with `font`, or fonts that cover the text of `result`."""
    names = [model.name for model in result.models]
    sentences = [str(finding) for finding in result.findings]
    texts = *result.topics.names, *result.labels, *names, *sentences, *result.tokens.vocabulary
    return apply_figure_style(texts, font)


def save_figure(figure: Figure, path: Path) -> None:
    metadata_without_date = {".svg": {"Date": None}, ".pdf": {"CreationDate": None}}
    figure.savefig(path, dpi=300, metadata=metadata_without_date.get(path.suffix))
    figure.set_layout_engine("none")  # reuse the layout, which is slower than rendering


def _truncate_text(text: str, max_length: int) -> str:
    text = printable(text)
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def _create_figure(formatter: ReportFormatter, height: float, legend: str) -> Figure:
    figure = Figure(figsize=(_WIDTH_INCHES, height + 0.3), layout="constrained")
    caption = "\n".join(
        textwrap.fill(printable(line), 125)
        for line in [legend, *formatter.iter_missing_text_warnings()]
    )
    figure.supxlabel(caption, size=7, color=_GREY)
    return figure


def draw_bar_chart(formatter: ReportFormatter, views: Sequence[View], topic_count: int) -> Figure:
    """Draw a panel for each of `views`: `topic_count` topics, with their 95% intervals.

    Bars are the largest differences or, for one model, the largest importances.
    """
    rankings = [view.ranking()[:topic_count] for view in views]
    heights = [0.2 * len(topics) + 0.75 for topics in rankings]
    legend = f"{len(formatter.result.rows):,} texts. Lines are 95% intervals."
    if any(view.by_topic for view in views):
        legend += " Bold names with * are findings."
    for numbered in formatter.list_non_topic_findings()[:_MAX_CAPTION_FINDINGS]:
        legend += f" {formatter.format_headline(numbered)}"
    figure = _create_figure(formatter, sum(heights), legend)
    panels = figure.subplots(len(views), squeeze=False, height_ratios=heights)[:, 0]
    for axes, view, topics in zip(panels, views, rankings, strict=True):
        if view.pair is None:
            importances, index = view.of.importances, (0, view.label, topics)
            values, low, high = (
                importances.share[index],
                importances.low[index],
                importances.high[index],
            )
            name = _truncate_text(view.names[0], 40)
            axes.set_xlabel(f"Share of all that the words do to the score of {name}")
        else:
            differences, index = view.of.differences, (view.pair, view.label, topics)
            values, low, high = (
                differences.difference[index],
                differences.low[index],
                differences.high[index],
            )
            axis_limit = 1.05 * max(1e-4, *abs(low), *abs(high))
            axes.set_xlim(-axis_limit, axis_limit)
            name_a, name_b = (_truncate_text(name, 20) for name in view.names)
            for x, alignment, annotation, colour in (
                (0.48, "right", f"← {name_b} leans more", _RED),
                (0.52, "left", f"{name_a} leans more →", _BLUE),
            ):
                axes.annotate(
                    annotation,
                    (x, 0),
                    (0, -17),
                    "axes fraction",
                    "offset points",
                    ha=alignment,
                    va="top",
                    color=colour,
                )
        positions, finding_flags = (
            np.arange(len(topics)),
            [topic in view.by_topic for topic in topics],
        )
        if view.pair is None and formatter.result.traits.signed:
            _draw_direction_bars(axes, values, view.of.importances.direction[0, view.label, topics])
        for position, value, is_finding in zip(positions, values, finding_flags, strict=True):
            alpha = 0.9 if is_finding else 0.7 if view.pair is None else 0.4
            colour, hatch = (_BLUE, None) if value >= 0 else (_RED, "/////")
            axes.barh(
                position, value, 0.66, color=(colour, alpha), hatch=hatch, edgecolor="white", lw=0
            )
        axes.errorbar(
            values,
            positions,
            xerr=[values - low, high - values],
            fmt="none",
            color="black",
            lw=0.8,
            capsize=1.5,
            capthick=0.8,
        )
        names = [
            _truncate_text(formatter.result.topics.names[topic], 32) + (" *" if is_finding else "")
            for topic, is_finding in zip(topics, finding_flags, strict=True)
        ]
        for tick, is_finding in zip(axes.set_yticks(positions, names), finding_flags, strict=False):
            tick.label1.set_fontweight("bold" if is_finding else "normal")
        _style_axes(axes, formatter.format_heading(view), len(topics))
    return figure


def _draw_direction_bars(axes: Axes, importances: Floats, directions: Floats) -> None:
    """Split each bar of `importances` into its positive and negative part by `directions`."""
    positions, positive_parts = np.arange(len(importances)), importances * (1 + directions) / 2
    style: dict[str, Any] = {"height": 0.66, "zorder": 1.5, "lw": 0, "edgecolor": "white"}
    axes.barh(positions, positive_parts, color=_POSITIVE_COLOUR, label="raises the score", **style)
    negative_style: dict[str, Any] = {
        "left": positive_parts,
        "color": _NEGATIVE_COLOUR,
        "hatch": "/////",
        "label": "lowers it",
    }
    axes.barh(positions, importances - positive_parts, **style | negative_style)
    axes.legend(loc="lower right", frameon=False)


def _style_axes(axes: Axes, title: str, row_count: int) -> None:
    axes.set_ylim(max(row_count, 1) - 0.4, -0.6)
    axes.axvline(0, color=_GREY, lw=0.6)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(ticker.PercentFormatter(1))
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.set_title(_truncate_text(title, 60), loc="left", weight="bold")


def draw_word_clouds(formatter: ReportFormatter, views: Sequence[View]) -> Figure:
    """Draw four word clouds for each of `views`.

    They show the two most different and two most similar topics, or one model's top four.
    """
    legend = "Words are sized by their importance to the model that leans on the topic more."
    figure = _create_figure(
        formatter,
        1.75 * len(views),
        legend if views[0].pair is not None else "Words are sized by importance.",
    )
    for subfigure, view in zip(
        figure.subfigures(len(views), squeeze=False)[:, 0], views, strict=True
    ):
        subfigure.suptitle(
            _truncate_text(formatter.format_heading(view), 80),
            x=0.01,
            ha="left",
            size=9,
            weight="bold",
        )
        if view.pair is None:
            titled_topics = [("Most important", topic) for topic in view.by_importance(0)[:4]]
        else:
            most_different, most_similar = get_extremes(view.by_difference(), 2)
            titled_topics = [("Most different", topic) for topic in most_different] + [
                ("Most similar", topic) for topic in most_similar
            ]
        panels = subfigure.subplots(1, 4)
        for axes in panels[len(titled_topics) :]:
            axes.set_axis_off()
        for axes, (title, topic) in zip(panels, titled_topics, strict=False):
            axes.set_title(
                f"{title}\n{_truncate_text(formatter.result.topics.names[topic], 30)}", size=6.5
            )
            _draw_word_cloud(axes, view, topic)
    return figure


def _draw_word_cloud(axes: Axes, view: View, topic: int) -> None:
    importances = view.of.importances.share[view.models, view.label, topic]
    dominant_index = int(importances.argmax())
    model, colour = view.models[dominant_index], (_BLUE, _RED)[dominant_index]
    words = view.top_words(topic, model, _MAX_CLOUD_WORDS)
    sizes = view.of.importances.words[model, view.label, words]
    sizes = sizes * view.result.word_topics[:, [topic]].toarray()[words, 0]
    if len(words):
        spellings = [_truncate_text(word, 18) for word in view.spelt(words)]
        cloud = WordCloud(
            find_best_font_path(spellings, mpl.rcParams["font.family"]),
            width=300,
            height=200,
            scale=2.5,
            max_font_size=46,
            min_font_size=13,
            margin=11,
            prefer_horizontal=1,
            background_color="white",
            color_func=lambda *_, **__: colour,
            random_state=0,
        )
        axes.imshow(
            cloud.generate_from_frequencies(dict(zip(spellings, sizes, strict=True))).to_array()
        )
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set(color="#c9ced6", linewidth=0.6)
    caption = (
        f"{importances[0]:.1%}"
        if view.pair is None
        else f"{_truncate_text(view.names[dominant_index], 16)} +{np.ptp(importances):.2%}"
    )
    axes.set_xlabel(caption, color=colour, size=7.5)
