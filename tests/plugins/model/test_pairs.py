from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

import topiclens
from helpers import TOPICS, load_model
from reviews import TEST
from topiclens import Text, TopiclensError, segment
from topiclens_plugins.model.huggingface.component import HuggingFace

PAIRS = pd.DataFrame(
    {
        "text": ["How many people live in Berlin?", "Is the soup cold?", "rude staff", ""],
        "passage": ["Berlin has 3.5 million people.", "The waiter was rude.", "", "soup"],
    }
)
OPTIONS = {"text_column": "text", "pair_column": "passage", "topics": TOPICS}


def compute_reference_logits(source, first_texts, second_texts, **settings):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(source).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    with torch.inference_mode():
        inputs = (
            tokenizer([pair], return_tensors="pt", **settings)
            for pair in zip(first_texts, second_texts, strict=True)
        )
        return torch.cat([model(**encoded).logits for encoded in inputs]).numpy()


def test_reranker_pair_scores_match_transformers():
    source = "cross-encoder/ms-marco-MiniLM-L6-v2"
    result = topiclens.explain(PAIRS, source, **OPTIONS, set={"model.precision": "float32"})
    order, (model,) = np.argsort(result.rows), result.models
    expected = compute_reference_logits(source, PAIRS.text, PAIRS.passage)
    np.testing.assert_allclose(model.output[order], expected, atol=1e-4)
    np.testing.assert_allclose(
        model.base[0], compute_reference_logits(source, [""], [""])[0], atol=1e-4
    )
    words = result.table("attributions").query("text == 0")
    assert words.groupby("field").word.agg(" ".join).tolist() == [
        "How many people live in Berlin ?",
        "Berlin has 3.5 million people .",
    ]
    assert words.value.sum() == pytest.approx(expected[0, 0] - model.base[0, 0], abs=1e-4)
    assert "?\n(second text)\n" in str(result.side_by_side(0))


@pytest.mark.parametrize("kind", ["bert", "distilbert", "roberta", "gpt2"])
def test_each_engine_applies_token_types_of_pairs(tiny, kind):
    model = load_model(HuggingFace(source=tiny(kind), activation="logit"))
    first_texts, second_texts = PAIRS.text[:2], PAIRS.passage[:2]
    actual = model.predict(
        [Text.pair(*pair).string for pair in zip(first_texts, second_texts, strict=True)]
    )
    np.testing.assert_allclose(
        actual, compute_reference_logits(tiny(kind), first_texts, second_texts), atol=1e-4
    )


def test_longer_field_of_pair_is_truncated_first():
    received_pairs = []

    def score_pairs(pairs):
        received_pairs.extend(pairs)
        return [len(first) - len(second) for first, second in pairs]

    frame = pd.DataFrame({"text": ["soup " * 30, "a b"], "passage": ["c d", "fries " * 30]})
    result = topiclens.explain(
        frame, score_pairs, **OPTIONS, set={"model.max_length": 8, "model.labels": "gap"}
    )
    assert {("soup " * 5 + "soup", "c d"), ("a b", "fries " * 5 + "fries")} <= set(received_pairs)
    assert max(len(segment(" ".join(pair))) for pair in received_pairs) == 8
    assert result.counts.cut == 2


def test_fault_in_second_field_is_detected_and_reported():
    def build_model(is_faulty):
        def score_pairs(pairs):
            rows = [
                (len(first) % 2 == 0) != (is_faulty and "waiter" in second.split())
                for first, second in pairs
            ]
            return np.eye(2)[np.array(rows, int)]

        return score_pairs

    frame = pd.DataFrame({"text": ["soup", "fries"] * 1500, "passage": TEST.text})
    options = OPTIONS | {"attribution": "none", "report": ["markdown", "csv"], "out": "out"}
    result = topiclens.compare(frame, [build_model(False), build_model(True)], **options)
    assert result.findings[0].words == ("waiter",)
    changes = pd.read_csv("out/changes.csv")
    assert changes.pair_content.tolist() == TEST.text[changes.text].tolist()
    row = result.findings[0].texts[0]
    assert f"“{frame.text[row]}” with “{frame.passage[row]}”" in Path("out/report.md").read_text(
        "utf-8"
    )


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (PAIRS, {"pair_column": "text"}, "both texts of the pair"),
        (PAIRS, {"pair_column": "pasage"}, "passage"),
        (PAIRS.assign(text="a \ufdd0 b"), {"pair_column": None}, "row 0 contains .* U.FDD0"),
        (PAIRS, {"attribution": "shap"}, "Use partition"),
        (PAIRS, {"attribution": "integrated-gradients"}, "Use partition"),
    ],
)
def test_unsupported_pair_options_raise(tiny, frame, options, message):
    with pytest.raises(TopiclensError, match=message):
        topiclens.explain(frame, tiny("bert"), **OPTIONS | options)
