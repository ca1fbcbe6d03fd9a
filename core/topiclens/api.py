"""The functions of the Python API."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import attrs

from topiclens.components.resolution import resolve_component, resolve_components
from topiclens.config.paths import find_named_files
from topiclens.config.run_config import RunConfig
from topiclens.config.run_file import build_config_from_file, read_run_file
from topiclens.config.validation import build_run_config, load_registry
from topiclens.errors import TopiclensError
from topiclens.interfaces.segmentation import is_unspaced
from topiclens.interfaces.values import Corpus
from topiclens.output import reporting
from topiclens.pipeline import execution
from topiclens.pipeline.estimate import Estimate
from topiclens.stages.dataset.corpus import read_corpus
from topiclens.stages.result.grid import Grid
from topiclens.stages.result.result import Result

Models = Sequence[Any] | Mapping[str, Any]
Names = str | Sequence[str] | Mapping[Any, Any]

_PATH_OR_SPEC = re.compile(r"^(\.{0,2}/|~|[\w-]+:\S)|\w\.[A-Za-z]\w{1,7}$")


def explain(
    data: Any,
    model: Any,
    *,
    text_column: str | None = None,
    pair_column: str | None = None,
    id_column: str | None = None,
    truth_column: str | None = None,
    truth_label: Names | None = None,
    group_column: str | None = None,
    cluster_column: str | None = None,
    label: Names | None = None,
    training_data: Any = None,
    attribution: Any = None,
    topics: Any = None,
    weighting: Any = None,
    metric: Any = None,
    detector: Any = None,
    truth_reader: Any = None,
    tracer: Any = None,
    report: Any = None,
    runner: Any = None,
    set: Mapping[str, Any] | None = None,
    limit: int | Literal["all"] | None = None,
    balance: bool | None = None,
    max_words: int | Literal["all"] | None = None,
    time_limit: float | str | None = None,
    allow_random: bool | None = None,
    seed: int | None = None,
    device: str | None = None,
    plugin: Sequence[str | Path] | None = None,
    cache: str | Path | None = None,
    refresh: bool | None = None,
    out: str | Path | None = None,
    **others: Any,
) -> Result:
    """Explain one `model` on `data` by topics. The keywords are those of `compare`."""
    return _execute_single_run(start_run(data, [model], **_collect_options(locals())))


def compare(
    data: Any,
    models: Models,
    *,
    text_column: str | None = None,
    pair_column: str | None = None,
    id_column: str | None = None,
    truth_column: str | None = None,
    truth_label: Names | None = None,
    group_column: str | None = None,
    cluster_column: str | None = None,
    label: Names | None = None,
    training_data: Any = None,
    fail_above: float | None = None,
    retrain: Any = None,
    min_effect: float | None = None,
    causal_check: int | None = None,
    attribution: Any = None,
    topics: Any = None,
    weighting: Any = None,
    metric: Any = None,
    detector: Any = None,
    truth_reader: Any = None,
    tracer: Any = None,
    report: Any = None,
    runner: Any = None,
    set: Mapping[str, Any] | None = None,
    limit: int | Literal["all"] | None = None,
    balance: bool | None = None,
    max_words: int | Literal["all"] | None = None,
    time_limit: float | str | None = None,
    allow_random: bool | None = None,
    seed: int | None = None,
    device: str | None = None,
    plugin: Sequence[str | Path] | None = None,
    cache: str | Path | None = None,
    refresh: bool | None = None,
    out: str | Path | None = None,
    **others: Any,
) -> Result:
    """Report what changed between two or more `models`, for which texts, and why.

    `data` is a path, a list of texts, a data frame or one text. `models` is a list, or a dict by
    name, of specs or live models. The keywords are the command line's flags, and None is a flag's
    default. `set` is a dict such as `{"topics.count": 10}`. `retrain` is a dict from a model's name
    to a list of its other checkpoints. Files are written only if `out` is given.
    """
    if not isinstance(models, list | tuple | Mapping) or len(models) < 2:
        raise TopiclensError("compare needs two models or more. For one, use explain.")
    return _execute_single_run(start_run(data, models, **_collect_options(locals())))


def _collect_options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keywords in `arguments`, with unknown ones, so that they get a suggestion."""
    excluded = "data", "model", "models", "others"
    return {name: x for name, x in arguments.items() if name not in excluded} | arguments["others"]  # type: ignore[no-any-return]


def grid(data: Any, models: Models, **options: Any) -> Grid:
    """Run `models` on `data` under each listed `attribution`, `topics` and `weighting`."""
    return execution.execute_run(start_run(data, models, **options))


def estimate(data: Any, models: Models, **options: Any) -> Estimate:
    """Check a run of `models` on `data` and estimate its cost, as `--dry-run` does."""
    return execution.execute_dry_run(start_run(data, models, **options))


def read_data(
    data: Any,
    text_column: str | None = None,
    columns: Sequence[str] = (),
    set: Mapping[str, Any] | None = None,
) -> Corpus:
    """Read `text_column` and `columns` of `data` as a run does. `set` has `corpus.OPTION` keys."""
    return read_corpus(resolve_component("corpus", data, set), text_column, columns)[0]


def run(path: str | Path, **overrides: Any) -> Result:
    """Execute the run file at `path`, with `overrides` replacing its settings."""
    return _execute_single_run(start_run_file(Path(path), **overrides))


def run_grid(path: str | Path, **overrides: Any) -> Grid:
    """Execute the run file at `path`, which lists a grid, with `overrides` for its settings."""
    return execution.execute_run(start_run_file(Path(path), **overrides))


def report(
    result: Result,
    *reporters: Any,
    out: str | Path | None = None,
    set: Mapping[str, Any] | None = None,
    plugin: Sequence[str | Path] = (),
) -> None:
    """Write the reports of `reporters` for `result` to `out`, with no model."""
    components = resolve_components("reporter", reporters, set, load_registry(plugin))
    reporting.rewrite_reports(result, components, out)


def start_run(data: Any, models: Models, **options: Any) -> RunConfig:
    """Return the run of `models` on `data`, with the input files that it must preserve."""
    data, files = [data] if _is_one_text(data) else data, set()
    if options.get("out"):
        is_texts = isinstance(data, list | tuple) or (isinstance(data, dict) and "use" not in data)
        files = set(find_named_files([None if is_texts else data, models, options], Path()))
    return attrs.evolve(build_run_config(data, models, **options), input_files=files)


def _is_one_text(data: Any) -> bool:
    """Return whether `data` is several words and names no file. A mistyped path stays an error."""
    if not isinstance(data, str) or os.path.exists(data) or _PATH_OR_SPEC.search(data):
        return False
    return (len(data.split()) > 1 or is_unspaced(data)) and not os.path.isdir(os.path.dirname(data))


def start_run_file(path: Path, **overrides: Any) -> RunConfig:
    """Return the run in the file at `path`, with the input files that it must preserve."""
    table = read_run_file(path)
    files = {*find_named_files([path, overrides], Path()), *find_named_files(table, path.parent)}
    return attrs.evolve(build_config_from_file(path, table, **overrides), input_files=files)


def _execute_single_run(config: RunConfig) -> Result:
    if config.is_grid:
        raise TopiclensError(
            "This run lists several attributions, topic sources or weightings. Use "
            "topiclens.grid or topiclens.run_grid."
        )
    (result,) = execution.execute_run(config).results.values()
    return result
