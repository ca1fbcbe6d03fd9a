"""True labels as annotation tools, data frames and Hugging Face datasets export them."""

import json
import re
import shlex

import datasets
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import topiclens
from helpers import write_file
from topiclens import TopiclensError

NAMES, KEYWORDS = ["food", "price", "staff"], ["soup", "bill", "waiter"]
FLAGS = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [0, 1, 1], [0, 0, 0]] * 6)
ONE_HOT = np.eye(3, dtype=int)[np.arange(36) % 3]
IDS = ONE_HOT.argmax(axis=1).tolist()


def select_flagged(values, flags):
    return [value for value, flag in zip(values, flags, strict=True) if flag]


def build_texts(flags):
    return [" ".join([f"visit {i}", *select_flagged(KEYWORDS, row)]) for i, row in enumerate(flags)]


def build_model(problem="multi-label", labels=NAMES):
    def predict(texts):
        return [[0.9 if word in text.split() else 0.1 for word in KEYWORDS] for text in texts]

    return {"use": "function", "source": predict, "labels": labels, "problem": problem, "name": "m"}


def run_model(data, model=None, **options):
    defaults = {"truth_column": "label", "attribution": "none", "topics": {"all": KEYWORDS}}
    return topiclens.explain(data, model or build_model(), **defaults | options)


def run_cells(cells, flags=FLAGS, model=None, **options):
    return run_model({"text": build_texts(flags), "label": cells}, model, **options)


def count_correct(result):
    """Return the counts of correctly predicted texts and of labelled texts in `result`."""
    return result.scored.right(0).sum(), result.scored.labelled.sum()


CELL_FORMATS = {
    "doccano": lambda names: "#".join(names) or "none",
    "Label Studio": lambda names: names[0] if len(names) == 1 else json.dumps({"choices": names}),
    "pandas": str,
    "numpy": lambda names: str(np.array(names)),
    "JSON": json.dumps,
    "list": list,
    "spaCy": lambda names: {name: float(name in names) for name in NAMES},
    "exponents": lambda names: {name: f"{name in names:.1e}" for name in NAMES},
    "spaCy in CSV": lambda names: str({name: name in names for name in NAMES}),
}


@pytest.mark.parametrize("cell_format", CELL_FORMATS)
def test_every_row_with_several_labels_is_read(cell_format):
    cells = [CELL_FORMATS[cell_format](select_flagged(NAMES, row)) for row in FLAGS]
    assert count_correct(run_cells(cells)) == (36, 36)


@given(st.lists(st.sampled_from(["a, b", "c#", "d|e;f", "g"]), unique=True), st.sampled_from(",#"))
def test_labels_may_contain_separators(names, separator):
    from topiclens_plugins.truth.label_cells import parse_label_cell

    cell = parse_label_cell(separator.join(names), {"a, b", "c#", "d|e;f", "g"})
    assert list(cell.values) == names


def test_a_list_may_have_a_label_with_a_comma():
    names = ["food, drink", "price", "staff"]
    result = run_cells(
        [select_flagged(names, row) for row in FLAGS], model=build_model(labels=names)
    )
    assert count_correct(result) == (36, 36)


@pytest.mark.parametrize(
    ("cell", "count", "message"),
    [
        ("food+price", 1, "data row 0 contains the label 'food'"),
        ({"food": 0.7, "price": 0, "staff": 0}, 1, "row 0, the truth for 'food' is not 0 or 1"),
        ("meal", 3, "--truth-label meal=LABEL"),
    ],
)
def test_unparsable_cells_raise_when_they_may_be_systematic(cell, count, message):
    cells = [cell] * count + [select_flagged(NAMES, row) for row in FLAGS[count:]]
    with pytest.raises(TopiclensError, match=message):
        run_cells(cells)


def test_excluded_value_excludes_its_entire_cell():
    cells = [["food", "unsure"]] * 6 + [select_flagged(NAMES, row) for row in FLAGS[6:]]
    assert count_correct(run_cells(cells, truth_label="unsure=")) == (30, 30)


def test_an_empty_list_is_unannotated_for_a_single_label_model():
    cells = [[NAMES[index]] for index in IDS[:30]] + [[]] * 6
    assert count_correct(run_cells(cells, ONE_HOT, build_model("single-label"))) == (30, 30)


def test_a_single_label_model_with_multi_label_truth_gets_a_note():
    result = run_cells(
        [select_flagged(NAMES, row) for row in FLAGS], model=build_model("single-label")
    )
    assert any(re.match(r"18 of 36 .* --set m.problem=multi-label", note) for note in result.notes)


@pytest.mark.parametrize("format_row", [list, str, lambda row: ",".join(map(str, row))])
def test_one_hot_cells_raise(format_row):
    with pytest.raises(TopiclensError, match="flags, scores or votes"):
        run_cells(list(map(format_row, FLAGS.tolist())), model=build_model(labels=()))


def test_each_label_may_have_a_column():
    pd.DataFrame(FLAGS, columns=NAMES).assign(text=build_texts(FLAGS)).to_csv("data.csv")
    result = run_model("data.csv", truth_column="food, price,staff")
    assert (result.labels, count_correct(result)) == (tuple(NAMES), (36, 36))
    for column, renames in [("food", ()), ("food", ["1=food", "0=none"]), ("staff,food", ())]:
        result = run_model("data.csv", truth_column=column, truth_label=renames)
        assert (set(result.labels), count_correct(result)) == (set(column.split(",")), (36, 36))
        assert any("no other label is judged" in note for note in result.notes)
    with pytest.raises(TopiclensError, match="no flag for 'price'"):
        run_model("data.csv", truth_column="food", label=["food", "price"])


def test_constant_column_raises_until_it_is_confirmed():
    with pytest.raises(TopiclensError, match="All 36 labelled cells") as error:
        run_cells(["food"] * 36)
    confirmation = shlex.split(str(error.value).removesuffix("."))[-1]
    assert count_correct(run_cells(["food"] * 36, truth_label=confirmation)) == (6, 36)
    with pytest.raises(TopiclensError, match="All 36 labelled cells"):
        run_cells([1.5] * 36, model=lambda texts: list(map(len, texts)))


def test_unlabelled_split_raises_a_specific_error():
    with pytest.raises(TopiclensError, match="unlabelled") as error:
        run_cells([-1] * 36)
    assert "--truth-label" not in str(error.value)


def test_rotated_ids_produce_a_finding_with_valid_renames_and_block_the_gate():
    cells, model = [(index + 1) % 3 for index in IDS], build_model("single-label", ())
    (finding,) = run_cells(cells, ONE_HOT, model).findings
    assert "is 0%, and would be 100%" in finding.rest
    renames = re.findall(r"\d=\d", finding.rest)
    assert count_correct(run_cells(cells, ONE_HOT, model, truth_label=renames)) == (36, 36)

    def score_constant(texts):
        return [[0.8, 0.1, 0.1]] * len(texts)

    data = {"text": build_texts(ONE_HOT), "label": cells}
    options = {"attribution": "none", "truth_column": "label", "fail_above": 0.05}
    assert topiclens.compare(data, [model, score_constant], **options).gate.verdict != "pass"


@pytest.mark.parametrize("labels", [NAMES, (), ["LABEL_0", "LABEL_1", "LABEL_2"], [0.0, 1.0, 2.0]])
@pytest.mark.parametrize("form", ["live", "parquet", "directory", "splits", "arrow"])
def test_class_label_ids_match_names_or_numbers(form, labels):
    dataset = datasets.Dataset.from_dict(
        {"text": build_texts(ONE_HOT), "label": [*IDS[:-4], *[-1] * 4]}
    )
    dataset = dataset.cast_column("label", datasets.ClassLabel(names=NAMES))
    dataset.to_parquet("data.parquet")
    datasets.DatasetDict(train=dataset.select([0]), test=dataset).save_to_disk("saved")
    data = {
        "live": dataset,
        "parquet": "data.parquet",
        "directory": "saved/test",
        "splits": {"use": "saved", "split": "test"},
        "arrow": "saved/test/data-00000-of-00001.arrow",
    }[form]
    model = build_model("single-label", list(map(str, labels)))
    assert count_correct(run_model(data, model)) == (32, 32)


def test_class_label_names_override_ids_unless_the_ids_are_renamed():
    dataset = datasets.Dataset.from_dict({"text": build_texts(ONE_HOT), "label": IDS})
    dataset = dataset.cast_column("label", datasets.ClassLabel(names=["1", "2", "3"]))
    result = run_model(dataset, build_model("single-label", ["1", "2", "3"]))
    assert count_correct(result) == (36, 36)
    result = run_model(dataset, build_model("single-label"), truth_label=dict(enumerate(NAMES)))
    assert count_correct(result) == (36, 36)


def test_numbered_labels_match_across_formats():
    models = [build_model(labels=[form.format(i) for i in range(3)]) for form in ("{}", "{}.0")]
    models.append(build_model(labels=["LABEL_0", "LABEL_1", "LABEL_2"]))
    result = topiclens.compare(build_texts(FLAGS), models, attribution="none")
    assert result.labels == ("0", "1", "2")


def test_single_unnamed_score_is_true_where_the_cell_is_one():
    def predict_logit(texts):
        return [1.0 if "soup" in text else -1.0 for text in texts]

    result = run_cells(FLAGS[:, 0], model=predict_logit, set={"model.activation": "logit"})
    assert count_correct(result) == (36, 36)


def test_nested_fields_are_named_by_a_dotted_path():
    tasks = [
        {"data": {"text": text}, "annotations": [{"result": [{"value": {"choices": names}}]}]}
        for text, names in zip(
            build_texts(FLAGS), (select_flagged(NAMES, row) for row in FLAGS), strict=True
        )
    ]
    write_file("export.json", json.dumps([*tasks, {"data": {"text": "soup"}, "annotations": []}]))
    for path in ("annotations.result.value.choices", "annotations.0.result.0.value.choices"):
        result = run_model("export.json", text_column="data.text", truth_column=path)
        assert count_correct(result) == (36, 36)
    with pytest.raises(TopiclensError, match=r"as in data\.text"):
        topiclens.read_data("export.json", "data")
    with pytest.raises(TopiclensError, match=r"No row has a value in the field 'data\.txt'"):
        topiclens.read_data("export.json", "data.txt")


def test_json_splits_of_pairs_raise_until_a_split_is_selected():
    splits = {"train": [["we had the soup", "food"]], "test": [["we paid the bill", "price"]]}
    write_file("splits.json", json.dumps(splits))
    with pytest.raises(TopiclensError, match=r"splits: 'train', 'test'.* corpus\.split=test"):
        topiclens.read_data("splits.json")
    corpus = topiclens.read_data("splits.json", columns=["1"], set={"corpus.split": "test"})
    assert (corpus.texts, corpus.columns) == (["we paid the bill"], {"1": ["price"]})
    assert topiclens.read_data("splits.json", "test").texts == corpus.texts


def test_parallel_files_get_a_note_and_a_workbook_suggests_the_sheet_with_texts():
    write_file("parallel/text.txt", "one text\nanother text\n")
    assert "was read as one text" in " ".join(topiclens.read_data("parallel").notes)
    with pd.ExcelWriter("book.xlsx") as writer:
        pd.DataFrame({"About": ["An export."]}).to_excel(writer, sheet_name="Read me")
        pd.DataFrame({"text": ["soup"]}).to_excel(writer, sheet_name="Data")
    with pytest.raises(TopiclensError, match=r"corpus\.sheet=Data"):
        topiclens.read_data("book.xlsx")


def test_custom_fasttext_prefix_raises_until_it_is_configured():
    write_file("lines.txt", "__topic__food the soup\n__topic__price the bill\n")
    with pytest.raises(TopiclensError, match=r"corpus\.label_prefix=__topic__"):
        topiclens.read_data("lines.txt")
    corpus = topiclens.read_data("lines.txt", None, ["label"], {"corpus.label_prefix": "__topic__"})
    assert (corpus.texts, corpus.columns) == (
        ["the soup", "the bill"],
        {"label": ["food", "price"]},
    )


def test_training_labels_are_unordered_and_blank_rows_are_skipped():
    texts = build_texts(np.tile(FLAGS, (4, 1)))
    model = build_model()

    def score_without_soup(batch):
        return model["source"]([text.replace("soup", "") for text in batch])

    old_cells = [["food", "price"]] * 6
    new_cells = [["price", "food"]] * 4 + [["food"], ["food", "price"]]
    training_texts = [f"soup {index}" for index in range(6)]
    training_data = {
        "old": {"text": training_texts, "label": old_cells},
        "new": {"text": [*training_texts, "", ""], "label": [*new_cells, "", ""]},
    }
    models = {"old": model, "new": model | {"source": score_without_soup}}
    models = {name: spec | {"name": name} for name, spec in models.items()}
    result = topiclens.compare(texts, models, attribution="none", training_data=training_data)
    trace = next(trace for trace in result.traces if trace.model == "new")
    assert (trace.labels, trace.total, trace.rows[0]) == ({"food,price": 5, "food": 1}, 6, 4)
