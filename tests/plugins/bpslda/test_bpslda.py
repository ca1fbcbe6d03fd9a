import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from topiclens import TopiclensError
from topiclens_plugins.bpslda import (
    BPLDA,
    BPsLDAClassifier,
    BPsLDARegressor,
    compute_evidence,
    layers,
    training,
)
from topiclens_plugins.bpslda.batches import iterate_blocks
from topiclens_plugins.bpslda.network import Network
from topiclens_plugins.bpslda.objectives import Classification, Regression
from topiclens_plugins.bpslda.optimisers import MirrorDescent

CPU = torch.device("cpu")


def make_counts_and_phi(seed, length=3.0):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(length * rng.random((5, 1)), (5, 9)) * (rng.random((5, 9)) < 0.7)
    return csr_array(counts.astype(float)), torch.from_numpy(
        rng.dirichlet(np.full(9, 0.7), 4).T.copy()
    )


def make_synthetic_corpus(document_count=600, seed=0):
    """Return counts from three topics over 30 terms, and each document's true topic proportions."""
    rng = np.random.default_rng(seed)
    proportions = rng.dirichlet([0.3] * 3, document_count)
    return csr_array(
        rng.multinomial(40, proportions @ (np.kron(np.eye(3), np.ones(10)) / 10))
    ), proportions


def compute_objective(document_counts, phi, alpha, theta):
    return -document_counts @ np.log(phi @ theta) - (alpha - 1) * np.log(theta).sum()


def infer_reference_theta(document_counts, phi, alpha, layer_count):
    """Return theta for one document's `document_counts`, by a direct loop over the specified
    layers.
    """
    theta, step = np.full(phi.shape[1], 1 / phi.shape[1]), 1.0
    for _ in range(layer_count):
        gradient = phi.T @ (document_counts / (phi @ theta)) + (alpha - 1) / theta
        step = 2 * step if alpha >= 1 else 0.01
        while True:
            next_theta = theta * np.exp(step * (gradient - gradient.max())) + 1e-300
            next_theta /= next_theta.sum()
            increase = compute_objective(
                document_counts, phi, alpha, next_theta
            ) - compute_objective(document_counts, phi, alpha, theta)
            change = next_theta - theta
            if alpha < 1 or increase <= -gradient @ change + abs(change).sum() ** 2 / (2 * step):
                break
            step /= 2
        theta = next_theta
    return theta


@pytest.mark.parametrize("alpha", [0.9, 1.001, 1.5])
def test_inference_matches_reference_implementation(alpha):
    counts, phi = make_counts_and_phi(1)
    expected = [
        infer_reference_theta(document_counts, phi.numpy(), alpha, 4)
        for document_counts in counts.toarray()
    ]
    actual = Network(phi.numpy(), np.zeros((0, 4)), alpha, 4).infer_thetas(counts, CPU)
    np.testing.assert_allclose(actual, expected, atol=1e-7)


@settings(max_examples=40)
@given(st.integers(0, 999), st.sampled_from([1, 1.001, 1.1, 3]), st.sampled_from([0.5, 5, 20_000]))
def test_objective_never_increases_across_layers(seed, alpha, length):
    counts, phi = make_counts_and_phi(seed, length)
    (block,) = iterate_blocks(counts, phi)
    thetas = torch.cat(
        layers.run_forward_pass(block.gather_rows(phi), block.counts, alpha, 12).thetas, dim=1
    ).numpy()
    for document_counts, trajectory in zip(counts.toarray()[block.documents], thetas, strict=True):
        values = [
            compute_objective(document_counts, phi.numpy(), alpha, theta) for theta in trajectory
        ]
        assert np.diff(values).max() <= 1e-9 * (1 + abs(values[0]))


@pytest.mark.parametrize("alpha", [0.9, 1.001, 1.5])
@pytest.mark.parametrize("task", ["classification", "regression", "unsupervised"])
def test_gradients_match_finite_differences(task, alpha, monkeypatch):
    counts, phi = make_counts_and_phi(2)
    rng = np.random.default_rng(0)
    objective = {
        "classification": Classification(np.array([0, 1, 2, 1, 0])),
        "regression": Regression(rng.normal(size=(5, 1))),
        "unsupervised": Regression(np.zeros((5, 0))),
    }[task]
    targets = torch.from_numpy(objective.targets)
    weights = torch.from_numpy(rng.normal(size=(objective.targets.shape[1], 4)))
    parameters = training.Parameters(n_topics=4, n_layers=5, alpha=alpha, gamma=1.7, likelihood=0.3)
    trainer = training.Trainer(counts, objective, parameters, np.arange(5), np.arange(0))
    (block,) = iterate_blocks(counts, phi)
    fixed_steps = layers.run_forward_pass(block.gather_rows(phi), block.counts, alpha, 5).steps

    def compute_loss():
        theta = layers.run_forward_pass(
            block.gather_rows(phi), block.counts, alpha, 5, fixed_steps
        ).thetas[-1][:, 0]
        outputs, block_targets = 1.7 * theta @ weights.T, targets[block.documents]
        prediction_loss = (
            torch.nn.functional.cross_entropy(outputs, block_targets)
            if task == "classification"
            else ((outputs - block_targets) ** 2).sum() / 5
        )
        likelihood_loss = (
            -(torch.from_numpy(counts.toarray()[block.documents]) * (theta @ phi.T).log()).sum()
            / counts.sum()
        )
        return float(prediction_loss + likelihood_loss * (1 if task == "unsupervised" else 0.3))

    for parameter, gradient in zip(
        (phi, weights), trainer.compute_gradients(counts, targets, phi, weights), strict=True
    ):
        for index in np.ndindex(parameter.shape):
            losses = []
            for shift in (1e-7, -2e-7, 1e-7):
                parameter[index] += shift
                losses.append(compute_loss())
            assert gradient[index].item() == pytest.approx(
                (losses[0] - losses[1]) / 2e-7, rel=1e-5, abs=1e-7
            )


def test_sparse_mirror_descent_matches_dense_update():
    rng = np.random.default_rng(0)
    phi, squared_gradients = make_counts_and_phi(3)[1].numpy(), []
    optimiser = MirrorDescent(torch.tensor(phi), torch.zeros(1, 4), None)
    for _ in range(30):
        term_ids = torch.from_numpy(rng.permutation(9)[:4])
        gradient = np.zeros((9, 4))
        gradient[term_ids] = rng.normal(size=(4, 4))
        optimiser.apply_gradients(
            term_ids,
            optimiser.gather_rows(term_ids),
            torch.tensor(gradient[term_ids]),
            None,
            torch.ones(1, 4),
        )
        squared_gradients.append((gradient**2).mean(axis=0))
        phi = phi * np.exp(-gradient * 0.01 / (np.sqrt(np.mean(squared_gradients, axis=0)) + 0.01))
        phi /= phi.sum(axis=0)
    np.testing.assert_allclose(optimiser.gather_rows(torch.arange(9)), phi)


@pytest.mark.parametrize("optimiser", ["adagrad", "mirror"])
def test_supervised_estimators_fit_synthetic_corpus(optimiser):
    (counts, proportions), (test_counts, test_proportions) = (
        make_synthetic_corpus(),
        make_synthetic_corpus(200, seed=1),
    )
    options = {"n_topics": 6, "optimiser": optimiser, "max_epochs": 12}
    classifier = BPsLDAClassifier(**options).fit(
        counts, np.array(list("abc"))[proportions.argmax(axis=1)]
    )
    assert (
        classifier.score(test_counts, np.array(list("abc"))[test_proportions.argmax(axis=1)]) > 0.9
    )
    regressor = BPsLDARegressor(**options).fit(counts, 100 + 30 * proportions[:, 0])
    assert regressor.score(test_counts, 100 + 30 * test_proportions[:, 0]) > 0.9


def test_unsupervised_training_recovers_topics():
    phi = BPLDA(n_topics=3).fit(make_synthetic_corpus()[0]).network_.phi
    assert np.sort(phi.reshape(3, 10, 3).sum(axis=1).argmax(axis=0)).tolist() == [0, 1, 2]
    assert phi.reshape(3, 10, 3).sum(axis=1).max(axis=0).min() > 0.9
    np.testing.assert_allclose(phi.sum(axis=0), 1, atol=1e-5)


def test_classifier_supports_grid_search_and_is_deterministic():
    texts, labels = ["good fine food", "bad poor food"] * 10, ["yes", "no"] * 10
    pipeline = make_pipeline(CountVectorizer(), BPsLDAClassifier(max_epochs=3))
    search = GridSearchCV(pipeline, {"bpsldaclassifier__n_topics": [2, 4]}, cv=2).fit(texts, labels)
    assert search.predict(["good", "poor"]).tolist() == ["yes", "no"]
    refitted = clone(search.best_estimator_).fit(texts, labels)
    np.testing.assert_array_equal(refitted.predict_proba(texts), search.predict_proba(texts))


def test_early_stopping_returns_best_snapshot_or_retrains_on_all_rows(monkeypatch):
    counts = make_synthetic_corpus(200)[0]
    random_labels = np.random.default_rng(0).integers(2, size=200)
    for is_small in (True, False):
        monkeypatch.setattr(training, "_MAX_SMALL_CORPUS_DOCUMENTS", 1000 if is_small else 0)
        snapshots = []
        estimator = BPsLDAClassifier(max_epochs=200, themes=False)
        fitted = estimator.fit(counts, random_labels, on_snapshot=snapshots.append)
        best = min(snapshots, key=lambda snapshot: snapshot.loss)
        assert fitted.epochs_ in [
            snapshot.epochs for snapshot in snapshots if snapshot.loss <= 1.01 * best.loss
        ]
        assert snapshots[-1].epochs < 200
        assert (fitted.network_ is best.network) != is_small
        assert sum(snapshot.epochs == 1 for snapshot in snapshots) == (2 if is_small else 1)


def test_split_rows_does_not_split_groups():
    groups = np.arange(100) // 5
    train_rows, held_out_rows = training.split_rows(100, 0.2, groups, seed=0)
    assert len(held_out_rows) == 20
    assert not set(groups[train_rows]) & set(groups[held_out_rows])


@pytest.mark.parametrize("alpha", [0.5, 1.0, 1.1])
def test_probabilities_are_valid_for_empty_long_and_unseen_term_documents(alpha):
    counts, proportions = make_synthetic_corpus(100)
    dense = np.pad(counts.toarray(), [(0, 0), (0, 2)])
    dense[0], dense[1] = 0, dense[1] * 2500
    estimator = BPsLDAClassifier(alpha=alpha, max_epochs=3).fit(dense, proportions.argmax(axis=1))
    probabilities = estimator.predict_proba(np.vstack([dense[:2], np.eye(32)[-1]]))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities[1].argmax() == proportions[1].argmax()


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([1, 1, 1], {}, "only one class"),
        ([1, np.nan, 0], {}, "missing labels"),
        (["a", None, "b"], {}, "missing labels"),
        ([0, 1], {}, "3 samples, but y has 2"),
        ([0, 1, 2], {"n_topics": 2}, "n_topics must be at least"),
        ([0, 1, 1], {"alpha": 0}, "above 0"),
    ],
)
def test_fit_raises_on_invalid_labels_or_parameters(labels, options, message):
    with pytest.raises(ValueError, match=message):
        BPsLDAClassifier(**options).fit(np.eye(3), labels)


def test_evidence_sums_to_the_log_likelihood_ratio_for_every_pair():
    counts, phi = make_counts_and_phi(4)
    phi = phi.numpy()
    weights = np.array([[2, -1, 0.5, 0], [0, 1, 0.5, 3], [1, 2, -2, 1]])
    network = Network(phi, weights, 1.1, 10)
    thetas = network.infer_thetas(counts, CPU)
    for class_index, contrast_index in np.argwhere(~np.eye(3, dtype=bool)):
        evidence = compute_evidence(
            network, counts, thetas, np.full(5, class_index), np.full(5, contrast_index)
        )
        for document_counts, theta, total in zip(
            counts.toarray(), thetas, evidence.scores.sum(axis=1), strict=True
        ):
            likelihoods = []
            for is_positive in (True, False):
                masked_theta = [
                    proportion * (bool(weight >= 0) == is_positive)
                    for proportion, weight in zip(
                        theta, weights[class_index] - weights[contrast_index], strict=True
                    )
                ]
                likelihoods.append(
                    math.prod(
                        (phi[term] @ masked_theta / sum(masked_theta)) ** document_counts[term]
                        for term in range(9)
                    )
                )
            assert total == pytest.approx(math.log(likelihoods[0] / likelihoods[1]))


def test_evidence_raises_when_all_weights_have_one_sign():
    counts, phi = make_counts_and_phi(4)
    network = Network(phi.numpy(), np.array([[1.0, 2, 0, 4], [0, 0, 0, 0]]), 1.1, 3)
    with pytest.raises(TopiclensError, match="evidence is undefined"):
        compute_evidence(
            network, counts, network.infer_thetas(counts, CPU), np.zeros(5, int), np.ones(5, int)
        )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_cuda_training_and_prediction_match_cpu():
    counts, proportions = make_synthetic_corpus()
    estimator = BPsLDAClassifier(device="cuda").fit(counts, proportions.argmax(axis=1))
    assert estimator.score(counts, proportions.argmax(axis=1)) > 0.9
    np.testing.assert_allclose(
        estimator.predict_proba(counts),
        estimator.set_params(device="cpu").predict_proba(counts),
        atol=1e-6,
    )


@pytest.mark.parametrize("is_shared", [True, False], ids=["shared subjects", "disjoint subjects"])
def test_each_topic_covers_one_class_and_subject(is_shared):
    """Use six subjects of ten terms: all in both classes if `is_shared`, else three per class."""
    rng = np.random.default_rng(0)
    subjects, counts = rng.integers(6, size=900), np.zeros((900, 70))
    classes = rng.integers(2, size=900) if is_shared else subjects % 2
    for row, subject, label in zip(counts, subjects, classes, strict=True):
        np.add.at(row, 10 * subject + rng.integers(10, size=6), 1)
        np.add.at(row, 60 + 5 * label + rng.integers(5, size=1), 1)
    estimator = BPsLDAClassifier(n_topics=12 if is_shared else 6).fit(counts[:700], classes[:700])
    assert estimator.score(counts[700:], classes[700:]) > 0.95
    topic_classes = estimator.network_.weights.argmax(axis=0)
    term_subjects = estimator.network_.rank_discriminative_terms(5) // 10
    assert (term_subjects == term_subjects[:, :1]).all()
    expected = set(zip(classes, subjects, strict=True))
    assert set(zip(topic_classes, term_subjects[:, 0], strict=True)) == expected


def test_classifier_learns_xor_with_themes_enabled():
    cells = np.random.default_rng(0).integers(2, size=(2000, 4))
    counts, classes = np.hstack([cells, 1 - cells]), cells[:, 0] ^ cells[:, 1]
    estimator = BPsLDAClassifier(max_epochs=12).fit(counts[:1500], classes[:1500])
    assert estimator.score(counts[1500:], classes[1500:]) > 0.95
