"""A recorded run contains no absolute path, and is reproducible after it is moved."""

import os
import shutil
import tomllib
from contextlib import chdir
from pathlib import Path

import pytest
import tomli_w

import topiclens
from helpers import write_file, write_project

HOOKS = """import topiclens
@topiclens.hookimpl
def topiclens_reporter():
    target = "topiclens_plugins.reporter.html.component:Html"
    return [topiclens.Component(name="also", target=target)]
"""


def record_run(cli, directory, *flags, out="out"):
    Path(directory).mkdir(parents=True)
    with chdir(directory):
        assert cli("compare", *write_project(), "--out", out, *flags)[0] == 0


def test_moved_project_reruns_with_relative_paths(cli, tmp_path):
    hooks = write_file(tmp_path / "first/hooks.py", HOOKS)
    record_run(cli, "first/job", "--plugin", hooks, "--cache", "store")
    for name in ("run.toml", "result.json", "report.html"):
        assert str(tmp_path) not in Path("first/job/out", name).read_text(encoding="utf-8")
    run = tomllib.loads(Path("first/job/out/run.toml").read_text())
    assert (run["out"], run["cache"], run["plugin"]) == (".", "../store", ["../../hooks.py"])
    assert "../data.csv" in run["record"]["files"]
    before = Path("first/job/out/topics.csv").read_text()
    shutil.move("first", "second")
    status, output, _ = cli("run", "second/job/out/run.toml")
    assert (status, "Changed since" in output, Path("first").exists()) == (0, False, False)
    assert Path("second/job/out/topics.csv").read_text() == before
    write_file("second/job/topics.toml", "food = ['soup']")
    notes = topiclens.run("second/job/out/run.toml", out="elsewhere").notes
    assert "Changed since the run file was written: '../second/job/topics.toml'." in notes


def test_missing_input_is_not_resolved_from_the_working_directory(cli, monkeypatch):
    record_run(cli, "first")
    shutil.copytree("first/out", "second/out")
    monkeypatch.chdir("first/out")
    status, _, errors = cli("run", "../../second/out/run.toml")
    assert (status, os.path.join("second", "data.csv") in errors) == (2, True)


def test_home_directory_is_abbreviated(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "alice"))
    record_run(cli, "alice/job", out=tmp_path / "public")
    assert "alice" not in Path("public/run.toml").read_text()
    assert topiclens.run("public/run.toml").run["corpus"]["source"] == "~/job/data.csv"


def test_symlinked_output_directory_reruns(cli):
    Path("far/away").mkdir(parents=True)
    Path("out").symlink_to("far/away")
    cli("compare", *write_project(), "--out", "out")
    assert cli("run", "out/run.toml")[0] == cli("run", "far/away/run.toml")[0] == 0


def test_record_with_absolute_paths_reruns_and_detects_changes(cli, tmp_path):
    record_run(cli, "job")
    text = Path("job/out/run.toml").read_text().replace('"../', f'"{tmp_path}/job/')
    write_file("old.toml", tomli_w.dumps(tomllib.loads(text) | {"out": str(tmp_path / "again")}))
    write_file("job/topics.toml", "food = ['soup']")
    assert "topics.toml" in cli("run", "old.toml")[1].partition("Changed since")[2]


def test_error_names_a_malformed_record(cli):
    write_file("run.toml", 'corpus = "data.csv"\nmodel = ["models.py:first"]\nrecord = 3')
    assert "the record in run.toml" in cli("run", "run.toml")[2]


@pytest.fixture
def latin1_name():
    name = os.fsdecode(b"caf\xe9")
    try:
        Path(name).touch()
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    Path(name).unlink()
    return name


def test_non_utf_8_file_name_is_rejected_before_models_load(cli, latin1_name):
    _, *flags = write_project()
    shutil.move("data.csv", f"{latin1_name}.csv")
    write_file("models.py", "raise ValueError('a model was loaded')")
    status, _, errors = cli("compare", f"{latin1_name}.csv", *flags)
    assert (status, "is not UTF-8" in errors, "Rename" in errors) == (2, True, True)


def test_project_directory_may_have_a_non_utf_8_name(cli, latin1_name):
    record_run(cli, latin1_name)
    assert cli("run", f"{latin1_name}/out/run.toml")[0] == 0
