from types import SimpleNamespace

import attrs
import captum.attr
import numpy as np
import pandas as pd
import pytest
import shap
import torch
import transformers
from captum._utils.models.linear_model import SkLearnRidge

from helpers import (
    EDGE_CASE_TEXTS,
    TEXTS,
    TOPICS,
    attribute_texts,
    compare,
    explain,
    get_word_weight,
    load_model,
    make_linear_model,
    make_logistic_model,
    write_project,
)
from reference_models import load_reference_model, make_model_config, make_reference_function
from topiclens import Fingerprint, Item, TopiclensError, segment
from topiclens_plugins.attribution.integrated_gradients import IntegratedGradients
from topiclens_plugins.attribution.lime import Lime
from topiclens_plugins.attribution.occlusion import Occlusion
from topiclens_plugins.attribution.partition.component import Partition
from topiclens_plugins.attribution.shap_tokens import Shap
from topiclens_plugins.command.evaluate import evaluate

METHODS = ["partition", "shap", "integrated-gradients", "occlusion", "lime"]


class BagOfWords:
    """A third-party linear model with gradients that implements only the public Protocols."""

    labels, activation, fingerprint, tokenizer = ("a", "b"), "none", Fingerprint("bag"), None

    def __init__(self):
        self.words = [
            "",
            *sorted({word for text in TEXTS for word in segment(text).words if word.isalpha()}),
        ]
        weights = [
            [get_word_weight(word, label) * bool(word) for label in "ab"] for word in self.words
        ]
        self.embed = torch.nn.Embedding.from_pretrained(torch.tensor(weights))
        self.module = SimpleNamespace(get_input_embeddings=lambda: self.embed)

    def encode(self, text):
        segmented = segment(text)
        ids = [self.words.index(word) if word in self.words else 0 for word in segmented.words]
        return ids or [0], segmented.spans.tolist() or [(0, 0)]

    def forward(self, ids, embeddings=None):
        return (self.embed(ids) if embeddings is None else embeddings).sum(dim=1)

    def predict(self, texts):
        return make_linear_model()(texts) - 0.3

    def fits(self, text):
        return True


@attrs.frozen(kw_only=True)
class BagOfWordsConfig:
    def load(self, device):
        return BagOfWords()


@pytest.mark.parametrize("method", METHODS)
def test_each_method_recovers_linear_model_weights(method):
    result = explain(BagOfWordsConfig(), attribution=method)
    words = [result.tokens.vocabulary[word] for word in result.tokens.ids]
    expected = [[get_word_weight(word, label) * word.isalpha() for label in "ab"] for word in words]
    np.testing.assert_allclose(
        result.models[0].values, expected, atol=2e-3 if method == "lime" else 1e-6
    )


@pytest.mark.parametrize("kind", ["roberta", "gpt2", None])
@pytest.mark.parametrize("method", METHODS)
def test_each_method_handles_edge_case_texts(tiny, method, kind):
    if kind is None and method == "integrated-gradients":
        with pytest.raises(TopiclensError, match="needs gradients"):
            explain(make_logistic_model(), attribution=method)
        return
    overrides = {"shap.budget": 30} if method == "shap" else {}
    result = explain(
        tiny(kind) if kind else make_logistic_model(),
        EDGE_CASE_TEXTS,
        topics="empath",
        attribution=method,
        set=overrides,
    )
    assert len(result.rows) == len(EDGE_CASE_TEXTS) - 2
    assert abs(result.models[0].values.sum(axis=1)).max() < 1e-4


@pytest.mark.parametrize("kind", ["distilbert", "roberta", "gpt2"])
def test_shap_equals_library_output_summed_into_words(tiny, kind):
    model, tokenizer = load_reference_model(tiny(kind))
    text = "Unbelievably tasty burgers, " + " ".join(TEXTS[1:4])
    function = make_reference_function(model, tokenizer)
    np.random.seed(0)  # noqa: NPY002
    reference = shap.Explainer(lambda texts: function(list(texts)), tokenizer)(
        [text], max_evals=500, silent=True
    )[0]
    expected, character_count = np.zeros((len(segment(text)), 2)), 0
    word_ends = np.cumsum([len(word) for word in segment(text).words])
    for token, values in zip(reference.data, reference.values, strict=True):
        expected[
            min(np.searchsorted(word_ends, character_count, side="right"), len(word_ends) - 1)
        ] += values
        character_count += len(token.strip())
    (actual,) = attribute_texts(Shap(), make_model_config(tiny(kind)), [text])
    np.testing.assert_allclose(actual.values, expected, atol=1e-5)
    np.testing.assert_allclose(actual.base, reference.base_values, atol=1e-5)


def test_shap_notes_different_masking_and_altered_texts(tiny):
    models = {"A": tiny("distilbert"), "B": tiny("gpt2")}
    notes = " ".join(
        compare(models, ["tasty soup 😀", "it’s cold", "rude"], attribution="shap").notes
    )
    assert "A: [MASK] for each token; B: ... for each run of tokens" in notes
    assert "altered 2 of 3 texts for B" in notes
    assert "texts for A" not in notes


@pytest.mark.parametrize("kind", ["bert", "roberta", "gpt2"])
def test_integrated_gradients_equal_captum_layer_method(tiny, kind):
    model_directory = tiny(kind, num_labels=3)
    model, tokenizer = load_reference_model(model_directory)
    layer = model.get_input_embeddings()
    texts = [TEXTS[0], TEXTS[4], "Cold soup; rude waiter."]
    method = IntegratedGradients(tolerance=1e-4, max_steps=3000)
    for text, actual in zip(
        texts, attribute_texts(method, make_model_config(model_directory), texts), strict=True
    ):
        encoding = tokenizer(text, return_tensors="pt", return_offsets_mapping=True)
        ids, offsets = encoding["input_ids"], encoding["offset_mapping"][0]
        model.config.pad_token_id = model.config.pad_token_id or 0
        with torch.no_grad():
            layer.weight[7] = 0  # a token that no text contains, as the zero baseline
        reference = captum.attr.LayerIntegratedGradients(
            lambda input_ids: model(input_ids).logits.softmax(-1), layer
        )
        baseline = torch.where(offsets[:, 1] > 0, 7, ids)
        token_values = [
            reference.attribute(ids, baseline, label, n_steps=400).sum(-1)[0] for label in range(3)
        ]
        expected = segment(text).sum_tokens(
            offsets.numpy(), torch.stack(token_values, 1).detach().numpy()
        )
        np.testing.assert_allclose(actual.values, expected, atol=2e-3)
        error = abs(actual.values.sum(axis=0) - actual.output + actual.base).max()
        assert error == pytest.approx(actual.diagnostics["completeness_error"], abs=1e-9)
        assert error <= 1e-4


def test_integrated_gradients_note_texts_over_tolerance_at_max_steps(tiny):
    overrides = {"attribution.tolerance": 1e-9, "attribution.max_steps": 19}
    notes = explain(tiny("bert"), attribution="integrated-gradients", set=overrides).notes
    assert "over the tolerance at 19 steps: 6" in " ".join(notes)


def test_lime_equals_captum_on_same_samples():
    text, method = segment(TEXTS[0]), Lime(samples=60)
    masks = iter(method.sample_masks(Item(text, 0, 0)))
    reference = captum.attr.Lime(
        lambda mask: torch.tensor(make_logistic_model()(text.variants(mask.numpy() > 0))),
        interpretable_model=SkLearnRidge(alpha=method.ridge),
        similarity_func=captum.attr._core.lime.get_exp_kernel_similarity_function(
            "cosine", method.kernel_width
        ),
        perturb_func=lambda *_, **__: torch.tensor(next(masks)[None]).long(),
    ).attribute(torch.ones(1, len(text)), target=1, n_samples=60)
    (actual,) = attribute_texts(method, make_logistic_model(), [text.string])
    np.testing.assert_allclose(actual.values[:, 1], reference[0], atol=1e-4)


@pytest.mark.parametrize(
    ("removal", "occluded_text"), [("delete", "Cold soup"), ("mask", "Cold <mask> soup")]
)
def test_occlusion_removes_one_word(tiny, removal, occluded_text):
    model = load_model(make_model_config(tiny("roberta")))
    (actual,) = attribute_texts(Occlusion(removal=removal), model, ["Cold thin soup"])
    np.testing.assert_allclose(
        actual.values[1],
        -np.diff(model.predict(["Cold thin soup", occluded_text]), axis=0)[0],
        atol=1e-6,
    )


def test_mask_removal_base_value_is_score_of_all_mask_tokens(tiny):
    model = load_model(make_model_config(tiny("bert")))
    (actual,) = attribute_texts(Partition(removal="mask"), model, ["cold soup!"])
    np.testing.assert_allclose(actual.base, model.predict(["[MASK] [MASK] [MASK]"])[0], atol=1e-6)


@pytest.mark.parametrize("source_format", ["parquet", "csv", "frame"])
def test_precomputed_values_round_trip_through_attributions_table(source_format):
    models = {"A": make_logistic_model("1"), "B": make_logistic_model("2")}
    expected = compare(models, attribution="occlusion", out="out", label=["0=0", "1=1"])
    frame = (
        pd.read_parquet("out/attributions.parquet")
        .query("label == '1'")
        .sample(frac=1, random_state=0)
    )
    frame.to_csv("values.csv", index=False)
    source = {"parquet": "out/attributions.parquet", "csv": "values.csv", "frame": frame}[
        source_format
    ]
    actual = compare(models, attribution=source, label=["0=0", "1=1"])
    np.testing.assert_allclose(actual.importances.share, expected.importances.share)
    with pytest.raises(TopiclensError, match="where the text has"):
        compare(models, TEXTS[::-1], attribution=source, label=["0=0", "1=1"])


def test_precomputed_values_load_from_shap_explanation(tiny):
    model, tokenizer = load_reference_model(tiny("roberta"))
    texts = ["Unbelievably tasty soup 😀", "it’s cold, cold"]
    pipeline = transformers.pipeline(
        "text-classification", model=model, tokenizer=tokenizer, top_k=None
    )
    explanation = shap.Explainer(pipeline)(texts, silent=True)
    actual = explain(tiny("roberta"), texts, attribution=explanation)
    expected = explain(make_model_config(tiny("roberta")), texts, attribution="shap")
    np.testing.assert_allclose(actual.models[0].values, expected.models[0].values, atol=1e-5)
    with pytest.raises(TopiclensError, match="which model"):
        compare([tiny("roberta"), tiny("roberta", seed=1)], texts, attribution=explanation)


def test_evaluate_matches_analytic_metrics_of_linear_model():
    evaluation = evaluate(TEXTS, make_linear_model(), ["partition", "occlusion"], topics=TOPICS)
    score_drops = []
    for text in TEXTS:
        label = "ab"[make_linear_model()([text]).argmax()]
        values = sorted(
            (get_word_weight(word, label) * word.isalpha() for word in segment(text).words),
            reverse=True,
        )
        top_totals = [
            sum(values[: int(np.ceil(fraction * len(values)))]) for fraction in (0.1, 0.2, 0.5)
        ]
        score_drops.append([np.mean(top_totals), sum(values) - np.mean(top_totals)])
    rows = evaluation.faithfulness.query("method == 'partition'").set_index(["removal", "metric"])
    for removal in ("delete", "mask"):
        np.testing.assert_allclose(
            rows.score[removal][["comprehensiveness", "sufficiency"]], np.mean(score_drops, axis=0)
        )
        assert rows.low[removal, "comprehensiveness"] > 0 > rows.high[removal, "sufficiency"]
    assert evaluation.agreement.by_word[0] > 0.98
    assert evaluation.agreement.by_topic[0] == pytest.approx(1)
    assert evaluation.cost.evaluations_per_text[1] == pytest.approx(
        np.mean([len(segment(text)) for text in TEXTS]) + 2, abs=1
    )


def test_evaluate_accepts_one_method_with_two_settings(cli):
    data, *model, _, _, _, topics = write_project()
    methods = [
        "--attribution",
        "rough=partition",
        "--attribution",
        "fine=partition",
        "--set",
        "rough.budget=0",
    ]
    status, output, _ = cli("evaluate", data, *model, "--topics", topics, *methods, "--out", "out")
    assert (status, "comprehensiveness" in output) == (0, True)
    cost = pd.read_csv("out/cost.csv").set_index("method").evaluations_per_text
    assert cost["rough"] < cost["fine"] / 2


def test_gradients_work_inside_inference_mode(tiny):
    expected = explain(tiny("bert"), TEXTS[:2], attribution="integrated-gradients")
    with torch.inference_mode():
        actual = explain(tiny("bert"), TEXTS[:2], attribution="integrated-gradients", refresh=True)
    np.testing.assert_allclose(actual.models[0].values, expected.models[0].values, atol=1e-6)
