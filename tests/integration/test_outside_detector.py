"""A third-party detector's findings appear in every report and affect the gate."""

import os
import re
from pathlib import Path

import pandas as pd
import pytest
from test_ecosystem import PIP_INSTALL_ARGUMENTS, run_python

from helpers import ROOT, write_file

PACKAGE = ROOT / "docs" / "examples" / "topiclens-letter-case"
MODEL_SOURCE = """
WEIGHTS = {"good": 0.4, "dull": -0.2}

def cased(texts):
    sums = [sum(WEIGHTS.get(word, 0) for word in text.split()) for text in texts]
    return [[0.5 - total, 0.5 + total] for total in sums]

def lowered(texts):
    return cased([text.lower() for text in texts])

def harsher(texts):
    return lowered([text.lower().replace("plain", "dull") for text in texts])
"""
REPORT_FILES = {
    "csv": "findings.csv",
    "json": "result.json",
    "html": "report.html",
    "markdown": "report.md",
    "latex": "findings.tex",
    "figures": "differences.svg",
}


def test_installed_detector_appears_in_every_report_and_fails_the_gate(cli, monkeypatch):
    run_python(*PIP_INSTALL_ARGUMENTS, PACKAGE)
    assert " passed" in run_python(
        "-B", "-m", "pytest", "-p", "no:cacheprovider", PACKAGE / "tests"
    )
    monkeypatch.syspath_prepend(os.path.abspath("site"))
    texts = [f"{word} film {index}" for index in range(40) for word in ("good", "dull", "plain")]
    write_file("texts.txt", "\n".join(texts))
    write_file("topics.toml", 'praise = ["good"]\nblame = ["dull"]')
    write_file("case_models.py", MODEL_SOURCE)

    def run_comparison(old, new, *flags):
        models = [f"--model=old=case_models.py:{old}", f"--model=new=case_models.py:{new}"]
        gate_flags = ["--detector=letter-case", "--fail-above=0.1"]
        return cli("compare", "texts.txt", "--topics=topics.toml", *models, *gate_flags, *flags)

    report_flags = [f"--report={name}" for name in ("terminal", *REPORT_FILES)]
    status, output, _ = run_comparison(
        "lowered", "cased", *report_flags, "--set=figures.formats=svg"
    )
    assert status == 1
    # In capitals, `cased` loses 0.4, 0.2 and nothing, each on a third of the texts.
    sentence = "Capitals move the scores of new by 0.20, and those of old by 0.00"
    assert sentence in output
    for reporter, name in REPORT_FILES.items():
        content = Path("topiclens-report", name).read_text(encoding="utf-8")
        assert sentence in re.sub("</?b>", "", content), reporter  # The page has names in bold.
    (finding,) = pd.read_csv("topiclens-report/findings.csv").itertuples()
    assert (finding.detector, finding.leans) == ("letter-case", "new")
    assert finding.effect == pytest.approx(0.2)
    assert 0.1 < finding.low < 0.2 < finding.high
    assert finding.q < 0.001
    assert [texts[int(row)].split()[0] for row in finding.texts.split()] == ["good"] * 3

    status, output, _ = run_comparison("cased", "lowered")
    assert status == 1
    assert "Capitals move the scores of old by 0.20" in output

    assert run_comparison("lowered", "harsher")[0] == 0
    assert pd.read_csv("topiclens-report/findings.csv").empty
