"""The column of true labels."""

import re

import numpy as np
import pytest

from helpers import explain
from topiclens import TopiclensError


def build_counting_model(labels):
    """Return a model that predicts the one of `labels` at the text's count of "soup"."""

    def predict(texts):
        counts = np.array([text.count("soup") for text in texts])
        return 1.0 * (counts[:, None] == np.arange(len(labels)))

    predict.labels = labels
    return predict


def explain_with_truth(model, label_indices, cells, **options):
    data = {
        "text": [f"{i} " + "soup " * count for i, count in enumerate(label_indices)],
        "y": list(cells),
    }
    return explain(model, data, truth_column="y", attribution="occlusion", **options)


@pytest.mark.parametrize("shift", [1, -1])
def test_shifted_numbering_raises_and_the_suggested_renames_fix_it(shift):
    indices, model = np.arange(20) % 10, build_counting_model(list(range(10)))
    with pytest.raises(TopiclensError, match="labels are numbered") as error:
        explain_with_truth(model, indices, indices + shift)
    renames = re.findall(r"--truth-label (-?\d+=\d+)", str(error.value))
    assert explain_with_truth(model, indices, indices + shift, truth_label=renames).accuracy(0) == 1
    partial_rename = "10=9" if shift == 1 else "-1=0"
    with pytest.raises(TopiclensError, match="every number"):
        explain_with_truth(model, indices, indices + shift, truth_label=partial_rename)


def test_sporadic_unmatched_number_is_excluded():
    indices = np.arange(12) % 3
    result = explain_with_truth(build_counting_model([0, 1, 2]), indices, [*indices[:-1], -1])
    assert (result.accuracy(0), result.truth.known.sum()) == (1, 11)
    result = explain_with_truth(
        build_counting_model([0, 1, 2, 3]), indices, [*indices[:-1], 99], truth_label="99="
    )
    assert (result.accuracy(0), result.truth.known.sum()) == (1, 11)


def test_rare_label_with_a_different_name_raises_until_renamed():
    indices = [0] * 27 + [1] * 3
    cells, model = np.array(["ham", "junk"])[indices], build_counting_model(["ham", "spam"])
    with pytest.raises(TopiclensError, match="--truth-label junk=spam"):
        explain_with_truth(model, indices, cells)
    assert explain_with_truth(model, indices, cells, truth_label="junk=spam").truth.known.all()


@pytest.mark.parametrize("negative_count", [3, 15])
def test_error_for_a_single_score_suggests_mapping_values_to_none(negative_count):
    indices = [0] * (30 - negative_count) + [1] * negative_count
    cells, model = np.array(["good", "bad"])[indices], build_counting_model(["good"])
    with pytest.raises(TopiclensError, match="--truth-label bad=none"):
        explain_with_truth(model, indices, cells)
    result = explain_with_truth(model, indices, cells, truth_label="bad=none")
    assert (result.accuracy(0), result.truth.known.all()) == (1, True)
