"""Each estimator type, compared with its scores and predictions in scikit-learn."""

import subprocess
import sys

import joblib
import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC

from helpers import TEXTS, compare, explain, write_file
from topiclens import TopiclensError

BINARY_TARGETS, MULTICLASS_TARGETS = list("xyxyxy"), list("xyzxyz")
LABEL_MASK = np.array([[1, 0, 0], [1, 1, 0], [0, 0, 0], [0, 1, 1], [1, 0, 1], [0, 0, 1]])


def fit_pipeline(estimator, targets):
    return make_pipeline(CountVectorizer(), estimator).fit(TEXTS, targets)


def explain_with_truth(model, truth_values, **options):
    return explain(model, {"text": TEXTS, "y": truth_values}, truth_column="y", **options)


@pytest.mark.parametrize(
    ("estimator", "targets", "method", "labels"),
    [
        (LogisticRegression(), MULTICLASS_TARGETS, "predict_proba", ("x", "y", "z")),
        (LinearSVC(), MULTICLASS_TARGETS, "decision_function", ("x", "y", "z")),
        (OneVsRestClassifier(LinearSVC()), LABEL_MASK, "decision_function", ("0", "1", "2")),
        (Ridge(), range(6), "predict", ("0",)),
    ],
)
def test_explained_output_matches_estimator(estimator, targets, method, labels):
    pipeline = fit_pipeline(estimator, targets)
    joblib.dump(pipeline, "model.joblib")
    for source in (pipeline, "model.joblib"):
        result = explain(source)
        assert result.labels == labels
        expected = getattr(pipeline, method)(result.strings).reshape(len(TEXTS), -1)
        np.testing.assert_allclose(result.models[0].output, expected)


@pytest.mark.parametrize(
    ("estimator", "targets"),
    [
        (LinearSVC(), BINARY_TARGETS),
        (SVC(decision_function_shape="ovo", C=100), MULTICLASS_TARGETS),
        (SVC(decision_function_shape="ovo", C=100), list("wxyzwx")),
        (GridSearchCV(SVC(decision_function_shape="ovo"), {"C": [100]}, cv=2), MULTICLASS_TARGETS),
        (VotingClassifier([("a", LinearSVC())]), [0, 1, 2] * 2),
    ],
)
def test_classifier_predictions_match_estimator(estimator, targets):
    pipeline = fit_pipeline(estimator, targets)
    original_repr = repr(pipeline)
    result = explain_with_truth(pipeline, targets)
    predictions = np.array(result.labels)[result.models[0].predicted.argmax(axis=1)]
    assert predictions.tolist() == list(map(str, pipeline.predict(result.strings)))
    assert result.accuracy(0) == pipeline.score(TEXTS, targets) == 1
    assert repr(pipeline) == original_repr


def test_binary_margin_expands_to_opposite_scores():
    svm = fit_pipeline(LinearSVC(), BINARY_TARGETS)
    result = compare([svm, fit_pipeline(LogisticRegression(), BINARY_TARGETS)])
    margins = svm.decision_function(result.strings)
    np.testing.assert_allclose(result.models[0].output, np.c_[-margins, margins])
    with pytest.raises(TopiclensError, match="labels already"):
        explain_with_truth(svm, BINARY_TARGETS, truth_label="x=y")


@pytest.mark.parametrize(
    ("estimator", "label_mask"),
    [
        (OneVsRestClassifier(LinearSVC()), LABEL_MASK),
        (OneVsRestClassifier(LogisticRegression(alpha=0.01)), LABEL_MASK),
        (MultiOutputClassifier(LinearSVC()), LABEL_MASK),
        (MultiOutputClassifier(LogisticRegression(alpha=0.01)), LABEL_MASK),
        (ClassifierChain(LinearSVC()), LABEL_MASK),
        (RidgeClassifier(), LABEL_MASK),
        (RandomForestClassifier(5, bootstrap=False, random_state=0), LABEL_MASK * [1, 1, 0]),
    ],
)
def test_multi_label_predictions_match_estimator(estimator, label_mask):
    pipeline = fit_pipeline(estimator, label_mask)
    truth_values = [",".join(map(str, np.flatnonzero(row))) or "none" for row in label_mask]
    result = explain_with_truth(pipeline, truth_values)
    np.testing.assert_array_equal(result.models[0].predicted, pipeline.predict(result.strings))
    assert result.accuracy(0) == 1


@pytest.mark.parametrize("targets", [np.linspace(0.3, 0.7, 6), np.linspace([0.3, 4], [0.7, 2], 6)])
def test_regression_predicts_no_label_for_any_range(targets):
    pipeline = fit_pipeline(Ridge(), targets)
    assert explain(pipeline).models[0].predicted is None
    with pytest.raises(TopiclensError, match="number"):
        explain_with_truth(pipeline, ["bad", "good"] * 3)


@pytest.mark.parametrize(
    ("estimator", "targets", "message"),
    [
        (
            MultiOutputClassifier(LogisticRegression()),
            np.c_[MULTICLASS_TARGETS, BINARY_TARGETS],
            "Output 0 .* 3 classes",
        ),
        (KMeans(2, random_state=0), None, "returns cluster ids"),
    ],
)
def test_unsupported_estimators_raise(estimator, targets, message):
    with pytest.raises(TopiclensError, match=message):
        explain(fit_pipeline(estimator, targets))


TRAINING_SCRIPT = """
import joblib, pieces_beside
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

def split_words(text):
    return text.split()

for name, analyzer in (("beside", pieces_beside.split), ("script", split_words)):
    steps = make_pipeline(CountVectorizer(analyzer=analyzer), LogisticRegression())
    joblib.dump(steps.fit(["tasty soup", "rude staff"], ["good", "bad"]), f"v1/{name}.joblib")
"""


def test_pickle_imports_sibling_module_or_raises(tmp_path):
    write_file("v1/pieces_beside.py", "def split(text): return text.split()")
    subprocess.run([sys.executable, write_file("v1/train.py", TRAINING_SCRIPT)], check=True)
    write_file("v2/pieces_beside.py", "def split(text): return text.replace('soup', '').split()")
    write_file("v2/beside.joblib", (tmp_path / "v1/beside.joblib").read_bytes())
    result = compare({"a": "v1/beside.joblib", "b": "v2/beside.joblib"}, ["tasty soup"])
    first, second = (dict(result.local(0, name, "good").words)["soup"] for name in "ab")
    assert first > 0.01
    assert second == 0
    with pytest.raises(TopiclensError, match=r"script that saved it.*Move that into a module"):
        explain("v1/script.joblib")
