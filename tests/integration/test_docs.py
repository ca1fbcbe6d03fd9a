import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml

import topiclens
from helpers import ROOT, TEXTS, write_file
from reviews import TEST
from topiclens import testing, toolkit
from topiclens.components.registry import Registry
from topiclens.interfaces import protocols

EXAMPLES = ROOT / "docs" / "examples"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_python_example_runs():
    assert runpy.run_path(EXAMPLES / "compare.py")["result"].topics.names[:3] == (
        "food",
        "service",
        "room",
    )


def test_the_run_file_example_runs(cli):
    status, output, _ = cli("run", EXAMPLES / "compare.toml", "--out", "out", "--limit", 2)
    assert (status, "sst2 minus stars" in output) == (0, True)


def test_reference_pages_are_current_and_list_every_protocol():
    pages = runpy.run_path(ROOT / "docs" / "generate.py")["build_pages"]()
    for name, text in pages.items():
        assert (ROOT / "docs" / name).read_text(encoding="utf-8") == text, "run `make docs`"
    names = [name for name, cls in vars(protocols).items() if getattr(cls, "_is_protocol", False)]
    assert {name for name in names if f"### {name}\n" not in pages["interfaces.md"]} == {"Protocol"}


@pytest.mark.parametrize(
    "module", [topiclens, toolkit, testing], ids=lambda module: module.__name__
)
def test_every_public_name_has_an_entry(module):
    page = (ROOT / "docs" / "interfaces.md").read_text(encoding="utf-8")
    entries = re.findall(r"^### (\w+)\n\n[^#|]|^\| `(\w+)[(`].* \| \S.* \|$", page, re.MULTILINE)
    assert set(module.__all__) - {name for entry in entries for name in entry} == set()


def test_paper_blog_task_runs_on_synthetic_rows(tiny, monkeypatch, capsys):
    rows = [
        (
            author,
            ("female", "male")[author % 2],
            15 + author,
            f"{TEXTS[(author + offset) % 6]} {author}",
        )
        for author in range(30)
        for offset in range(2)
    ]
    Path("data/blog").mkdir(parents=True)
    pd.DataFrame(rows, columns=["id", "gender", "age", "text"]).to_csv("data/blog/blog.csv.gz")
    labels = {"num_labels": 5}
    arguments = f"blog data --work work --seeds 2 --distilroberta {tiny('roberta', **labels)}"
    arguments += f" --gpt2 {tiny('gpt2', **labels)} --set topics.count=2 --set topics.stop_words=0"
    monkeypatch.syspath_prepend(EXAMPLES / "paper")
    monkeypatch.setattr("sys.argv", ["reproduce.py", *arguments.split()])
    assert runpy.run_path(EXAMPLES / "paper" / "reproduce.py")["main"]() == 0
    printed_row = next(
        line for line in capsys.readouterr().out.splitlines() if line.startswith("female")
    )
    metrics = pd.read_csv("work/report/metrics.csv").query("label == 'female' and metric == 'f1'")
    assert list(map(float, printed_row.split()[1::2])) == (100 * metrics.value).round(1).tolist()
    distances = pd.read_csv("work/report/distances.csv")
    assert set(distances.label) == {"female", "23-33"}
    assert (distances.retrain_distance > 0).all()
    assert "gpt2" in Path("work/report/table.tex").read_text()


@pytest.mark.parametrize("path", sorted((EXAMPLES / "paper").glob("*.toml")), ids=lambda p: p.stem)
def test_the_papers_run_files_are_valid(path):
    with pytest.raises(topiclens.TopiclensError, match=r"^There is no file 'test.csv'"):
        topiclens.run_grid(write_file("run.toml", path.read_text(encoding="utf-8")))


def test_demo_announces_injected_fault_and_reports_it_last(cli):
    status, output, _ = cli("demo", "--limit", 10)
    assert status == 0
    assert output.startswith("A fault is planted")
    assert "100% NEGATIVE" in output
    assert re.fullmatch(r"FAIL .* See finding 1: texts with film\.", output.splitlines()[-1])


@pytest.mark.parametrize(("new", "status"), [("perturbed", 1), ("old", 0)])
def test_github_workflow_posts_comment_and_exits_with_gate_status(new, status):
    """Run the steps in bash as GitHub does, with a stub `gh` that saves the comment file."""
    workflow = yaml.safe_load((ROOT / "docs/examples/model-review.yml").read_text("utf-8"))
    (job,) = workflow["jobs"].values()
    TEST.to_csv("test.csv", index=False)
    models = "from reviews import *\n"
    models += "old = perturb_model(get_trained_classifier(0), lambda text: False)\n"
    write_file(
        "models.py",
        models + "perturbed = perturb_model(get_trained_classifier(1), mentions_staff)\n",
    )
    Path(write_file("bin/gh", '#!/bin/sh\nfor last; do :; done\ncp "$last" comment.md')).chmod(
        0o755
    )
    search_paths = [Path("bin").absolute(), Path(sys.executable).parent, os.environ["PATH"]]
    overrides = {"OLD": "models.py:old", "NEW": f"models.py:{new}", "DATA": "test.csv"}
    assert overrides.keys() <= job["env"].keys()
    environment = (
        os.environ | overrides | {"GITHUB_STEP_SUMMARY": "summary.md", "PULL_REQUEST": "7"}
    )
    environment["PATH"] = os.pathsep.join(map(str, search_paths))
    environment["PYTHONPATH"] = os.pathsep.join([str(ROOT / "tests"), *sys.path])
    statuses = []
    for step in job["steps"]:
        if "name" in step and "run" in step and (not any(statuses) or "cancelled" in step["if"]):
            process = subprocess.run(
                ["bash", "-e", "-c", step["run"]], env=environment, check=False
            )
            statuses.append(process.returncode)
    assert statuses == [status, 0, 0]
    comment = Path("comment.md").read_text("utf-8")
    assert comment == Path("summary.md").read_text("utf-8")
    assert comment.startswith("## FAIL" if status else "## PASS")


def test_every_hook_and_built_in_is_documented():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    names = [kind.hook for kind in toolkit.KINDS.values()]
    names += [entry.component.name for entry in Registry().entries]
    assert [name for name in names if not re.search(rf"`{name}\b|topiclens {name}\b", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
