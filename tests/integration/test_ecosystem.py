"""Third-party plugins, scaffolded or copied from the docs, then installed and run."""

import os
import re
import shlex
import subprocess
import sys
from itertools import product
from pathlib import Path

import pandas as pd
import pytest

import topiclens
from helpers import (
    PLUGIN_SOURCE,
    ROOT,
    TEXTS,
    generate_texts,
    install_package,
    is_gensim_missing,
    write_bag_of_words_project,
    write_file,
    write_project,
)
from topiclens import TopiclensError, testing
from topiclens.components.registry import Registry
from topiclens.testing.subject import load_example
from topiclens.toolkit import KINDS

PIP_INSTALL_ARGUMENTS = [
    "-m",
    "pip",
    "install",
    "--no-deps",
    "--no-build-isolation",
    "--target",
    "site",
]


def run_python(*arguments):
    """Run Python with `arguments` and the packages in `site`, and return its stdout."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([os.path.abspath("site"), *sys.path])}
    process = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, env=environment
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def test_a_plugin_of_each_kind_is_scaffolded_installed_checked_and_used(cli, monkeypatch):
    for kind in KINDS:
        assert cli("plugins", "new", kind, f"my-{kind}", "--out", f"new/{kind}")[0] == 0
    run_python(*PIP_INSTALL_ARGUMENTS, *(f"./new/{kind}" for kind in KINDS))
    check_count = sum(map(len, testing.CHECKS.values()))
    assert f"{check_count} passed" in run_python("-m", "pytest", "-p", "no:cacheprovider", "new")

    monkeypatch.syspath_prepend(os.path.abspath("site"))
    for kind in KINDS:
        status, output, _ = cli("plugins", "check", kind, f"my-{kind}")
        assert (status, output.count("ok ")) == (0, len(testing.CHECKS[kind]))
    write_file("texts", "\n\n".join(TEXTS))
    flags = [
        f"--{kind}=my-{kind}" for kind in ("model", "attribution", "topics", "weighting", "runner")
    ]
    status, _, errors = cli(
        "explain", "my-corpus:texts", *flags, "--report=my-reporter", "--set=runner.seconds=0"
    )
    assert (status, "6 texts took" in errors) == (0, True)
    top_row = pd.read_csv("topiclens-report/my-reporter.csv").iloc[0]
    assert (top_row.topic, top_row.importance) == ("long", 1)
    flags = ["--detector=my-detector", "--set=detector.min_difference=0", "--fail-above=1e-9"]
    assert cli("compare", *write_bag_of_words_project(generate_texts(400)), *flags)[0] == 1
    assert pd.read_csv("topiclens-report/findings.csv").topic.tolist() == ["mean score"]
    assert cli("my-command", write_file("two.txt", "a b\nc"))[1] == "2 texts, 3 words\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("topics lda", "already in use"),
        ("topics My.Topics", "lower-case"),
        ("topics a --out .", "README.md"),
    ],
)
def test_scaffold_rejects_invalid_names_and_existing_files(cli, arguments, message):
    write_file("README.md", "mine")
    assert message in cli("plugins", "new", *arguments.split())[2]
    assert os.listdir() == ["README.md"]


def test_the_tutorial_runs_as_written():
    page = (ROOT / "docs" / "plugins.md").read_text(encoding="utf-8")
    output = ""
    for name, syntax, code in re.findall(
        r"(?:`([\w.]+)`:\n\n)?```(\w+)\n(.*?)```", page, re.DOTALL
    ):
        if syntax != "sh":
            write_file(name, code)
        for program, *arguments in map(shlex.split, code.splitlines() if syntax == "sh" else []):
            prefix = {"python": [], "pip": PIP_INSTALL_ARGUMENTS}.get(program, ["-m", program])
            output += run_python(*prefix, *arguments[program == "pip" :])
    for expected in ("ok      repeatable", "5 passed", "[topiclens-rarity 1.0]", "same_models"):
        assert expected in output
    documented_output = re.search(r"```\n(Capitals move.*?)```", page, re.DOTALL)[1]
    assert documented_output in output
    assert Path("summary/summary.txt").read_text().startswith(documented_output.splitlines()[0])


def test_the_example_package_installs_passes_its_tests_and_runs(tiny, cli, monkeypatch):
    package = ROOT / "docs" / "examples" / "topiclens-gradient-input"
    run_python(*PIP_INSTALL_ARGUMENTS, package)
    assert " passed" in run_python(
        "-B", "-m", "pytest", "-p", "no:cacheprovider", package / "tests"
    )
    monkeypatch.syspath_prepend(os.path.abspath("site"))
    models = ["--model", tiny("roberta"), "--model", tiny("gpt2")]
    flags = ["--topics", "topics.toml", "--attribution", "gradient-input"]
    assert cli("compare", write_project()[0], *models, *flags)[0] == 0
    assert pd.read_csv("topiclens-report/differences.csv").difference.abs().sum() > 0


def test_every_compatible_combination_of_built_ins_runs(tmp_path):
    registry = Registry()

    def build_spec(kind, name):
        (directory := tmp_path / f"{kind}-{name}").mkdir(exist_ok=True)
        example = load_example(registry.get_entry(kind, name), directory)
        return {"use": name, **example.options}

    topics = [
        name
        for name in registry.list_names("topics")
        if not (name == "gensim" and is_gensim_missing())
    ]
    sources = [build_spec("topics", name) for name in topics]
    method_names = [name for name in registry.list_names("attribution") if name != "none"]
    methods = [build_spec("attribution", name) for name in method_names]
    combinations = set()
    # Only BP-sLDA gives evidence, and only the torch model gives gradients.
    for model, incompatible in (
        ("huggingface", "bpslda-evidence"),
        ("bpslda", "integrated-gradients"),
    ):
        options = {"topics": sources, "weighting": registry.list_names("weighting"), "limit": 12}
        models = [build_spec("model", model)] * 2
        with pytest.raises(TopiclensError, match="partition"):
            topiclens.grid(testing.TEXTS, models, attribution=incompatible, **options)
        compatible = [
            method for method in methods if method["use"] not in (incompatible, "precomputed")
        ]
        for combination, result in topiclens.grid(
            testing.TEXTS, models, attribution=compatible, **options
        ).results.items():
            assert result.importances.share.sum(axis=2) == pytest.approx(1)
            assert result.differences.distance.max() < 1e-6
            combinations.add(combination)
    precomputed = build_spec("attribution", "precomputed")
    combinations |= set(
        topiclens.grid(testing.TEXTS, models[:1], attribution=precomputed, **options).results
    )
    assert combinations == set(product(method_names, topics, registry.list_names("weighting")))


def test_manifests_api_versions_and_duplicate_names(cli, monkeypatch):
    target = "topiclens_plugins.weighting.sum:Sum"
    install_package(
        "static",
        {
            "static/__init__.py": "1 / 0",
            "static/registry.toml": f'api = 1\n[weighting.mean]\ntarget = "{target}"\n'
            '[topics.lost]\ntarget = "static.x:Y"',
        },
        "static:registry.toml",
    )
    install_package("future", {"future_plugin.py": "TOPICLENS_API = 2"}, "future_plugin")
    install_package("bare", {"bare_plugin.py": "def topiclens_topics(): return []"}, "bare_plugin")
    install_package(
        "raises",
        {"raises_plugin.py": "import topiclens\n@topiclens.hookimpl\ndef topiclens_model(): 1 / 0"},
        "raises_plugin",
    )
    monkeypatch.syspath_prepend(os.path.abspath("site"))
    output = cli("plugins", "list")[1]
    for problem in (
        "for plugin API 2",
        "lacks @topiclens.hookimpl",
        "raises is broken: ZeroDivisionError",
        "'static/mean'",
    ):
        assert problem in output

    command = ["compare", *write_project()]
    assert cli(*command, "--out", "default")[0] == 0
    assert topiclens.run("default/run.toml").run["weighting"]["use"] == "topiclens/mean"
    assert "several plugins" in cli(*command, "--weighting", "mean")[2]
    assert cli(*command, "--weighting", "static/mean", "--out", "static-mean")[0] == 0
    assert Path("default/topics.csv").read_text() != Path("static-mean/topics.csv").read_text()
    assert "Importing topics 'lost' from static failed" in cli(*command[:-1], "lost")[2]
    assert "raises is broken" in cli(*command, "--model", "raises:something")[2]


def test_editing_a_module_imported_by_a_plugin_invalidates_the_cache():
    write_file("mine.py", f"from offsets import OFFSET\n{PLUGIN_SOURCE}")
    arguments = [
        *write_project()[:3],
        "--topics",
        "topics.toml",
        "--plugin",
        "mine.py",
        "--attribution",
        "length",
    ]
    write_file("models.py", "first = lambda texts: [[0, len(text)] for text in texts]")
    min_values = []
    for offset in ("0", "100"):
        write_file("offsets.py", f"OFFSET = {offset}")
        run_python("-m", "topiclens", "explain", *arguments)
        min_values.append(pd.read_parquet("topiclens-report/attributions.parquet").value.min())
    assert min_values == [1, 101]


def test_all_run_file_errors_are_reported_together():
    write_file(
        "run.toml",
        'corpus = "a.csv"\nmodel = ["m.py:f"]\ntopic = "lda"\nlimit = 2.9\nrefresh = "false"\n'
        'weighting = ["meen", "sum"]\n[attribution]\nuse = "partition"\nbudjet = 3',
    )
    with pytest.raises(TopiclensError) as error_info:
        topiclens.run("run.toml")
    for fragment in ("mean 'topics'?", "not 2.9", "not 'false'", "mean 'mean'?", "mean 'budget'?"):
        assert fragment in str(error_info.value)
