"""Scores and decisions of a fitted scikit-learn estimator, with shape (texts, labels)."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline

from topiclens import Masks, Problem, TopiclensError
from topiclens.toolkit import listing


class EstimatorReader:
    """Computes scores with the `method` of `estimator`, on the output of `embed` if it is not None.

    `problem` is None if it cannot be inferred from the estimator.
    """

    def __init__(self, estimator: Any, method: str, embed: Callable[[Any], Any] | None) -> None:
        self._method, self._transforms = method, [embed] if embed else []
        # Features are then computed once for both scores and decisions. A subclass may differ.
        while type(estimator) is Pipeline:
            steps = [step for _, step in estimator.steps[:-1] if step not in (None, "passthrough")]
            self._transforms += [step.transform for step in steps]
            estimator = estimator[-1]
        self._head, self._classes = estimator, getattr(estimator, "classes_", None)
        self.problem = self._infer_problem()
        is_classifier = self._classes is not None and hasattr(estimator, "predict")
        self.has_decisions = is_classifier and method != "predict"

    def _infer_problem(self) -> Problem | None:
        if self._classes is None:
            return "regression" if self._method == "predict" else None
        if hasattr(self._head, "predict"):
            is_multi_label = np.ndim(self._head.predict(self._transform_features(["text"]))) == 2
        else:
            is_multi_label = isinstance(self._classes, list)
        for index, classes in enumerate(self._output_classes if is_multi_label else ()):
            if len(classes) > 2:
                raise TopiclensError(
                    f"Output {index} of this estimator has {len(classes)} classes, so it is "
                    "several classifiers in one. Pass a function that returns one output's scores."
                )
        return "multi-label" if is_multi_label else "single-label"

    @property
    def _output_classes(self) -> list[Any]:
        """The classes of each output, or an empty list if `classes_` is not a list."""
        return self._classes if isinstance(self._classes, list) else []

    def get_labels(self, class_names: Sequence[str]) -> list[str] | None:
        if self.problem != "single-label":
            return list(class_names) or None
        classes = np.asarray(self._classes)
        if class_names and classes.dtype.kind in "iuf":
            return [class_names[int(index)] for index in classes]
        return list(map(str, classes))

    def score_texts(self, texts: list[Any]) -> Any:
        return self._compute_scores(self._transform_features(texts))

    def score_and_decide(self, texts: list[Any]) -> tuple[Any, Masks]:
        features = self._transform_features(texts)
        return self._compute_scores(features), self._compute_decisions(features)

    def _transform_features(self, features: Any) -> Any:
        for transform in self._transforms:
            features = transform(features)
        return features

    def _compute_scores(self, features: Any) -> Any:
        if self._method == "predict" and self._classes is not None:
            return self._compute_decisions(features)
        scores = getattr(self._head, self._method)(features)
        if self.problem == "multi-label" and isinstance(scores, list):
            columns = map(_get_positive_column, self._output_classes, scores, strict=True)
            return np.stack(list(columns), axis=1)
        scores = _convert_to_dense(scores)
        # Two classes have one margin, positive for the second and negative for the first.
        is_margin = self.problem == "single-label" and scores.ndim == 1
        return np.stack([-scores, scores], axis=1) if is_margin else scores

    def _compute_decisions(self, features: Any) -> Masks:
        predictions = _convert_to_dense(self._head.predict(features))
        if self.problem == "multi-label":
            positive_classes = [_get_positive_class(classes) for classes in self._output_classes]
            return np.asarray(
                predictions == (np.array(positive_classes) if positive_classes else 1)
            )
        decisions = np.asarray(predictions[:, None] == np.asarray(self._classes))
        if len(unknown_classes := predictions[~decisions.any(axis=1)]):
            raise TopiclensError(
                f"The estimator's `predict` returned {listing(unknown_classes[:1])}, which is not "
                "in its `classes_`. Pass a function that returns a score for each label."
            )
        return decisions


def _convert_to_dense(array: Any) -> Any:
    return array.toarray() if sparse.issparse(array) else np.asarray(array)


def _get_positive_class(classes: Any) -> Any:
    """Return the last of `classes`, or 1 for an output that was trained only on the class 0."""
    return 1 if list(classes) == [0] else classes[-1]


def _get_positive_column(classes: Any, probabilities: Any) -> Any:
    has_positive_class = _get_positive_class(classes) in classes
    return probabilities[:, -1] if has_positive_class else np.zeros(len(probabilities))
