"""Writes a result as one self-contained HTML page."""

import base64
import hashlib
from importlib import resources

import attrs
import tomli_w

from topiclens import OutputFolder, Result
from topiclens.toolkit import at_least
from topiclens_plugins.reporter.common.templating import render_template
from topiclens_plugins.reporter.html.page import MAX_FINDINGS, PageBuilder
from topiclens_plugins.reporter.html.privacy import redact_result

_SCRIPT_NAMES = "common", "text", "changes", "topics", "page"


@attrs.frozen(kw_only=True)
class Html:
    """`report.html`: one self-contained page that works offline."""

    files = ("report.html",)

    texts: bool = attrs.field(
        default=True,
        metadata={"help": "false omits the texts, their ids, and words in under 3 of them"},
    )
    examples: int = attrs.field(
        default=3,
        validator=at_least(0),
        metadata={"help": "the maximum number of texts for each topic"},
    )

    def report(self, result: Result, folder: OutputFolder) -> None:
        templates = resources.files("topiclens_plugins.reporter") / "templates"
        style = (templates / "report.css").read_text("utf-8")
        script = "\n".join((templates / f"{name}.js").read_text("utf-8") for name in _SCRIPT_NAMES)
        example_count = self.examples if self.texts else 0
        if not example_count:
            result = redact_result(result)
        page = PageBuilder(result, example_count)
        text = render_template(
            "report.html.jinja",
            result=result,
            formatter=page.formatter,
            data=page.build_payload(),
            find_view=page.find_view,
            max_findings=MAX_FINDINGS,
            includes_texts=bool(example_count),
            run_toml=tomli_w.dumps(result.run),
            style=style,
            script=script,
            # The Content-Security-Policy allows only the script with this hash.
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
        folder.write_text("report.html", text)
