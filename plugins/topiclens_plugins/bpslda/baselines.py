"""The baselines and metrics of the paper's Table 1: logistic regression and a small network."""

import warnings

import numpy as np
import torch
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from torch import nn

from topiclens import Floats, Ints

_C_VALUES = (1, 0.3, 3, 0.1, 10, 0.03, 0.01, 0.003)  # ties select the value nearest 1
_HIDDEN_UNIT_COUNT = 200
_PATIENCE_EPOCHS = 2  # without improvement, before early stopping


def compute_auc(true_classes: Ints, probabilities: Floats) -> float:
    """Return the mean one-vs-rest AUC of `probabilities` (documents, classes), or NaN if undefined.

    Negative entries of `true_classes` are unknown classes, which get no AUC of their own.
    """
    classes = [
        class_index
        for class_index in np.unique(true_classes)
        if class_index >= 0 and (true_classes != class_index).any()
    ]
    scores = [
        roc_auc_score(true_classes == class_index, probabilities[:, class_index])
        for class_index in classes
    ]
    return float(np.mean(scores)) if scores else float("nan")


def compute_accuracy(true_classes: Ints, probabilities: Floats) -> float:
    return float((probabilities.argmax(axis=1) == true_classes).mean())


def predict_with_logistic_regression(
    counts: csr_array, classes: Ints, split: tuple[Ints, Ints], test_counts: csr_array
) -> Floats:
    """Return class probabilities for `test_counts`, from a model fitted on all rows of `counts`.

    C is tuned on `split`, the training rows and the validation rows.
    """
    train_rows, validation_rows = split
    metric = compute_auc if classes.max() == 1 else compute_accuracy
    model = LogisticRegression(solver="newton-cg")

    def fit_and_predict(c_value: float, rows: Ints, evaluation_counts: csr_array) -> Floats:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            model.set_params(alpha=1 / c_value).fit(counts[rows].astype(float), classes[rows])
        probabilities = np.zeros((evaluation_counts.shape[0], classes.max() + 1))
        probabilities[:, model.classes_] = model.predict_proba(evaluation_counts)
        return probabilities

    can_tune = len(validation_rows) and len(set(classes[train_rows])) > 1
    best_c: float = 1
    if can_tune:
        best_c = max(
            _C_VALUES,
            key=lambda c_value: metric(
                classes[validation_rows],
                fit_and_predict(c_value, train_rows, counts[validation_rows]),
            ),
        )
    return fit_and_predict(best_c, np.arange(len(classes)), test_counts)


def predict_with_tanh_network(
    counts: csr_array, classes: Ints, split: tuple[Ints, Ints], test_counts: csr_array, seed: int
) -> Floats:
    """Return class probabilities for `test_counts`, from one hidden layer of 200 tanh units.

    `split` gives the training rows, and the validation rows for early stopping.
    """
    train_rows, validation_rows = split
    rng, class_count = np.random.default_rng(seed), int(classes.max()) + 1

    def initialize_weights(row_count: int, column_count: int, scale: float) -> torch.Tensor:
        return torch.from_numpy(
            scale * rng.standard_normal((row_count, column_count), np.float32)
        ).requires_grad_()

    hidden_weights = initialize_weights(counts.shape[1], _HIDDEN_UNIT_COUNT, 0.01)
    output_weights = initialize_weights(_HIDDEN_UNIT_COUNT, class_count, 0.07)
    biases = initialize_weights(1, _HIDDEN_UNIT_COUNT, 0), initialize_weights(1, class_count, 0)

    def compute_logits(matrix: csr_array) -> torch.Tensor:
        term_ids, offsets = (
            torch.from_numpy(array).long() for array in (matrix.indices, matrix.indptr[:-1])
        )
        hidden = nn.functional.embedding_bag(
            term_ids,
            hidden_weights,
            offsets,
            mode="sum",
            sparse=True,
            per_sample_weights=torch.from_numpy(matrix.data),
        )
        return (hidden + biases[0]).tanh() @ output_weights + biases[1]

    def compute_loss(rows: Ints) -> torch.Tensor:
        return nn.functional.cross_entropy(
            compute_logits(counts[rows]), torch.from_numpy(classes[rows])
        )

    optimisers: list[torch.optim.Optimizer] = [
        torch.optim.SparseAdam([hidden_weights], 1e-3),
        torch.optim.Adam([output_weights, *biases], 1e-3),
    ]
    best_loss, stale_epoch_count, best_probabilities = np.inf, 0, np.empty(0)
    for _ in range(100):
        for batch in np.array_split(rng.permutation(train_rows), 1 + len(train_rows) // 128):
            compute_loss(batch).backward()
            for optimiser in optimisers:
                optimiser.step()
                optimiser.zero_grad()
        with torch.no_grad():
            validation_loss = float(
                compute_loss(validation_rows if len(validation_rows) else train_rows)
            )
            if validation_loss < best_loss:
                best_loss = validation_loss
                stale_epoch_count = 0
                best_probabilities = compute_logits(test_counts).double().softmax(dim=1).numpy()
            else:
                stale_epoch_count += 1
        if stale_epoch_count == _PATIENCE_EPOCHS:
            break
    return best_probabilities
