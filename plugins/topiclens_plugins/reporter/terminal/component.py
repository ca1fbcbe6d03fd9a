"""Prints the verdict, findings and top topics within a line limit."""

import math
from collections.abc import Iterable, Sequence

import attrs

from topiclens import Finding, OutputFolder, Result, View
from topiclens.toolkit import at_least, counted
from topiclens_plugins.reporter.common.formatter import ReportFormatter
from topiclens_plugins.reporter.common.ordering import NumberedFinding
from topiclens_plugins.reporter.common.topic_table import build_topic_table
from topiclens_plugins.reporter.terminal.screen import Line, Screen, build_lines

_MAX_LINES, _LINES_PER_EXTRA_PAIR = 60, 25
_MAX_FINDING_LINES, _MAX_NEW_FINDING_LINES, _MAX_NOTE_LINES = 20, 6, 8
_PRINT_ALL_FLAG = "--set terminal.all=true"
_VERDICT_COLOURS = {"pass": "green", "fail": "red", "inconclusive": "yellow"}


@attrs.frozen(kw_only=True)
class Terminal:
    """Prints the verdict and findings as soon as they are computed, then the top topics.

    For two models the output is at most 60 lines. The last line repeats the verdict.
    """

    files = ()

    top: int = attrs.field(
        default=3, validator=at_least(1), metadata={"help": "topics in each list"}
    )
    findings: int | None = attrs.field(
        default=None,
        validator=at_least(1),
        metadata={"help": "the maximum number of findings for a pair; by default all that fit"},
    )
    examples: int = attrs.field(
        default=1, validator=at_least(0), metadata={"help": "texts to quote under each finding"}
    )
    all: bool = attrs.field(
        default=False, metadata={"help": "print every finding, label, group and note"}
    )

    def preview(self, result: Result) -> None:
        screen = Screen()
        screen.print_lines(self._format_preview(screen, ReportFormatter(result)))

    def report(self, result: Result, folder: OutputFolder) -> None:
        screen, formatter = Screen(), ReportFormatter(result)
        self._print_report(
            screen, formatter, folder, self._format_summary(screen, formatter), printed_height=0
        )

    def conclude(self, result: Result, folder: OutputFolder, previewed: Result) -> None:
        screen, formatter = Screen(), ReportFormatter(result)
        preview_formatter = ReportFormatter(previewed)
        previewed_warnings = set(preview_formatter.iter_warnings())
        block = self._format_new_findings(screen, formatter, previewed.findings)
        block += build_lines(
            (warning for warning in formatter.iter_warnings() if warning not in previewed_warnings),
            "bold",
        )
        self._print_report(
            screen,
            formatter,
            folder,
            block,
            screen.measure_height(self._format_preview(screen, preview_formatter)),
        )

    def _format_preview(self, screen: Screen, formatter: ReportFormatter) -> list[Line]:
        progress_line = Line(
            "Now explaining a sample by topics. Ctrl-C reports on what is done.", "dim"
        )
        has_verdict = formatter.format_comparison(formatter.findings_by_pair[0])
        return (
            [*self._format_summary(screen, formatter), Line(), progress_line]
            if has_verdict
            else [progress_line]
        )

    def _format_summary(self, screen: Screen, formatter: ReportFormatter) -> list[Line]:
        block = [Line(formatter.format_verdict(), _get_verdict_style(formatter.result))]
        for pair_findings in formatter.findings_by_pair:
            if pair_findings is not formatter.findings_by_pair[0]:
                block += [Line(), Line(formatter.format_comparison(pair_findings), "bold")]
            block += build_lines([formatter.summarize_pair(pair_findings)])
            block += self._format_findings(
                screen, formatter, pair_findings.findings, _MAX_FINDING_LINES
            )
        warnings = build_lines(formatter.iter_warnings(), "bold")
        return [*block, Line(), *warnings] if warnings else block

    def _format_new_findings(
        self, screen: Screen, formatter: ReportFormatter, previewed_findings: Sequence[Finding]
    ) -> list[Line]:
        new_findings = [
            numbered
            for numbered in formatter.findings
            if numbered.finding not in previewed_findings
        ]
        return self._format_findings(
            screen,
            formatter,
            new_findings,
            _MAX_NEW_FINDING_LINES * len(formatter.findings_by_pair),
        )

    def _format_findings(
        self,
        screen: Screen,
        formatter: ReportFormatter,
        findings: list[NumberedFinding],
        max_lines: float,
    ) -> list[Line]:
        def format_finding(numbered: NumberedFinding) -> list[Line]:
            detail_lines = (
                formatter.format_evidence(numbered),
                *formatter.format_examples(numbered, self.examples),
                *formatter.format_traces(numbered),
            )
            headline = Line(f"{numbered.number}. {formatter.format_headline(numbered)}")
            return [Line(), headline, *build_lines(f"   {line}" for line in detail_lines if line)]

        blocks = map(format_finding, findings[: self.findings])
        fitting_blocks = _take_fitting_blocks(
            screen, blocks, math.inf if self.all or self.findings else max_lines, min_blocks=1
        )
        omitted_count = len(findings) - len(fitting_blocks)
        omitted = counted(omitted_count, "more finding")
        omission_notice = [Line(f"Not shown: {omitted}. {_PRINT_ALL_FLAG} prints all.", "dim")]
        return _flatten_blocks(fitting_blocks) + (omission_notice if omitted_count else [])

    def _print_report(
        self,
        screen: Screen,
        formatter: ReportFormatter,
        output_directory: OutputFolder,
        block: list[Line],
        printed_height: int,
    ) -> None:
        """Print `block`, the topic tables and the footer.

        The tables get the lines that remain after the others and the preview's `printed_height`.
        """
        footer = [Line(), *self._format_notes(screen, formatter)]
        footer += (
            [Line(f"The reports are in {output_directory.path}", "dim")]
            if output_directory.has_path
            else []
        )
        footer.append(Line(formatter.format_closing_line(), _get_verdict_style(formatter.result)))
        total_lines = (
            math.inf
            if self.all
            else _MAX_LINES + _LINES_PER_EXTRA_PAIR * (len(formatter.findings_by_pair) - 1)
        )
        topic_lines = total_lines - printed_height - screen.measure_height(block + footer)
        screen.print_lines(block + self._format_topics(screen, formatter, topic_lines) + footer)

    def _format_notes(self, screen: Screen, formatter: ReportFormatter) -> list[Line]:
        notes = formatter.result.notes
        max_lines = math.inf if self.all else _MAX_NOTE_LINES
        note_lines = _flatten_blocks(
            _take_fitting_blocks(screen, ([line] for line in build_lines(notes, "dim")), max_lines)
        )
        omitted_count = len(notes) - len(note_lines)
        return note_lines + build_lines(
            [f"Not shown: {counted(omitted_count, 'more note')}."] if omitted_count else [], "dim"
        )

    def _format_topics(
        self, screen: Screen, formatter: ReportFormatter, max_lines: float
    ) -> list[Line]:
        def format_omission_notice(count: int) -> list[Line]:
            omitted = counted(count, "more table")
            message = f"Not shown: {omitted} of topics. {_PRINT_ALL_FLAG} prints all."
            return [Line(message, "dim")] if count else []

        max_lines -= screen.measure_height(format_omission_notice(len(formatter.views)))
        fitting_blocks: list[list[Line]] = []
        for topic_count in range(self.top, 0, -1):
            blocks = (
                self._format_view(screen, formatter, view, topic_count) for view in formatter.views
            )
            if fitting_blocks := _take_fitting_blocks(screen, blocks, max_lines):
                break
        return _flatten_blocks(fitting_blocks) + format_omission_notice(
            len(formatter.views) - len(fitting_blocks)
        )

    def _format_view(
        self, screen: Screen, formatter: ReportFormatter, view: View, topic_count: int
    ) -> list[Line]:
        result = formatter.result
        if len(result.rows) == 1:
            explanations = (
                result.local(int(result.rows[0]), model, view.label) for model in view.models
            )
            return [Line(), *build_lines("\n".join(map(str, explanations)).splitlines())]
        table, is_first = (
            build_topic_table(formatter, view, topic_count),
            view is formatter.views[0],
        )
        title = f"{formatter.format_heading(view)}: topics in {counted(len(view.of.texts), 'text')}"
        return [
            Line(),
            Line(title, "bold"),
            *screen.format_table(table),
            *build_lines([table.legend] if is_first else [], "dim"),
            *build_lines(formatter.describe_view(view)),
        ]


def _get_verdict_style(result: Result) -> str:
    return f"bold {_VERDICT_COLOURS[result.gate.verdict]}" if result.gate else "bold"


def _take_fitting_blocks(
    screen: Screen, blocks: Iterable[list[Line]], max_lines: float, min_blocks: int = 0
) -> list[list[Line]]:
    """Return the leading `blocks` that fit in `max_lines`, and at least `min_blocks` of them."""
    fitting_blocks: list[list[Line]] = []
    for block in blocks:
        max_lines -= screen.measure_height(block)
        if max_lines < 0 and len(fitting_blocks) >= min_blocks:
            break
        fitting_blocks.append(block)
    return fitting_blocks


def _flatten_blocks(blocks: Iterable[list[Line]]) -> list[Line]:
    return [line for block in blocks for line in block]
