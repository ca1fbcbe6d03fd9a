import csv
import fnmatch
import io
import json
import re
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
import tomli_w
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import topiclens
from helpers import compute_memberships, explain, make_linear_model, write_file
from topiclens import Tokens, TopiclensError
from topiclens_plugins.topics.common.matcher import match_patterns, parse_term
from topiclens_plugins.topics.lexicon.component import Lexicon
from topiclens_plugins.topics.lexicon.empath import Empath

allow_shared_directory = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def load_term_category_pairs(source, **options):
    return {
        (entry.term, entry.category)
        for entry in Lexicon(source=str(source), **options).load_entries().entries
        if entry.weight
    }


def format_csv(rows, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows(rows)
    return buffer.getvalue()


def collect_terms(lexicon):
    return sorted({term for terms in lexicon.values() for term in terms})


def format_dic(lexicon, separator="\t", code_prefix=""):
    category_lines = [
        f"{code_prefix}{index}{separator}{name}\t" for index, name in enumerate(lexicon, 1)
    ]
    term_lines = [
        separator.join(
            [term, *(f"{index}" for index, name in enumerate(lexicon, 1) if term in lexicon[name])]
        )
        for term in collect_terms(lexicon)
    ]
    return "\n".join(["%", *category_lines, "%", *term_lines, ""])


def format_wide_table(lexicon, flags):
    rows = [
        [term, *(flags[term in terms] for terms in lexicon.values())]
        for term in collect_terms(lexicon)
    ]
    return format_csv([["DicTerm", *lexicon], *rows])


WRITERS = {
    "tabs.dic": format_dic,
    "doubled.dic": lambda lexicon: "\ufeff" + format_dic(lexicon, "\t\t", "0").replace("\n", "\r"),
    "spaces.dic": lambda lexicon: format_dic(lexicon, "   "),
    "marks.dicx": lambda lexicon: format_wide_table(lexicon, ["", "X"]),
    "wide.csv": lambda lexicon: format_wide_table(lexicon, ["0", "0.5"]),
    "long.csv": lambda lexicon: format_csv(
        [
            ["Category", "Word"],
            *([name, term] for name, terms in lexicon.items() for term in terms),
        ],
        delimiter=";",
    ),
    "nrc.txt": lambda lexicon: format_csv(
        [
            [term, name, int(term in lexicon[name])]
            for term in collect_terms(lexicon)
            for name in lexicon
        ],
        delimiter="\t",
    ),
    "rows.tsv": lambda lexicon: format_csv(
        [[name, *(term.replace(" ", "_") for term in terms)] for name, terms in lexicon.items()],
        delimiter="\t",
    ),
    "map.json": json.dumps,
    "map.toml": tomli_w.dumps,
}
TERMS = st.sampled_from(
    ["nan", "null", "NA", "good*", "ice cream", "café", "don't", ":)", "好吃*", "x-ray", "true"]
)
LEXICONS = st.dictionaries(
    st.sampled_from(["joy", "bad news", "care.vice", "Ärger", "null"]),
    st.lists(TERMS, min_size=1, max_size=5),
    min_size=1,
)


@allow_shared_directory
@pytest.mark.parametrize("name", WRITERS)
@given(lexicon=LEXICONS)
def test_each_format_round_trips(name, lexicon):
    layout = "rows" if name in ("rows.tsv", "map.json", "map.toml") else "auto"
    expected = {(term, category) for category, terms in lexicon.items() for term in terms}
    assert (
        load_term_category_pairs(write_file(name, WRITERS[name](lexicon)), layout=layout)
        == expected
    )


INVALID_LINES = {
    "tabs.dic": ["word\t1 2x", "word\tone", "word"],
    "spaces.dic": ["word 1 x", "word"],
    "marks.dicx": ["word,maybe", "word" + ",X" * 9, '"word'],
    "wide.csv": ["word,high", 'word,"1,000"'],
    "long.csv": ["joy", "joy;a;b", ";word"],
    "nrc.txt": ["word\tjoy\tyes", "word", "word\tjoy\t1\t1"],
    "map.toml": ["= ="],
}


@allow_shared_directory
@pytest.mark.parametrize("name", INVALID_LINES)
@given(lexicon=LEXICONS, data=st.data())
def test_invalid_line_raises_with_line_number(name, lexicon, data):
    lines = WRITERS[name](lexicon).splitlines()
    first_index = len(lexicon) + 2 if name.endswith(".dic") else 1
    line_index = data.draw(st.integers(first_index, len(lines)))
    lines.insert(line_index, data.draw(st.sampled_from(INVALID_LINES[name])))
    with pytest.raises(TopiclensError, match=rf"line {line_index + 1}\b"):
        load_term_category_pairs(write_file(name, "\n".join(lines)))


WORDS = st.text("ab", min_size=1, max_size=3)
PATTERNS = st.lists(st.tuples(WORDS, st.booleans()), min_size=1, max_size=3)


@given(
    st.lists(PATTERNS, max_size=8, unique_by=tuple),
    st.lists(st.lists(WORDS, max_size=8), min_size=1, max_size=3),
)
def test_matching_equals_brute_force(patterns, texts):
    terms = [" ".join(word + "*" * is_stem for word, is_stem in pattern) for pattern in patterns]
    expected = []
    for words in texts:
        while words:
            candidates = [
                (len(pattern), [(not stem, len(word)) for word, stem in pattern], index)
                for index, pattern in enumerate(patterns)
                if len(pattern) <= len(words)
                and all(map(fnmatch.fnmatch, words, terms[index].split(), strict=False))
            ]
            length, _, term = max(candidates, default=(1, None, -1))
            expected += [term] * length
            words = words[length:]
    assert match_patterns(map(parse_term, terms), Tokens.of(texts)).tolist() == expected


def test_memberships_are_normalized_and_phrases_override_words():
    lexicon = {"food": ["ice cream", "Ice", "cream*", "Don’*"], "cold": {"ice": 3, "creamy": 1}}
    assert compute_memberships(lexicon, ["ICE cream, ice creamy don't"]) == [
        ("ice", {"food": 1}),
        ("cream", {"food": 1}),
        (",", {"(other)": 1}),
        ("ice", {"food": 0.25, "cold": 0.75}),
        ("creamy", {"cold": 1}),
        ("don't", {"food": 1}),
    ]


def test_word_mean_is_split_between_phrase_and_standalone_topics():
    result = explain(
        lambda texts: [text.count("ice") for text in texts],
        ["ice cream", "ice", "ice"],
        topics={"a": ["ice cream"], "b": ["ice"]},
    )
    assert result.importances.share[0, 0] == pytest.approx([1 / 3, 2 / 3, 0])


NESTED_DIC = "%\n1 affect\n\t2 joy\n\t\t3 glee\n\t4 anger\n5 time\n%\n"
NESTED_DIC += "wow\t1\nyay\t1\t2\t3\ngrr\t4\nnow\t5\nkind\t<of>5/2\nlike\t(01 5)2/5"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["affect", "affect glee joy", "anger", "time", "joy", "time", "time", "time"]),
        ({"level": 1}, ["affect", "affect", "affect", "time", "affect", "time", "time", "time"]),
        ({"level": 2}, ["(other)", "joy", "anger", "time", "joy", "time", "time", "time"]),
        ({"categories": ["joy"]}, ["(other)", "joy", *["(other)"] * 2, "joy", *["(other)"] * 3]),
    ],
)
def test_dic_applies_level_categories_and_conditional_codes(options, expected):
    source = Lexicon(source=write_file("nested.dic", NESTED_DIC), **options)
    memberships = compute_memberships(source, ["wow yay grr now kind kind of like"])
    assert [" ".join(sorted(topics)) for _, topics in memberships] == expected


@pytest.mark.parametrize(
    "content",
    [
        "emotion,term,food\nX,glad,\n,soup,X",
        "id,word,food,emotion,x,y\n1,glad,0,1,0,0\n2,soup,1,0,0,0",
    ],
)
def test_wide_table_allows_any_term_column_and_topic_names(content):
    assert load_term_category_pairs(write_file("wide.csv", content)) == {
        ("glad", "emotion"),
        ("soup", "food"),
    }


def test_undeclared_code_is_skipped_and_reported_with_line_number():
    result = explain(
        make_linear_model(), topics=write_file("a.dic", "%\n1\tfood\n%\nsoup\t1\t7\nrude\t9")
    )
    (view, _) = topiclens.views(result)
    assert view.spelt(view.top_words(0, 0)) == ["soup"]
    assert "'7 on line 4', '9 on line 5'" in " ".join(result.notes)


def test_handles_negative_weights_intercepts_and_unmatchable_entries():
    write_file(
        "age.csv",
        "term,category,weight\n_intercept,age,23\nsoup,age,-3\nsoup,joy,1\n*ing,joy,1\n(i) "
        "like,joy,1",
    )
    with pytest.raises(TopiclensError, match="line 3: 'soup' has a negative weight"):
        explain(make_linear_model(), topics="age.csv")
    for rule, expected in (("magnitude", {"age": 0.75, "joy": 0.25}), ("drop", {"joy": 1})):
        assert compute_memberships(Lexicon(source="age.csv", negative=rule), ["soup"]) == [
            ("soup", expected)
        ]
    notes = " ".join(
        explain(make_linear_model(), topics="age.csv", set={"topics.negative": "drop"}).notes
    )
    assert "never match: '*ing', '(i) like'" in notes
    assert "_intercept is a constant" in notes


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "word,category,flag\nsoup,food,0", "is one of 'flag' the weight"),
        ("a.csv", "".join(f"food,w{i}\n" for i in range(20)), "first column looks like categories"),
        ("a.csv", "soup,2\nrude,-1", "need a header"),
        ("a.csv", "term,topic,weight\nsoup,a,2\nrude,a,", "line 3: the weight is missing"),
        ("a.csv", "a,b,c\na,d,e", "cannot tell the layout"),
        ("a.json", '{"a": ["soup"], "a": ["fries"]}', "given twice"),
        ("a.json", '{"(other)": ["soup"]}', "reserved"),
        ("a.toml", "a = 'soup fries'", "should be a list"),
        ("a.toml", "a = ['zzz']", "match no word"),
        ("a.dic", "1\tfood\nsoup\t1", "two lines of %"),
    ],
)
def test_invalid_lexicon_raises_with_cause(name, content, message):
    with pytest.raises(TopiclensError, match=message):
        explain(make_linear_model(), topics=write_file(name, content))


def test_empath_entries_match_empath_package(tmp_path):
    import empath

    expected = {
        (term.replace("_", " "), name)
        for name, terms in empath.Empath().cats.items()
        for term in terms
        if term
    }
    actual = Empath().load_entries()
    assert len(actual.categories) == 194
    assert {(entry.term.replace("_", " "), entry.category) for entry in actual.entries} == expected
    assert (
        len(
            Lexicon(source=str(Path(empath.__file__).parent / "data/categories.tsv"))
            .load_entries()
            .categories
        )
        == 194
    )


@pytest.mark.parametrize(
    "name", ["mfd2.0.dic", "moral_foundations_dictionary.dic", "J-MFD_2018r1.dic"]
)
def test_public_dic_files_load_with_every_code(data, name):
    path = data / "lexicons" / name
    _, category_section, term_section = path.read_text(encoding="utf-8").split("%")
    names = {
        int(code): category for code, category in re.findall(r"(\d+)\s+(\S+)", category_section)
    }
    expected = Counter(names[int(code)] for code in re.findall(r"(?<=\s)\d+(?=\s|$)", term_section))
    lexicon = Lexicon(source=str(path)).load_entries()
    assert list(lexicon.categories) == list(names.values())
    assert Counter(entry.category for entry in lexicon.entries) == expected
    assert all(parse_term(entry.term) for entry in lexicon.entries)


def test_public_tables_load_with_every_row(data):
    directory = data / "lexicons"
    long_frame = pd.read_csv(directory / "dictionary_7plus.csv", keep_default_na=False)
    entries = Lexicon(source=str(directory / "dictionary_7plus.csv")).load_entries().entries
    assert [(entry.term, entry.category) for entry in entries] == list(
        zip(long_frame.word.str.strip(), long_frame.category, strict=True)
    )
    assert [entry.weight for entry in entries] == pytest.approx(long_frame.mean_rating.tolist())
    nrc_frame = pd.read_csv(
        directory / "empath_as_nrc_long.txt", sep="\t", header=None, keep_default_na=False
    )
    assert load_term_category_pairs(directory / "empath_as_nrc_long.txt") == {
        (word, category) for word, category, flag in nrc_frame.to_numpy() if flag
    }
    assert len(load_term_category_pairs(directory / "toy.dicx")) == (
        directory / "toy.dicx"
    ).read_text().count(",X")


def test_public_liwc_edge_cases_are_parsed(data):
    directory = data / "lexicons"
    term_categories = load_term_category_pairs(directory / "liwc_extracodes.dic")
    assert {category for term, category in term_categories if term == "kind"} == {
        "affect",
        "posemo",
    }
    assert {category for term, category in term_categories if term == "kind of"} == {
        "cogmech",
        "tentat",
    }
    assert {category for term, category in term_categories if term == "like"} == {"filler", "time"}
    nested_lexicon = Lexicon(source=str(directory / "liwc_hierarchical.dic")).load_entries()
    assert (nested_lexicon.categories["cause"], nested_lexicon.categories["time"]) == (
        "insight",
        "else",
    )
    assert {term for term, _ in term_categories} == {entry.term for entry in nested_lexicon.entries}
    japanese_memberships = compute_memberships(
        str(directory / "J-MFD_2018r1.dic"), ["とても安全です"]
    )
    assert [word for word, topics in japanese_memberships if "HarmVirtue" in topics] == ["安全"]
