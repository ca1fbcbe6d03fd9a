"""The tables of findings."""

import attrs
import pandas as pd

from topiclens import Finding, Result
from topiclens.toolkit import metrics
from topiclens_plugins.table.topic_tables import ALL_TEXTS

_CHANGE_FIELDS = "changed", "broken", "fixed", "accuracy_a", "accuracy_b"


@attrs.frozen(kw_only=True)
class Findings:
    """The findings, largest first, with the words and data rows that show each."""

    def build_table(self, result: Result) -> pd.DataFrame:
        checks, rows = {check.finding: check for check in result.checks}, []
        for finding in result.findings:
            check = checks.get(finding)
            causal = (check.excess, check.low, check.high, check.is_confirmed) if check else None
            rows.append(
                [
                    *_get_model_names(result, finding),
                    "" if finding.label is None else result.labels[finding.label],
                    result.sections[finding.section].group if finding.section else ALL_TEXTS,
                    finding.about if finding.topic is None else result.topics.names[finding.topic],
                    finding.leans or f"({finding.reason})",
                    finding.effect,
                    " ".join(finding.words),
                    " ".join(map(str, finding.texts)),
                    *(causal or [None] * 4),
                    finding.detector,
                    result.sentence(finding),
                    *(finding.low, finding.high, finding.unit, finding.q, finding.id, finding.kind),
                ]
            )
        columns = (
            "model_a model_b label group topic leans effect words texts "
            "causal causal_low causal_high confirmed detector sentence low high unit q id kind"
        )
        return pd.DataFrame(rows, columns=columns.split())


@attrs.frozen(kw_only=True)
class Slices:
    """The slices that are findings, and then the best of those that are not."""

    def build_table(self, result: Result) -> pd.DataFrame:
        rows, listed = [], set(result.findings)
        for finding in (*result.findings, *result.candidates):
            if finding.members and (scored := result.scored):
                first, second = (0, 0) if finding.pair is None else result.pairs[finding.pair]
                change = metrics.change(scored, first, second, scored.places(finding.members))
                rows.append(
                    [
                        result.models[first].name,
                        "" if finding.pair is None else result.models[second].name,
                        " ".join(finding.words),
                        *(change.texts, change.source, change.target),
                        *(getattr(change, name) for name in _CHANGE_FIELDS),
                        *(finding in listed, finding.about, finding.needs_all, finding.p),
                    ]
                )
        columns = [
            "model_a",
            "model_b",
            "words",
            "texts",
            "from_label",
            "to_label",
            *_CHANGE_FIELDS,
        ]
        return pd.DataFrame(rows, columns=[*columns, "finding", "name", "needs_all", "p"])


@attrs.frozen(kw_only=True)
class SliceLexicon:
    """The words of the slices that are findings, as a lexicon for `--topics`."""

    def build_table(self, result: Result) -> pd.DataFrame:
        slices = [finding for finding in result.findings if finding.members]
        rows = [(word, finding.about) for finding in slices for word in finding.words]
        return pd.DataFrame(list(dict.fromkeys(rows)), columns=["term", "topic"])


@attrs.frozen(kw_only=True)
class Traces:
    """For each finding and model, the training texts that contain its words, by label."""

    def build_table(self, result: Result) -> pd.DataFrame:
        rows = [
            [
                *(" ".join(trace.words), trace.model, trace.texts, trace.total),
                *(label, count, trace.usual.get(label), " ".join(map(str, trace.rows))),
            ]
            for trace in result.traces
            for label, count in (trace.labels or {"": trace.texts}).items()
        ]
        columns = "words model texts of label labelled usual_share rows"
        return pd.DataFrame(rows, columns=columns.split())


def _get_model_names(result: Result, finding: Finding) -> list[str]:
    if finding.pair is None:
        return [result.models[0].name if len(result.models) == 1 else "", ""]
    return [result.models[index].name for index in result.pairs[finding.pair]]
