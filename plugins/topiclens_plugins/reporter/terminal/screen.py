"""Prints lines and tables to a terminal, and measures their height."""

import os
from collections.abc import Iterable

import attrs
from rich.cells import cell_len, set_cell_size
from rich.console import Console

from topiclens import printable
from topiclens_plugins.reporter.common.topic_table import TopicTable

_NON_TERMINAL_WIDTH = 150
_MAX_CELL_WIDTH = 32


@attrs.frozen
class Line:
    text: str = ""
    style: str = ""


def build_lines(texts: Iterable[str], style: str = "") -> list[Line]:
    """Return a line in `style` for each non-empty string of `texts`."""
    return [Line(text, style) for text in texts if text]


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Discard output once a reader such as `head` closes the pipe, so the run continues."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


class Screen:
    def __init__(self) -> None:
        self._console = _Console(markup=False, emoji=False, highlight=False)
        if not self._console.is_terminal:
            self._console.width = max(self._console.width, _NON_TERMINAL_WIDTH)

    def measure_height(self, block: Iterable[Line]) -> int:
        """Return the number of terminal rows that `block` occupies after wrapping."""
        widths = (cell_len(printable(line.text)) for line in block)
        return sum(1 + max(0, width - 1) // self._console.width for width in widths)

    def print_lines(self, block: Iterable[Line]) -> None:
        for line in block:
            self._console.print(printable(line.text), style=line.style, soft_wrap=True)
        self._console.file.flush()

    def format_table(self, table: TopicTable) -> list[Line]:
        """Return a line for each row of `table`, truncated to the terminal's width."""
        rows = [list(map(printable, row)) for row in (table.header, *table.rows)]
        widths = [
            min(_MAX_CELL_WIDTH, max(map(cell_len, column))) for column in zip(*rows, strict=True)
        ]
        formatted_rows = []
        for name, topic, *statistics, words in rows:
            cells = [_fit_to_width(name, widths[0]), _fit_to_width(topic, widths[1])]
            for statistic, width in zip(statistics, widths[2:-1], strict=True):
                cells.append(
                    " " * (width - cell_len(statistic)) + _fit_to_width(statistic, width).rstrip()
                )
            formatted_rows.append(
                _fit_to_width("  ".join([*cells, words]), self._console.width).rstrip()
            )
        return [Line(formatted_rows[0], "underline"), *map(Line, formatted_rows[1:])]


def _fit_to_width(text: str, width: int) -> str:
    if cell_len(text) > width:
        return set_cell_size(text, width - 1) + "…"
    return set_cell_size(text, width)
