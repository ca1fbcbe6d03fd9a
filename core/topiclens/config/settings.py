"""The settings of a run that belong to no component."""
# ruff: noqa: RUF009 - `_define_field` returns an attrs field, not a shared default

import re
from pathlib import Path
from typing import Any, Literal

import attrs
from attrs.validators import gt, lt, optional

from topiclens.components.options import at_least

_SECONDS_BY_UNIT = {"": 1, "s": 1, "m": 60, "h": 3600}


def _define_field(default: Any, help_text: str, validator: Any = None) -> Any:
    return attrs.field(default=default, validator=validator, metadata={"help": help_text})


@attrs.frozen(kw_only=True)
class Settings:
    """Each setting is a command-line flag, a keyword in Python and a key in a run file."""

    text_column: str | None = _define_field(None, "the column of texts, when it is not obvious")
    pair_column: str | None = _define_field(None, "the second text of a pair, such as a hypothesis")
    id_column: str | None = _define_field(None, "a column that names each text in the output")
    truth_column: str | None = _define_field(None, "a column of true labels or numbers")
    truth_label: tuple[str, ...] = _define_field(
        (), "VALUE=LABEL, where that column has other names; repeatable"
    )
    group_column: str | None = _define_field(
        None, "a column that splits the texts, for results by group"
    )
    cluster_column: str | None = _define_field(
        None, "a column that identifies related texts, resampled as one"
    )
    label: tuple[str, ...] = _define_field(
        (), "a label to explain, or NAME=A+B to map and merge labels; repeatable"
    )
    limit: int | Literal["all"] = _define_field(
        1000, "how many texts to attribute, or 'all'; 20 times as many are scored", at_least(1)
    )
    balance: bool = _define_field(
        False, "draw each label equally often: the true one, else the first model's"
    )
    max_words: int | Literal["all"] = _define_field(
        512, "truncate longer texts to this many words, or 'all'", at_least(1)
    )
    time_limit: float | str | None = _define_field(
        None, "the time limit for each of topics, scoring and attribution: 90, 10m or 2h"
    )
    min_effect: float = _define_field(
        0.002, "the smallest fraction of all attribution that the detector weight reports", gt(0)
    )
    causal_check: int = _define_field(
        0, "check this many of the top findings by deleting their words", at_least(0)
    )
    fail_above: float | None = _define_field(
        None,
        "the accuracy that may be lost, or with no truth the fraction of predictions that may "
        "change: exit 1 if it is surely exceeded, and 3 if it may be",
        optional(gt(0)),
    )
    allow_random: bool = _define_field(False, "accept a model whose scores vary from call to call")
    seed: int = _define_field(
        0, "the seed of the sample, the topics and the attribution", [at_least(0), lt(2**31)]
    )
    device: str = _define_field("auto", "cpu, cuda, cuda:N or mps; auto takes the first GPU")
    plugin: tuple[Path, ...] = _define_field(
        (), "a Python file of plugin hooks to load; repeatable"
    )
    cache: Path | None = _define_field(
        None, "the store's directory; else $TOPICLENS_CACHE, else the user's cache"
    )
    refresh: bool = _define_field(False, "compute everything again, replacing what is stored")
    out: Path | None = _define_field(None, "the directory for the reports")

    def __attrs_post_init__(self) -> None:
        if self.time_limit_seconds <= 0:
            raise ValueError(f"time_limit must be like 90, 10m or 2h, not {self.time_limit!r}")

    @property
    def columns(self) -> list[str]:
        """The columns to read in addition to the text columns."""
        names = self.id_column, self.truth_column, self.group_column, self.cluster_column
        return list(dict.fromkeys(filter(None, names)))

    @property
    def time_limit_seconds(self) -> float:
        """`time_limit` in seconds: infinity if it is not set, and 0 if it is malformed."""
        if self.time_limit is None:
            return float("inf")
        match = re.fullmatch(r"(\d+\.?\d*(?:e-\d+)?) *([smh]?)", str(self.time_limit))
        return float(match[1]) * _SECONDS_BY_UNIT[match[2]] if match else 0
