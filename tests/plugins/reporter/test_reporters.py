import csv
import json
import os
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from matplotlib import font_manager

import topiclens
from helpers import (
    INJECTION_TEXTS,
    LEXICON,
    TEXTS,
    BagOfWordsModel,
    compare,
    generate_texts,
    make_linear_model,
    write_file,
)
from topiclens import TopiclensError
from topiclens_plugins.common.fonts import _register_new_fonts, select_font_families
from topiclens_plugins.reporter.common.formatter import ReportFormatter
from topiclens_plugins.reporter.figures import drawing


@pytest.fixture
def injection_result():
    """A result with a finding, in which every name is an injection string."""
    old = BagOfWordsModel(BagOfWordsModel.from_seed(0).weights | {"@name": 9.0})
    return compare(
        {INJECTION_TEXTS[5]: old.scale_weights(LEXICON["t1"], 3), INJECTION_TEXTS[1]: old},
        [*generate_texts(100), "soup <script>alert(1)</script> <img src=x> @name \x1b]0;title\x07"],
        topics=dict(zip(INJECTION_TEXTS, LEXICON.values(), strict=False)),
        attribution="occlusion",
        set={"model.labels": INJECTION_TEXTS[2:4]},
    )


def render_report(result, reporter, file_name):
    topiclens.report(result, reporter, out="out")
    return Path("out", file_name).read_text(encoding="utf-8")


def test_terminal_escapes_user_text(injection_result, capsys):
    topiclens.report(injection_result, "terminal")
    output = capsys.readouterr().out
    assert "[red]x[/red]" in output
    assert "\\x1b[2Jx" in output
    assert "\x1b" not in output


def test_csv_escapes_formulas(injection_result):
    topiclens.report(injection_result, "csv", out="out")
    cells = set()
    for path in Path("out").glob("*.csv"):
        with path.open(encoding="utf-8", newline="") as file:
            cells.update(*csv.reader(file))
    assert {"'=1+1", "'@name"} < cells
    assert not [cell for cell in cells if cell.startswith(("=", "@")) and len(cell) > 1]


def test_markdown_escapes_user_text(injection_result):
    source = render_report(
        injection_result, {"use": "markdown", "top": 4, "methods": True}, "report.md"
    )
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(source)
    inline_tokens = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline_tokens} == {
        "text",
        "softbreak",
        "strong_open",
        "strong_close",
    }
    rendered_texts = {
        child.content.replace("\u2060", "").removesuffix(" ~").removesuffix(" *")
        for child in inline_tokens
    }
    assert set(map(topiclens.printable, INJECTION_TEXTS)) < rendered_texts
    assert "@name" not in source
    assert "havaldar2023topex" in tokens[-2].content


def test_latex_escapes_user_text(injection_result):
    table = render_report(injection_result, {"use": "latex", "top": 4}, "table.tex")
    assert r"\%\_\& \$x\textasciicircum{}\$ \textbar{} \textbackslash{}input\{x\}" in table
    rows = [line.replace(r"\&", "") for line in table.splitlines() if "$0." in line]
    assert {row.count("&") for row in rows} == {5}


@pytest.mark.skipif(not (shutil.which("pdflatex") or os.environ.get("CI")), reason="no pdflatex")
def test_the_latex_compiles(injection_result):
    topiclens.report(injection_result, "latex", out=".")
    body = r"\input{findings}\input{methods}\input{table}"
    body += r"\bibliographystyle{plain}\bibliography{references}"
    write_file(
        "paper.tex",
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}",
    )
    for command in (["pdflatex", "-halt-on-error"], ["bibtex"]):
        subprocess.run(
            [*command, "paper"], check=True, capture_output=True, stdin=subprocess.DEVNULL
        )
    assert "Havaldar" in Path("paper.bbl").read_text()
    assert Path("paper.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.filterwarnings("error:Glyph")
def test_figures_use_a_font_that_has_the_script():
    if select_font_families(["配送"]) == select_font_families([]) and not os.environ.get("CI"):
        pytest.skip("no font with Chinese characters is installed")
    texts = [*generate_texts(100), "配送 שלום"]
    topics = LEXICON | {"配送": ["配送"], "שלום": ["שלום"]}
    model = BagOfWordsModel(BagOfWordsModel.from_seed(0).weights | {"配送": 90.0, "שלום": 80.0})
    result = topiclens.explain(texts, model, topics=topics, attribution="occlusion")
    result.plot().savefig("plot.png")
    topiclens.report(result, {"use": "figures", "formats": ["png"]}, out="out")
    assert {"配送", "שלום"} < {tick.get_text() for tick in result.plot().axes[0].get_yticklabels()}


def test_a_font_installed_after_matplotlib_cached_its_font_list_is_used(monkeypatch):
    expected = select_font_families(["配送"])
    if expected == select_font_families([]) and not os.environ.get("CI"):
        pytest.skip("no font with Chinese characters is installed")
    cached_fonts = [font for font in font_manager.fontManager.ttflist if "mpl-data" in font.fname]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", cached_fonts)
    _register_new_fonts.cache_clear()
    assert select_font_families(["配送"]) == expected != select_font_families([])


def test_no_fallback_font_for_glyphs_missing_only_from_default_italic_faces():
    assert select_font_families(["😀 سلام"]) == select_font_families([])


def test_figures_escape_user_text(injection_result):
    svg = render_report(injection_result, "figures", "differences.svg")
    assert not [node for node in ElementTree.fromstring(svg).iter() if "script" in node.tag]
    assert "$x^$" in svg  # as mathtext, it would fail to parse
    assert Path("out/clouds.pdf").read_bytes().startswith(b"%PDF")
    assert Path("out/clouds.png").read_bytes().startswith(b"\x89PNG")


def test_the_difference_plot_draws_the_intervals(injection_result):
    formatter = ReportFormatter(injection_result)
    with drawing.use_style(injection_result, None):
        (axes,) = drawing.draw_bar_chart(formatter, formatter.views, 20).axes
    bounds = np.array(axes.collections[0].get_segments())[..., 0]
    differences, topics = injection_result.differences, formatter.views[0].ranking()
    np.testing.assert_allclose(
        bounds.T, [differences.low[0, 1, topics], differences.high[0, 1, topics]]
    )


def test_the_report_command_needs_no_model(injection_result, cli):
    topiclens.report(injection_result, "json", out="out")
    assert (
        cli("report", "out/result.json", "--report", "markdown", "--set", "markdown.top=1")[0] == 0
    )
    assert "changes the prediction of" in Path("out/report.md").read_text(encoding="utf-8")


SIGNED_REPORTER_SOURCE = """import attrs, topiclens

@attrs.frozen(kw_only=True)
class Signed:
    author: str = attrs.field(metadata={"help": "who signs"})
    files = ("signed.txt",)

    def report(self, result, folder):
        folder.write_text("signed.txt", self.author)

@topiclens.hookimpl
def topiclens_reporter():
    return [topiclens.Component(name="signed", target=Signed)]
"""


def test_the_report_command_takes_a_reporter_with_a_required_option(injection_result, cli):
    topiclens.report(injection_result, "json", out="out")
    Path("signed.py").write_text(SIGNED_REPORTER_SOURCE, encoding="utf-8")
    flags = ["--plugin", "signed.py", "--report", "signed", "--set", "signed.author=Ada"]
    status, _, errors = cli("report", "out/result.json", *flags)
    assert (status, errors) == (0, "The reports are in out\n")
    assert Path("out/signed.txt").read_text(encoding="utf-8") == "Ada"


def test_loaded_result_produces_identical_reports():
    compare(
        [make_linear_model("1"), make_linear_model("2")],
        pd.DataFrame({"text": TEXTS, "n": range(6)}),
        id_column="n",
        out="a",
    )
    topiclens.report(topiclens.load_result("a/result.json"), "csv", "json", "html", out="b")
    for name in (
        "topics.csv",
        "differences.csv",
        "words.csv",
        "attributions.parquet",
        "report.html",
        "result.json",
    ):
        assert Path("b", name).read_bytes() == Path("a", name).read_bytes()


def test_load_result_raises_for_a_newer_format_or_other_json():
    with pytest.raises(TopiclensError, match="format 99"):
        topiclens.load_result(write_file("new.json", json.dumps({"format": 99})))
    with pytest.raises(TopiclensError, match="as a topiclens result"):
        topiclens.load_result(write_file("other.json", "[1]"))
