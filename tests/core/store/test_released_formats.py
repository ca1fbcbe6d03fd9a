"""Each release's files, in `formats`, still load. 0.1.0 ran in the directory /srv/project."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

import topiclens
from helpers import ROOT, write_file

RELEASED = ROOT / "tests" / "formats" / "0.1.0"
DOCUMENT = json.loads(gzip.decompress((RELEASED / "result.json.gz").read_bytes()))


def assert_tables_match(result, names, ignored_columns=(), document=DOCUMENT):
    for name in names:
        rows = [
            {key: row[key] for key in row if key not in ignored_columns} for row in document[name]
        ]
        actual = result.table(name)[list(rows[0])].astype(object)
        assert actual.where(actual.notna(), None).to_dict("records") == [
            pytest.approx(row, abs=1e-9) for row in rows
        ]
    assert result.gate.verdict == document["gate"]["verdict"] == "fail"


def test_released_result_loads_and_can_be_saved_and_reported():
    result = topiclens.load_result(RELEASED / "result.json.gz")
    assert_tables_match(result, ["findings", "distances", "topics", "differences"])
    assert list(result.notes) == DOCUMENT["notes"]
    assert result.table("word_differences").finding.any()
    reporters = "json", "html", "csv", "markdown", "latex", "brief"
    topiclens.report(result, *reporters, out="out", plugin=[RELEASED / "plugin.py"])
    assert Path("out/brief.txt").read_text() == (RELEASED / "brief.txt").read_text()
    assert "new leans more on “a” than old does" in Path("out/report.md").read_text("utf-8")
    assert topiclens.load_result("out/result.json").findings == result.findings


def test_released_run_file_store_and_plugin_reproduce_the_tables():
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    write_file("store/topiclens.sqlite", gzip.decompress(Path("store.sqlite.gz").read_bytes()))
    directory = Path.cwd().as_posix()
    result = topiclens.run(
        write_file("run.toml", Path("run.toml").read_text().replace("/srv/project", directory))
    )
    finding_columns = "finding", "findings", "reason", "disagrees"
    assert_tables_match(
        result, ["distances", "topics", "differences"], ignored_columns=finding_columns
    )
    assert result.findings
    assert Path("out/brief.txt").read_text()


def test_released_store_loads_all_entries(cli):
    write_file(
        "store/topiclens.sqlite", gzip.decompress((RELEASED / "store.sqlite.gz").read_bytes())
    )
    assert "holds 200 entries" in cli("store")[1]


def test_files_of_commit_16c14ee_load_and_reproduce_the_run(cli):
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    shutil.copytree(RELEASED.with_name("16c14ee"), ".", dirs_exist_ok=True)
    document = json.loads(gzip.decompress(Path("result.json.gz").read_bytes()))
    tables = ["findings", "metrics", "distances", "topics", "differences"]
    result = topiclens.load_result("result.json.gz")
    assert_tables_match(result, tables, document=document)
    assert result.findings[0].rest.startswith("Added to other texts")
    write_file("store/topiclens.sqlite", gzip.decompress(Path("store.sqlite.gz").read_bytes()))
    assert "holds 200 entries" in cli("store")[1]
    repeated = topiclens.run("run.toml", out="out")
    assert_tables_match(repeated, tables, ignored_columns=["disagrees"], document=document)
    assert not any(note.startswith("Changed since") for note in repeated.notes)


def test_report_is_added_to_an_output_directory_of_commit_16c14ee(cli):
    shutil.copytree(RELEASED.with_name("16c14ee"), "out")
    write_file("out/result.json", gzip.decompress(Path("out/result.json.gz").read_bytes()))
    assert cli("report", "out/result.json", "--report", "markdown")[0] == 0
    assert {"result.json", "run.toml", "report.md"} <= {path.name for path in Path("out").iterdir()}
