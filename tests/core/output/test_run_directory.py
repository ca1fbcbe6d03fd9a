"""An output directory contains the reports of one run, and never a stale verdict."""

from pathlib import Path

import pytest

import topiclens
from helpers import compare, make_linear_model, write_file, write_project

GRID_RUN_FILE = (
    'corpus = "data.csv"\nmodel = ["models.py:first", "models.py:second"]\n'
    'topics = "topics.toml"\nreport = ["markdown"]\nout = "out"\n'
)


def read_files(directory="out"):
    paths = {
        path.relative_to(directory).as_posix(): path for path in Path(directory).rglob("[!.]*")
    }
    return {
        name: path.read_bytes() for name, path in paths.items() if path.is_file() and name[0] != "."
    }


@pytest.fixture
def command(cli):
    """The arguments of a run that has already written Markdown, tables and a result to `out`."""
    command = ["compare", *write_project(), "--out", "out"]
    assert cli(*command, "--report", "markdown", "--report", "csv", "--report", "json")[0] == 0
    return command


@pytest.mark.parametrize(
    "invalid_option", ["--limit 0", "--model missing.py:f", "--topics missing.dic"]
)
def test_run_that_fails_validation_changes_no_file(cli, command, invalid_option):
    before = read_files()
    assert cli(*command[:6], *command[8:], "--report", "html", *invalid_option.split())[0] == 2
    assert read_files() == before


def test_failed_reruns_archive_the_old_reports_without_losing_any(cli, command, monkeypatch):
    write_file("out/notes.txt", "mine")
    write_file("out/words.csv", "edited")
    user_files = {"notes.txt": b"mine", "words.csv": b"edited"}
    reports = {name: content for name, content in read_files().items() if name not in user_files}
    monkeypatch.setattr("topiclens_plugins.reporter.html.component.Html.report", lambda *_: 1 / 0)
    status, _, errors = cli(*command, "--report", "html")
    assert (status, "moved to out/.previous" in errors) == (2, True)
    assert cli(*command, "--report", "html")[0] == 2
    assert read_files().keys() == {"run.toml", *user_files}
    assert read_files().items() > user_files.items()
    assert read_files("out/.previous") == reports
    for _ in range(2):
        assert cli(*command, "--report", "markdown")[0] == 0
    assert read_files("out/.previous").keys() == {"run.toml", "report.md"}


def test_an_input_in_the_archive_is_not_replaced(cli, command):
    assert cli(*command)[0] == 0
    archived = read_files("out/.previous")
    status, _, errors = cli(
        *command, "--attribution", "precomputed:out/.previous/attributions.parquet"
    )
    assert (status, "Move the input" in errors, read_files("out/.previous")) == (2, True, archived)


def test_rerun_with_different_reporters_removes_the_old_reports(cli, command):
    assert cli(*command, "--report", "html")[0] == 0
    assert read_files().keys() == {"run.toml", "report.html"}


def test_interrupt_during_reporting_does_not_mix_two_runs(cli, command, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("topiclens_plugins.reporter.csv_files.Csv.report", raise_interrupt)
    assert cli(*command, "--seed", 5)[0] == 130
    assert read_files().keys() == {"run.toml"}
    assert b"seed = 5" in read_files()["run.toml"]


def test_second_run_fails_while_the_directory_is_locked(cli):
    command, outcomes = ["compare", *write_project(), "--out", "out"], []

    def write_report(self, result, directory):
        with directory.create("report.md") as path:
            path.write_text("first")
            patch.undo()
            outcomes.append(cli(*command, "--report", "markdown"))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("topiclens_plugins.reporter.markdown.Markdown.report", write_report)
        compare([make_linear_model("1"), make_linear_model("2")], out="out", report="markdown")
    ((status, _, errors),) = outcomes
    assert (status, "Another run is writing to out" in errors) == (2, True)
    assert read_files()["report.md"] == b"first"
    assert cli(*command)[0] == 0


def test_dry_run_changes_no_file(cli, command):
    before = read_files()
    assert cli(*command, "--dry-run", "--limit", 0)[0] == 2
    assert cli("run", "out/run.toml", "--dry-run")[0] == 0
    assert read_files() == before


def test_report_keeps_only_the_files_of_the_same_run(cli, command):
    before = read_files()
    assert cli("report", "out/result.json", "--report", "html")[0] == 0
    assert read_files().items() > before.items()
    second_result = compare([make_linear_model("3"), make_linear_model("4")])
    topiclens.report(second_result, "latex", out="out")
    topiclens.report(second_result, "markdown", out="out")
    assert read_files().keys() == {
        "table.tex",
        "findings.tex",
        "methods.tex",
        "references.bib",
        "report.md",
    }


@pytest.mark.parametrize("invalid_option", ["--limit 0", "--text-column missing"])
def test_failed_rerun_keeps_its_run_file(cli, command, invalid_option):
    before = read_files()
    assert cli("run", "out/run.toml", *invalid_option.split())[0] == 2
    assert read_files() == before
    assert cli("run", "out/run.toml")[0] == 0
    assert read_files("out/.previous") == before


def test_saved_topics_and_input_files_are_not_removed(cli, command):
    assert cli(*command, "--set", "topics.save=out/saved.csv")[0] == 0
    rerun_command = [*command, "--attribution", "precomputed:out/attributions.parquet"]
    assert cli(*rerun_command, "--report", "terminal")[0] == 0
    assert read_files().keys() == {"saved.csv", "attributions.parquet", "run.toml"}
    assert cli(*rerun_command)[0] == 0


def test_grids_and_single_runs_archive_each_other(cli, command):
    for weighting in ("sum", "additive"):
        assert (
            cli(
                "run",
                write_file("grid.toml", f'{GRID_RUN_FILE}weighting = ["mean", "{weighting}"]'),
            )[0]
            == 0
        )
        subdirectories = {f"partition+lexicon+{name}" for name in ("mean", weighting)}
        assert {path.name for path in Path("out").glob("[!.]*")} == {"grid.csv", *subdirectories}
    write_file("out/partition+lexicon+mean/notes.txt", "mine")
    grid_files = read_files()
    assert cli(*command, "--report", "terminal")[0] == 0
    assert read_files().keys() == {"run.toml", "partition+lexicon+mean/notes.txt"}
    del grid_files["partition+lexicon+mean/notes.txt"]
    assert read_files("out/.previous") == grid_files
