"""Checks for commands."""

import argparse

from topiclens.testing.subject import Subject, register_check, require


@register_check("command", "parser")
def check_parser(subject: Subject) -> None:
    """Check `subject`: its help text can be formatted, and it does not define `--debug`."""
    parser = argparse.ArgumentParser()
    subject.component.configure(parser)
    require("--debug" not in parser.format_help(), "--debug belongs to every command already")
