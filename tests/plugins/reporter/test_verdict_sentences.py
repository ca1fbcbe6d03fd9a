"""The verdict and first findings, in the terminal output and the Markdown comment."""

import os
import re
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

import topiclens
from helpers import (
    LEXICON,
    ROOT,
    WORDS,
    BagOfWordsModel,
    generate_texts,
    write_bag_of_words_project,
)
from reviews import (
    FILLERS,
    NEGATIVE_WORDS,
    POSITIVE_WORDS,
    STAFF,
    TEST,
    get_trained_classifier,
    mentions_staff,
    perturb_model,
)

TOPICS = {"praise": POSITIVE_WORDS, "blame": NEGATIVE_WORDS, "staff": STAFF, "rest": FILLERS}
OPTIONS = {"topics": TOPICS, "attribution": "occlusion", "truth_column": "label", "limit": 150}


def run_comparison(capsys, models, data=TEST, **options):
    """Compare `models` on `data`. Return the result, the stdout lines and the Markdown report."""
    options = OPTIONS | {"report": ["terminal", "markdown"], "out": "out"} | options
    result = topiclens.compare(data, models, **options)
    return result, capsys.readouterr().out.splitlines(), Path("out/report.md").read_text("utf-8")


def test_fault_is_reported_first_with_its_size_and_an_example(capsys):
    models = {
        "old": get_trained_classifier(0),
        "new": perturb_model(get_trained_classifier(1), mentions_staff),
    }
    result, output_lines, comment = run_comparison(capsys, models, fail_above=0.02)
    text_count, example = (
        TEST.text.map(mentions_staff).sum(),
        TEST.text[result.findings[0].texts[0]],
    )
    for header in ("\n".join(output_lines[:6]), comment.partition("<details>")[0]):
        assert header.lstrip("# ").startswith("FAIL  new is worse than old")
        assert all(word in header for word in (*STAFF, f"{text_count} texts", example))
    assert output_lines[-1].startswith(output_lines[0])
    assert sum(f"{text_count} texts" in line for line in output_lines) == 1
    assert "bibtex" not in comment


def test_retrained_model_has_no_findings(capsys):
    _, output_lines, comment = run_comparison(
        capsys, {"old": get_trained_classifier(0), "new": get_trained_classifier(1)}
    )
    assert all(
        "Nothing stands out" in text for text in (output_lines[1], output_lines[-1], comment)
    )
    assert "Cut 0" not in comment


def test_summary_lists_the_detectors_when_slices_did_not_run(capsys):
    models = {
        "old": get_trained_classifier(0),
        "new": perturb_model(get_trained_classifier(1), mentions_staff),
    }
    _, output_lines, _ = run_comparison(capsys, models, attribution="none", detector="labels")
    assert output_lines[-1].endswith("Nothing stands out to the detectors that ran: labels.")


def test_regression_without_a_slice_is_reported_as_unexplained(capsys):
    regressed_model = perturb_model(
        get_trained_classifier(1), lambda text: zlib.crc32(text.encode()) % 12 == 0
    )
    _, output_lines, _ = run_comparison(
        capsys, {"old": get_trained_classifier(0), "new": regressed_model}, attribution="none"
    )
    assert output_lines[1] == "No one kind of text accounts for the change."


def test_regressed_model_of_three_is_listed_first_and_its_finding_once(capsys):
    models = {
        "v1": get_trained_classifier(0),
        "v2": get_trained_classifier(2),
        "v3": perturb_model(get_trained_classifier(1), mentions_staff),
    }
    _, output_lines, _ = run_comparison(capsys, models)
    pairs = re.findall(r"^(v\d) is .* (v\d):", "\n".join(output_lines[:-1]), re.MULTILINE)
    assert pairs == [("v3", "v1"), ("v2", "v1"), ("v3", "v2")]
    assert sum(line[1:].startswith(". Texts ") for line in output_lines) == 1
    assert "They differ as in finding 1." in output_lines


def make_28_label_model(perturbed_words=()):
    """Return a model with 28 long label names. Each of `perturbed_words` shifts every label."""
    weights = np.random.default_rng(0).normal(size=(len(WORDS), 28))
    for word in perturbed_words:
        weights[WORDS.index(word)] *= -8
    rows = dict(zip(WORDS, weights, strict=True))

    def score_texts(texts):
        sums = [sum((rows.get(word, 0) for word in text.split()), np.zeros(28)) for text in texts]
        return 1 / (1 + np.exp(3 - np.array(sums)))

    score_texts.labels = [f"<emotion & {index}> " * 5 for index in range(28)]
    return score_texts


@pytest.mark.parametrize("width", [80, 150])
def test_28_labels_and_many_findings_stay_within_the_size_limits(capsys, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "unknown")
    models = {
        "old": make_28_label_model(),
        "new": make_28_label_model([*WORDS[::37], *LEXICON["t6"]]),
    }
    options = {"topics": LEXICON, "truth_column": None, "limit": 200}
    options["detector"] = ["slices", "weight"]
    result, output_lines, comment = run_comparison(capsys, models, generate_texts(600), **options)
    assert len(result.findings) > 10
    assert sum(1 + max(0, len(line) - 1) // width for line in output_lines) <= 60
    assert len(comment) < 20_000
    assert output_lines[-1].startswith(output_lines[0])
    topiclens.report(result, {"use": "terminal", "all": True})
    assert capsys.readouterr().out.count("Most different") == 28


def test_markdown_stays_within_its_limit_with_long_model_names():
    old = BagOfWordsModel.from_seed(0)
    models = {
        f"{'&' * 900}{index}": old.scale_weights(LEXICON[f"t{index}"], 4) for index in range(5)
    }
    topiclens.compare(
        generate_texts(200),
        models,
        topics=LEXICON,
        attribution="occlusion",
        report="markdown",
        out="out",
    )
    assert 1000 < len(Path("out/report.md").read_text("utf-8")) < 20_000


def test_findings_with_the_same_words_are_merged_across_labels(capsys):
    def add_third_label(model):
        return lambda texts: model(texts)[:, [0, 1, 1]] * [1, 1, 2] - [0, 0, 2]

    old = BagOfWordsModel.from_seed(0)
    models = {
        "old": add_third_label(old),
        "new": add_third_label(old.scale_weights(LEXICON["t2"], 3)),
    }
    options = {"topics": LEXICON, "truth_column": None, "limit": 300}
    result, output_lines, _ = run_comparison(capsys, models, generate_texts(300), **options)
    assert len(result.find(topic="t2")) == 3
    assert sum("leans more on these words of “t2”" in line for line in output_lines) == 1
    assert any("The same shows for" in line for line in output_lines)


def test_more_accurate_model_is_reported_as_better(capsys):
    models = {
        "old": perturb_model(get_trained_classifier(1), mentions_staff),
        "new": get_trained_classifier(0),
    }
    _, output_lines, _ = run_comparison(capsys, models, attribution="none", fail_above=0.02)
    assert output_lines[0].startswith("PASS  new is better than old")


def test_closed_pipe_preserves_report_files_and_exit_status():
    command = [
        sys.executable,
        "-m",
        "topiclens",
        "compare",
        *write_bag_of_words_project(generate_texts(300)),
    ]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT / "tests"), *sys.path])}
    reader, writer = os.pipe()
    os.close(reader)
    process = subprocess.run(
        [*command, "--fail-above", "0.9"], stdout=writer, env=environment, check=False
    )
    os.close(writer)
    assert process.returncode == 0
    assert Path("topiclens-report/report.html").exists()
