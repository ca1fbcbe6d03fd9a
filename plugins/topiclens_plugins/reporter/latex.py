"""The `latex` reporter: writes a result as LaTeX fragments."""

import attrs

from topiclens import OutputFolder, Result, printable
from topiclens.toolkit import at_least
from topiclens_plugins.reporter.common import rankings
from topiclens_plugins.reporter.common.formatter import ReportFormatter
from topiclens_plugins.reporter.common.templating import render_template

_ESCAPE_TABLE = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    # Unbraced, these could be parsed as an argument of the preceding command, or form a ligature.
    | {character: f"{{{character}}}" for character in "[]*-"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "“": "``",
        "”": "''",
    }
)


@attrs.frozen(kw_only=True)
class Latex:
    """`table.tex` (the paper's Table 2), `findings.tex`, `methods.tex` and `references.bib`.

    The table needs booktabs. Names outside the Latin alphabet need XeLaTeX or LuaLaTeX, with a font
    that has them.
    """

    files = ("table.tex", "findings.tex", "methods.tex", "references.bib")

    top: int = attrs.field(
        default=3, validator=at_least(1), metadata={"help": "topics in each list"}
    )

    def report(self, result: Result, folder: OutputFolder) -> None:
        values = {
            "result": result,
            "formatter": ReportFormatter(result),
            "rankings": rankings,
            "row_count": self.top,
        }
        folder.write_text(
            "findings.tex", render_template("findings.tex.jinja", _escape_latex, **values)
        )
        if result.sections:
            for name in ("table.tex", "methods.tex"):
                folder.write_text(name, render_template(f"{name}.jinja", _escape_latex, **values))
            folder.write_text("references.bib", rankings.build_bibtex(result))


def _escape_latex(text: str) -> str:
    return printable(text).translate(_ESCAPE_TABLE)
