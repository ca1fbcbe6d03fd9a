"""The flags of a run, shared by the commands that start one."""

import argparse
import typing
from typing import Any

import attrs

from topiclens.components.kinds import KINDS, SELECTABLE_KINDS
from topiclens.components.options import CommandLineValue, get_option_types
from topiclens.config.settings import Settings
from topiclens.errors import TopiclensError

INPUT_KINDS = ("topics", "weighting")
_METAVARS = {
    "limit": "N|all",
    "max_words": "N|all",
    "truth_label": "VALUE=LABEL",
    "min_effect": "SHARE",
    "causal_check": "N",
    "fail_above": "SHARE",
    "cache": "DIR",
    "out": "DIR",
    "plugin": "FILE.py",
}


def add_inputs(parser: argparse.ArgumentParser) -> None:
    """Add DATA, `--model`, `--topics` and `--weighting` to `parser`."""
    parser.add_argument("data", metavar="DATA", help="a table, text file or directory; - is stdin")
    help_text = "a hub id, a model directory or file.py:function"
    parser.add_argument(
        "--model", action="append", required=True, metavar="[NAME=]SPEC", help=help_text
    )
    for kind in INPUT_KINDS:
        add_kind_flag(parser, kind)


def add_kind_flag(parser: argparse.ArgumentParser, kind_name: str) -> None:
    """Add to `parser` the flag that selects a component of the kind `kind_name`."""
    kind = KINDS[kind_name]
    flag = "--" + kind.key.replace("_", "-")
    default_help = f"default: {', '.join(kind.defaults)}"
    if kind.takes == "several":
        help_text = f"repeatable, and replaces the {default_help}"
        parser.add_argument(flag, action="append", metavar="NAME", help=help_text)
    else:
        parser.add_argument(flag, action=StoreOnce, metavar="SPEC", help=default_help)


class StoreOnce(argparse.Action):
    """Rejects a repeated flag, whose second value would otherwise silently replace the first."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        # Tracked separately from the value, which may equal the default.
        parsed_flags = vars(namespace).setdefault("_parsed_flags", set())
        if self.dest in parsed_flags:
            parser.error(f"{option_string} can be given only once")
        parsed_flags.add(self.dest)
        setattr(namespace, self.dest, values)


def add_set(parser: argparse.ArgumentParser) -> None:
    """Add `--set` to `parser`."""
    help_text = "set a component's option, by its kind or its name; repeatable"
    parser.add_argument(
        "--set", action="append", default=[], metavar="KIND.OPTION=VALUE", help=help_text
    )


def add_settings(
    parser: argparse.ArgumentParser, without: tuple[str, ...] = (), **shown_defaults: object
) -> None:
    """Add `--set`, and a flag for each run setting that is not in `without`, to `parser`."""
    add_set(parser)
    hints = get_option_types(Settings)
    for field in attrs.fields(Settings):
        if field.name in without:
            continue
        flag, help_text = "--" + field.name.replace("_", "-"), field.metadata["help"]
        default = shown_defaults.get(field.name, field.default)
        if hints[field.name] is bool:
            parser.add_argument(flag, action="store_true", default=None, help=help_text)
            continue
        parser.add_argument(
            flag,
            type=CommandLineValue,
            action="append" if typing.get_origin(hints[field.name]) is tuple else StoreOnce,
            metavar=_METAVARS.get(field.name, field.name.rpartition("_")[2].upper()),
            help=help_text if default in (None, ()) else f"{help_text} (default: {default})",
        )


def run_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the flags that are set in `arguments`, as keywords for the Python API."""
    kind_keys = [kind.key for kind in SELECTABLE_KINDS]
    names = [*attrs.fields_dict(Settings), *kind_keys, "retrain", "training_data"]
    options = {name: getattr(arguments, name, None) for name in names}
    options["set"] = parse_overrides(arguments) or None
    return {name: value for name, value in options.items() if value is not None}


def parse_overrides(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the `--set` values in `arguments`, by `TARGET.OPTION`."""
    overrides: dict[str, Any] = {}
    for setting in arguments.set:
        key, separator, value = setting.partition("=")
        if not separator:
            raise TopiclensError(f"--set takes KIND.OPTION=VALUE, not {setting!r}.")
        if overrides.setdefault(key.strip(), CommandLineValue(value)) != value:
            raise TopiclensError(f"--set {key.strip()} can be given only once.")
    return overrides
