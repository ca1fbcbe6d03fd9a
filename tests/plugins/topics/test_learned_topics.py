import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tomotopy

from helpers import compute_memberships, explain, make_linear_model, require_gensim, write_file
from topiclens import TopiclensError
from topiclens_plugins.topics.clusters.component import Clusters
from topiclens_plugins.topics.lda.gensim_lda import Gensim
from topiclens_plugins.topics.lda.mallet import Mallet
from topiclens_plugins.topics.lda.tomotopy_lda import Tomotopy
from topiclens_plugins.topics.lexicon.component import Lexicon

SMALL_LDA_OPTIONS = {"count": 4, "stop_words": 1, "alpha": 0.4}


def generate_topic_texts():
    """Return texts with one topic each, identified by a word stem, plus "the" and punctuation."""
    rng = np.random.default_rng(0)
    stems = ["food", "café", "42nd", "it's"]
    return [
        " the, ".join(
            stems[index % 4] + "abcdefgh"[word_id] for word_id in rng.integers(8, size=12)
        )
        for index in range(120)
    ]


def require_mallet():
    if not shutil.which("mallet") and not os.environ.get("CI"):
        pytest.skip("MALLET is not on PATH")


def build_membership_matrix(memberships):
    names = sorted(
        {name for _, topics in memberships for name in topics},
        key=lambda name: name.partition(":")[0],
    )
    return np.array([[topics.get(name, 0) for name in names] for _, topics in memberships])


@pytest.mark.parametrize("source", [Tomotopy, Gensim, Mallet])
def test_lda_recovers_true_topics_and_is_reproducible(source):
    if source is Mallet:
        require_mallet()
    if source is Gensim:
        require_gensim()
    memberships = dict(compute_memberships(source(**SMALL_LDA_OPTIONS), generate_topic_texts()))
    assert memberships.pop("the") == memberships.pop(",") == {"(other)": 1}
    stem_topics = {(word[:4], max(topics, key=topics.get)) for word, topics in memberships.items()}
    assert len(memberships) == 32
    assert len(stem_topics) == len({topic for _, topic in stem_topics}) == 4
    assert all(topic.count(stem) == 3 for stem, topic in stem_topics)
    assert min(max(topics.values()) for topics in memberships.values()) > 0.9
    assert (
        memberships.items()
        <= dict(
            compute_memberships(source(**SMALL_LDA_OPTIONS), generate_topic_texts(), refresh=True)
        ).items()
    )


def test_lda_matches_paper_settings_and_equation():
    texts = [
        " ".join(f"w{word_id}" for word_id in np.random.default_rng(index).zipf(1.3, 30) % 400)
        for index in range(80)
    ]
    words = [word for text in texts for word in text.split()]
    stop_words = sorted(dict.fromkeys(words), key=lambda word: -words.count(word))[:100]
    model = tomotopy.LDAModel(k=30, alpha=5 / 30, eta=0.01, seed=0)
    model.optim_interval = 0
    for text in texts:
        if retained_words := [word for word in text.split() if word not in stop_words]:
            model.add_doc(retained_words)
    model.train(50, workers=1)
    term_probabilities = np.array([model.get_topic_word_dist(topic) for topic in range(30)]).T
    memberships = dict(compute_memberships(Tomotopy(iterations=50), texts))
    assert {word for word, topics in memberships.items() if "(other)" in topics} == set(stop_words)
    actual = [list(memberships[word].values()) for word in model.used_vocabs]
    np.testing.assert_allclose(
        actual, term_probabilities / term_probabilities.sum(axis=1, keepdims=True), atol=1e-5
    )


def test_topics_are_fitted_once_on_full_corpus(monkeypatch):
    text_counts, train = [], Tomotopy.train_model
    monkeypatch.setattr(
        Tomotopy,
        "train_model",
        lambda source, texts, *arguments: (
            text_counts.append(len(texts)) or train(source, texts, *arguments)
        ),
    )
    first_result = explain(
        make_linear_model(), generate_topic_texts(), topics=Tomotopy(**SMALL_LDA_OPTIONS), limit=2
    )
    second_result = explain(
        make_linear_model(),
        generate_topic_texts(),
        topics=Tomotopy(**SMALL_LDA_OPTIONS, outside="each"),
        limit=5,
    )
    explain(
        make_linear_model(),
        generate_topic_texts(),
        topics=Tomotopy(**SMALL_LDA_OPTIONS),
        limit=2,
        seed=1,
    )
    external_corpus_source = Tomotopy(
        **SMALL_LDA_OPTIONS, corpus=write_file("more.txt", "\n".join(generate_topic_texts()[:50]))
    )
    explain(make_linear_model(), generate_topic_texts(), topics=external_corpus_source, limit=2)
    assert text_counts == [120, 120, 50]
    assert second_result.topics.names == (
        *first_result.topics.names[:-1],
        "word: the",
        "word: ,",
        "(other)",
    )


def test_saved_tomotopy_and_gensim_models_load():
    gensim = require_gensim()
    documents = [text.replace(" the,", "").split() for text in generate_topic_texts()]
    tomotopy_model = tomotopy.LDAModel(k=4, seed=0)
    for words in documents:
        tomotopy_model.add_doc(words)
    tomotopy_model.train(100, workers=1)
    tomotopy_model.save("lda.bin")
    term_probabilities = np.array([tomotopy_model.get_topic_word_dist(topic) for topic in range(4)])
    # tomotopy optimises alpha by default, so the topics' shares are the prior.
    joint_weights = dict(
        zip(
            tomotopy_model.used_vocabs,
            term_probabilities.T * tomotopy_model.get_count_by_topics(),
            strict=True,
        )
    )
    vocabulary = gensim.corpora.Dictionary(documents)
    gensim_model = gensim.models.LdaModel(
        list(map(vocabulary.doc2bow, documents)), 4, vocabulary, random_state=0
    )
    gensim_model.save("lda.model")
    equal_prior_weights = dict(zip(vocabulary.values(), gensim_model.get_topics().T, strict=True))
    for spec, expected in (("lda.bin", joint_weights), ("gensim:lda.model", equal_prior_weights)):
        for word, topics in compute_memberships(spec, [" ".join(expected)]):
            np.testing.assert_allclose(
                list(topics.values()), expected[word] / expected[word].sum(), atol=1e-5
            )
    for spec in ("lda:lda.model", "gensim:lda.bin"):
        with pytest.raises(TopiclensError, match="is not a"):
            explain(make_linear_model(), topics=spec)


@pytest.mark.parametrize("prior", ["equal", "fitted"])
def test_mallet_output_formats_agree(data, prior):
    directory, beta = data / "mallet", 0.1625224867971381
    lines = (directory / "word-topic-counts.txt").read_text().splitlines()
    text = " ".join(filter(str.isalpha, (line.split()[1] for line in lines)))
    state, weights, counts = (
        build_membership_matrix(
            compute_memberships(
                Mallet(source=directory / name, prior=prior, beta=beta_option),
                [text],
                max_words="all",
            )
        )
        for name, beta_option in (
            ("topic-state.gz", None),
            ("topic-word-weights.txt", None),
            ("word-topic-counts.txt", beta),
        )
    )
    assert state.shape == (len(text.split()), 8)
    np.testing.assert_allclose(weights, state, atol=1e-9)
    np.testing.assert_allclose(counts, state, atol=1e-9)
    assert len(Mallet().read_model(directory / "topic-state.gz").terms) == len(lines)


def test_mallet_counts_require_beta_and_match_equation():
    write_file("word-topic-counts.txt", "0 soup 0:3 1:1\n1 rude 1:7\n")
    with pytest.raises(TopiclensError, match="does not record beta"):
        explain(make_linear_model(), topics="word-topic-counts.txt")
    ((_, topics),) = compute_memberships("word-topic-counts.txt", ["soup"], set={"topics.beta": 1})
    assert list(topics.values()) == pytest.approx([0.8, 0.2])


def test_mallet_failure_raises_with_process_output():
    with pytest.raises(TopiclensError, match="was not found as 'no-mallet'"):
        explain(
            make_linear_model(),
            generate_topic_texts(),
            topics=Mallet(**SMALL_LDA_OPTIONS, program="no-mallet"),
        )
    Path(write_file("broken", "#!/bin/sh\necho 'java.lang.OutOfMemoryError' >&2\nexit 1")).chmod(
        0o755
    )
    with pytest.raises(TopiclensError, match=r"import-file failed: java.lang.OutOfMemoryError"):
        explain(
            make_linear_model(),
            generate_topic_texts(),
            topics=Mallet(**SMALL_LDA_OPTIONS, program="./broken"),
        )


def test_unstable_topics_are_marked():
    random_texts = [
        " ".join(f"w{word_id}" for word_id in np.random.default_rng(index).integers(200, size=10))
        for index in range(120)
    ]
    for texts, stable_count in ((generate_topic_texts(), 4), (random_texts, 0)):
        result = explain(
            make_linear_model(), texts, topics=Tomotopy(count=4, stop_words=1, stability=2), limit=3
        )
        assert sum("(unstable)" in name for name in result.topics.names) == 4 - stable_count
        assert f"{stable_count} of 4 topics recur" in " ".join(result.notes)


def test_renamed_topics_round_trip_through_saved_file():
    texts = [f"{text} @bob :) 3.5" for text in generate_topic_texts()]
    write_file("names.csv", "topic,name\n0,=first\n2,third one\n")
    learned_result = explain(
        make_linear_model(),
        texts,
        topics=Tomotopy(**SMALL_LDA_OPTIONS, rename="names.csv", save="mine.csv"),
        limit=9,
    )
    reloaded_result = explain(make_linear_model(), texts, topics="mine.csv", limit=9)
    assert learned_result.topics.names[0:3:2] == ("=first", "third one")
    assert reloaded_result.topics.names == learned_result.topics.names
    np.testing.assert_allclose(reloaded_result.importances.share, learned_result.importances.share)
    with pytest.raises(TopiclensError, match="Unknown topic to rename '7'"):
        explain(
            make_linear_model(),
            texts,
            topics=Tomotopy(**SMALL_LDA_OPTIONS, rename=write_file("bad.csv", "7,x")),
        )
    with pytest.raises(TopiclensError, match="did not write"):
        explain(make_linear_model(), texts, topics=Tomotopy(**SMALL_LDA_OPTIONS, save="names.csv"))


def test_lda_with_small_vocabulary_suggests_stop_words_option():
    with pytest.raises(TopiclensError, match=r"topics.stop_words"):
        explain(make_linear_model(), topics="lda")


def test_clusters_and_nearest_topics_follow_embeddings():
    groups = [
        "pizza pasta burger sandwich",
        "monday tuesday friday sunday",
        "red green blue purple",
    ]
    memberships = dict(compute_memberships(Clusters(count=3), groups))
    assert [len({tuple(memberships[word]) for word in group.split()}) for group in groups] == [
        1,
        1,
        1,
    ]
    assert len({tuple(topics) for topics in memberships.values()}) == 3
    lexicon = Lexicon(source={"food": ["pizza", "pasta"], "days": ["monday"]}, outside="nearest")
    memberships = dict(compute_memberships(lexicon, ["pizza pasta monday, sandwich friday"]))
    assert [memberships[word] for word in ("sandwich", "friday", ",")] == [
        {"food": 1},
        {"days": 1},
        {"(other)": 1},
    ]


def test_notes_report_importance_of_unassigned_words():
    def predict_scores(texts):
        return [3 * text.count("soup") + text.count("very") for text in texts]

    notes = explain(predict_scores, ["very very nice soup"]).notes
    assert "The words in no topic, (other), have an importance of 25% for predict_scores." in notes


def test_low_topic_importance_suppresses_headline(capsys):
    def predict_scores(texts):
        return [text.count("soup") + 9 * text.count("sehr") for text in texts]

    for text, has_headline in (("sehr gute soup", False), ("gute soup", True)):
        explain(predict_scores, [text], report="terminal")
        assert ("leans most on" in capsys.readouterr().out) == has_headline
