"""Each data format is either parsed correctly or rejected with its cause."""

import csv
import datetime
import json
import os
import tracemalloc
import uuid
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import topiclens
from helpers import (
    explain,
    make_linear_model,
    make_logistic_model,
    prepare_test_run,
    write_file,
    write_project,
)
from topiclens import TopiclensError, read_data

TEXTS = ["the soup was cold", "a very rude waiter", "tasty and crisp fries"]
FRAME = pd.DataFrame({"text": TEXTS, "label": [0, 0, 1]})


def read_texts(source, column=None, **options):
    options = {f"corpus.{name}": value for name, value in options.items()}
    return list(read_data(source, column, set=options).texts)


def read_labels(source):
    return list(read_data(source, columns=["label"]).columns["label"])


class FakeDataset:
    """The part of a Hugging Face dataset's interface that topiclens uses."""

    column_names = ("text", "label")

    def __getitem__(self, name):
        return FRAME[name].tolist()

    def __iter__(self):
        return iter(FRAME.to_dict("records"))


class FakeDatasetDict(dict):
    @property
    def column_names(self):
        return {split: dataset.column_names for split, dataset in self.items()}


def test_splits_are_not_parsed_as_columns():
    assert read_texts(FakeDatasetDict(train=FakeDataset())) == TEXTS
    records = FRAME.to_dict("records")
    for splits in (
        FakeDatasetDict(train=FakeDataset(), test=FakeDataset()),
        {"train": FRAME, "test": FRAME},
        write_file("splits.json", json.dumps({"train": records, "test": records})),
    ):
        with pytest.raises(TopiclensError, match=r"or splits: 'train', 'test'"):
            read_texts(splits)


JSON_LAYOUTS = {
    **{orient: FRAME.to_json(orient=orient) for orient in ("split", "table", "index")},
    "described": json.dumps(
        {"description": "Some of our reviews", "rows": FRAME.to_dict("records")}
    ),
    "unordered": json.dumps({"text": dict(enumerate(TEXTS)), "label": {2: 1, 1: 0, 0: 0}}),
}


@pytest.mark.parametrize("layout", JSON_LAYOUTS)
def test_json_layouts_yield_same_rows(layout):
    write_file("data.json", JSON_LAYOUTS[layout])
    assert (read_texts("data.json"), read_labels("data.json")) == (TEXTS, ["0", "0", "1"])


def test_reads_json_series_and_json_with_txt_extension():
    for orient in ("index", "split"):
        assert read_texts(write_file("series.json", FRAME.text.to_json(orient=orient))) == TEXTS
    assert read_texts(write_file("records.txt", FRAME.to_json(orient="records", indent=2))) == TEXTS
    write_file("rows.json", json.dumps({"0": {"said": TEXTS[0]}, "1": {"said": "no"}}))
    with pytest.raises(TopiclensError, match="'said' with --text-column"):
        read_texts("rows.json")
    assert read_texts("rows.json", "said") == [TEXTS[0], "no"]


NON_TEXT_FILES = {
    "binary.parquet": ("bytes", pd.DataFrame({"text": [b"cold soup"]}).to_parquet()),
    "tokens.parquet": ("list", pd.DataFrame({"text": [["cold", "soup"]]}).to_parquet()),
    "values.json": ("list", FRAME.to_json(orient="values")),
    "chat.jsonl": ("list", '{"messages": [{"role": "user", "content": "cold soup"}]}'),
    "nested.jsonl": ("dict", '{"text": "soup"}\n{"text": {"en": "cold soup"}}'),
    "flag.jsonl": ("bool", '{"text": true}'),
    "mixed.jsonl": ("str", '{"text": "soup"}\n"tea"'),
}


@pytest.mark.parametrize("name", NON_TEXT_FILES)
def test_non_text_cell_in_file_raises(name):
    type_name, content = NON_TEXT_FILES[name]
    with pytest.raises(TopiclensError, match=f"of type {type_name}"):
        read_texts(write_file(name, content))


@pytest.mark.parametrize(
    ("type_name", "table"),
    [
        ("tuple", [("cold soup", 0)]),
        ("bytes", [b"cold soup"]),
        ("int", ["cold soup", 1]),
        ("PosixPath", [Path("review.txt")]),
        ("ndarray", FRAME.to_numpy()),
        ("list", pd.Series([["cold", "soup"]])),
        ("list", pa.table({"text": [["cold", "soup"]]})),
        ("list", pl.DataFrame({"text": [["cold", "soup"]]})),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_non_text_cell_in_memory_raises(type_name, table):
    with pytest.raises(TopiclensError, match=f"of type {type_name}, not text"):
        read_texts(table)


def test_scalars_convert_to_labels_and_other_types_raise():
    cells = [
        7,
        7.0,
        0.5,
        True,
        np.int8(3),
        None,
        pd.NA,
        datetime.date(2020, 1, 2),
        uuid.UUID(int=0),
    ]
    expected = ["7", "7", "0.5", "True", "3", "", "", "2020-01-02", str(uuid.UUID(int=0))]
    assert read_labels({"text": ["soup"] * len(cells), "label": cells}) == expected
    for cell in (b"pos", {"names": ["pos"]}, [["pos"]], object()):
        with pytest.raises(TopiclensError, match="not a label or an id"):
            read_labels({"text": ["soup"], "label": [cell]})


def test_requested_numeric_column_is_accepted_as_text_column():
    corpus = read_data(FRAME, "label", ["label"])
    assert list(corpus.texts) == ["0", "0", "1"]


@pytest.mark.parametrize("source_format", ["jsonl", "parquet", "pandas", "polars"])
def test_label_lists_are_parsed_as_multi_label_truth(source_format):
    table = {"text": [*TEXTS, "a quiet room"], "label": [[0, 2], [1], [], None]}
    frame = pd.DataFrame(table)
    source = {
        "jsonl": write_file("data.jsonl", frame.to_json(orient="records", lines=True)),
        "parquet": write_file("data.parquet", frame.to_parquet()),
        "pandas": pd.read_parquet("data.parquet"),
        "polars": pl.DataFrame(table),
    }[source_format]

    def predict_scores(batch):
        return np.array([[0.9, len(text) / 100, 0.8] for text in batch])

    truth = prepare_test_run(source, predict_scores, truth_column="label").dataset.truth
    assert truth.known.tolist() == [True, True, True, False]
    assert truth.labels[:3].tolist() == [[1, 0, 1], [0, 1, 0], [0, 0, 0]]


@pytest.mark.parametrize("cells", ["[0, 1]/[1, 0]", "[0.0, 1.0]/[1.0, 0.0]", "[2, 2, 0]/[1]"])
def test_one_hot_and_vote_lists_raise(cells):
    lines = [f'{{"text": "soup", "label": {cell}}}' for cell in cells.split("/")]
    with pytest.raises(TopiclensError, match="flags, scores or votes"):
        explain(
            make_linear_model(), write_file("data.jsonl", "\n".join(lines)), truth_column="label"
        )


def test_lone_surrogates_are_encodable_in_every_report(cli):
    write_project()
    surrogates = ["\ud83d", "\ude00"]
    records = [
        {"text": f"{text} {surrogates[index % 2]}!", "id": f"r{surrogates[index % 2]}"}
        for index, text in enumerate(TEXTS)
    ]
    write_file("half.jsonl", "\n".join(map(json.dumps, records)))
    flags = ["--topics", "topics.toml", "--id-column", "id", "--group-column", "id", "--out", "out"]
    status, _, stderr = cli("explain", "half.jsonl", "--model", "models.py:first", *flags)
    assert status == 0, stderr
    result = topiclens.load_result("out/result.json")
    assert sorted(result.strings) == sorted(f"{text} \ufffd!" for text in TEXTS)
    assert set(result.ids) == {r"r\ud83d", r"r\ude00"}
    assert any("replaced in 3 of the texts" in note for note in result.notes)
    assert read_texts(["whole \ud83d\ude00"]) == ["whole 😀"]


def test_latin_1_filenames_are_escaped_in_every_report(cli):
    write_project()
    for name, text in zip([b"caf\xe9/1.txt", b"caf\xe8/\xe9.txt"], TEXTS, strict=False):
        write_file(os.fsdecode(b"posts/" + name), text)
    flags = ["--topics", "topics.toml", "--id-column", "path", "--group-column", "folder"]
    status, _, stderr = cli("explain", "posts", "--model", "models.py:first", *flags, "--out", "o")
    assert status == 0, stderr
    ids = topiclens.load_result("o/result.json").ids
    assert sorted(ids) == [r"caf\xe8/\xe9.txt", r"caf\xe9/1.txt"]


def test_directory_reads_files_without_extension():
    write_file("posts/food/101", "cold soup")
    write_file("posts/staff/102", "rude waiter")
    assert read_texts("posts") == ["cold soup", "rude waiter"]
    write_file("posts/README.txt", "About these posts")
    with pytest.raises(TopiclensError, match=r"no extension.*corpus.pattern"):
        read_texts("posts")
    assert read_texts("posts", pattern="[0-9]*") == ["cold soup", "rude waiter"]


def test_archive_and_markdown_raise_specific_errors():
    with zipfile.ZipFile("data.csv.zip", "w") as archive:
        archive.writestr("data.csv", FRAME.to_csv())
    with pytest.raises(TopiclensError, match="Unzip it"):
        read_texts("data.csv.zip")
    for name in ("pasted.csv", "pasted.txt"):
        with pytest.raises(TopiclensError, match="Markdown fence"):
            read_texts(write_file(name, f"```csv\n{FRAME.to_csv(index=False)}```\n"))
        with pytest.raises(TopiclensError, match="Markdown table"):
            read_texts(write_file(name, "| text | label |\n|:---|---|\n| cold soup | neg |\n"))


def test_header_is_detected_in_txt_file_and_any_unicode_normalization():
    write_file("typed.txt", "\nid, text\n1, cold soup\n")
    assert read_texts("typed.txt") == ["cold soup"]
    write_file("mac.csv", "id,re\u0301ponse\n1,cold soup\n")
    assert read_texts("mac.csv", "r\u00e9ponse") == ["cold soup"]


def test_fasttext_labels_are_parsed_into_column():
    write_file("train.txt", "__label__5\tcold soup\n__label__1 __label__2 rude waiter\n")
    assert read_texts("train.txt") == ["cold soup", "rude waiter"]
    assert read_labels("train.txt") == ["5", "1,2"]


@pytest.mark.parametrize("layout", ["{0}\t{1}", "{1}\t{0}", "{0};{1}", "{1},{0}", "{1} {0}"])
def test_inline_labels_raise_unless_whole_lines_is_set(layout):
    lines = [layout.format(text, index % 2) for index, text in enumerate(TEXTS * 2)]
    write_file("labelled.txt", "\n".join(lines))
    with pytest.raises(TopiclensError, match=r"label column.*whole_lines=true"):
        read_texts("labelled.txt")
    assert read_texts("labelled.txt", whole_lines=True) == lines
    if "\t" in layout:
        assert read_texts("table:labelled.txt", header=False, delimiter="tab") == TEXTS * 2


def test_unbalanced_quote_in_tsv_does_not_merge_rows():
    lines = ['"cold soup', "rude waiter", 'the pie was 12"', "good tea"]
    write_file(
        "glue.tsv",
        "text\tlabel\n" + "".join(f"{line}\t{index}\n" for index, line in enumerate(lines)),
    )
    assert (read_texts("glue.tsv"), read_labels("glue.tsv")) == (lines, ["0", "1", "2", "3"])
    assert len(read_texts("glue.tsv", quoted=True)) == 2
    write_file("two.tsv", 'text\tlabel\n"cold soup\t0\nthe pie was 12"\t1\n')
    with pytest.raises(TopiclensError, match=r"line 2.*corpus.quoted=false"):
        read_texts("two.tsv")
    quoted_texts = ["one\n\ttwo\n\tthree", 'say "no"\nagain', "a\tb"]
    pd.DataFrame({"text": quoted_texts}).to_csv("pandas.tsv", sep="\t")
    assert read_texts("pandas.tsv") == quoted_texts


def measure_peak_bytes(function):
    function()  # warm-up, so that imports are not measured
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_small_file_has_low_peak_memory():
    write_file("small.txt", "cold soup\n" * 2600)
    assert measure_peak_bytes(lambda: topiclens.read_text("small.txt")) < 1e6


@pytest.mark.parametrize("name", ["wide.csv", "wide.tsv", "wide.jsonl"])
def test_unused_columns_are_not_retained_in_memory(name):
    header, row = {
        "wide.csv": ("text,label,unused\n", "cold soup,1,%s\n"),
        "wide.tsv": ("text\tlabel\tunused\n", "cold soup\t1\t%s\n"),
        "wide.jsonl": ("", '{"text": "cold soup", "label": 1, "unused": "%s"}\n'),
    }[name]
    write_file(name, header + row % ("x" * 2000) * 5000)
    assert measure_peak_bytes(lambda: read_labels(name)) < Path(name).stat().st_size / 2


def test_parquet_text_detection_reads_only_first_batch_of_other_columns():
    pd.DataFrame({"review": TEXTS * 4000, "unused": "x" * 1000}).to_parquet("wide.parquet")
    assert measure_peak_bytes(lambda: read_texts("wide.parquet")) < 12000 * 1000 / 2


def test_keys_texts_and_encoding_errors_after_sample_rows_are_detected():
    records = [{"text": "soup"}] * 1500 + [{"text": "tea", "Label": "pos"}]
    write_file("late.jsonl", "\n".join(map(json.dumps, records)))
    assert read_labels("late.jsonl") == [""] * 1500 + ["pos"]
    write_file(
        "late.csv", "title,review\n" + "a title of words,\n" * 1500 + "no,the soup was cold\n"
    )
    with pytest.raises(TopiclensError, match="--text-column"):
        read_texts("late.csv")
    write_file("late.txt", b"soup\r\n" * 30_000 + b"caf\xe9")
    with pytest.raises(TopiclensError, match="line 30001, is not utf-8"):
        read_texts("late.txt")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_chunked_reading_preserves_characters_and_newlines(encoding):
    expected = ["é😀" * 50_000, *["é😀\n"] * 40_000]
    with open("long.csv", "w", encoding=encoding, newline="") as file:
        csv.writer(file).writerows([text] for text in ["text", *expected])
    assert read_texts("long.csv") == expected


@pytest.mark.parametrize(
    "flags",
    [
        "--text-column id --text-column text",
        "--seed 0 --seed 1",
        "--set attribution.budget=8 --set attribution.budget=64",
    ],
)
def test_repeated_flag_is_rejected(cli, flags):
    status, _, stderr = cli("compare", *write_project(), *flags.split())
    assert status == 2
    assert "only once" in stderr


def load_precomputed_values(rows):
    model = make_logistic_model()
    model.labels = ["neg", "pos"]
    write_file("values.csv", b"text,position,word,label,value\n" + rows)
    return explain(model, ["cold soup"], attribution="values.csv").models[0].values


@pytest.mark.parametrize(
    "rows",
    [
        b"0,0,cold,pos,0.25\n0,1,soup,pos ,0.5\n",
        b"0,0,cold,POS,0.25\n0,1,soup,Pos,0.5\n",
        b"0.0,0.0,cold,pos,0.25\n0.0,1.0,soup,pos,0.5\n",
    ],
)
def test_precomputed_values_tolerate_case_whitespace_and_float_indices(rows):
    assert load_precomputed_values(rows).tolist() == [[-0.25, 0.25], [-0.5, 0.5]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (b"0,0,cold,pos,NaN\n0,1,soup,pos,1\n", "row 0 .* has 'NaN' for `value`"),
        (b"0,0,cold,pos,1\n0,1,soup,pos,inf\n", "row 1 .* has 'inf' for `value`"),
        (b"0,0,cold,pos,1\n0,1,soup,poss,1\n", "for the label 'pos' at position 1"),
        (b"0,0,hot,pos,1\n0,0,cold,neg,1\n0,1,soup,pos,1\n0,1,soup,neg,1\n", "two .* words"),
        (b"0,0,caf\xe9,pos,1\n", r"line 2, is not utf-8 text\. Save it as Parquet"),
    ],
)
def test_invalid_precomputed_values_raise_with_cause(rows, message):
    with pytest.raises(TopiclensError, match=message):
        load_precomputed_values(rows)
