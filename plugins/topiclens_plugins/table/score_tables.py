"""The tables that are computed from scores alone."""

import attrs
import numpy as np
import pandas as pd

from topiclens import Result, Scored, Text


@attrs.frozen(kw_only=True)
class Predictions:
    """Every score of every scored text, by data row."""

    def build_table(self, result: Result) -> pd.DataFrame:
        if not (scored := result.scored):
            return pd.DataFrame(columns=["model", "text", "label", "score", "predicted"])
        parts, order = [], np.argsort(scored.rows)
        names = [model.name for model in scored.models]
        for model in scored.models:
            labels, predicted = np.flatnonzero(model.has_label), model.predicted
            part = {
                "model": pd.Categorical([model.name], names).repeat(len(order) * len(labels)),
                "text": scored.rows[order].repeat(len(labels)),
                "label": pd.Categorical.from_codes(np.tile(labels, len(order)), scored.labels),
                "score": model.scores[order][:, labels].ravel(),
                "predicted": False if predicted is None else predicted[order][:, labels].ravel(),
            }
            parts.append(pd.DataFrame(part))
        return pd.concat(parts, ignore_index=True)


@attrs.frozen(kw_only=True)
class Metrics:
    """Each model's metrics, with their paired change from the first model's."""

    def build_table(self, result: Result) -> pd.DataFrame:
        rows = [
            [row.model, row.label, row.metric, *row.value, *(row.change or [np.nan] * 3)]
            for row in result.metrics
        ]
        columns = "model label metric value low high change change_low change_high"
        return pd.DataFrame(rows, columns=columns.split())


@attrs.frozen(kw_only=True)
class Changes:
    """A row for each text that a pair predicts differently."""

    def build_table(self, result: Result) -> pd.DataFrame:
        rows = []
        if scored := result.scored:
            rows = [row for pair in result.pairs for row in _list_changes(scored, *pair)]
        columns = "model_a model_b text content truth predicted_a predicted_b outcome"
        table = pd.DataFrame(rows, columns=columns.split())
        if result.run.get("pair_column"):
            fields = [Text.split_fields(content) for content in table.content]
            table[["content", "pair_content"]] = pd.DataFrame(fields, columns=[0, 1])
        return table


@attrs.frozen(kw_only=True)
class Failures:
    """The texts on which a model failed."""

    def build_table(self, result: Result) -> pd.DataFrame:
        rows = sorted(map(attrs.astuple, result.failures))
        return pd.DataFrame(rows, columns=["text", "model", "reason"])


def _list_changes(scored: Scored, first: int, second: int) -> list[list[object]]:
    was_correct, is_correct = scored.right(first), scored.right(second)
    conditions = [was_correct & ~is_correct, is_correct & ~was_correct]
    outcomes = np.select(conditions, ["broken", "fixed"], "changed")
    indices = np.flatnonzero(scored.changed(first, second))
    return [
        [
            *(scored.models[first].name, scored.models[second].name),
            *(scored.rows[index], scored.strings[index], scored.true(index)),
            *(scored.said(first, index), scored.said(second, index), str(outcomes[index])),
        ]
        for index in indices[np.argsort(scored.rows[indices])]
    ]
