"""Attribution of pairs and prompts: texts with fixed parts that are never removed."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import RecordingModel, get_word_weight, load_model, make_linear_model
from topiclens import Item, Text, TopiclensError, segment
from topiclens_plugins.attribution.lime import Lime
from topiclens_plugins.attribution.occlusion import Occlusion
from topiclens_plugins.attribution.partition.component import Partition
from topiclens_plugins.attribution.partition.tree import Forest
from topiclens_plugins.attribution.precomputed.component import Precomputed

PAIR = Text.pair(segment("cold soup"), segment("rude waiter"))
PROMPTED_TEXT = Text.join("Review: ", segment("cold soup rude waiter"), "\nGood? ")
WORDS = ["cold", "soup", "rude", "waiter"]
ALL_MASKS = np.array(list(product([False, True], repeat=4)))
CHARACTERS = ["a", "b", " ", "\n", ".", ")", ":", "好", "\x1f", "\u200b", "\ufeff"]
FIELDS = st.lists(st.sampled_from(CHARACTERS), max_size=8).map("".join).map(segment)


def render_words(mask, words=WORDS, replacement=None):
    rendered_words = [
        word if is_present else replacement for word, is_present in zip(words, mask, strict=True)
    ]
    return " ".join(filter(None, rendered_words))


def render_pair(mask, replacement=None):
    first = render_words(mask[:2], WORDS[:2], replacement)
    second = render_words(mask[2:], WORDS[2:], replacement)
    return f"{first}\ufdd0{second}"


def render_prompt(mask, replacement=None):
    return f"Review: {render_words(mask, WORDS, replacement)}\nGood? "


FIXED_PART_CASES = pytest.mark.parametrize(
    ("text", "render_mask"),
    [(PAIR, render_pair), (PROMPTED_TEXT, render_prompt)],
    ids=["pair", "prompt"],
)


def score_with_interactions(strings):
    """Return scores for `strings` that are not additive and also depend on the fixed parts."""
    return np.sin(make_linear_model()(strings)) + np.array(
        [[len(string) / 10] for string in strings]
    )


def attribute_and_record(method, function, text):
    model = RecordingModel(function)

    def score_inputs(texts):
        return model(
            [
                model_input if isinstance(model_input, str) else Text.pair(*model_input).string
                for model_input in texts
            ]
        )

    ((_, explanation),) = method.attribute(load_model(score_inputs), [Item(text, 0, 0)])
    return explanation, set(model.seen) - {"text"}  # the probe that counts the labels


@FIXED_PART_CASES
@pytest.mark.parametrize("replacement", [None, "_"])
def test_variants_retain_fixed_parts(text, render_mask, replacement):
    assert text.words == WORDS
    assert text.variants(ALL_MASKS, replacement) == [
        render_mask(mask, replacement) for mask in ALL_MASKS
    ]


@given(FIELDS, FIELDS, st.sampled_from([None, "_"]))
def test_pair_variants_equal_variants_of_separate_fields(first, second, replacement):
    pair = Text.pair(first, second)
    masks = np.random.default_rng(0).random((10, len(pair))) < 0.5
    expected = (
        first.variants(masks[:, : len(first)], replacement),
        second.variants(masks[:, len(first) :], replacement),
    )
    actual = map(Text.split_fields, pair.variants(masks, replacement))
    assert list(map(tuple, actual)) == list(zip(*expected, strict=True))
    assert pair.word_fields.tolist() == [0] * len(first) + [1] * len(second)


@FIXED_PART_CASES
@pytest.mark.parametrize("count", range(6))
def test_head_and_tail_retain_fixed_parts(text, render_mask, count):
    head_mask = np.arange(4) < count
    for truncated, mask in ((text.head(count), head_mask), (text.tail(count), head_mask[::-1])):
        assert truncated.string == render_mask(mask)
        assert truncated.words == np.array(WORDS)[mask].tolist()
        assert truncated.variants(np.zeros((1, len(truncated)), bool)) == [render_mask([False] * 4)]


def test_tail_starts_at_word_boundary():
    text = segment("one,  two\nthree")
    assert [text.tail(count).string for count in range(3)] == ["", "three", "two\nthree"]
    assert text.tail(3).words == [",", "two", "three"]


def test_pair_with_string_hypothesis_has_only_premise_words():
    text = Text.pair(segment("cold soup"), "It is about food.")
    assert text.words == ["cold", "soup"]
    assert Text.split_fields(text.head(0).string) == ["", "It is about food."]


@pytest.mark.parametrize("spacing", ["\x1f", "\u200b", "\ufeff"])
def test_invisible_whitespace_is_not_a_fixed_part(spacing):
    text = segment(f"{spacing}a{spacing}b{spacing}")
    masks = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], bool)
    assert text.variants(masks) == ["", "b", "a", f"a{spacing}b"]


def test_pair_string_round_trips_through_segment():
    pair = Text.pair(segment("a, b"), segment("c 配送"))
    segmented = segment(pair.string)
    assert (segmented.string, segmented.words) == (pair.string, pair.words)
    assert segmented.word_fields.tolist() == [0, 0, 0, 1, 1]
    with pytest.raises(TopiclensError, match="FDD0"):
        Text.pair(segment("c"), pair)


def test_tree_splits_pair_at_field_boundary():
    halves = Forest.from_texts([Text.pair(segment("a b c"), segment("d e f g h"))]).levels[1]
    assert halves.start.tolist() == [0, 3]


@FIXED_PART_CASES
@pytest.mark.parametrize(("removal", "replacement"), [("delete", None), ("mask", "...")])
@pytest.mark.parametrize("method", [Partition, Occlusion, Lime])
def test_attribution_never_removes_fixed_parts(text, render_mask, method, removal, replacement):
    explanation, scored_strings = attribute_and_record(
        method(removal=removal), score_with_interactions, text
    )
    assert scored_strings <= {render_mask(mask, replacement) for mask in ALL_MASKS}
    expected_base_and_output = score_with_interactions(
        [render_mask([False] * 4, replacement), render_mask([True] * 4)]
    )
    np.testing.assert_allclose([explanation.base, explanation.output], expected_base_and_output)


@FIXED_PART_CASES
def test_partition_equals_mean_contribution_over_tree_consistent_orders(text, render_mask):
    halves = product([(0, 1), (1, 0)], [(2, 3), (3, 2)])
    orders = [order for left, right in halves for order in (left + right, right + left)]
    expected = np.zeros((4, 2))
    for order in orders:
        prefix_strings = [render_mask(np.isin(range(4), order[:count])) for count in range(5)]
        expected[list(order)] += np.diff(score_with_interactions(prefix_strings), axis=0) / len(
            orders
        )
    explanation, _ = attribute_and_record(Partition(budget="exact"), score_with_interactions, text)
    np.testing.assert_allclose(explanation.values, expected)


@FIXED_PART_CASES
def test_occlusion_equals_score_drop_without_each_word(text, render_mask):
    occluded_scores = score_with_interactions(list(map(render_mask, ~np.eye(4, dtype=bool))))
    explanation, _ = attribute_and_record(Occlusion(), score_with_interactions, text)
    np.testing.assert_allclose(
        explanation.values, score_with_interactions([text.string]) - occluded_scores
    )


@pytest.mark.parametrize("text", [PAIR, PROMPTED_TEXT], ids=["pair", "prompt"])
def test_lime_recovers_linear_model_weights(text):
    explanation, _ = attribute_and_record(Lime(ridge=1e-8), make_linear_model(), text)
    expected = [[get_word_weight(word, label) for label in "ab"] for word in WORDS]
    np.testing.assert_allclose(explanation.values, expected, atol=1e-5)


def test_precomputed_base_value_is_score_of_fixed_parts():
    text = Text.join("Review ", segment("cold"))
    table = pd.DataFrame({"text": 0, "position": [0, 1], "word": ["Review", "cold"], "value": 1})
    explanation, _ = attribute_and_record(
        Precomputed(source=table), lambda strings: list(map(len, strings)), text
    )
    assert explanation.base.tolist() == [len("Review ")]
