import csv
import gzip
import io
import json
import sys

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from helpers import explain, make_linear_model, prepare_test_run, write_file
from topiclens import TopiclensError
from topiclens.common import files

TEXTS = [
    "Café, “good”; really",
    "NA",
    "007",
    'say "null"\nonce again',
    "cold soup and a rude waiter",
]
ROWS = [["id", "text", "stars"], *([f"r{i}", text, i] for i, text in enumerate(TEXTS))]
FRAME = pd.DataFrame(ROWS[1:], columns=ROWS[0])


def read_texts(source, **options):
    return list(
        prepare_test_run(source, make_linear_model(), limit=1, **options).dataset.corpus.texts
    )


def format_csv(rows=ROWS, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows(rows)
    return buffer.getvalue()


FILES = {
    "plain.csv": format_csv(),
    "bom.CSV": format_csv().encode("utf-8-sig"),
    "utf16.csv": format_csv(delimiter="\t").encode("utf-16"),
    "excel-unicode.txt": format_csv(delimiter="\t").encode("utf-16"),
    "semicolons.csv": format_csv(delimiter=";"),
    "sep-hint.csv": "sep=;\n" + format_csv(delimiter=";"),
    "mac.csv": format_csv(lineterminator="\n").replace("\n", "\r"),
    "quoted.csv": format_csv(quoting=csv.QUOTE_ALL),
    "title.csv": format_csv([["Reviews", "", ""], [], *ROWS]),
    "comma-title.csv": "Exported on May 3, 2020\n" + format_csv(delimiter=";"),
    "case.csv": format_csv([["ID", " Text ", "Stars"], *ROWS[1:]]),
    "trailing.csv": format_csv([*ROWS, ["", "", ""], []]),
    "one-column.csv": format_csv(
        [[row[1]] for row in ROWS], delimiter=";", quoting=csv.QUOTE_MINIMAL
    ),
    "unusual-name.csv": format_csv([["id", "what was said", "stars"], *ROWS[1:]]),
    "data.tsv": format_csv(delimiter="\t"),
    "data.csv.gz": gzip.compress(format_csv().encode()),
    "data.jsonl": FRAME.to_json(orient="records", lines=True),
    "records.json": FRAME.to_json(orient="records"),
    "columns.json": FRAME.to_json(),
    "wrapped.json": json.dumps({"data": FRAME.to_dict("records")}),
    "strings.json": json.dumps(TEXTS),
    "data.parquet": FRAME.to_parquet(),
}


@pytest.mark.parametrize("name", FILES)
def test_file_formats_yield_same_texts(name):
    assert read_texts(write_file(name, FILES[name])) == TEXTS


def test_spreadsheet_skips_title_and_requires_sheet_option_when_ambiguous():
    workbook = openpyxl.Workbook()
    for row in [["Reviews"], [], *ROWS, ["r5", 7, 5]]:
        workbook.active.append(row)
    workbook.save("book.xlsx")
    assert read_texts("book.xlsx") == [*TEXTS, "7"]
    workbook.create_sheet("more").append(["text"])
    workbook.save("book.xlsx")
    with pytest.raises(TopiclensError, match=r"corpus.sheet=Sheet"):
        read_texts("book.xlsx")
    assert read_texts("book.xlsx", set={"corpus.sheet": "Sheet"})[:5] == TEXTS


class FakeDataset:
    """The part of a Hugging Face dataset's interface that topiclens uses."""

    column_names = ROWS[0]

    def __getitem__(self, name):
        return iter(FRAME[name])


@pytest.mark.parametrize(
    "table",
    [
        TEXTS,
        FRAME,
        FRAME.text,
        pl.from_pandas(FRAME),
        pl.Series(TEXTS),
        pa.table(FRAME),
        FakeDataset(),
        FRAME.to_dict("list"),
        FRAME.to_dict("records"),
        FRAME.text.to_numpy(),
    ],
    ids=lambda table: type(table).__name__,
)
def test_in_memory_tables_yield_same_texts(table):
    assert read_texts(table) == TEXTS


def test_reads_text_files_directories_and_stdin(monkeypatch):
    lines = ["Review, or so they say", "NA", "", "a\u2028b"]
    assert read_texts(write_file("lines.txt", "\r\n".join(lines) + "\r\n")) == lines
    for name, text in {
        "b/2.TXT": "two",
        "a/1.txt": "one",
        "a/._1.txt": "\0",
        "notes.md": "no",
    }.items():
        write_file(f"texts/{name}", text)
    assert read_texts("texts") == ["one", "two"]
    for content in (FILES["plain.csv"], FILES["data.jsonl"]):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
        assert read_texts("-") == TEXTS


@pytest.mark.parametrize(
    ("name", "content", "message", "options"),
    [
        (
            "ansi.csv",
            format_csv().encode("cp1252"),
            "line 2, is not utf-8.*encoding=cp1252",
            {"encoding": "cp1252"},
        ),
        ("le.csv", format_csv().encode("utf-16-le"), "not utf-8", {"encoding": "utf-16-le"}),
        ("bare.csv", format_csv(ROWS[1:]), "corpus.header=false", {"header": False}),
        ("lines.json", FILES["data.jsonl"], "line 2.*format=jsonl", {"format": "jsonl"}),
        ("ragged.csv", "id,text\n1,good\n2,good, really\n", "line 3, has 3 cells", None),
        ("open.csv", 'id,text\n1,"good\n2,bad\n', "line 2: a quote", None),
        ("two.csv", "a,b\none two three,four five six\n", "'a', 'b' with --text-column", None),
        ("twice.csv", "text,text\na,b\n", "2 columns are named", None),
        ("empty.csv", "\n", "is empty", None),
        ("header.csv", "text\n", "no texts", None),
        ("cut.csv.gz", FILES["data.csv.gz"][:30], "Reading cut.csv.gz failed", None),
        ("fake.xlsx", "text\na\n", "Reading fake.xlsx failed", None),
    ],
)
def test_ambiguous_or_malformed_file_raises_with_cause(name, content, message, options):
    with pytest.raises(TopiclensError, match=message):
        read_texts(write_file(name, content))
    if options:
        assert (
            read_texts(name, set={f"corpus.{key}": value for key, value in options.items()})
            == TEXTS
        )


def test_empty_texts_are_counted_and_row_indices_preserved():
    result = explain(
        make_linear_model(), write_file("gaps.csv", "id,text\n1,cold soup\n\n3, \n4,rude waiter\n")
    )
    assert dict(zip(result.rows, result.strings, strict=True)) == {0: "cold soup", 3: "rude waiter"}
    assert "Skipped 2 texts with no words." in result.notes
    assert read_texts(pd.Series([None, "a", pd.NA, float("nan")], dtype=object)) == [
        "",
        "a",
        "",
        "",
    ]


def test_size_limits_raise(monkeypatch):
    with pytest.raises(TopiclensError, match="row 1 is over the limit of 5,000,000"):
        read_texts(["a", "b " * 3_000_000])
    with pytest.raises(TopiclensError, match="over the limit of 20,000"):
        read_texts(["b " * 30_000], max_words="all")
    with open("huge.csv", "wb") as file:
        file.truncate(files.MAX_FILE_BYTES + 1)
    with pytest.raises(TopiclensError, match="limit of 2 GiB"):
        read_texts("huge.csv")
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 1000)
    with pytest.raises(TopiclensError, match="over the limit"):
        read_texts(write_file("packed.txt.gz", gzip.compress(b"word\n" * 1000)))


@pytest.mark.parametrize(
    ("pattern", "csv_options", "column", "row_counts"),
    [
        ("goemotions/*.tsv", {"sep": "\t", "header": None}, 0, [5426, 5427, 43410]),
        ("cebab/*.csv", {}, "description", [1673, 1689, 11728]),
        ("imdb/*.gz", {}, "text", [25000]),
        ("ag_news/*.csv", {"header": None}, 2, [7600]),
    ],
)
def test_public_corpora_match_pandas_read_csv(data, pattern, csv_options, column, row_counts):
    options = {"set": {"corpus.header": False}} if "header" in csv_options else {}
    options |= {"text_column": "2"} if column == 2 else {}
    for path, row_count in zip(sorted(data.glob(pattern)), row_counts, strict=True):
        expected = pd.read_csv(path, dtype=str, keep_default_na=False, **csv_options)[column]
        assert len(expected) == row_count
        assert [text.strip() for text in read_texts(path, **options)] == [
            text.replace("\r\n", "\n").strip() for text in expected
        ]
        if "header" in csv_options:
            with pytest.raises(TopiclensError, match="header=false"):
                read_texts(path)
