import logging
import os
import shutil
import tomllib
from importlib import metadata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import topiclens
from helpers import TEXTS, compare, explain, make_linear_model, write_file, write_project
from topiclens import TopiclensError
from topiclens.common.log import get_logger

COLUMNS = {
    "topics.csv": "model label topic importance low high",
    "differences.csv": "model_a model_b label topic difference low high p q finding",
    "words.csv": "model label word count importance",
}


def test_compare_prints_table_2_and_writes_the_files(cli):
    status, output, _ = cli(
        "compare", *write_project(), "--id-column", "ID", "--set", "terminal.top=1"
    )
    assert status == 0
    for heading in (
        "Most important",
        "Least important",
        "Most different",
        "Most similar",
        "(other)",
    ):
        assert heading in output
    directory = Path("topiclens-report")
    for name, columns in COLUMNS.items():
        assert " ".join(pd.read_csv(directory / name)).startswith(columns)
    values = pd.read_parquet(directory / "attributions.parquet")
    assert list(values) == ["model", "label", "text", "position", "word", "value", "id"]
    text_values = values.query("model == 'second' and label == 'b' and text == 4")
    assert (text_values.word.tolist(), set(text_values.id)) == (
        ["Cold", "fries", ";", "rude", "staff", "."],
        {"r4"},
    )
    assert text_values.value.sum() == pytest.approx(
        np.diff(make_linear_model("2")(["", TEXTS[4]])[:, 1]).item()
    )
    assert {"report.html", "result.json", "run.toml"} < set(os.listdir(directory))


def test_one_text_is_explained_by_topics(cli):
    write_project()
    write_file("one.txt", TEXTS[4])
    _, output, _ = cli(
        "explain", "one.txt", "--model", "m=models.py:first", "--topics", "topics.toml"
    )
    score = make_linear_model("1")([TEXTS[4]])[0, 1]
    assert f"m gives b a score of {score:.4f}:\n   0.3000  with no words" in output


def test_recorded_run_reruns_from_any_directory_and_detects_changes(cli, monkeypatch):
    cli("compare", *write_project(), "--limit", 4, "--seed", 3, "--weighting", "sum", "--out", "a")
    record = tomllib.loads(Path("a/run.toml").read_text())
    assert (record["attribution"]["budget"], record["record"]["texts"]["reached"]) == ("auto", 4)
    monkeypatch.chdir("a")
    status, output, _ = cli("run", "run.toml", "--out", "../b", "--refresh")
    assert (status, "Changed since" in output) == (0, False)
    assert Path("../b/topics.csv").read_text() == Path("topics.csv").read_text()
    write_file("../topics.toml", "food = ['soup', 'fries']")
    assert "topics.toml" in cli("run", "run.toml")[1].partition("Changed since")[2]


def test_paths_in_a_run_file_are_relative_to_it(cli):
    write_project()
    write_file(
        "job/run.toml",
        'corpus = "data.csv"\nmodel = ["m=models.py:first"]\ntopics = "topics.toml"\nout = "o"',
    )
    for name in ("data.csv", "models.py", "topics.toml"):
        shutil.move(name, "job")
    assert cli("run", "job/run.toml")[0] == 0
    assert set(pd.read_csv("job/o/topics.csv").model) == {"m"}


def test_run_file_with_live_objects_raises():
    explain(make_linear_model(), tuple(TEXTS), out="out")
    assert "burgers" not in Path("out/run.toml").read_text()
    with pytest.raises(TopiclensError, match="live Python object"):
        topiclens.run("out/run.toml")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--text-column txet", "Unknown column 'txet'. Did you mean 'text'?"),
        ("--model ./nowhere", "no model directory './nowhere'"),
        ("--model models.py:thrid", "Unknown function in models.py: 'thrid'"),
        ("--model models.py", "models.py:FUNCTION"),
        ("--model gone.py:f", "no file 'gone.py'"),
        ("--attribution partiton", "Did you mean 'partition'?"),
        ("--weighting sum --weighting mean", "only once"),
        ("--report pdf", "Unknown reporter 'pdf'"),
        ("--label c", "There is no label 'c'"),
        ("--set partition.budjet=5", "Did you mean 'budget'?"),
        ("--set attribution.budget=2.9", "takes a whole number or 'auto' or 'exact', not '2.9'"),
        ("--set attribution.budget=-1", "at least 0"),
        ("--set corpus.header=no", "takes true or false"),
        ("--set frist.labels=x,y", "Did you mean 'first'?"),
        ("--set budget", "KIND.OPTION=VALUE"),
        ("--limit 0", "limit must be at least 1"),
        ("--time-limit soon", "like 90, 10m or 2h"),
        ("--out data.csv", "not a writable directory"),
        ("--cache data.csv", "Cannot use the store"),
        ("--attribution integrated-gradients", "needs gradients"),
        ("--frobnicate", "unrecognized arguments"),
    ],
)
def test_invalid_input_prints_one_error_line_and_writes_nothing(cli, arguments, message):
    status, output, errors = cli("compare", *write_project(), *arguments.split())
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert message in errors
    assert not Path("topiclens-report").exists()


def test_debug_shows_the_traceback(cli):
    status, _, errors = cli("explain", "missing.csv", "--model", "m.py:f", "--debug")
    assert (status, "Traceback" in errors, "no file 'missing.csv'" in errors) == (2, True, True)


def test_python_options_are_strict_and_errors_are_raised_together():
    with pytest.raises(TopiclensError, match=r"header takes true or false.*budget takes.*2\.9"):
        explain(make_linear_model(), set={"corpus.header": "false", "partition.budget": 2.9})


def test_override_by_name_takes_precedence_over_kind():
    overrides = {"B.labels": ["y", "x"], "model.labels": ["x", "y"]}
    result = compare({"A": make_linear_model(), "B": make_linear_model()}, set=overrides)
    np.testing.assert_allclose(result.models[0].values, result.models[1].values[:, ::-1])


def test_only_unmodified_generated_files_are_replaced(cli):
    command = ["compare", *write_project(), "--out", "out"]
    write_file("out/notes.txt", "mine")
    assert cli(*command)[0] == cli(*command)[0] == 0
    assert cli("explain", *command[1:4], *command[6:])[0] == 0
    assert not Path("out/differences.csv").exists()
    for name in ("topics.csv", "differences.csv"):
        write_file(f"out/{name}", "mine")
        status, _, errors = cli(*command)
        assert (status, name in errors) == (2, True)
    assert {
        Path("out", name).read_text() for name in ("notes.txt", "topics.csv", "differences.csv")
    } == {"mine"}


def test_a_dry_run_writes_no_report(cli):
    status, output, _ = cli("compare", *write_project(), "--dry-run")
    assert (status, "model calls" in output) == (0, True)
    assert "no file 'gone.dic'" in cli("compare", *write_project()[:-1], "gone.dic", "--dry-run")[2]
    assert not Path("topiclens-report").exists()


EXIT_EXCEPTIONS = [
    "asyncio.CancelledError()",
    "GeneratorExit()",
    "SystemExit(0)",
    "BaseExceptionGroup('tasks', [asyncio.CancelledError()])",
]


def write_raising_model(error):
    """Write a model that passes the initial checks, and raises `error` during attribution."""
    write_file(
        "stops.py",
        "import asyncio\nfrom helpers import make_linear_model\ndef model(texts):\n"
        f"    if 'Cold fries; rude staff' in texts: raise {error}\n"
        "    return make_linear_model()(texts)\n"
        "model.labels = ['a', 'b']\n",
    )
    return ["--model", "stops.py:model", "--attribution", "occlusion"]


@pytest.mark.parametrize("threads", [[], ["--set", "model.timeout=60"]])
@pytest.mark.parametrize("error", EXIT_EXCEPTIONS)
def test_a_model_that_cancels_or_exits_gives_no_verdict(cli, error, threads):
    status, _, errors = cli("compare", *write_project(), *write_raising_model(error), *threads)
    assert (status, error.partition("(")[0].removeprefix("asyncio.") in errors) == (2, True)


@pytest.mark.parametrize("error", EXIT_EXCEPTIONS)
def test_a_plugin_that_cancels_or_exits_gives_no_verdict(cli, error):
    write_file("hooks.py", f"import asyncio\nraise {error}")
    assert cli("compare", *write_project(), "--plugin", "hooks.py")[0] == 2


def test_keyboard_interrupt_in_an_exception_group_exits_130(cli):
    model = write_raising_model("BaseExceptionGroup('tasks', [KeyboardInterrupt()])")
    assert cli("compare", *write_project(), *model)[0] == 130


def test_repeated_flag_is_rejected_by_any_command(cli):
    assert "only once" in cli("store", "--cache", "a", "--cache", "b")[2]


def test_error_says_when_a_file_argument_is_a_directory(cli):
    write_file("out/result.json", "{}")
    status, _, errors = cli("report", "out")
    assert status == 2
    assert "'out' is a directory" in errors


def test_version_flag_prints_the_package_version(cli, capsys):
    with pytest.raises(SystemExit):
        cli("--version")
    assert capsys.readouterr().out.strip() == topiclens.__version__ == metadata.version("topiclens")


def test_logger_writes_escaped_messages_to_stderr_by_default(capsys, monkeypatch):
    monkeypatch.setattr(logging.getLogger("topiclens"), "handlers", [])
    get_logger().info("100% \x1b[2J")
    assert capsys.readouterr().err == "100% \\x1b[2J\n"


def test_logger_uses_only_the_application_handler_if_there_is_one(capsys, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("topiclens"), "handlers", [caplog.handler])
    get_logger().info("12 calls")
    assert ("12 calls" in caplog.messages, capsys.readouterr().err) == (True, "")
