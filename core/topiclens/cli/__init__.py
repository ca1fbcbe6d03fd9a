"""The `topiclens` command. Slow libraries are imported only once a command needs them."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from topiclens.cli import runs
from topiclens.cli.arguments import StoreOnce
from topiclens.common.escaping import printable
from topiclens.common.log import get_logger
from topiclens.common.version import __version__
from topiclens.components.kinds import BUILTIN_PREFIX
from topiclens.components.registry import Registry
from topiclens.errors import TopiclensError, blame, format_error

ERROR_STATUS = 2


class _InfoExit(SystemExit):
    """The exit after --help or --version. Any other exit is an error, as 0 and 1 are verdicts."""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, StoreOnce)  # for every flag that names no action

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        if status:
            raise TopiclensError(message or f"{self.prog} failed.")
        raise _InfoExit(0)

    def error(self, message: str) -> NoReturn:
        raise TopiclensError(f"{message}. See `{self.prog} --help`.")


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal has every character
    get_logger()  # installs the stderr handler
    # These two flags work anywhere on the line, and a plugin file may add a command.
    global_parser = _Parser(prog="topiclens", add_help=False, allow_abbrev=False)
    global_parser.add_argument("--debug", action="store_true")
    global_parser.add_argument("--plugin", action="append", type=Path)
    flags = argparse.Namespace(debug=False)
    try:
        flags, command_argv = global_parser.parse_known_args(argv)
        registry = Registry(flags.plugin or ())
        arguments = _build_parser(registry, command_argv).parse_args(command_argv)
        arguments.plugin, arguments.registry = flags.plugin, registry
        return int(arguments.handle(arguments))
    except _InfoExit:
        raise
    except KeyboardInterrupt:
        print("topiclens: interrupted. What was computed is stored.", file=sys.stderr)
        return runs.INTERRUPTED_STATUS
    except BrokenPipeError:
        # The reader, such as `head`, closed the pipe. This silences Python's final flush.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return ERROR_STATUS
    except BaseException as error:
        if flags.debug:
            # Re-raising would exit with status 1, which means a failed gate.
            sys.excepthook(type(error), error, error.__traceback__)
        print(f"topiclens: error: {printable(format_error(error))}", file=sys.stderr)
        return ERROR_STATUS


def _build_parser(registry: Registry, argv: Sequence[str]) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="topiclens",
        description="Explain text classifiers in topics, and show how models differ.",
        epilog="Add --debug to any command to see a traceback with its error.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    runs.add_commands(commands)
    plugins = commands.add_parser("plugins", help="list, describe, check and start components")
    actions = plugins.add_subparsers(dest="action", metavar="ACTION", required=True)
    for entry in registry.list_entries("command"):
        # A command named `plugins-new` is run as `plugins new`.
        name, summary = entry.component.name, entry.component.summary.replace("%", "%%")
        path = name.split("-", 1) if name.startswith("plugins-") else [name]
        group = actions if len(path) > 1 else commands
        if path[-1] not in group.choices:
            command = group.add_parser(path[-1], help=summary, description=summary)
            if list(argv[: len(path)]) == path:
                _configure_command(registry, name, command)
    return parser


def _configure_command(registry: Registry, name: str, parser: argparse.ArgumentParser) -> None:
    """Load the plugin command `name`, and let it add its arguments to `parser`."""
    # A command's name cannot carry its provider, so a plugin must not shadow a built-in.
    spec = BUILTIN_PREFIX + name if registry.has_name("command", BUILTIN_PREFIX + name) else name

    def run_command(arguments: argparse.Namespace) -> int:
        with blame(f"The command {name!r}"):
            return int(command.run(arguments))

    with blame(f"The command {name!r}"):
        command = registry.get_entry("command", spec).load_class()()
        command.configure(parser)
    parser.set_defaults(handle=run_command)
