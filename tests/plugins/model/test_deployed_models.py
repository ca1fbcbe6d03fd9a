"""Zero-shot, exported and embedding models, each compared with its library."""

import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
import torch
import transformers
from scipy import special
from sklearn.linear_model import LogisticRegression

from helpers import TEXTS, compare, explain, load_model, make_linear_model
from topiclens import TopiclensError, Variants, segment
from topiclens.components.resolution import resolve_component
from topiclens_plugins.examples import models as _example_models
from topiclens_plugins.examples.networks import export_onnx

NLI, ENCODER = "cross-encoder/nli-MiniLM2-L6-H768", "sentence-transformers/all-MiniLM-L6-v2"
SENTIMENTS = ["good", "bad", "bad", "good", "bad", "good"]


def load_model_from_spec(spec, **options):
    return load_model(
        resolve_component(
            "model", spec, {f"model.{name}": value for name, value in options.items()}
        ).instance
    )


def tabulate_scores(records, labels):
    by_label = (dict(zip(record["labels"], record["scores"], strict=True)) for record in records)
    return [[scores[label] for label in labels] for scores in by_label]


@pytest.mark.parametrize("is_multi_label", [False, True])
def test_zero_shot_scores_match_pipeline(is_multi_label):
    labels, hypothesis = ["food", "service", "the room"], "It is about {}."
    pipeline = transformers.pipeline(
        "zero-shot-classification",
        NLI,
        candidate_labels=labels,
        hypothesis_template=hypothesis,
        multi_label=is_multi_label,
    )
    expected = tabulate_scores(pipeline(TEXTS), labels)
    problem = "multi-label" if is_multi_label else "auto"
    hub_model = load_model_from_spec(
        f"zero-shot:{NLI}", labels=labels, hypothesis=hypothesis, problem=problem
    )
    for model in (hub_model, load_model_from_spec(pipeline, precision="float32")):
        np.testing.assert_allclose(model.predict(TEXTS), expected, atol=1e-4)
    # The hypothesis is never removed.
    request = Variants(segment("tasty soup here"), np.array([[1, 1, 0], [0, 0, 1]], bool))
    (actual,) = model.predict_variants([request])
    np.testing.assert_allclose(
        actual, tabulate_scores(pipeline(["tasty soup", "here"]), labels), atol=1e-4
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs labels"),
        ({"labels": "a,b", "hypothesis": "It is."}, "has no {}"),
        ({"labels": "a,b"}, "trained for NLI"),
    ],
)
def test_zero_shot_raises_on_invalid_options(tiny, options, message):
    with pytest.raises(TopiclensError, match=message):
        load_model_from_spec(f"zero-shot:{tiny('bert')}", **options)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """The directory of a small pretrained BERT classifier, with ONNX files in float32 and int8."""
    from onnxruntime.quantization import quantize_dynamic

    directory, source = tmp_path_factory.mktemp("exported"), "google/bert_uncased_L-2_H-128_A-2"
    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(source).eval()
    torch.nn.init.normal_(model.classifier.weight)
    model.save_pretrained(directory)
    transformers.AutoTokenizer.from_pretrained(source).save_pretrained(directory)
    (directory / "onnx").mkdir()
    export_onnx(model, directory / "onnx" / "model.onnx")
    quantize_dynamic(directory / "onnx" / "model.onnx", directory / "onnx" / "int8.onnx")
    return directory


@pytest.mark.parametrize("name", ["model.onnx", "int8.onnx"])
def test_onnx_scores_match_runtime_in_any_batch(exported, name):
    import onnxruntime

    session = onnxruntime.InferenceSession(exported / "onnx" / name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(exported)
    texts = [*TEXTS, "good food", "bad soup", "rude staff"]
    inputs = (tokenizer([text], return_tensors="np", return_token_type_ids=False) for text in texts)
    expected = special.softmax([session.run(None, dict(feed))[0][0] for feed in inputs], axis=1)
    model = load_model_from_spec(str(exported / "onnx" / name))
    np.testing.assert_allclose(model.predict(texts), expected, atol=1e-4)
    assert bool(list(model.predictor.notes(texts))) == (name == "int8.onnx")


def test_int8_export_is_compared_then_loaded_from_store(exported, monkeypatch):
    from topiclens_plugins.attribution.partition.component import Partition

    models = {"torch": str(exported), "int8": str(exported / "onnx" / "int8.onnx")}
    result = compare(models)
    assert 0 < abs(result.models[0].output - result.models[1].output).max() < 0.5
    monkeypatch.setattr(Partition, "attribute", lambda *_: pytest.fail("not stored"))
    np.testing.assert_array_equal(compare(models).models[1].values, result.models[1].values)
    with pytest.raises(TopiclensError, match=r"int8\.onnx.* Name one file"):
        load_model_from_spec(f"onnx:{exported}")


def test_encoder_head_and_setfit_scores_match_libraries():
    from sentence_transformers import SentenceTransformer
    from setfit import SetFitModel

    encoder = SentenceTransformer(ENCODER)
    head = LogisticRegression(alpha=0.02).fit(
        encoder.encode(TEXTS), [int(sentiment == "good") for sentiment in SENTIMENTS]
    )
    texts = [*TEXTS, "", "soup " * 200]
    expected = head.predict_proba(encoder.encode(texts))
    joblib.dump(head, "head.joblib")
    SetFitModel(encoder, head, labels=["bad", "good"]).save_pretrained("setfit-model")
    encoder_model = load_model_from_spec(f"sentence-transformers:{ENCODER}", head="head.joblib")
    setfit_model = load_model_from_spec("setfit:setfit-model")
    for model in (encoder_model, setfit_model):
        np.testing.assert_allclose(model.predict(texts), expected, atol=1e-4)
        assert [model.fits("soup " * count) for count in (200, 300)] == [True, False]
    assert (encoder_model.labels, setfit_model.labels) == (("0", "1"), ("bad", "good"))
    for spec, message in (("setfit-model", "use setfit:"), ("setfit:some/one", "if you trust it")):
        with pytest.raises(TopiclensError, match=message):
            load_model_from_spec(spec)


def test_fasttext_scores_match_library(tmp_path):
    import fasttext

    path = _example_models.build_fasttext_example(tmp_path).options["source"]
    model = load_model_from_spec(path)
    names, scores = fasttext.load_model(path).predict([*TEXTS, "good food"], k=-1)
    records = [
        {"labels": row_labels, "scores": row_scores}
        for row_labels, row_scores in zip(names, scores, strict=True)
    ]
    expected = tabulate_scores(records, [f"__label__{label}" for label in model.labels])
    np.testing.assert_allclose(model.predict([*TEXTS, "good\nfood"]), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("spec", "module", "name"),
    [
        ("a.ftz", "fasttext", "fasttext"),
        ("a.onnx", "onnxruntime", "onnx"),
        ("setfit:.", "setfit", "setfit"),
    ],
)
def test_missing_library_error_names_extra(monkeypatch, spec, module, name):
    Path("model_head.pkl").touch()
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(TopiclensError, match=rf"pip install ..\[{name}\]"):
        load_model_from_spec(spec)


RECORD_BUILDERS = {
    "lists": lambda row: sorted(
        ({"label": label, "score": score} for label, score in row.items()),
        key=lambda record: -record["score"],
    ),
    "maps": lambda row: dict(reversed(row.items())),
    "zero-shot": lambda row: {"sequence": "", "labels": list(row), "scores": list(row.values())},
}


@pytest.mark.parametrize("form", RECORD_BUILDERS)
def test_function_may_return_records(form):
    def predict_records(texts):
        return [
            RECORD_BUILDERS[form](dict(zip("ab", row, strict=True)))
            for row in make_linear_model()(texts)
        ]

    actual, expected = explain(predict_records), explain(make_linear_model())
    assert actual.labels == ("a", "b")
    np.testing.assert_allclose(actual.models[0].values, expected.models[0].values)


def test_records_with_only_top_label_raise():
    def predict_top_label(texts):
        return [
            {"label": "ab"[row.argmax()], "score": row.max()} for row in make_linear_model()(texts)
        ]

    with pytest.raises(TopiclensError, match="top_k=None"):
        explain(predict_top_label)


def test_function_may_reject_empty_text():
    def score_non_empty(texts):
        if not all(map(str.strip, texts)):
            raise ValueError("empty")
        return make_linear_model()(texts)

    result = explain(score_non_empty)
    np.testing.assert_allclose(
        result.models[0].values, explain(make_linear_model()).models[0].values
    )
    assert (
        "score_non_empty rejects the empty text, so '.' stands for a text with no words."
        in result.notes
    )
