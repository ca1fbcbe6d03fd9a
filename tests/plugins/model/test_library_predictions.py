"""Each model type, saved and live, predicts the same labels as its library."""

import warnings
from pathlib import Path

import joblib
import numpy as np
import pytest
import torch
import transformers
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import topiclens
from helpers import load_model, write_file
from topiclens import TopiclensError, testing, word_keys
from topiclens.components.resolution import resolve_component
from topiclens.testing.material import Themes
from topiclens_plugins.bpslda import BPsLDAClassifier, SavedModel, Terms
from topiclens_plugins.examples import networks
from topiclens_plugins.examples.networks import export_onnx, save_tiny_model

GENERATOR = np.random.default_rng(0)
VOCABULARY = sorted({word for text in testing.TEXTS for word in word_keys(text) if word.isalpha()})
WORD_IDS = GENERATOR.integers(len(VOCABULARY), size=(120, 6))
TEXTS = [" ".join(VOCABULARY[index] for index in row) for row in WORD_IDS]
SIGNALS = GENERATOR.normal(size=(len(VOCABULARY), 3))[WORD_IDS].sum(axis=1)
SIGNALS += 2 * GENERATOR.normal(size=SIGNALS.shape)
LABEL_MASK = (np.quantile(SIGNALS, 0.7, axis=0) < SIGNALS).astype(int)
NAMES = ["food", "price", "staff"]
CLASSES = np.array(NAMES)[SIGNALS.argmax(axis=1)]
CLASSIFIER = "AutoModelForSequenceClassification"


def run_model(model, data=TEXTS, **options):
    defaults = {"attribution": "none", "detector": "accuracy", "topics": Themes()}
    return topiclens.explain(data, model, **defaults | options)


def get_predictions(model, **options):
    """Return the set of labels that `model` predicts for each of `TEXTS`."""
    scored = run_model(model, **options).scored
    masks = scored.models[0].predicted[np.argsort(scored.rows)]
    return [set(np.array(scored.labels)[mask]) for mask in masks]


def convert_to_sets(predictions, names=("0", "1", "2")):
    """Convert `predictions`, which are labels or indicator rows over `names`, to sets of labels."""
    predictions = np.asarray(predictions)
    if predictions.ndim == 1:
        sets = [{str(label)} for label in predictions]
    else:
        sets = [{names[index] for index in np.flatnonzero(row)} for row in predictions]
    assert len(set(map(frozenset, sets))) > 1
    return sets


class ThresholdedRegression(LogisticRegression):
    def predict(self, features):
        return self.classes_[(self.predict_proba(features)[:, 1] >= 0.2).astype(int)]


def fit_pipeline(estimator, targets):
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return make_pipeline(CountVectorizer(), estimator).fit(TEXTS[:80], targets[:80])


THRESHOLDED = FixedThresholdClassifier(LogisticRegression(), threshold=0.2)
ESTIMATORS = {
    "fixed threshold": lambda: fit_pipeline(THRESHOLDED, LABEL_MASK[:, 0]),
    "tuned threshold": lambda: fit_pipeline(
        TunedThresholdClassifierCV(LogisticRegression(), cv=2), LABEL_MASK[:, 0]
    ),
    "frozen": lambda: FrozenEstimator(fit_pipeline(THRESHOLDED, LABEL_MASK[:, 0])),
    "frozen one against one": lambda: FrozenEstimator(
        fit_pipeline(SVC(decision_function_shape="ovo"), CLASSES)
    ),
    "multi-output": lambda: fit_pipeline(MultiOutputClassifier(THRESHOLDED), LABEL_MASK),
    "overridden predict": lambda: fit_pipeline(ThresholdedRegression(), LABEL_MASK[:, 0]),
    "calibrated SVC": lambda: fit_pipeline(SVC(probability=True, random_state=0), LABEL_MASK[:, 0]),
}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_scikit_learn_predictions_match_library(name):
    estimator = ESTIMATORS[name]()
    joblib.dump(estimator, "model.joblib")
    expected = convert_to_sets(estimator.predict(TEXTS))
    assert get_predictions(estimator) == get_predictions("model.joblib") == expected
    result = run_model(estimator, attribution="occlusion", limit=40)
    masks = result.models[0].predicted
    assert [set(np.array(result.labels)[mask]) for mask in masks] == [
        expected[row] for row in result.rows
    ]


def test_prediction_outside_classes_raises():
    estimator = fit_pipeline(LogisticRegression(), CLASSES)
    estimator[-1].predict = lambda features: np.zeros(features.shape[0], int)
    with pytest.raises(TopiclensError, match="'0', which is not in its `classes_`"):
        run_model(estimator)


def save_classifier(directory, **config):
    """Save to `directory` a tiny BERT with logits centred on `TEXTS`, so that predictions vary."""
    config = {"id2label": dict(enumerate(NAMES)), "initializer_range": 0.5} | config
    model, tokenizer = save_tiny_model(directory, CLASSIFIER, **config), networks.build_tokenizer()
    with torch.no_grad():
        inputs = tokenizer(TEXTS, return_tensors="pt")
        model.classifier.bias -= model(**inputs).logits.mean(dim=0)
    model.save_pretrained(directory)
    return model, tokenizer


@pytest.mark.parametrize("problem_type", [None, "multi_label_classification"])
def test_transformers_and_onnx_predictions_match_pipeline(problem_type):
    directory = Path("model").absolute()
    model, tokenizer = save_classifier(directory, problem_type=problem_type)
    pipeline = transformers.pipeline("text-classification", model, tokenizer=tokenizer)
    if problem_type:
        records = pipeline(TEXTS, top_k=None)
        expected = [
            {entry["label"] for entry in record if entry["score"] > 0.5} for record in records
        ]
    else:
        expected = convert_to_sets([record["label"] for record in pipeline(TEXTS)])
    export_onnx(model, directory / "model.onnx")
    for source in (str(directory), (model, tokenizer), pipeline, f"onnx:{directory}"):
        assert get_predictions(source) == expected
        assert get_predictions(source, set={"model.activation": "logit"}) == expected


def test_problem_option_selects_activation():
    directory = Path("model").absolute()
    model, tokenizer = save_classifier(directory)
    export_onnx(model, directory / "model.onnx")
    logits = model(**tokenizer(TEXTS, return_tensors="pt")).logits.detach()
    for source in (str(directory), f"onnx:{directory}"):
        actual = get_predictions(source, set={"model.problem": "multi-label"})
        assert actual == convert_to_sets(logits > 0, NAMES)
        regression = load_model(
            resolve_component("model", source, {"model.problem": "regression"}).instance
        )
        np.testing.assert_allclose(regression.predict(TEXTS), logits, atol=1e-5)


def test_single_label_logit_is_thresholded_at_zero():
    model, tokenizer = save_classifier(Path("model"), id2label={0: "toxic"})
    logits = model(**tokenizer(TEXTS, return_tensors="pt")).logits.detach()
    actual = get_predictions("./model", set={"model.problem": "single-label"})
    assert actual == convert_to_sets(logits > 0, ["toxic"])


@pytest.mark.parametrize("activation", [None, torch.nn.Identity(), torch.nn.Tanh()])
def test_cross_encoder_scores_match_library(activation):
    from sentence_transformers import CrossEncoder

    save_classifier(Path("base"), id2label={0: "LABEL_0"})
    CrossEncoder("base", activation_fn=activation).save_pretrained("saved")
    encoder, data = CrossEncoder("saved"), {"text": TEXTS[:20], "second": TEXTS[20:40]}
    expected = encoder.predict(list(zip(*data.values(), strict=True)))
    for source in ("./saved", encoder):
        if isinstance(activation, torch.nn.Tanh):
            with pytest.raises(TopiclensError, match="applies Tanh"):
                run_model(source, data, pair_column="second")
            continue
        scored = run_model(source, data, pair_column="second").scored
        np.testing.assert_allclose(scored.models[0].scores[:, 0], expected[scored.rows], atol=1e-5)
    if activation is None:
        data["label"] = (expected > 0.5).astype(int)
        result = run_model("./saved", data, pair_column="second", truth_column="label")
        assert result.scored.right(0).all()
        options = {"pair_column": "second", "truth_column": "label"}
        with pytest.raises(TopiclensError, match=r"model\.problem=regression"):
            run_model("./saved", data | {"label": expected}, **options)
        options["set"] = {"model.problem": "regression"}
        metrics = run_model("./saved", data | {"label": expected}, **options).table("metrics")
        assert metrics.query("metric == 'mean_absolute_error'").value.item() < 1e-5


def test_zero_shot_predictions_match_pipeline():
    model, tokenizer = save_classifier(Path("nli"), id2label={0: "contradiction", 1: "entailment"})
    model.config.label2id = {"contradiction": 0, "entailment": 1}
    labels = ["rude", "tasty"]
    pipeline = transformers.pipeline(
        "zero-shot-classification", model, tokenizer=tokenizer, candidate_labels=labels
    )
    expected = convert_to_sets([record["labels"][0] for record in pipeline(TEXTS)])
    saved = {"use": "zero-shot", "source": "./nli", "labels": labels}
    assert get_predictions(pipeline) == get_predictions(saved) == expected


@pytest.mark.parametrize("architecture", ["llama", "t5gemma"])
def test_prompt_predictions_match_constrained_generation(architecture):
    tokenizer, labels = networks.build_tokenizer(), ["rude", "tasty"]
    sizes = {"vocab_size": len(tokenizer), "hidden_size": 16, "intermediate_size": 16}
    sizes |= {"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 2}
    sizes |= {"head_dim": 8, "initializer_range": 0.5}
    torch.manual_seed(0)
    if architecture == "llama":
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes))
    else:
        config = transformers.T5GemmaConfig(
            encoder=sizes, decoder=sizes, vocab_size=len(tokenizer), initializer_range=0.5
        )
        model = transformers.T5GemmaForConditionalGeneration(config)
    model.eval().save_pretrained("model")
    tokenizer.save_pretrained("model")
    label_ids = tokenizer.convert_tokens_to_ids(labels)
    generated = model.generate(
        **tokenizer(TEXTS, return_tensors="pt", return_token_type_ids=False),
        max_new_tokens=1,
        prefix_allowed_tokens_fn=lambda *_: label_ids,
    )
    expected = [{label} for label in tokenizer.convert_ids_to_tokens(generated[:, -1].tolist())]
    spec = {"use": "prompt", "source": "./model", "labels": labels, "template": "{text}"}
    scores = load_model(resolve_component("model", spec).instance).predict(TEXTS)
    assert [{labels[index]} for index in scores.argmax(axis=1)] == expected
    assert len(set(map(frozenset, expected))) == 2


@pytest.fixture
def encoder():
    from sentence_transformers import SentenceTransformer

    save_tiny_model(Path("encoder"), hidden_size=32, initializer_range=0.5)
    return SentenceTransformer("./encoder")


def test_sentence_transformers_predictions_match_head(encoder):
    head = FixedThresholdClassifier(LogisticRegression(), threshold=0.3)
    head.fit(encoder.encode(TEXTS), LABEL_MASK[:, 0])
    joblib.dump(head, "head.joblib")
    expected = convert_to_sets(head.predict(encoder.encode(TEXTS)))
    assert get_predictions(encoder, set={"model.head": head}) == expected
    saved = {"use": "sentence-transformers", "source": "./encoder", "head": "head.joblib"}
    assert get_predictions(saved) == expected


SETFIT_HEADS = {
    None: lambda estimator: estimator,
    "one-vs-rest": OneVsRestClassifier,
    "multi-output": MultiOutputClassifier,
    "classifier-chain": ClassifierChain,
}


@pytest.mark.parametrize("is_differentiable", [False, True])
@pytest.mark.parametrize("strategy", SETFIT_HEADS)
def test_setfit_predictions_match_library(encoder, strategy, is_differentiable):
    from setfit import SetFitHead, SetFitModel

    embeddings = encoder.encode(TEXTS)
    if is_differentiable:
        torch.manual_seed(0)
        head = SetFitHead(32, 3, multitarget=bool(strategy), device="cpu")
        head.linear.bias.data = -head.linear.weight.data @ torch.from_numpy(embeddings.mean(axis=0))
    else:
        head = SETFIT_HEADS[strategy](LogisticRegression())
        head.fit(embeddings, LABEL_MASK if strategy else SIGNALS.argmax(axis=1))
    model = SetFitModel(encoder, head, strategy, labels=NAMES)
    model.save_pretrained("setfit-model")
    expected = convert_to_sets(model.predict(TEXTS, as_numpy=True), NAMES)
    assert get_predictions(model) == get_predictions("setfit:setfit-model") == expected


@pytest.mark.parametrize("loss", ["softmax", "hs", "ova", "ns"])
def test_fasttext_predictions_match_library(loss):
    import fasttext

    lines = (f"__topic__{label} {text}\n" for label, text in zip(CLASSES, TEXTS, strict=True))
    settings = {"dim": 10, "thread": 10, "epoch": 300, "lr": 0.5, "verbose": 0}
    model = fasttext.train_supervised(
        write_file("train.txt", "".join(lines)), loss=loss, label="__topic__", **settings
    )
    model.save_model("model.bin")

    def predict_labels(**options):
        predictions = model.predict(TEXTS, **options)[0]
        return [{label.removeprefix("__topic__") for label in labels} for labels in predictions]

    for source in (model, "model.bin", "model.bin"):  # the last is read from the store
        assert get_predictions(source) == predict_labels()
    result = run_model("model.bin")
    assert result.scored.models[0].is_probability
    assert any("model.problem" in note for note in result.notes) == (loss in ("ova", "ns"))
    if loss == "ova":
        assert max(map(max, model.predict(TEXTS)[1])) > 1
        multi_label = get_predictions("model.bin", set={"model.problem": "multi-label"})
        assert multi_label == predict_labels(k=-1, threshold=0.5)


def test_bpslda_predictions_match_estimator():
    terms, counts = Terms.learn(map(word_keys, TEXTS))
    estimator = BPsLDAClassifier(n_topics=4, device="cpu").fit(counts, CLASSES)
    model = SavedModel.of(estimator, terms, counts)
    model.save(Path("model.bpslda"))
    expected = convert_to_sets(estimator.predict(counts))
    assert get_predictions(model) == get_predictions("model.bpslda") == expected


def test_function_predictions_match_estimator():
    estimator = fit_pipeline(LogisticRegression(), CLASSES)
    joblib.dump(estimator, "model.joblib")
    write_file("model.py", "import joblib\nscore = joblib.load('model.joblib').predict_proba")
    for source in (estimator.predict_proba, "model.py:score"):
        actual = get_predictions(source, set={"model.labels": NAMES})
        assert actual == convert_to_sets(estimator.predict(TEXTS))


def build_long_context_model(kind, vocabulary_size):
    sizes = {"vocab_size": vocabulary_size, "hidden_size": 16, "intermediate_size": 32}
    sizes |= {"num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 1}
    sizes |= {"max_position_embeddings": 2048, "initializer_range": 0.3, "pad_token_id": 1}
    torch.manual_seed(0)
    if kind == "longrope":
        rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
        rope |= {"rope_theta": 1e4, "original_max_position_embeddings": 256}
        config = transformers.Phi3Config(
            **sizes, eos_token_id=2, original_max_position_embeddings=256, rope_parameters=rope
        )
        return transformers.Phi3ForSequenceClassification(config)
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    config = transformers.Gemma3Config(
        text_config=sizes | {"head_dim": 8, "query_pre_attn_scalar": 8, "sliding_window": 256},
        vision_config=vision | {"num_attention_heads": 1, "image_size": 8, "patch_size": 4},
        mm_tokens_per_image=4,
        pad_token_id=1,
        initializer_range=0.3,
    )
    return transformers.Gemma3ForSequenceClassification(config)


@pytest.mark.parametrize("kind", ["longrope", "window in text_config"])
def test_length_dependent_model_is_exact_on_mixed_lengths(kind):
    tokenizer = networks.build_tokenizer()
    tokenizer.model_max_length = 10_000
    module = build_long_context_model(kind, len(tokenizer)).eval()
    texts = [" ".join(TEXTS[:count]) for count in (3, 42, 43, 100)]
    model = load_model(
        resolve_component("model", (module, tokenizer), {"model.precision": "float32"}).instance
    )
    with torch.no_grad():
        logits = [module(torch.tensor([tokenizer(text).input_ids])).logits[0] for text in texts]
    np.testing.assert_allclose(model.predict(texts), torch.stack(logits).softmax(1), atol=1e-5)
    assert list(model.predictor.notes(texts)) == []  # short texts still use the fast path
    assert not model.fits("soup " * 2049)
