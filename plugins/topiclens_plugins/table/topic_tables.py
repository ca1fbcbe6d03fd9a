"""The tables that are computed from word values."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd

from topiclens import Result, Section, TopiclensError, View

ALL_TEXTS = "(all)"
Axes = dict[str, Sequence[Any]]
# Applies a function to each view of a section, and returns an array of pairs by labels.
ViewMapper = Callable[[Callable[[View], Any]], Any]


@attrs.frozen(kw_only=True)
class Topics:
    """Each model's topic importances."""

    def build_table(self, result: Result) -> pd.DataFrame:
        def build_section(section: Section, _: ViewMapper) -> pd.DataFrame:
            importances = section.importances
            return _tabulate_by_model(
                result,
                {"topic": result.topics.names},
                importance=importances.share,
                low=importances.low,
                high=importances.high,
                direction=importances.direction if result.traits.signed else np.nan,
                lift=importances.lift,
                thin=section.thin,
            )

        return _concatenate_sections(result, build_section)


@attrs.frozen(kw_only=True)
class Differences:
    """Each pair's differences, topic by topic."""

    def build_table(self, result: Result) -> pd.DataFrame:
        def build_section(section: Section, map_views: ViewMapper) -> pd.DataFrame:
            differences, reasons = section.differences, map_views(_list_reasons)
            copied_fields = "difference", "low", "high", "p", "q"
            return _tabulate_by_pair(
                result,
                {"topic": result.topics.names},
                **{name: getattr(differences, name) for name in copied_fields},
                finding=np.not_equal(reasons, "") if len(differences.pairs) else False,
                reason=reasons,
                thin=section.thin,
                signed_difference=differences.signed.value,
                signed_low=differences.signed.low,
                signed_high=differences.signed.high,
                signed_q=differences.signed_q,
                opposed=differences.opposed,
            )

        return _concatenate_sections(result, build_section)


@attrs.frozen(kw_only=True)
class Distances:
    """Each pair's distance and disagreement, beside those of noise and of retrains."""

    def build_table(self, result: Result) -> pd.DataFrame:
        def build_section(section: Section, map_views: ViewMapper) -> pd.DataFrame:
            differences, disagreements = section.differences, section.disagreements
            return _tabulate_by_pair(
                result,
                {},
                distance=differences.distance,
                noise=differences.noise,
                retrain_distance=differences.retrain_distance,
                findings=map_views(lambda view: len(view.by_topic)),
                disagreement=disagreements.rate.value[:, None],
                disagreement_low=disagreements.rate.low[:, None],
                disagreement_high=disagreements.rate.high[:, None],
                retrain_disagreement=disagreements.between_retrains[:, None],
                disagrees=map_views(_has_disagreement),
            )

        return _concatenate_sections(result, build_section)


@attrs.frozen(kw_only=True)
class WordDifferences:
    """The most frequent and the most different words, most different first."""

    def build_table(self, result: Result) -> pd.DataFrame:
        def build_section(section: Section, map_views: ViewMapper) -> pd.DataFrame:
            words = section.words
            table = _tabulate_by_pair(
                result,
                {"word": [result.tokens.vocabulary[word] for word in words.words]},
                difference=words.difference.value,
                low=words.difference.low,
                high=words.difference.high,
                q=words.q,
                finding=map_views(lambda view: view.word_findings),
            )
            return table.sort_values(
                "difference", key=abs, ascending=False, kind="stable", ignore_index=True
            )

        return _concatenate_sections(result, build_section)


@attrs.frozen(kw_only=True)
class Words:
    """Each word's count and importance."""

    def build_table(self, result: Result) -> pd.DataFrame:
        _check_attributed(result)
        axis: Axes = {"word": result.tokens.vocabulary}
        counts, importances = result.tokens.counts, result.importances.words
        return _tabulate_by_model(result, axis, count=counts, importance=importances)


@attrs.frozen(kw_only=True)
class Attributions:
    """Every word's value in every attributed text."""

    indices: tuple[int, ...] | None = attrs.field(
        default=None, metadata={"help": "the sample indices of the texts (default: all, by row)"}
    )

    def build_table(self, result: Result) -> pd.DataFrame:
        _check_attributed(result)
        indices = np.argsort(result.rows) if self.indices is None else np.array(self.indices, int)
        positions, offsets = result.tokens.positions(indices)
        lengths, texts = np.diff(offsets), [result.text(index) for index in indices.tolist()]
        words = pd.DataFrame(
            {
                "text": result.rows[indices].repeat(lengths),
                "position": np.arange(len(positions)) - offsets[:-1].repeat(lengths),
                "word": pd.array([word for text in texts for word in text.words], "str"),
            }
        )
        if result.run.get("pair_column"):
            words["field"] = np.concatenate([text.word_fields for text in texts])
        id_column = {}
        if (ids := result.ids) is not None:
            id_column["id"] = pd.array([ids[index] for index in indices], "str").repeat(lengths)
        parts = {
            (model.name, label): words.assign(value=model.values[positions, column], **id_column)
            for model in result.models
            for column, label in enumerate(result.labels)
        }
        table = pd.concat(parts, names=["model", "label"])
        return table.reset_index(["model", "label"]).reset_index(drop=True)


def _tabulate(axes: Axes, **columns: Any) -> pd.DataFrame:
    """Return a row for each element of the product of `axes`, to which `columns` are broadcast."""
    shape = [len(axis) for axis in axes.values()]
    cells = {name: np.broadcast_to(values, shape).ravel() for name, values in columns.items()}
    index = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
    return pd.DataFrame(cells, index).reset_index()


def _tabulate_by_model(result: Result, axis: Axes, **columns: Any) -> pd.DataFrame:
    names = [model.name for model in result.models]
    return _tabulate({"model": names, "label": result.labels} | axis, **columns)


def _tabulate_by_pair(result: Result, axis: Axes, **columns: Any) -> pd.DataFrame:
    pairs, names = result.differences.pairs, np.array([model.name for model in result.models])
    table = _tabulate({"pair": range(len(pairs)), "label": result.labels} | axis, **columns)
    pair_names = names[pairs[table.pop("pair").to_numpy(int)]]
    table.insert(0, "model_a", pair_names[:, 0])
    table.insert(1, "model_b", pair_names[:, 1])
    return table


def _concatenate_sections(
    result: Result, build_section: Callable[[Section, ViewMapper], pd.DataFrame]
) -> pd.DataFrame:
    """Call `build_section` for each section of `result`, and add a `group` column if it has any."""
    _check_attributed(result)
    pairs, labels = range(len(result.pairs)), range(len(result.labels))

    def build_part(index: int) -> pd.DataFrame:
        def map_views(function: Callable[[View], Any]) -> Any:
            views = [[View(result, label, pair, index) for label in labels] for pair in pairs]
            return np.array([list(map(function, row)) for row in views]) if views else False

        return build_section(result.sections[index], map_views)

    if len(result.sections) == 1:
        return build_part(0)
    groups = [section.group or ALL_TEXTS for section in result.sections]
    parts = [build_part(index).assign(group=group) for index, group in enumerate(groups)]
    return pd.concat(parts, ignore_index=True)


def _check_attributed(result: Result) -> None:
    if result.analysis is None:
        raise TopiclensError("This table needs word values, and the run had --attribution none.")


def _list_reasons(view: View) -> list[str]:
    """Return, for each topic of `view`, the reasons of its finding, as in "weight and sign"."""
    reasons = [""] * len(view.result.topics.names)
    for topic, finding in view.by_topic.items():
        reasons[topic] = " and ".join(sorted([finding.reason, *finding.also], reverse=True))
    return reasons


def _has_disagreement(view: View) -> bool:
    return any(
        detail.kind == "predictions" and view.holds(detail) for detail in view.result.details
    )
