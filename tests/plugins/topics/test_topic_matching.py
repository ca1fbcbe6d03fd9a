"""Matching of terms in uppercase, in non-English languages, and in external tools' spellings."""

import pytest

from helpers import compute_memberships, explain, make_linear_model, require_gensim, write_file
from topiclens import TopiclensError, segment
from topiclens.interfaces.values import OTHER_TOPIC
from topiclens_plugins.topics.lda.tomotopy_lda import Tomotopy


def find_matched_words(topics, text, **options):
    """Return the words of `text` that are in one of `topics`, in their original spelling."""
    memberships = compute_memberships(topics, [text], **options)
    words = segment(text).words
    return " ".join(
        word
        for word, (_, word_topics) in zip(words, memberships, strict=True)
        if OTHER_TOPIC not in word_topics
    )


@pytest.mark.parametrize(
    ("terms", "matched", "unmatched"),
    [
        (["iyi", "ışık", "kırmızı"], "İyi İYİ iyi i̇yi IŞIK Işık KIRMIZI", ""),
        (["İYİ", "IŞIK", "İstanbul"], "iyi İyi ışık Işık istanbul ISTANBUL", ""),
        (["ışık*", "iyi*"], "IŞIKLAR Işıklı İyilik", ""),
        (["iyi değil"], "İyi değil İYİ DEĞİL", "değil"),
        (["sınır", "ılık"], "sınır ILIK", "sinir Sinir SİNİR İlik"),
        (["καλός", "ωραί*", "ή"], "ΚΑΛΟΣ Καλός ΩΡΑΙΟΣ", "η Η"),
        (["ΚΑΛΟΣ", "κόσ*", "λόγος*"], "καλός κόσμος ΚΟΣΜΟΣ λόγος", ""),
        (["straße", "GROSS*", "iyi"], "STRASSE STRAẞE große İyi", ""),
    ],
)
def test_matching_is_case_insensitive_in_non_english_scripts(terms, matched, unmatched):
    assert find_matched_words({"a": terms}, f"{matched} {unmatched}") == matched


def test_uppercase_word_prefers_exact_entry_to_wildcard():
    memberships = compute_memberships(
        {"stem": ["ki*", "sinir"], "own": ["kitap", "sınır"]}, ["KİTAP SİNİR sınır"]
    )
    assert [list(topics) for _, topics in memberships] == [["own"], ["stem"], ["own"]]


def test_saved_topics_distinguish_two_listed_spellings():
    write_file("saved.csv", "term,topic,weight\ni̇yi,a,1.0\niyi,b,1.0\ni̇çin,a,1.0\n")
    memberships = compute_memberships("saved.csv", ["İyi iyi İçin için"])
    assert [list(topics) for _, topics in memberships] == [["a"], ["b"], ["a"], [OTHER_TOPIC]]


def test_learned_topics_and_stop_words_match_uppercase_words():
    text = "için için için İçin iyi İyi ışık IŞIK çay su"
    memberships = compute_memberships(Tomotopy(count=2, stop_words=1, iterations=5), [text])
    topics = [word_topics for _, word_topics in memberships]
    assert topics[3] == {OTHER_TOPIC: 1}
    assert topics[4] == topics[5] != {OTHER_TOPIC: 1}
    assert topics[6] == topics[7] != {OTHER_TOPIC: 1}


STATE_HEADER = "#doc source pos typeindex type topic\n#alpha : 0.5 0.5\n#beta : 0.01\n"


@pytest.mark.parametrize(
    "content",
    [
        STATE_HEADER + "0 NA 0 0 ice cream 0\n0 NA 1 1 5 stars 1\n",
        STATE_HEADER + "0 my review 12 0 0 ice cream 0\n0 my review 12 1 1 5 stars 1\n",
        "0 ice cream 0:1\n1 5 stars 1:1\n",
        "0\tice_cream\t1.01\n0\t5_stars\t0.01\n1\tice_cream\t0.01\n1\t5_stars\t1.01\n",
    ],
)
def test_mallet_terms_match_as_phrases(content):
    write_file("model.txt", content)
    text, options = "cream or ice cream and 5 stars", {"topics.beta": 0.01, "topics.save": "a.csv"}
    assert find_matched_words("mallet:model.txt", text, set=options) == "ice cream 5 stars"
    assert find_matched_words("a.csv", text) == "ice cream 5 stars"


def test_saved_model_terms_are_segmented_like_texts():
    gensim = require_gensim()
    documents = [["good", "ice_cream", ":D"], ["well-made", "好吃"]]
    dictionary = gensim.corpora.Dictionary(documents)
    gensim.models.LdaModel(list(map(dictionary.doc2bow, documents)), 2, dictionary).save("saved")
    text = "good ice cream ice_cream :D well - made 好 吃"
    assert find_matched_words("gensim:saved", text + " well") == text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (STATE_HEADER + "0 NA 0 0 soup 2\n", "more topics than its #alpha"),
        ("0 soup 0:3\n1 rude 1:7 0:", "line 2, is not a line"),
        ("0\tsoup\t1\n0\trude\tinf\n", "line 2, is not a line"),
        ("0 soup 50000000:3\n", "over the limit"),
    ],
)
def test_malformed_mallet_file_raises_with_cause(content, message):
    with pytest.raises(TopiclensError, match=message):
        explain(
            make_linear_model(),
            topics="mallet:" + write_file("a.txt", content),
            set={"topics.beta": 0.01},
        )


def test_unspaced_script_term_matches_across_word_boundaries():
    lexicon = {"delivery": ["配送"], "speed": ["快"], "service": ["客服态度"]}
    memberships = dict(compute_memberships(lexicon, ["配送很快，客服态度不好", "ok 配送"]))
    assert memberships["配送"] == {"delivery": 1}
    assert memberships["很快"] == {"speed": 1}
    assert memberships["态度"] == {"service": 1}
    assert memberships["不好"] == memberships["ok"] == {"(other)": 1}
