"""scikit-learn estimators on sparse counts."""

from collections.abc import Callable
from typing import Any, Self

import attrs
import numpy as np
from scipy import special
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from topiclens import Floats
from topiclens_plugins.bpslda.objectives import Classification, Objective, Regression
from topiclens_plugins.bpslda.training import Parameters, Snapshot, train_network
from topiclens_plugins.common.device import resolve_device

SnapshotCallback = Callable[[Snapshot], object] | None
_PARAMETER_MINIMUMS = {
    "n_topics": 2,
    "n_layers": 1,
    "max_epochs": 1,
    "patience": 1,
    "batch_size": 1,
    "likelihood": 0,
    "beta": 1,
}


class _Estimator(Parameters, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags

    def _validate_counts(self, X: Any, *, reset: bool) -> csr_array:
        counts = csr_array(
            validate_data(self, X, accept_sparse="csr", dtype=np.float32, reset=reset)
        )
        check_non_negative(counts, type(self).__name__)
        return counts

    def _fit_network(
        self, X: Any, objective: Objective | None, groups: Any, on_snapshot: SnapshotCallback
    ) -> Self:
        self._check_parameters()
        counts = self._validate_counts(X, reset=True)
        objective = objective or Regression(np.zeros((counts.shape[0], 0)))
        if len(objective.targets) != counts.shape[0]:
            raise ValueError(
                f"X has {counts.shape[0]} samples, but y has {len(objective.targets)}."
            )
        if not counts.sum():
            raise ValueError("Every document is empty.")
        best_snapshot = train_network(counts, objective, self, groups, on_snapshot)
        if not np.isfinite(best_snapshot.network.phi).all():
            raise ValueError("Training diverged. Lower learning_rate, or raise alpha to 1 or more.")
        self.network_, self.epochs_ = best_snapshot.network, best_snapshot.epochs
        return self

    def _check_parameters(self) -> None:
        for name, minimum in _PARAMETER_MINIMUMS.items():
            if (value := getattr(self, name)) is not None and not value >= minimum:
                raise ValueError(f"{name} must be at least {minimum}, not {value}.")
        if min(self.alpha, self.gamma, self.learning_rate or 1) <= 0:
            raise ValueError(
                "alpha, gamma and learning_rate must be above 0, "
                f"not {self.alpha}, {self.gamma} and {self.learning_rate}."
            )
        if self.optimiser not in ("adagrad", "mirror") or not 0 <= self.validation_fraction < 1:
            raise ValueError(
                "optimiser must be adagrad or mirror, and validation_fraction in [0, 1), "
                f"not {self.optimiser!r} and {self.validation_fraction}."
            )

    def transform(self, X: Any) -> Floats:
        """Return the topic distribution of each row of `X`, with shape (documents, topics)."""
        check_is_fitted(self)
        return self.network_.infer_thetas(
            self._validate_counts(X, reset=False), resolve_device(self.device)
        )

    def _compute_outputs(self, X: Any) -> Floats:
        outputs: Floats = self.transform(X) @ self.network_.weights.T
        return outputs


class BPLDA(_Estimator):
    """An unsupervised estimator, whose topics maximise the likelihood of the documents."""

    def fit(
        self, X: Any, y: Any = None, groups: Any = None, on_snapshot: SnapshotCallback = None
    ) -> Self:
        return self._fit_network(X, None, groups, on_snapshot)


class BPsLDAClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """A classifier for two or more classes.

    In `fit`, documents with equal `groups` values stay on one side of the validation split.
    """

    def fit(self, X: Any, y: Any, groups: Any = None, on_snapshot: SnapshotCallback = None) -> Self:
        if any(label is None or label != label for label in np.ravel(np.asarray(y, object))):
            raise ValueError("y has missing labels (None or NaN). Remove those documents.")
        labels = validate_data(self, y=y)
        check_classification_targets(labels)
        self.classes_, classes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(
                f"There is only one class, {self.classes_[0]!s}. At least two are needed."
            )
        if len(self.classes_) > self.n_topics:
            raise ValueError(
                f"n_topics must be at least the number of classes, {len(self.classes_)}, "
                f"not {self.n_topics}."
            )
        return self._fit_network(X, Classification(classes), groups, on_snapshot)

    def predict_proba(self, X: Any) -> Floats:
        return special.softmax(self._compute_outputs(X), axis=1)  # type: ignore[no-any-return]

    def predict(self, X: Any) -> Any:
        class_indices = self._compute_outputs(X).argmax(axis=1)
        return self.classes_[class_indices]


class BPsLDARegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """A regressor with one numeric target per document."""

    def fit(self, X: Any, y: Any, groups: Any = None, on_snapshot: SnapshotCallback = None) -> Self:
        values = validate_data(self, y=y, y_numeric=True).astype(float)
        mean, scale = values.mean(), values.std() or 1
        self._fit_network(X, Regression((values[:, None] - mean) / scale), groups, on_snapshot)
        # Theta sums to 1, so adding the mean to the weights adds it to the output.
        self.network_ = attrs.evolve(self.network_, weights=self.network_.weights * scale + mean)
        return self

    def predict(self, X: Any) -> Floats:
        return self._compute_outputs(X)[:, 0]
