"""The paper's Figures 3 and 4, labelled with topic names."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from topiclens import Floats, printable
from topiclens_plugins.bpslda.document_evidence import DocumentEvidence
from topiclens_plugins.common.fonts import apply_figure_style

_POSITIVE_COLOUR, _NEGATIVE_COLOUR = "#2563b0", "#c8372d"
_MAX_TOPICS, _MAX_TERMS = 24, 12
_WIDTH_INCHES, _ROW_HEIGHT_INCHES = 8.0, 0.2


def save_figures(
    evidence: DocumentEvidence, topic_names: Sequence[str], weights_file: Path, topics_file: Path
) -> None:
    with apply_figure_style(
        [*topic_names, evidence.content, evidence.label, evidence.contrast_label]
    ):
        _plot_topic_weights(evidence, topic_names).savefig(weights_file, dpi=150)
        _plot_document_evidence(evidence, topic_names).savefig(topics_file, dpi=150)


def _plot_topic_weights(evidence: DocumentEvidence, topic_names: Sequence[str]) -> Figure:
    """Return Figure 3: each topic's weight in `evidence`."""
    topics = _select_largest(evidence.weights, _MAX_TOPICS)
    figure = Figure(
        figsize=(_WIDTH_INCHES, 1.2 + _ROW_HEIGHT_INCHES * len(topics)), layout="constrained"
    )
    _set_title(
        figure,
        f"What tells {evidence.label} from {evidence.contrast_label}",
        _format_legend(topics, topic_names),
    )
    axes = figure.subplots()
    _draw_bars(
        axes,
        [topic_names[topic] for topic in topics],
        evidence.weights[topics],
        evidence.weights[topics],
    )
    _label_x_axis(
        axes, evidence, "Weight of evidence: the log-odds of a document that is all of one topic"
    )
    return figure


def _plot_document_evidence(evidence: DocumentEvidence, topic_names: Sequence[str]) -> Figure:
    """Return Figure 4: the topic proportions, topic contributions and top terms of `evidence`."""
    topics = _select_largest(evidence.topic_contributions, _MAX_TOPICS)
    terms = _select_largest(evidence.scores, _MAX_TERMS)
    heights = [0.9 + _ROW_HEIGHT_INCHES * len(indices) for indices in (topics, terms)]
    figure = Figure(figsize=(_WIDTH_INCHES, 1.2 + sum(heights)), layout="constrained")
    excerpt = textwrap.fill(evidence.format_excerpt(330), 115)
    _set_title(figure, evidence.format_heading(), excerpt, _format_legend(topics, topic_names))
    panels = figure.subplot_mosaic("ab;cc", height_ratios=heights, width_ratios=[2, 3])
    theta_axes, contribution_axes, score_axes = (panels[key] for key in "abc")

    _draw_bars(
        theta_axes,
        [topic_names[topic] for topic in topics],
        evidence.theta[topics],
        evidence.weights[topics],
    )
    theta_axes.xaxis.set_major_formatter(ticker.PercentFormatter(1, decimals=0))
    theta_axes.set_title("Its topics' shares", loc="left")
    _draw_bars(
        contribution_axes,
        [""] * len(topics),
        evidence.topic_contributions[topics],
        evidence.weights[topics],
    )
    contribution_axes.set_title("Share times weight of evidence", loc="left")
    _label_x_axis(
        contribution_axes,
        evidence,
        f"These add up to log-odds of {evidence.topic_contributions.sum():+.2f}",
    )
    _draw_bars(
        score_axes,
        [evidence.terms[term] for term in terms],
        evidence.scores[terms],
        evidence.scores[terms],
    )
    score_axes.set_title("Its most telling terms", loc="left")
    _label_x_axis(score_axes, evidence, "Evidence score")
    return figure


def _select_largest(values: Floats, count: int) -> list[int]:
    """Return the indices of the `count` `values` of largest magnitude, by descending value."""
    indices = np.argsort(-abs(values), kind="stable")[:count].tolist()
    return sorted(indices, key=lambda index: -values[index])


def _format_legend(topics: Sequence[int], topic_names: Sequence[str]) -> str:
    legend = "A topic has its number, its telling terms and, in brackets, its class."
    return (
        legend
        if len(topics) == len(topic_names)
        else f"{legend} These are {len(topics)} of {len(topic_names)}."
    )


def _set_title(figure: Figure, heading: str, *lines: str) -> None:
    text = "\n".join([printable(heading), *filter(None, lines)])
    figure.suptitle(text, x=0.01, ha="left", size=9.5)


def _draw_bars(axes: Axes, tick_labels: Sequence[str], lengths: Floats, signs: Floats) -> None:
    positions = np.arange(len(tick_labels))
    axes.barh(positions, lengths, color=np.where(signs >= 0, _POSITIVE_COLOUR, _NEGATIVE_COLOUR))
    axes.set_yticks(positions, [printable(tick_label)[:60] for tick_label in tick_labels])
    axes.set_ylim(max(len(tick_labels), 1) - 0.4, -0.6)
    axes.axvline(0, color="black", linewidth=0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)


def _label_x_axis(axes: Axes, evidence: DocumentEvidence, axis_label: str) -> None:
    """Centre `axes` on 0, and annotate each direction with its class from `evidence`."""
    limit = max(map(abs, axes.get_xlim()))
    axes.set_xlim(-limit, limit)
    for x, align, text, colour in (
        (0.48, "right", f"← for {printable(evidence.contrast_label)[:24]}", _NEGATIVE_COLOUR),
        (0.52, "left", f"for {printable(evidence.label)[:24]} →", _POSITIVE_COLOUR),
    ):
        position = (x, 0), (0, -18), "axes fraction", "offset points"
        axes.annotate(text, *position, ha=align, va="top", color=colour)
    axes.set_xlabel(axis_label, labelpad=16)
