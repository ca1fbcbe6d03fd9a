"""The commands `plugins list`, `plugins describe` and `plugins check`."""

import argparse
import inspect
from typing import Any

import attrs

from topiclens import printable
from topiclens.toolkit import KINDS, add_set, list_option_rows, run_options


@attrs.frozen(kw_only=True)
class ListComponents:
    """Lists every component by kind, with its provider, and then any broken plugin."""

    def configure(self, parser: argparse.ArgumentParser) -> None:
        """Add nothing to `parser`."""

    def run(self, arguments: argparse.Namespace) -> int:
        registry = arguments.registry
        width = max(len(entry.component.name) for entry in registry.entries)
        for kind in KINDS:
            print(kind)
            for entry in registry.list_entries(kind):
                name, summary = entry.component.name, entry.component.summary
                print(printable(f"  {name:{width}}  {summary} [{_format_provider(entry)}]"))
        for problem in registry.problems:
            print(printable(problem))
        return 0


@attrs.frozen(kw_only=True)
class DescribeComponent:
    """Prints a component's docstring and options."""

    def configure(self, parser: argparse.ArgumentParser) -> None:
        _add_component_arguments(parser)

    def run(self, arguments: argparse.Namespace) -> int:
        entry = arguments.registry.get_entry(arguments.kind, arguments.name)
        cls = entry.load_class()
        print(f"{entry.kind} {entry.component.name} [{_format_provider(entry)}]\n")
        print(inspect.getdoc(cls) or entry.component.summary)
        for name, type_text, default, help_text in list_option_rows(cls):
            print(f"\n  {name}: {type_text} ({default})\n      {help_text}")
        return 0


@attrs.frozen(kw_only=True)
class CheckComponent:
    """Runs the conformance checks on a component, and exits with 1 if any fails."""

    def configure(self, parser: argparse.ArgumentParser) -> None:
        _add_component_arguments(parser)
        add_set(parser)

    def run(self, arguments: argparse.Namespace) -> int:
        from topiclens.testing import run_checks

        overrides, plugin_files = run_options(arguments).get("set"), arguments.plugin or ()
        outcomes = run_checks(arguments.kind, arguments.name, set=overrides, plugin=plugin_files)
        for name, failure in outcomes.items():
            print(printable(f"ok      {name}" if failure is None else f"FAILED  {name}: {failure}"))
        return int(any(failure is not None for failure in outcomes.values()))


def _add_component_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Add --plugin FILE.py for a component in a file of hooks."
    parser.add_argument("kind", metavar="KIND", choices=KINDS)
    parser.add_argument("name", metavar="NAME")


def _format_provider(entry: Any) -> str:
    return f"{entry.provider} {entry.version}".strip()
