import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest
from packaging.requirements import Requirement

from helpers import ROOT, TEXTS, write_file

SOURCE_PATHS = ["core", "plugins", "pyproject.toml", "registry.toml", "README.md", "LICENSE"]


def run_command(*command, **options):
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_installed_package_runs_a_comparison(route, tiny):
    source = Path("source").absolute()
    source.mkdir()
    for name in SOURCE_PATHS:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    if route == "wheel":
        run_command(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", source)
        (target,) = Path("dist").glob("*.whl")
    else:
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        for step in (["init"], ["add", "."], [*identity, "commit", "-m", "copy"]):
            run_command("git", *step, cwd=source)
        target = f"git+{source.as_uri()}"
    run_command(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        "site",
        target,
    )
    shutil.rmtree(source)

    environment = os.environ | {"PYTHONPATH": os.path.abspath("site")}
    print_paths = "import topiclens as a, topiclens_plugins as b; print(a.__file__, b.__file__)"
    assert (
        run_command(sys.executable, "-c", print_paths, env=environment).count(
            os.path.abspath("site")
        )
        == 2
    )
    write_file("texts.txt", "\n".join(TEXTS))
    models = ["--model", f"a={tiny('bert')}", "--model", f"b={tiny('gpt2')}"]
    run_command(
        "site/bin/topiclens", "compare", "texts.txt", *models, "--topics", "empath", env=environment
    )
    assert pd.read_csv("topiclens-report/differences.csv").difference.abs().sum() > 0
    assert "Topics that each model leans on" in Path("topiclens-report/report.html").read_text()


def test_base_dependencies_include_sentencepiece_and_exclude_gensim():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    names = {Requirement(requirement).name for requirement in project["dependencies"]}
    assert "gensim" not in names
    assert {"sentencepiece", "protobuf"} <= names


@pytest.mark.parametrize(("name", "version"), [("attrs", "25.3.0"), ("cloudpickle", "3.1.1")])
def test_version_bounds_exclude_the_last_release_that_fails_on_python_3_14(name, version):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = {
        requirement.name: requirement for requirement in map(Requirement, project["dependencies"])
    }
    assert version not in requirements[name].specifier
