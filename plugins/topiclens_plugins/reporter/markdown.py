"""The `markdown` reporter: writes a result as a pull request comment."""

import html
import re
from collections.abc import Iterator

import attrs

from topiclens import OutputFolder, Result, printable
from topiclens.toolkit import at_least
from topiclens_plugins.reporter.common import rankings
from topiclens_plugins.reporter.common.formatter import ReportFormatter
from topiclens_plugins.reporter.common.templating import render_template
from topiclens_plugins.reporter.common.topic_table import build_topic_table

_MARKUP_PATTERN = re.compile(r"[\\`*_\[\]|$~#]|^[-+=]|(?<=^\d)[.)](?= )")
# GitHub links mentions, issues, addresses and emoji names even when they are escaped.
_AUTOLINK_PATTERN = re.compile(r"@|#|:(?=[/\w])|www(?=\.)", re.IGNORECASE)
_MAX_REPORT_LENGTH = 19_000  # for readability; GitHub's limit for a comment is 65,536
_MAX_VALUE_LENGTH = 500
_MAX_VIEWS, _MAX_NOTES = 3, 20


@attrs.frozen(kw_only=True)
class Markdown:
    """`report.md`: a comment for a pull request, of under 20,000 characters."""

    files = ("report.md",)

    top: int = attrs.field(
        default=3, validator=at_least(1), metadata={"help": "topics in each list"}
    )
    findings: int = attrs.field(
        default=10,
        validator=at_least(1),
        metadata={"help": "the maximum number of findings for each pair"},
    )
    examples: int = attrs.field(
        default=1, validator=at_least(0), metadata={"help": "texts to quote under each finding"}
    )
    methods: bool = attrs.field(
        default=False, metadata={"help": "add a methods paragraph for a paper, and its BibTeX"}
    )

    def report(self, result: Result, folder: OutputFolder) -> None:
        formatter = ReportFormatter(result)
        values = {"result": result, "formatter": formatter, "rankings": rankings, "options": self}
        for limits in self._iter_limits(len(formatter.findings_by_pair)):
            text = render_template(
                "report.md.jinja",
                _escape_markdown,
                build_topic_table=build_topic_table,
                **values,
                **limits,
            )
            if len(text) < _MAX_REPORT_LENGTH:
                break
        folder.write_text("report.md", text)

    def _iter_limits(self, pair_count: int) -> Iterator[dict[str, int]]:
        """Yield decreasing limits on views, then notes, findings and the `pair_count` pairs.

        The first finding of the first pair is always retained.
        """
        limits = {
            "max_views": _MAX_VIEWS,
            "max_notes": _MAX_NOTES,
            "max_findings": self.findings,
            "max_pairs": pair_count,
        }
        yield limits
        for name, minimum in (
            ("max_views", 0),
            ("max_notes", 2),
            ("max_findings", 1),
            ("max_pairs", 1),
        ):
            while limits[name] > minimum:
                limits = limits | {name: max(minimum, limits[name] // 2)}
                yield limits


def _escape_markdown(text: str) -> str:
    text = text if len(text) <= _MAX_VALUE_LENGTH else text[: _MAX_VALUE_LENGTH - 1] + "…"
    unlinked = _AUTOLINK_PATTERN.sub("\\g<0>\u2060", printable(text))
    return html.escape(_MARKUP_PATTERN.sub(r"\\\g<0>", unlinked), quote=False)
