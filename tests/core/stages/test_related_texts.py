"""Duplicates, clusters and groups of texts, and the intervals of fractions at 0 or 1."""

import unicodedata

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import topiclens
from helpers import LEXICON, BagOfWordsModel, generate_texts

TEXTS = generate_texts(60)
OLD = BagOfWordsModel.from_seed(0)
NEW = OLD.scale_weights(LEXICON["t2"], 1.5)


def compare_models(texts, new=NEW, **options):
    options = {"topics": LEXICON, "attribution": "occlusion", "weighting": "sum"} | options
    return topiclens.compare(texts, {"new": new, "old": OLD}, **options)


def test_duplicates_do_not_change_the_statistics():
    expected, duplicated = compare_models(TEXTS), compare_models(TEXTS * 10)
    for name in ("topics", "differences", "distances"):
        pd.testing.assert_frame_equal(duplicated.table(name), expected.table(name))
    assert "which leaves 60 texts" in " ".join(duplicated.notes)


def test_duplicates_and_cluster_ids_link_transitively():
    """Each cluster has a text, one with its id, a duplicate of that, and one with the last id."""
    rows = []
    for n, (a, b, c) in enumerate(np.reshape(TEXTS, (-1, 3)).tolist()):
        rows += [(a, f"Å{n}", n), (b, f"a\u030a{n} ", n), (b, f"x{n}", n), (c, f"x{n}", n)]
    frame = pd.DataFrame(rows, columns=["text", "author", "family"])
    actual, expected = (compare_models(frame, cluster_column=name) for name in ("author", "family"))
    np.testing.assert_allclose(actual.differences.high, expected.differences.high)


def test_spellings_of_a_group_are_one_group():
    towns = ["Alby", "Alby", "alby ", "Móra", "Móra", unicodedata.normalize("NFD", "Móra")]
    result = compare_models(pd.DataFrame({"text": TEXTS, "town": towns * 10}), group_column="town")
    assert {section.group: len(section.texts) for section in result.sections[1:]} == {
        "Alby": 30,
        "Móra": 30,
    }


def test_the_limit_on_groups_counts_spellings_as_one():
    towns = [f"{spelling}{n}" for spelling in ("town", "Town") for n in range(30)]
    frame = pd.DataFrame({"text": TEXTS, "town": towns})
    assert len(topiclens.explain(frame, OLD, topics=LEXICON, group_column="town").sections) == 31


@pytest.mark.parametrize(("factor", "differing"), [(1, 0), (-1, 60)])
def test_full_agreement_or_disagreement_has_the_exact_binomial_interval(factor, differing):
    result = compare_models(TEXTS * 2, OLD.scale_weights(OLD.weights, factor), label=["0=0", "1=1"])
    row = result.table("distances").iloc[0]
    expected = stats.binomtest(differing, 60).proportion_ci()
    assert (row.disagreement_low, row.disagreement_high) == pytest.approx(tuple(expected))


def test_a_topic_with_all_or_none_of_the_attribution_has_an_interval():
    topics = {"all": ["t*", "not"], "none": ["unicorn"]}
    table = compare_models(TEXTS, topics=topics).table("topics").groupby("topic").first()
    for topic, count in (("none", 0), ("all", 60)):
        expected = stats.binomtest(count, 60).proportion_ci()
        assert (table.low[topic], table.high[topic]) == pytest.approx(tuple(expected))


def test_negated_topic_has_an_opposed_fraction_of_one():
    balanced = BagOfWordsModel(
        OLD.weights | {word: (-1.0) ** i for i, word in enumerate(LEXICON["t1"])}
    )
    models = [balanced.scale_weights(LEXICON["t1"], -1), balanced]
    differences = topiclens.compare(
        TEXTS, models, topics=LEXICON, attribution="occlusion"
    ).differences
    assert differences.opposed[0, 1, 1] == 1
