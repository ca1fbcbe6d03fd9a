"""The commands that make reports: `explain`, `compare`, `run` and `report`."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from topiclens.cli import arguments as flags
from topiclens.common.escaping import table_text
from topiclens.common.log import get_logger
from topiclens.components.kinds import KINDS, SELECTABLE_KINDS
from topiclens.errors import TopiclensError

if TYPE_CHECKING:
    from topiclens.components.resolution import ConfiguredComponent
    from topiclens.config.run_config import RunConfig

INTERRUPTED_STATUS = 130
_GATE_STATUS = {"fail": 1, "inconclusive": 3}  # worst first
_DEFAULT_OUTPUT_DIRECTORY = Path("topiclens-report")
_DEFAULT_REPORTERS = KINDS["reporter"].default_specs
_COMPARISON_SETTINGS = ("min_effect", "causal_check", "fail_above")


def add_commands(commands: Any) -> None:
    for name, summary in (
        ("explain", "show which topics a model relies on"),
        ("compare", "show what changed between models, for which texts, and why"),
        ("run", "execute a run file"),
    ):
        command = commands.add_parser(name, help=summary, description=summary)
        if name == "run":
            command.add_argument("file", metavar="RUN.toml", type=Path)
        else:
            flags.add_inputs(command)
        for kind in SELECTABLE_KINDS:
            # A run file lists its own grid, and `add_inputs` adds the flags of `INPUT_KINDS`.
            if kind.takes != "grid" or (name != "run" and kind.name not in flags.INPUT_KINDS):
                flags.add_kind_flag(command, kind.name)
        if name == "compare":
            help_text = "another training run of the model NAME, as a noise floor; repeatable"
            command.add_argument("--retrain", action="append", metavar="NAME=SPEC", help=help_text)
        if name != "run":
            help_text = "what the model NAME was trained on, to trace findings to; repeatable"
            command.add_argument(
                "--training-data", action="append", metavar="NAME=FILE", help=help_text
            )
        flags.add_settings(command, without=_COMPARISON_SETTINGS if name == "explain" else ())
        help_text = "check the run and estimate its cost"
        command.add_argument("--dry-run", action="store_true", help=help_text)
        command.set_defaults(handle=_execute_run)

    summary = "report a saved result again, with no model"
    command = commands.add_parser("report", help=summary, description=summary)
    command.add_argument("file", metavar="result.json", type=Path)
    flags.add_kind_flag(command, "reporter")
    flags.add_set(command)
    command.add_argument("--out", metavar="DIR", type=Path, help="default: the result's directory")
    command.set_defaults(handle=_report_saved_result)


def _build_config(arguments: argparse.Namespace) -> RunConfig:
    from topiclens import api

    options = flags.run_options(arguments)
    if arguments.command == "run":
        return api.start_run_file(arguments.file, **options)
    if (len(arguments.model) == 1) != (arguments.command == "explain"):
        raise TopiclensError("explain takes one --model, and compare takes two or more.")
    options = {"out": _DEFAULT_OUTPUT_DIRECTORY, "report": _DEFAULT_REPORTERS} | options
    return api.start_run(arguments.data, arguments.model, **options)


def _execute_run(arguments: argparse.Namespace) -> int:
    from topiclens.pipeline import execution

    config = _build_config(arguments)
    if arguments.dry_run:
        print(execution.execute_dry_run(config))
        return 0
    grid = execution.execute_run(config)
    results = list(grid.results.values())
    if config.is_grid:
        table = grid.table.drop(columns="missed_by")
        print(f"\nFindings that hold under all {len(results)} choices: {table.holds.sum()}.")
        print(table_text(table) if len(table) else "No choice gave a finding.")
    if config.is_grid or _writes_only_files(config.reporters):
        get_logger().info("The reports are in %s", config.settings.out)
    if any(result.counts.interrupted for result in results):
        return INTERRUPTED_STATUS
    verdicts = {result.gate.verdict for result in results if result.gate}
    return next((status for verdict, status in _GATE_STATUS.items() if verdict in verdicts), 0)


def _report_saved_result(arguments: argparse.Namespace) -> int:
    from topiclens.components.resolution import resolve_components
    from topiclens.config.validation import load_registry
    from topiclens.output.reporting import rewrite_reports
    from topiclens.output.result_file import load_result

    result, directory = load_result(arguments.file), arguments.out or arguments.file.parent
    overrides, registry = flags.parse_overrides(arguments), load_registry(arguments.plugin or ())
    specs = arguments.report or _DEFAULT_REPORTERS
    reporters = resolve_components("reporter", specs, overrides, registry)
    rewrite_reports(result, reporters, directory)
    if _writes_only_files(reporters):
        get_logger().info("The reports are in %s", directory)
    return 0


def _writes_only_files(reporters: Sequence[ConfiguredComponent[Any]]) -> bool:
    """Return whether none of `reporters` prints. One that does names the directory itself."""
    return all(reporter.instance.files for reporter in reporters)
