"""The topic rankings of the paper's Table 2, the methods paragraph and its BibTeX entries."""

import re
from collections.abc import Iterator
from importlib import resources

import attrs

from topiclens import Result, View
from topiclens.toolkit import counted
from topiclens_plugins.reporter.common.formatter import ReportFormatter, get_extremes


@attrs.frozen
class Row:
    name: str
    value: str
    is_finding: bool
    has_low_support: bool


@attrs.frozen
class Ranking:
    """One model's importances or one pair's differences. `blocks` are the top and bottom rows."""

    title: str
    blocks: list[list[Row]]


def build_rankings(formatter: ReportFormatter, view: View, row_count: int) -> Iterator[Ranking]:
    """Yield a ranking for each model of `view`, then for its pair, with `row_count` per block."""
    topic_names, low_support_mask = formatter.result.topics.names, view.of.thin[view.label]
    for model, name in zip(view.models, view.names, strict=True):
        importances = view.of.importances.share[model, view.label]
        blocks = [
            [
                Row(topic_names[topic], f"{importances[topic]:.4f}", False, low_support_mask[topic])
                for topic in topics
            ]
            for topics in get_extremes(view.by_importance(model), row_count)
        ]
        yield Ranking(name, blocks)
    if view.pair is not None:
        differences = view.of.differences.difference[view.pair, view.label]
        blocks = [
            [
                Row(
                    topic_names[topic],
                    f"{differences[topic]:+.4f}",
                    topic in view.by_topic,
                    low_support_mask[topic],
                )
                for topic in topics
            ]
            for topics in get_extremes(view.by_difference(), row_count)
        ]
        yield Ranking(" minus ".join(view.names), blocks)


def build_methods_paragraph(result: Result) -> list[tuple[str, str | None]]:
    """Return the methods paragraph of `result` as (text, citation key or None) fragments."""
    run = result.run
    methods_by_kind = {method.kind: method for method in result.methods}
    attribution, topics = methods_by_kind["attribution"], methods_by_kind["topics"]
    version = run["record"]["versions"].get("topiclens", "")
    test_sentence = (
        " Differences were tested in pairs, with the false discovery rate held at 5% by the "
        "Benjamini-Hochberg procedure."
    )
    return [
        (
            f"We explained {counted(len(result.rows), 'text')} with TopEx",
            _parse_citation_key(_read_topex_citation()),
        ),
        (
            f", as implemented in topiclens {version}. Word values came from {attribution.phrase}",
            _parse_citation_key(attribution.citation),
        ),
        (
            f", and the {counted(len(result.topics.names) - 1, 'topic')} from {topics.phrase}",
            _parse_citation_key(topics.citation),
        ),
        (
            f". Values were aggregated with the {methods_by_kind['weighting'].phrase} weighting",
            _parse_citation_key(methods_by_kind["weighting"].citation),
        ),
        (
            ", and normalised to sum to 1 for each model and label. Intervals are 95%, from a "
            f"jackknife over up to 100 blocks of texts.{test_sentence if result.pairs else ''}",
            None,
        ),
        *(
            fragment
            for method in result.methods
            if method.kind == "detector" and method.citation
            for fragment in [
                (f" We also used {method.phrase}", _parse_citation_key(method.citation)),
                (".", None),
            ]
        ),
    ]


def build_bibtex(result: Result) -> str:
    """Return the BibTeX entries that the methods paragraph of `result` cites."""
    entries = [_read_topex_citation(), *(method.citation for method in result.methods)]
    return "\n\n".join(dict.fromkeys(entry.strip() for entry in entries if entry)) + "\n"


def _read_topex_citation() -> str:
    return resources.read_text("topiclens_plugins.reporter", "templates/topex.bib")


def _parse_citation_key(citation: str) -> str | None:
    match = re.search(r"\{\s*([^,\s]+)\s*,", citation)
    return match[1] if match else None
