import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from topiclens import segment, word_key, word_keys


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("I don't, won’t", ["I", "don't", ",", "won’t"]),
        ("one\ntwo", ["one", "two"]),
        ("ok👨‍👩‍👧👍🏽🇫🇷1️⃣", ["ok", "👨‍👩‍👧", "👍🏽", "🇫🇷", "1️⃣"]),
        ("fine:-) <3 ;P", ["fine", ":-)", "<3", ";P"]),
        ("see https://a.org/b?c=1, @bo_b.", ["see", "https://a.org/b?c=1", ",", "@bo_b", "."]),
        ('end.<br /><a href="x y">z</a>', ["end", ".", "<br />", '<a href="x y">', "z", "</a>"]),
        ("x<y and z>2", ["x", "<", "y", "and", "z", ">", "2"]),
        ("$3.50 at 7:30pm!!", ["$", "3.50", "at", "7:30pm", "!", "!"]),
        ("配送很快，包装破损。ok", ["配送", "很快", "，", "包装", "破损", "。", "ok"]),
        ("😀𠮷のサービスは最悪", ["😀", "𠮷", "の", "サービス", "は", "最悪"]),
        ("ช้ามากและสินค้า", ["ช้า", "มาก", "และ", "สินค้า"]),
        ("नमस्ते दुनिया cafe\u0301", ["नमस्ते", "दुनिया", "cafe\u0301"]),
        (" \u200b\n", []),
    ],
)
def test_segment_splits_text_into_words(text, words):
    assert segment(text).words == words
    assert word_keys(text) == list(map(word_key, words))


def test_lookup_folds_case_accents_and_apostrophes():
    assert word_keys("DON’T Cafe\u0301 Straße") == ["don't", "café", "strasse"]


@given(st.text())
def test_words_and_separators_reconstruct_the_text(string):
    text = segment(string)
    assert "".join(map(str.__add__, text.gaps, text.words, strict=True)) == text.string
    assert text.variants(np.ones((1, len(text)), bool)) == [text.string]
    assert segment(text.string).words == text.words


@pytest.mark.parametrize(
    ("text", "kept", "expected"),
    [
        ("The food  was\ngreat.", "01101", "food  was."),
        ("good,bad", "101", "good bad"),
        ("a: (b)", "01001", ": )"),
        ("配送很快但是。", "1011", "配送但是。"),
        ("one two", "00", ""),
    ],
)
def test_deletion_preserves_the_separator_of_each_word(text, kept, expected):
    assert segment(text).variants(np.array([[flag == "1" for flag in kept]])) == [expected]


def test_masking_inserts_one_filler_per_word():
    masks = np.array([[0, 1, 0, 1], [1, 0, 0, 0]], bool)
    assert segment("a b,c").variants(masks, "_") == ["_ b _ c", "a _ _ _"]


PIECES = [
    "a",
    "t",
    "3",
    "5",
    " ",
    "\n",
    ".",
    ",",
    "'",
    ")",
    "(",
    "-",
    "@",
    "好",
    "😀",
    "!",
    "é",
    "; ",
]


@given(st.lists(st.sampled_from(PIECES), max_size=14), st.integers(0, 99))
def test_deletion_never_merges_words(pieces, seed):
    text = segment("".join(pieces))
    masks = np.random.default_rng(seed).random((30, len(text))) < (0.15 if seed % 2 else 0.6)
    for mask, variant in zip(masks, text.variants(masks), strict=True):
        # In unspaced scripts, words that become adjacent may be segmented differently.
        expected, actual = " ".join(np.array(text.words)[mask]), " ".join(segment(variant).words)
        assert actual.replace("好", " 好 ").split() == expected.replace("好", " 好 ").split()
        assert variant == variant.strip()


def test_sum_tokens_preserves_the_total():
    offsets = np.array([(0, 0), (0, 2), (2, 5), (5, 6), (6, 9), (0, 0)])
    values = np.array([[1.0], [2], [4], [8], [16], [32]])
    assert segment("tasty  ok").sum_tokens(offsets, values).ravel().tolist() == [7, 56]
