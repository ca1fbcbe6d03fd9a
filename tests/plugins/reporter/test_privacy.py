"""`html.texts=false` redacts texts, rare words and rare cells."""

from pathlib import Path

import pandas as pd
import pytest

import topiclens
from helpers import LEXICON, BagOfWordsModel, generate_texts
from reviews import STAFF, TEST, get_trained_classifier, mentions_staff, perturb_model, run_gate

TEXTS = generate_texts(40)
MODEL = BagOfWordsModel(BagOfWordsModel.from_seed(0).weights | {"Zebedee": 500.0})
RARE_CELL = 'It\'s "Zebedee" on\nward 4'
CASES = {
    "a stray group cell": ({"text": TEXTS, "g": [RARE_CELL, *"a" * 39]}, {"group_column": "g"}),
    "a word as a topic": (
        {"text": [*TEXTS, "Zebedee t2w1"]},
        {"topics": {"use": "lexicon", "source": LEXICON, "outside": "each"}},
    ),
    "a word in a learned topic's name": (
        {"text": [*TEXTS, "Zebedee t2w1"]},
        {"topics": {"0: not zebedee (unstable)": ["not", "zebedee"]}},
    ),
    "a word in copies of one text": ({"text": [*TEXTS, *["Zebedee t2w1"] * 3]}, {}),
    "a cell named in the settings": (
        {"text": TEXTS, "y": ["Zebedee", *"1" * 39]},
        {"truth_column": "y", "truth_label": {"Zebedee": "0"}},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_page_without_texts_redacts_rare_values(case):
    columns, options = CASES[case]
    options = {"topics": LEXICON, "attribution": "occlusion"} | options
    result = topiclens.explain(pd.DataFrame(columns), MODEL, **options)
    for includes_texts in (True, False):
        topiclens.report(result, {"use": "html", "texts": includes_texts}, out="out")
        page = Path("out/report.html").read_text(encoding="utf-8").lower()
        assert ("zebedee" in page) == includes_texts
    assert '"not"' in page  # a common word stays


@pytest.mark.parametrize("attribution", ["occlusion", "none"])
def test_rare_word_in_the_name_of_a_topic_slice_is_redacted(attribution):
    data = TEST.assign(text=TEST.text.mask(TEST.index == 0, "zebedee waiter"))
    topics = {"0: zebedee waiter": ["zebedee", *STAFF]}
    result = run_gate(
        get_trained_classifier(0),
        perturb_model(get_trained_classifier(1), mentions_staff),
        data,
        topics=topics,
        attribution=attribution,
    )
    assert "zebedee" in result.gate.reason
    topiclens.report(result, {"use": "html", "texts": False}, out="out")
    assert "zebedee" not in Path("out/report.html").read_text(encoding="utf-8")


PRIVACY_SETTINGS = {"markdown.examples": 0, "terminal.examples": 0, "html.texts": False}


def test_private_reports_omit_an_invalid_truth_cell(capsys):
    data = pd.DataFrame({"text": TEXTS, "y": [RARE_CELL, *"01" * 19, "1"]})
    options = {
        "topics": LEXICON,
        "attribution": "none",
        "truth_column": "y",
        "set": PRIVACY_SETTINGS,
    }
    topiclens.explain(data, MODEL, report=["terminal", "markdown", "html"], out="out", **options)
    reports = [path.read_text("utf-8") for path in Path("out").glob("[!.]*")]
    assert "Zebedee" not in "".join([*capsys.readouterr(), *reports])
    assert "first in row 0" in Path("out/report.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("model", "cells"),
    [
        (lambda texts: [[float("nan") if "Zebedee" in text else 0, 1] for text in texts], None),
        (MODEL, [f"Zebedee {index}x" for index in range(40)]),
        (lambda texts: list(map(len, texts)), ["Zebedee", *range(39)]),
    ],
    ids=["NaN", "labels", "numbers"],
)
def test_no_error_quotes_a_text_or_a_rare_cell(model, cells):
    data = {"text": [f"Zebedee {text}" for text in TEXTS], "y": cells or [0] * 40}
    with pytest.raises(topiclens.TopiclensError, match=r"NaN|data row 0") as error_info:
        topiclens.explain(data, model, topics=LEXICON, truth_column=cells and "y")
    assert "zebedee" not in str(error_info.value).lower()
