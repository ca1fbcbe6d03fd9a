"""The results of several combinations of components, and the findings that they share."""

from collections.abc import Mapping
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import attrs
import pandas as pd

from topiclens.stages.result.result import Result

_KEY = ["model_a", "model_b", "label", "group", "leans"]
_COLUMNS = [*_KEY[:4], "topics", "topic", "leans", "words", "found", "of", "holds", "missed_by"]


class Combination(NamedTuple):
    attribution: str
    topics: str
    weighting: str


@attrs.frozen(eq=False)
class Grid:
    """`results` maps the names of an attribution, topics and weighting to their result."""

    results: Mapping[Combination, Result]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each finding of any combination, and whether all combinations reproduce it."""
        return _build_table(self.results)


def _build_table(results: Mapping[Combination, Result]) -> pd.DataFrame:
    """Match findings in `results` by `_KEY` and topic name or, across sources, a top word."""
    findings: dict[Combination, dict[tuple[str, ...], dict[str, list[str]]]] = {}
    for combination, result in results.items():
        by_key = findings.setdefault(combination, {})
        for record in result.table("findings").to_dict("records"):
            key = tuple(record[name] for name in _KEY)
            by_key.setdefault(key, {})[record["topic"]] = record["words"].split()
    rows: dict[object, dict[str, Any]] = {}
    for combination, by_key in findings.items():
        for key, topic, words in [(k, *item) for k in by_key for item in by_key[k].items()]:
            missed_by = []
            for candidate in findings:
                matches = findings[candidate].get(key, {})
                is_disjoint = set(words).isdisjoint(chain(*matches.values()))
                if topic not in matches and (candidate.topics == combination.topics or is_disjoint):
                    missed_by.append("+".join(candidate))
            row: dict[str, Any] = dict(zip(_KEY, key, strict=True))
            row |= {"topics": combination.topics, "topic": topic, "words": " ".join(words)}
            row |= {"found": len(results) - len(missed_by), "of": len(results)}
            row |= {"holds": not missed_by, "missed_by": " ".join(missed_by)}
            rows.setdefault((key, combination.topics, topic), row)
    table = pd.DataFrame(list(rows.values()), columns=_COLUMNS)
    return table.sort_values("found", ascending=False, kind="stable", ignore_index=True)
