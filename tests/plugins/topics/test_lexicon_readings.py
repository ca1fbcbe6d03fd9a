"""Irregular lexicons and rename tables are either parsed correctly or rejected with a cause."""

import json

import pytest

from helpers import compute_memberships, explain, make_linear_model, write_file
from topiclens import TopiclensError
from topiclens.interfaces.values import OTHER_TOPIC

WORDS = "soup tea good bad word total"
FOOD_MEMBERSHIPS = {"soup": {"food": 1}, "tea": {"food": 1}, "good": {"praise": 1}}
POLARITY_MEMBERSHIPS = {"bad": {"Negative": 1}, "good": {"Positive": 1}}


def read_memberships(content, name="topics.csv", **options):
    """Return the topics of each of `WORDS` that the lexicon `content` matches."""
    settings = {f"topics.{option}": value for option, value in options.items()}
    memberships = compute_memberships(write_file(name, content), [WORDS], set=settings)
    return {word: topics for word, topics in memberships if OTHER_TOPIC not in topics}


@pytest.mark.parametrize(
    "content",
    [
        pytest.param('category,words\nfood,"soup, tea"\npraise,good', id="lists in cells"),
        pytest.param("topic,terms\nfood,soup;tea;\npraise,good", id="lists with semicolons"),
        pytest.param("term,category\nsoup,food\ntea,Food\ngood,praise", id="names in two cases"),
        pytest.param("term,topic\nsoup,food\ntea,ｆｏｏｄ.\ngood,praise", id="names typed loosely"),
        pytest.param("Title,Weights,\nterm,food,praise\nsoup,1,\ntea,2,\ngood,,3", id="a heading"),
        pytest.param("Made,today\nterm,topic\nsoup,food\ntea,food\ngood,praise", id="a wide title"),
        pytest.param("term,food,praise\nsoup,1,0\ntea,1,0\ngood,0,1\nTotal,2,1", id="totals"),
        pytest.param("term,food,praise\nsoup,X,\ntea,X,\ngood,,X\nTotal,2,1", id="counted marks"),
        pytest.param("term,food,praise\nsoup,X,\ntea,X,\ngood,,X\n,2,1", id="unlabelled totals"),
        pytest.param("term,topic\nsoup,food\ntea,food\ngood,praise\nTotal,3", id="long totals"),
        pytest.param("term,food,praise,Total\nsoup,1,0,1\ntea,1,0,1\ngood,0,1,1", id="row sums"),
        pytest.param("term,food,praise,notes\nsoup,X,,hot\ntea,X,,\ngood,,X,", id="notes"),
    ],
)
def test_irregular_table_yields_same_memberships(content):
    assert read_memberships(content) == FOOD_MEMBERSHIPS


def test_total_is_parsed_as_term_when_not_a_sum():
    assert read_memberships("term,a,b\nsoup,X,\ntea,,X\ntotal,X,X")["total"] == {"a": 0.5, "b": 0.5}
    assert read_memberships("term,a,b\nsoup,1,0\ntea,1,1\ntotal,1,0")["total"] == {"a": 1}


def test_metadata_columns_are_not_topics():
    table = "Word,Seq_num,Word Count,Negative,Positive\nBAD,1,500,2048,0\nGOOD,1,70,0,2048"
    assert read_memberships(table) == POLARITY_MEMBERSHIPS
    assert read_memberships("term,frequency,rank\ngood,X,\nbad,,X") == {
        "good": {"frequency": 1},
        "bad": {"rank": 1},
    }


def test_unselected_columns_are_not_validated():
    table = (
        "Word,Negative,Positive,Origin\nBAD,2048,0,a list\nGOOD,0,2048,a list\nT*,1,0,\nTEA,,,me"
    )
    assert read_memberships(table, categories=["negative", "Positive"]) == POLARITY_MEMBERSHIPS | {
        "total": {"Negative": 1}
    }


def test_first_row_with_term_word_is_retained_when_it_is_an_entry():
    assert read_memberships("word,talk\ngood,talk\nsoup,food").keys() == {"word", "good", "soup"}
    assert read_memberships("word,sentiment\ngood,up\nbad,down").keys() == {"good", "bad"}


@pytest.mark.parametrize(
    ("content", "option", "value", "expected"),
    [
        ("food,praise\nsoup,good\ntea,nice", "layout", "columns", FOOD_MEMBERSHIPS),
        ("food,praise,c,d\nsoup,good,e,f\ntea,,,", "layout", "columns", FOOD_MEMBERSHIPS),
        ("word,talk\nsoup,food\ntea,food\ngood,praise", "header", True, FOOD_MEMBERSHIPS),
        ("word,talk\nsoup,food\ntea,food", "header", False, {"word": {"talk": 1}}),
        ("item,category\nsoup,food\ntea,food\ngood,praise", "header", True, FOOD_MEMBERSHIPS),
        (
            "Wort,Art\nsoup,food\ntea,food\ngood,praise\nnice,praise",
            "header",
            True,
            FOOD_MEMBERSHIPS,
        ),
        ("term,topic\nsoup tea good bad,all", "layout", "long", {"tea": {"all": 1}}),
        ('term,topic\nsoup,a\ntea,"a, b"', "layout", "long", {"tea": {"a, b": 1}}),
        (
            "term,food,uses\nsoup,1,9\ntea,1,8\na,0,7\nb,0,6\nc,0,5",
            "categories",
            "food",
            {"tea": {"food": 1}},
        ),
    ],
)
def test_ambiguous_table_raises_and_suggested_option_resolves_it(content, option, value, expected):
    with pytest.raises(TopiclensError, match=f"--set topics.{option}="):
        read_memberships(content)
    assert read_memberships(content, **{option: value}).items() >= expected.items()


def test_table_without_term_column_raises():
    with pytest.raises(TopiclensError, match="no column holds terms"):
        read_memberships("category,weight\nsoup,1\ntea,2")


def test_term_to_topic_map_requires_long_layout():
    content = json.dumps({"soup": ["food"], "tea": ["food"], "good": ["praise"]})
    with pytest.raises(TopiclensError, match=r"more topics than terms.*topics.layout=long"):
        read_memberships(content, "topics.json")
    assert read_memberships(content, "topics.json", layout="long") == FOOD_MEMBERSHIPS


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("praise,good,0.9,nice,0.1\nfood,soup,0.5,tea,0.3,pie,0.2", {}),
        ("food,soup,0.5,tea,0.3\npraise,good,0.9", {"layout": "rows"}),
        ("good\t1.9\t0.9\tbad\nsoup\t0.1\t0.3\ttea", {"layout": "rows"}),
        ("0,soup,0.5\n0,tea,0.3\n1,good,0.9", {}),
        ("nr,food,praise\n1,0.5,0.5\n2,1,0", {}),
    ],
)
def test_numeric_terms_raise(content, options):
    with pytest.raises(TopiclensError, match=r"numbers for terms|terms are numbers"):
        read_memberships(content, **options)


@pytest.mark.parametrize("layout", ["auto", "rows"])
def test_mallet_topic_keys_are_parsed_as_word_lists(layout):
    keys = "0\t0.5\tsoup tea \n1\t0.25\tgood fine nice kind \n"
    food, praise = {"0: soup tea": 1}, {"1: good fine nice": 1}
    assert read_memberships(keys, "keys.txt", layout=layout) == {
        "soup": food,
        "tea": food,
        "good": praise,
    }
    with pytest.raises(TopiclensError, match="is a topic-keys file"):
        explain(make_linear_model(), topics="mallet:keys.txt")


def test_notes_describe_detected_lexicon_layout():
    write_file("topics.csv", "term,a,b,c,d\nsoup,X,,,\ntea,X,X,,\nrice,X,,X,\npie,X,,,X")
    assert (
        "The lexicon was read as a wide table: 'a' has 'soup', 'tea', 'rice' and 1 more; "
        "'b' has 'tea'; 'c' has 'rice'; 4 topics in all."
    ) in explain(make_linear_model(), topics="topics.csv").notes


def compute_renamed_topics(renames):
    result = explain(make_linear_model(), set={"topics.rename": write_file("names.csv", renames)})
    return result.topics.names[:-1]


@pytest.mark.parametrize(
    "renames",
    [
        "topic,name\nfood,Meals\nservice,",
        "topic,name,notes\nfood,Meals,checked\nservice,,not yet",
        "topic,top words,new name\nfood,soup fries,Meals\nplace,room,",
        "My names,\nname,topic\nMeals,food",
        "Food,Meals",
    ],
)
def test_rename_table_allows_blank_names_and_extra_columns(renames):
    assert compute_renamed_topics(renames) == ("Meals", "service", "place")


@pytest.mark.parametrize(
    ("renames", "message"),
    [
        ("food,Meals\nfood,Dishes", "two new names"),
        ("topic,words,title\nfood,soup,Meals", "which of 'words', 'title' is the new name"),
        ("topic,name\nfood,Meals, drinks", "line 2: .* quote a name"),
    ],
)
def test_ambiguous_rename_table_raises(renames, message):
    with pytest.raises(TopiclensError, match=message):
        compute_renamed_topics(renames)
