import numpy as np
import pytest
from scipy import special

from helpers import TEXTS, compare, explain, make_linear_model, make_logistic_model, write_file
from topiclens import TopiclensError

COMBINED_TEXTS = [f"{a} {b}" for a in TEXTS for b in TEXTS]


def predict_stars(texts):
    scores = np.exp(np.outer(make_linear_model()(texts)[:, 0], [-2, -1, 0, 1, 2]))
    return scores / scores.sum(axis=1, keepdims=True)


predict_stars.labels = ["1 star", "2 stars", "3 stars", "4 stars", "5 stars"]


def attach_labels(function, *labels, order=slice(None)):
    def predict(texts):
        return function(texts)[:, order]

    predict.labels = labels
    return predict


def test_labels_match_by_name_regardless_of_order_or_case():
    result = compare(
        [make_linear_model(), attach_labels(make_linear_model(), "B", "A", order=[1, 0])]
    )
    np.testing.assert_allclose(result.models[0].values, result.models[1].values)


def test_label_mismatch_error_suggests_the_label_option():
    with pytest.raises(
        TopiclensError, match=r"'NEG', 'POS'.*'1 star'.*--label 'POS=4 stars\+5 stars'"
    ):
        compare([attach_labels(make_logistic_model(), "NEG", "POS"), predict_stars])


def test_merging_sums_signed_values():
    merged = attach_labels(
        lambda texts: predict_stars(texts)[:, 3:].sum(axis=1, keepdims=True), "POS"
    )
    result = compare([merged, predict_stars], label="POS=4 stars + 5 stars")
    np.testing.assert_allclose(result.models[0].values, result.models[1].values, atol=1e-12)
    np.testing.assert_allclose(*result.importances.share, atol=1e-12)


@pytest.mark.parametrize("activation", ["none", "logit", "sigmoid"])
def test_merging_raises_unless_scores_are_a_distribution(activation):
    with pytest.raises(TopiclensError, match="Cannot merge"):
        explain(
            make_linear_model(), label={"both": ["a", "b"]}, set={"model.activation": activation}
        )


def test_swapped_unnamed_labels_produce_a_finding_that_names_the_fix():
    models = {"A": make_logistic_model(), "B": lambda texts: make_logistic_model()(texts)[:, ::-1]}
    assert "set B.labels" in compare(models, COMBINED_TEXTS).findings[0].rest
    fixed = compare(models, COMBINED_TEXTS, set={"B.labels": ["1", "0"]})
    np.testing.assert_allclose(fixed.models[0].output, fixed.models[1].output)
    assert not fixed.findings


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (
            lambda texts: [[np.nan if len(text) < 2 else len(text)] for text in texts],
            "rejects the empty text.* NaN or infinity",
        ),
        (lambda texts: np.ones((3, 2)), r"shape \(3, 2\) for 1 texts"),
        (lambda texts: np.ones((len(texts), 2, 2)), r"returned shape \(6, 2, 2\)"),
        (lambda texts: ["good"] * len(texts), "could not convert"),
        (
            lambda texts: [[("a", 0.5)]] * len(texts),
            "one number for each label, always in the same order",
        ),
        (lambda texts: 1 / 0, "'lambda' failed: ZeroDivisionError"),
        (lambda texts: np.ones((len(texts), 2)), "No word changes the output"),
        (attach_labels(make_linear_model(), "a", "a"), "distinct labels"),
        (42, "int is not a model"),
    ],
)
def test_invalid_model_raises_a_specific_error(model, message):
    with pytest.raises(TopiclensError, match=message):
        explain(model)


def test_each_model_file_imports_modules_from_its_directory():
    for directory, factor in (("old", 1), ("new", 2)):
        write_file(f"{directory}/local_weights.py", f"FACTOR = {factor}")
        write_file(
            f"{directory}/model.py",
            "from local_weights import FACTOR\n"
            "f = lambda ts: [FACTOR * t.count('soup') for t in ts]",
        )
    result = compare(["old/model.py:f", "new/model.py:f"])
    assert [model.values.max() for model in result.models] == pytest.approx([1, 2])


def test_max_length_and_max_words_both_truncate_texts():
    for options in ({"set": {"model.max_length": 3}}, {"max_words": 3}):
        result = explain(make_linear_model(), **options)
        assert (np.diff(result.tokens.offsets).tolist(), result.counts.cut) == ([3] * 6, 6)


@pytest.mark.parametrize(
    ("options", "transform"),
    [
        ({}, np.asarray),
        ({"model.activation": "softmax"}, lambda scores: special.softmax(scores, axis=1)),
        ({"model.activation": "sigmoid"}, special.expit),
    ],
)
def test_function_values_sum_to_its_output_after_activation(options, transform):
    result = explain(make_linear_model(), set=options)
    (model,) = result.models
    np.testing.assert_allclose(model.output, transform(make_linear_model()(result.strings)))
    sums = np.add.reduceat(model.values, result.tokens.offsets[:-1])
    np.testing.assert_allclose(model.base + sums, model.output, atol=1e-12)


def test_single_score_predicts_a_label_only_if_it_is_named():
    def predict_score(texts):
        return make_logistic_model()(texts)[:, 1]

    assert explain(predict_score).models[0].predicted is None
    labelled_model = explain(predict_score, set={"model.labels": ["good"]}).models[0]
    np.testing.assert_array_equal(labelled_model.predicted, labelled_model.output > 0.5)
    options = {"model.labels": ["share"], "model.problem": "regression"}
    assert explain(predict_score, set=options).models[0].predicted is None


def test_scores_sorted_by_rank_produce_a_note():
    def predict_sorted(texts):
        return np.sort(make_logistic_model()(texts), axis=1)[:, ::-1]

    assert "best first" in " ".join(explain(predict_sorted).notes)
    assert "best first" not in " ".join(explain(make_logistic_model()).notes)


def test_left_truncating_tokenizer_keeps_the_end_of_the_text(tiny):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(tiny("distilbert"), truncation_side="left")
    options = {"model.tokenizer": tokenizer, "model.max_length": 4}
    assert explain(make_linear_model(), ["the room was cold"], set=options).strings == ("was cold",)
