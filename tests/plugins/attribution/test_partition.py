import itertools

import numpy as np
import pytest
import shap
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from helpers import (
    EDGE_CASE_TEXTS,
    TEXTS,
    RecordingModel,
    attribute_texts,
    get_word_weight,
    load_model,
    make_linear_model,
    make_logistic_model,
)
from topiclens import segment
from topiclens_plugins.attribution import masking
from topiclens_plugins.attribution.partition.component import Partition
from topiclens_plugins.attribution.partition.tree import Forest
from topiclens_plugins.model.huggingface.component import HuggingFace

SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
MULTI_SENTENCE_TEXT = "Ann ate soup . Bob , however , left ! Did Cy pay ?"


def score_with_interactions(texts):
    """Return scores for `texts` with three-way interactions within and across sentences."""
    rows = []
    for text in texts:
        words = set(text.split())
        score = sum(map(get_word_weight, words))
        score += 2 * ({"Ann", "left", "pay"} <= words) - 3 * ({"ate", "soup", "Bob"} <= words)
        score += {"Did", "Cy", "pay"} <= words
        rows.append([np.tanh(score), score * len(words) / 10])
    return np.array(rows)


def get_split_positions(text):
    """Return the split position of each group `(start, end)` in the tree of `text`."""
    levels = Forest.from_texts([text]).levels[1:]
    return {
        (int(start), int(end)): int(middle)
        for level in levels
        for start, middle, end in zip(
            level.start[::2], level.end[::2], level.end[1::2], strict=True
        )
    }


def compute_brute_force_values(function, text):
    """Return mean marginal contributions over every word order consistent with `text`'s tree."""
    split_positions = get_split_positions(text)

    def list_orders(start, end):
        if end - start == 1:
            return [(start,)]
        halves = itertools.product(
            list_orders(start, split_positions[start, end]),
            list_orders(split_positions[start, end], end),
        )
        return [order for left, right in halves for order in (left + right, right + left)]

    ranks = np.argsort(list_orders(0, len(text)), axis=1)
    precedes = ranks[:, None, :] < ranks[:, :, None]
    masks = np.stack([precedes, precedes | np.eye(len(text), dtype=bool)]).reshape(-1, len(text))
    distinct_codes, inverse = np.unique(masks @ (1 << np.arange(len(text))), return_inverse=True)
    scores = function(text.variants((distinct_codes[:, None] >> np.arange(len(text))) % 2 == 1))
    scores_without, scores_with = scores[inverse].reshape(2, len(ranks), len(text), -1)
    return (scores_with - scores_without).mean(axis=0)


def test_exact_values_equal_brute_force():
    (explanation,) = attribute_texts(
        Partition(budget="exact"), score_with_interactions, [MULTI_SENTENCE_TEXT]
    )
    np.testing.assert_allclose(
        explanation.values,
        compute_brute_force_values(score_with_interactions, segment(MULTI_SENTENCE_TEXT)),
        atol=1e-10,
    )


def test_exact_values_equal_shap_for_same_tree_and_model():
    text = segment(MULTI_SENTENCE_TEXT)
    node_ids = {(i, i + 1): i for i in range(len(text))}
    tree = []
    for (start, end), middle in reversed(get_split_positions(text).items()):
        tree.append([node_ids[start, middle], node_ids[middle, end], end - start, end - start])
        node_ids[start, end] = len(node_ids)
    masker = shap.maskers.Partition(np.zeros((1, len(text))), clustering=np.array(tree, float))
    explainer = shap.explainers.Partition(
        lambda rows: score_with_interactions(text.variants(rows > 0)), masker
    )
    expected = explainer(np.ones((1, len(text))), max_evals=10**6, silent=True).values[0]
    (explanation,) = attribute_texts(
        Partition(budget="exact"), score_with_interactions, [MULTI_SENTENCE_TEXT]
    )
    np.testing.assert_allclose(explanation.values, expected, atol=1e-8)


def test_tree_splits_at_sentences_then_clauses_then_in_half():
    assert get_split_positions(segment("a b, c d e f?! g h i j"))[0, 13] == 9
    assert get_split_positions(segment("a b, c d e f g h"))[0, 9] == 3
    assert get_split_positions(segment("A. b c d e f g h i"))[0, 10] == 5


@given(st.integers(0, 400), st.integers(0, 90), st.sampled_from(["delete", "mask"]))
def test_values_sum_to_output_minus_base_at_any_budget(budget, word_count, removal):
    text = segment(" ".join(TEXTS * 2)).head(word_count).string
    (explanation,) = attribute_texts(
        Partition(budget=budget, removal=removal), make_logistic_model(), [text]
    )
    np.testing.assert_allclose(
        explanation.values.sum(axis=0), explanation.output - explanation.base, atol=1e-12
    )
    np.testing.assert_allclose(explanation.output, make_logistic_model()([text])[0])


@pytest.mark.parametrize("budget", [0, "auto"])
def test_every_word_of_long_text_gets_separate_value(budget):
    text = " ".join(TEXTS * 6)
    (explanation,) = attribute_texts(Partition(budget=budget), make_linear_model(), [text])
    expected = [get_word_weight(word, "a") * word.isalpha() for word in segment(text).words]
    np.testing.assert_allclose(explanation.values[:, 0], expected, atol=1e-9)


def test_irrelevant_word_has_zero_value():
    text = " ".join(TEXTS)
    (explanation,) = attribute_texts(Partition(budget=40), make_logistic_model(), [text])
    assert (
        not explanation.values[[not word.isalpha() for word in segment(text).words]].round(12).any()
    )


def test_error_decreases_as_budget_increases():
    text = " ".join(TEXTS)
    exact, *approximations = (
        attribute_texts(Partition(budget=budget), make_logistic_model(), [text])[0].values
        for budget in ("exact", 50, 200, 1000)
    )
    errors = [abs(values - exact).sum() / abs(exact).sum() for values in approximations]
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < errors[0] / 3


def test_each_coalition_is_evaluated_once():
    model = RecordingModel(make_linear_model())
    (explanation,) = attribute_texts(
        Partition(budget="exact"), model, [" ".join("abcdefghijklmnopqrstuvw")]
    )
    assert model.seen[0] == ""  # the probe for empty-text support
    assert len(model.seen[1:]) == len(set(model.seen)) == explanation.diagnostics["evaluations"]


@pytest.mark.parametrize(("surrogate", "mask_entries"), [(False, 100), (True, 10**7)])
def test_values_do_not_depend_on_batching(monkeypatch, surrogate, mask_entries):
    texts, method = (
        [" ".join(TEXTS), MULTI_SENTENCE_TEXT, *EDGE_CASE_TEXTS],
        Partition(surrogate=surrogate),
    )
    batched = attribute_texts(method, make_logistic_model(), texts)
    monkeypatch.setattr(masking, "_MAX_MASK_ENTRIES", mask_entries)
    for text, expected in zip(texts, batched, strict=True):
        (actual,) = attribute_texts(method, make_logistic_model(), [text])
        np.testing.assert_allclose(actual.values, expected.values, atol=1e-12)


def score_with_saturation(texts):
    """Mimic a fine-tuned model: confident on most `texts`, and more sensitive in short ones."""
    word_lists = [text.split() for text in texts]
    logits = np.array(
        [30 * sum(map(get_word_weight, words)) / (len(words) + 4) for words in word_lists]
    )
    return special.softmax(np.stack([logits, -logits, 0 * logits], axis=1), axis=1)


def generate_text(word_count, seed):
    return " ".join(
        f"w{word_id}" for word_id in np.random.default_rng(seed).permutation(999)[:word_count]
    )


def compute_relative_errors(method, model, texts):
    exact_explanations, explanations = (
        attribute_texts(attribution, model, texts)
        for attribution in (Partition(budget="exact"), method)
    )
    pairs = zip(exact_explanations, explanations, strict=True)
    return np.array(
        [
            abs(exact.values - actual.values).sum() / abs(exact.values).sum()
            for exact, actual in pairs
        ]
    )


def test_auto_surrogate_lowers_transformer_error_at_equal_budget():
    texts = [" ".join(TEXTS[start : start + 3]) for start in (0, 3)]
    model = load_model(HuggingFace(source=SST2))
    unguided_errors = compute_relative_errors(Partition(budget=120, surrogate=False), model, texts)
    assert (
        compute_relative_errors(Partition(budget=120), model, texts).mean()
        < unguided_errors.mean() / 1.5
    )


@pytest.mark.parametrize("model", [score_with_saturation, score_with_interactions])
def test_surrogate_with_large_budget_returns_exact_values(model):
    assert (
        compute_relative_errors(
            Partition(budget=1000, surrogate=True),
            model,
            [MULTI_SENTENCE_TEXT, generate_text(20, 0)],
        ).max()
        < 1e-6
    )


@settings(max_examples=25)
@given(st.integers(51, 200) | st.just("auto"), st.integers(0, 70), st.integers(0, 99))
def test_surrogate_values_sum_to_output_minus_base_and_cancel_over_labels(budget, word_count, seed):
    method = Partition(budget=budget, surrogate=True)
    (explanation,) = attribute_texts(
        method, score_with_saturation, [generate_text(word_count, seed)]
    )
    np.testing.assert_allclose(
        explanation.values.sum(axis=0), explanation.output - explanation.base, atol=1e-12
    )
    np.testing.assert_allclose(explanation.values.sum(axis=1), 0, atol=1e-12)


def test_surrogate_stays_within_budget_and_scores_no_text_twice():
    model = RecordingModel(score_with_saturation)
    (explanation,) = attribute_texts(
        Partition(budget=120, surrogate=True), model, [generate_text(60, 0)]
    )
    scored_texts = [text for text in model.seen if text.startswith("w")]
    assert len(scored_texts) == len(set(scored_texts)) == explanation.diagnostics["evaluations"] - 1
    spent_budget = sum(len(text.split()) + 2 for text in scored_texts[1:]) / (60 / 2 + 2)
    assert 110 < spent_budget <= 120


def test_surrogate_values_are_zero_for_constant_model():
    def score_constant(texts):
        return np.full((len(texts), 2), 0.5)

    (explanation,) = attribute_texts(
        Partition(surrogate=True), score_constant, [generate_text(60, 0)]
    )
    assert not explanation.values.any()


@pytest.mark.parametrize("word_count", [30, 150])
def test_surrogate_finds_trigger_word(word_count):
    text = generate_text(word_count, 1)
    trigger = text.split()[word_count // 3]

    def score_with_trigger(texts):
        scores = score_with_saturation(texts)
        scores[[trigger in variant.split() for variant in texts]] = [0.001, 0.001, 0.998]
        return scores

    (explanation,) = attribute_texts(Partition(surrogate=True), score_with_trigger, [text])
    (exact,) = attribute_texts(Partition(budget="exact"), score_with_trigger, [text])
    assert explanation.values[:, 2].argmax() == word_count // 3
    assert explanation.values[:, 2].max() == pytest.approx(exact.values[:, 2].max(), rel=0.1)
