"""Writes a run's output directory: its run file, and its reporters' files."""

import json
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path

import tomli_w

from topiclens.common.digests import digest
from topiclens.common.output_directory import OutputFolder
from topiclens.components.resolution import ConfiguredComponent
from topiclens.config.run_config import CombinationConfig, RunConfig
from topiclens.config.run_record import RUN_FILE, check_recordable
from topiclens.interfaces.protocols import Previews, Reporter
from topiclens.output.run_directory import RunDirectory
from topiclens.stages.result.grid import Grid
from topiclens.stages.result.result import Result

_GRID_FILE = "grid.csv"


def _list_report_files(reporters: Sequence[ConfiguredComponent[Reporter]]) -> list[str]:
    return [name for reporter in reporters for name in reporter.instance.files]


def check_directories(config: RunConfig) -> None:
    """Raise if a file of `config` would replace one of the user's, or cannot be recorded."""
    for cell in config.list_combinations():
        directory = OutputFolder(cell.settings.out)
        directory.check(_list_report_files(config.reporters))
        if cell.settings.out:
            directory.check([RUN_FILE])
            check_recordable(cell)
    if config.is_grid and config.settings.out:
        OutputFolder(config.settings.out).check([_GRID_FILE])


def acquire_directory(config: RunConfig, directory: RunDirectory) -> None:
    if config.settings.out:
        directory.acquire_directory(_list_entries(config))


def show_preview(config: RunConfig, build_result: Callable[[], Result]) -> Result | None:
    """Return the result of `build_result` if a reporter of `config` previewed it, else None."""
    result = None
    for reporter in config.reporters if config.active_attributions else ():
        if previewer := reporter.as_protocol(Previews):
            result = result or build_result()
            with reporter.wrap_errors():
                previewer.preview(result)
    return result


def write_run(
    config: CombinationConfig, result: Result, run_directory: RunDirectory, previewed: Result | None
) -> None:
    """Write `result` for `config`. In a grid, that is in a subdirectory of `run_directory`."""
    out = config.settings.out
    is_subdirectory = out and out != run_directory.path
    with (
        RunDirectory(out, config.input_files)
        if is_subdirectory
        else nullcontext(run_directory) as directory
    ):
        if out:
            directory.acquire_directory(_list_entries(config), _digest_result(result))
            directory.write_text(RUN_FILE, tomli_w.dumps(result.run))
        _write_reports(result, config.reporters, directory, previewed)


def write_grid(config: RunConfig, grid: Grid, directory: RunDirectory) -> None:
    if config.is_grid and config.settings.out:
        directory.write_table(_GRID_FILE, grid.table)


def _write_reports(
    result: Result,
    reporters: Sequence[ConfiguredComponent[Reporter]],
    directory: RunDirectory,
    previewed: Result | None = None,
) -> None:
    if names := _list_report_files(reporters):
        directory.acquire_directory(names, _digest_result(result))
    # Files first, so that a closed pipe on the screen loses nothing.
    for reporter in sorted(reporters, key=lambda reporter: not reporter.instance.files):
        with reporter.wrap_errors():
            if previewed and (previewer := reporter.as_protocol(Previews)):
                previewer.conclude(result, directory, previewed)
            else:
                reporter.instance.report(result, directory)


def rewrite_reports(
    result: Result, reporters: Sequence[ConfiguredComponent[Reporter]], out: str | Path | None
) -> None:
    """Write the reports of `reporters` for a finished `result` to `out`, outside any run."""
    with RunDirectory(out) as directory:
        directory.check(_list_report_files(reporters))
        _write_reports(result, reporters, directory)


def _list_entries(config: RunConfig) -> list[str]:
    """Return the names that the run of `config` writes in its output directory."""
    if config.is_grid:
        subdirectories = [cell.settings.out for cell in config.list_combinations()]
        return [_GRID_FILE, *(directory.name for directory in subdirectories if directory)]
    return [RUN_FILE, *_list_report_files(config.reporters)]


def _digest_result(result: Result) -> str:
    """Return a digest that is equal for `result` and for its saved copy."""
    values = [model.values[:: 1 + len(model.values) // 100].tolist() for model in result.models]
    # Joined as in format 3 of result.json, whose directories record this digest.
    clauses = ([finding.sentence, finding.rest.removesuffix(".")] for finding in result.findings)
    sentences = [". ".join(filter(None, parts)) for parts in clauses]
    return digest(json.dumps([result.run, result.topics.names, values, sentences]))
