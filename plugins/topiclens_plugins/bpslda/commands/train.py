"""The `topiclens bpslda train` command."""

import argparse
from typing import Any

import attrs
import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score, root_mean_squared_error

import topiclens
from topiclens import Ints, OutputFolder, TopiclensError, printable, toolkit
from topiclens.toolkit import table_text
from topiclens_plugins.bpslda import (
    BPLDA,
    BPsLDAClassifier,
    BPsLDARegressor,
    SavedModel,
    Terms,
    baselines,
)
from topiclens_plugins.bpslda.commands.data import build_topic_table, read_documents
from topiclens_plugins.bpslda.training import Parameters, Snapshot, split_rows
from topiclens_plugins.topics.common.entries import parse_number

_MAX_PRINTED_TOPICS = 30
_ESTIMATORS = {
    "classification": BPsLDAClassifier,
    "regression": BPsLDARegressor,
    "unsupervised": BPLDA,
}
# The estimators' parameters as an attrs class, so that `--set` validates them like any option.
_Options = attrs.make_class(
    "_Options",
    {name: attrs.field(default=getattr(Parameters, name)) for name in Parameters.__annotations__},
)
_Options.__annotations__ = Parameters.__annotations__


def run_train(arguments: argparse.Namespace) -> None:
    is_supervised = arguments.task != "unsupervised"
    if bool(arguments.label_column) != is_supervised:
        raise TopiclensError("Pass exactly one of --label-column and --task unsupervised.")
    if not 0 <= arguments.test_fraction < 1:
        raise TopiclensError(f"--test-fraction must be in [0, 1), not {arguments.test_fraction}.")
    OutputFolder(arguments.out.parent).check([arguments.out.name])
    estimator = _ESTIMATORS[arguments.task](**_parse_parameters(arguments))
    record_columns = tuple(
        name.strip() for name in arguments.record_columns.split(",") if name.strip()
    )
    if arguments.label_column and arguments.label_column.casefold() in map(
        str.casefold, record_columns
    ):
        raise TopiclensError(
            f"--record-columns contains the label column {arguments.label_column!r}, which would "
            "leak the label into the features. Remove it from --record-columns."
        )
    documents, corpus = read_documents(
        arguments, record_columns, [arguments.label_column, arguments.cluster_column]
    )

    cells = [
        cell.strip() for cell in corpus.columns.get(arguments.label_column, ["0"] * len(documents))
    ]
    rows = np.array([row for row, terms in enumerate(documents) if terms and cells[row]], np.int64)
    if not len(rows):
        raise TopiclensError("No row has both terms and a label. Check --label-column.")
    labels = (
        _parse_numeric_labels(cells, rows)
        if arguments.task == "regression"
        else np.array(cells)[rows]
    )
    groups = None
    if arguments.cluster_column:
        clusters = corpus.columns[arguments.cluster_column]
        groups = np.array([clusters[row].strip() or f" {row}" for row in rows.tolist()])
    test_fraction = arguments.test_fraction if is_supervised else 0
    train_rows, test_rows = split_rows(len(rows), test_fraction, groups, estimator.random_state)
    groups = None if groups is None else groups[train_rows]
    terms, counts = Terms.learn(documents[row] for row in rows[train_rows])

    _fit_with_progress(estimator, counts, labels[train_rows], groups)
    model = SavedModel.of(estimator, terms, counts, record_columns)
    model.save(arguments.out)
    _print_topics(model)
    print(
        f"Trained on {len(train_rows):,} documents and {len(terms.vocabulary):,} terms for "
        f"{estimator.epochs_:.1f} epochs. Skipped {len(documents) - len(rows):,} rows with no "
        f"terms or no label. The model is {printable(str(arguments.out))}"
    )
    if len(test_rows):
        print(f"\nOn {len(test_rows):,} held-out documents:", flush=True)
        test_counts = terms.count_terms(documents[row] for row in rows[test_rows])
        score_models = _score_classifier if arguments.task == "classification" else _score_regressor
        training_data = None if arguments.no_baselines else (counts, labels[train_rows], groups)
        print(
            table_text(score_models(estimator, test_counts, labels[test_rows], training_data)),
            end="\n\n",
        )


def _print_topics(model: SavedModel) -> None:
    table = build_topic_table(model, 6)
    largest = table.nlargest(_MAX_PRINTED_TOPICS, "share").sort_index()
    if model.task == "classification":
        largest = largest.sort_values("speaks_for", kind="stable")
    if len(largest) < len(table):
        print(f"The {len(largest)} largest of {len(table)} topics:")
    print(table_text(largest), end="\n\n")


def _parse_parameters(arguments: argparse.Namespace) -> dict[str, Any]:
    overrides = toolkit.run_options(arguments).get("set", {})
    estimator_overrides = {
        key.removeprefix("bpslda."): value
        for key, value in overrides.items()
        if key.startswith("bpslda.")
    }
    flags = {"random_state": arguments.seed, "device": arguments.device}
    return toolkit.options_of(
        toolkit.build_options(_Options, flags | estimator_overrides, "bpslda")
    )


def _parse_numeric_labels(cells: list[str], rows: Ints) -> Any:
    for row in rows:
        if parse_number(cells[row]) is None:
            raise TopiclensError(f"The label in data row {row}, {cells[row]!r}, is not a number.")
    return np.array([float(cells[row]) for row in rows])


def _fit_with_progress(estimator: Any, counts: csr_array, labels: Any, groups: Any) -> None:
    with topiclens.progress(
        "Training, until it stops improving", estimator.max_epochs
    ) as progress_bar:

        def update_progress(snapshot: Snapshot) -> None:
            progress_bar.set_description(
                f"Epoch {snapshot.epochs:.1f}, validation loss {snapshot.loss:.4f}", refresh=False
            )
            progress_bar.update(snapshot.epochs - progress_bar.n)

        try:
            estimator.fit(counts, labels, groups, update_progress)
        except ValueError as error:
            raise TopiclensError(f"Cannot train: {error}") from error


def _score_classifier(
    estimator: Any, test_counts: csr_array, labels: Any, training_data: Any
) -> pd.DataFrame:
    def encode_labels(names: Any) -> Ints:
        """Return the class index of each of `names`, or -1 for a class absent from training."""
        return np.asarray(pd.Index(estimator.classes_).get_indexer(names), np.int64)

    predictions_by_model = {"BP-sLDA": estimator.predict_proba(test_counts)}
    if training_data:
        counts, train_labels, groups = training_data
        seed = estimator.random_state
        baseline_arguments = (
            counts,
            encode_labels(train_labels),
            split_rows(len(train_labels), 0.1, groups, seed),
            test_counts,
        )
        predictions_by_model["logistic regression"] = baselines.predict_with_logistic_regression(
            *baseline_arguments
        )
        predictions_by_model["200-unit tanh network"] = baselines.predict_with_tanh_network(
            *baseline_arguments, seed
        )
    true_classes = encode_labels(labels)
    rows = [
        (
            name,
            baselines.compute_auc(true_classes, probabilities),
            baselines.compute_accuracy(true_classes, probabilities),
        )
        for name, probabilities in predictions_by_model.items()
    ]
    return pd.DataFrame(rows, columns=["model", "AUC", "accuracy"])


def _score_regressor(
    estimator: Any, test_counts: csr_array, labels: Any, training_data: Any
) -> pd.DataFrame:
    predictions_by_model = {"BP-sLDA": estimator.predict(test_counts)}
    if training_data:
        counts, train_labels, _ = training_data
        predictions_by_model["ridge regression (alpha 10)"] = (
            Ridge(10).fit(counts, train_labels).predict(test_counts)
        )
    rows = [
        (name, r2_score(labels, predictions), root_mean_squared_error(labels, predictions))
        for name, predictions in predictions_by_model.items()
    ]
    return pd.DataFrame(rows, columns=["model", "R2", "RMSE"])
