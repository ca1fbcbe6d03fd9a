import itertools
import time

import numpy as np
import pandas as pd
import pytest
from test_learned_topics import SMALL_LDA_OPTIONS, generate_topic_texts

import topiclens
from helpers import (
    compute_memberships,
    explain,
    fit_run_topics,
    make_linear_model,
    prepare_test_run,
)
from topiclens import TopiclensError
from topiclens_plugins.topics.clusters import clustering
from topiclens_plugins.topics.clusters.component import Clusters
from topiclens_plugins.topics.common.languages import are_word_variants, detect_languages
from topiclens_plugins.topics.lda.tomotopy_lda import Tomotopy


def compute_topic_by_word(texts, source="clusters", **options):
    return {
        word: next(iter(topics)) for word, topics in compute_memberships(source, texts, **options)
    }


@pytest.fixture
def reviews(data):
    return pd.read_csv(data / "cebab" / "dev.csv").description.tolist()


def test_related_words_share_topic_regardless_of_seed_and_sample(reviews):
    topic_by_word = compute_topic_by_word(reviews)
    for first, second in [("price", "expensive"), ("loud", "noisy"), ("wine", "drinks")]:
        assert topic_by_word[first] == topic_by_word[second]
    assert len({topic_by_word[word] for word in ("price", "loud", "wine", "food", "service")}) == 5
    assert "(other)" not in topic_by_word.values()
    run = prepare_test_run(reviews, make_linear_model(), seed=5, limit=50)
    assert set(fit_run_topics(run).topics.names) == set(topic_by_word.values())


def test_function_words_and_symbols_have_named_groups():
    topic_by_word = compute_topic_by_word(
        ["We didnt like the very cold soup, and it was not 25 :) https://a.org 😀 well"]
    )
    expected = {
        "negation": "didnt not",
        "pronouns": "we it",
        "articles and quantifiers": "the",
        "degree words": "very",
        "punctuation": ",",
        "numbers": "25",
        "emoji": ":) 😀",
        "links and tags": "https://a.org",
    }
    for group, words in expected.items():
        assert {topic_by_word[word] for word in words.split()} == {group}
    assert all(topic_by_word[word][0].isdigit() for word in ("cold", "soup", "well"))


def test_topic_name_excludes_variants_of_same_word():
    texts = ["price prices priced pricing cost fee", "noise noisy noises loud quiet"] * 3
    for name in set(compute_topic_by_word(texts, Clusters(count=2)).values()):
        words = name.split()[1:]
        assert len({word[:4] for word in words}) == len(words) == 3
    assert are_word_variants("went", "going", ["en"])
    assert not are_word_variants("went", "wine", ["en"])


def test_non_english_corpus_uses_matching_stop_words_and_embedder():
    texts = [
        f"{first} {second}"
        for first, second in itertools.product(
            ["Die Suppe und der Salat sind nicht gut.", "配送很快，但是我们的快递不是新的。"],
            ["Wir haben eine Pizza, aber kein Brot.", "他们的包裹和这个邮件都到了。"],
        )
    ]
    topic_by_word = compute_topic_by_word(texts, Clusters(count=3))
    assert topic_by_word["nicht"] == topic_by_word["kein"] == topic_by_word["不是"] == "negation"
    assert (
        topic_by_word["suppe"]
        == topic_by_word["brot"]
        != topic_by_word["配送"]
        == topic_by_word["快递"]
    )


def test_languages_are_detected_from_stop_words():
    french = topiclens.word_keys("le chat et la souris ne sont pas ici")
    assert detect_languages(dict.fromkeys(french, 1)) == ["fr"]
    assert detect_languages({"pizza": 1, "pasta": 1, "red": 1, "green": 1}) == []


@pytest.mark.parametrize("texts", [["soup"], ["?!"], ["not the", "a"], ["good", "good", "bad"]])
def test_minimal_corpus_assigns_every_word(texts):
    assert "(other)" not in compute_topic_by_word(texts).values()


def test_large_corpus_is_subsampled_and_remaining_words_are_assigned(monkeypatch):
    monkeypatch.setattr(clustering, "_MAX_CORPUS_CHARACTERS", 2000)
    foods, days = ["pizza", "pasta", "burger", "soup"], ["monday", "friday", "sunday", "weekend"]
    texts = [f"{' '.join(words)} {index}" for index in range(3000) for words in (foods, days)]
    topic_by_word = compute_topic_by_word([*texts, "lasagna tuesday"], Clusters(count=2))
    assert (
        topic_by_word["lasagna"]
        == topic_by_word["pizza"]
        != topic_by_word["tuesday"]
        == topic_by_word["monday"]
    )


def test_cached_topics_and_score_only_runs_load_no_embedder(monkeypatch):
    first_result = explain(make_linear_model(), topics="clusters")
    monkeypatch.setattr(clustering, "Embedder", None)
    assert explain(make_linear_model(), topics="clusters").topics.names == first_result.topics.names
    assert topiclens.explain(["new words"], make_linear_model(), attribution="none").scored


def test_missing_embedder_error_suggests_lda():
    with pytest.raises(TopiclensError, match="With no network, use --topics lda"):
        explain(make_linear_model(), topics=Clusters(embedder="./no/such/directory"))


def test_cluster_stability_is_assessed_on_random_halves():
    texts = [f"pizza pasta burger {index}" for index in range(20)] + [
        f"red blue {index}" for index in range(20)
    ]
    notes = explain(make_linear_model(), texts, topics=Clusters(count=2, stability=2)).notes
    assert "2 of 2 topics recur with 2 halves" in " ".join(notes)


def test_time_limit_omits_rare_words_and_skips_cache():
    texts = [
        " ".join(
            "zq" + "".join(letters)
            for letters in list(itertools.product("bcdaeoi", repeat=3))[:300]
        )
    ]
    limited_result = explain(
        make_linear_model(), texts, topics="clusters", time_limit=1e-6, attribution="occlusion"
    )
    assert "The time limit left 100 rare words out of the topics." in limited_result.notes
    assert "(other)" not in compute_topic_by_word(texts).values()


@pytest.fixture
def fitted_text_counts(monkeypatch):
    """The text count of each LDA fit, under a mock clock that advances only by 1 s per text."""
    now, text_counts, train = [0.0], [], Tomotopy.train_model

    def train_with_mock_clock(source, documents, *arguments):
        text_counts.append(np.count_nonzero(np.diff(documents.offsets)))
        now[0] += text_counts[-1]
        return train(source, documents, *arguments)

    monkeypatch.setattr(Tomotopy, "train_model", train_with_mock_clock)
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    return text_counts


def test_lda_subsamples_corpus_to_meet_time_limit(fitted_text_counts):
    options = {"topics": Tomotopy(**SMALL_LDA_OPTIONS, iterations=5), "limit": 5}
    result = explain(make_linear_model(), generate_topic_texts() * 50, time_limit=3000, **options)
    assert sum(fitted_text_counts) <= 3000
    assert "learned from a random 2,048 of the 6,000 texts" in " ".join(result.notes)
    assert "time limit" not in " ".join(
        explain(make_linear_model(), generate_topic_texts() * 50, **options).notes
    )
    assert fitted_text_counts[-1] == 6000


def test_dry_run_estimates_topic_fit_time(fitted_text_counts):
    source = Tomotopy(**SMALL_LDA_OPTIONS, iterations=5)
    estimate = topiclens.estimate(
        generate_topic_texts() * 50, [make_linear_model()], topics=source, attribution="none"
    )
    assert (estimate.topics_seconds, max(fitted_text_counts)) == (6000, 512)
    assert "Fitting topics takes about 1:40:00" in str(estimate)
