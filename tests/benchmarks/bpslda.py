"""BP-sLDA with default parameters: accuracy against baselines, training time and faithfulness."""

import resource
import time

import numpy as np
import tomotopy
import torch
from scipy.sparse import csr_array

import corpora
from harness import parse_arguments, print_table, time_call
from topiclens import word_keys
from topiclens_plugins.bpslda import (
    BPsLDAClassifier,
    SavedModel,
    Terms,
    baselines,
    compute_evidence,
    training,
)
from topiclens_plugins.bpslda.network import Network
from topiclens_plugins.bpslda.objectives import Classification
from topiclens_plugins.command.evaluate import evaluate


class Dataset:
    def __init__(self, name, seed=0):
        texts, classes, self.groups, self.test_texts, test_classes = corpora.read_labelled_corpus(
            name, seed
        )
        self.terms, self.counts = Terms.learn(map(word_keys, texts))
        self.test_counts = self.terms.count_texts(self.test_texts)
        self.classes, self.test_classes = np.array(classes), np.array(test_classes)

    def fit_classifier(self, on_snapshot=None, **options):
        return BPsLDAClassifier(**options).fit(self.counts, self.classes, self.groups, on_snapshot)

    def compute_auc(self, probabilities):
        return baselines.compute_auc(self.test_classes, probabilities)

    def compute_accuracy(self, probabilities, rows=slice(None)):
        return baselines.compute_accuracy(self.test_classes[rows], probabilities[rows])


def convert_to_word_lists(counts):
    """Return each row of `counts` as a list of term strings, the input format of tomotopy."""
    ends = np.cumsum(counts.sum(axis=1), dtype=int)[:-1]
    documents = np.split(counts.indices.repeat(counts.data.astype(int)), ends)
    return [list(map(str, term_ids)) or ["0"] for term_ids in documents]


def train_slda(dataset, seed, sweep_counts):
    """Train tomotopy's sLDA on `dataset`, with BP-sLDA's topic and thread counts.

    Yield the elapsed seconds and the test scores at each of `sweep_counts`.
    """
    class_count = dataset.classes.max() + 1
    targets = np.eye(class_count)[dataset.classes][:, int(class_count == 2) :]
    model = tomotopy.SLDAModel(
        k=BPsLDAClassifier().n_topics, vars="b" * targets.shape[1], seed=seed
    )

    for document, target in zip(convert_to_word_lists(dataset.counts), targets, strict=True):
        model.add_doc(document, y=target.tolist())
    seconds = 0
    thread_count = torch.get_num_threads()
    test_documents = convert_to_word_lists(dataset.test_counts)
    for sweeps in np.diff([0, *sweep_counts]):
        seconds += time_call(model.train, int(sweeps), workers=thread_count)[0]
        documents = list(map(model.make_doc, test_documents))
        model.infer(documents, 20, workers=thread_count)
        scores = np.array(model.estimate(documents))
        yield seconds, np.hstack([-scores, scores]) if class_count == 2 else scores


def benchmark_quality(options):
    """Print test accuracy and coherence, with paired-bootstrap errors of the differences."""
    for name in options.corpora:
        dataset = Dataset(name, options.seed)
        estimators = {
            "BP-sLDA": dataset.fit_classifier(random_state=options.seed),
            "no themes": dataset.fit_classifier(random_state=options.seed, themes=False),
        }
        probabilities_by_model = {
            model: estimator.predict_proba(dataset.test_counts)
            for model, estimator in estimators.items()
        }
        split = training.split_rows(len(dataset.classes), 0.1, dataset.groups, options.seed)
        baseline_arguments = dataset.counts, dataset.classes, split, dataset.test_counts
        probabilities_by_model["logistic"] = baselines.predict_with_logistic_regression(
            *baseline_arguments
        )
        probabilities_by_model["network"] = baselines.predict_with_tanh_network(
            *baseline_arguments, options.seed
        )
        test_count = len(dataset.test_classes)
        resamples = np.random.default_rng(0).integers(test_count, size=(200, test_count))
        npmi = {
            model: compute_coherence(estimator.network_, dataset.counts)
            for model, estimator in estimators.items()
        }
        rows = [
            {
                "data": name,
                "model": model,
                "accuracy": dataset.compute_accuracy(probabilities),
                "error of its gap": np.std(
                    [
                        dataset.compute_accuracy(probabilities, resample)
                        - dataset.compute_accuracy(probabilities_by_model["BP-sLDA"], resample)
                        for resample in resamples
                    ]
                ),
                "NPMI": npmi.get(model),
            }
            for model, probabilities in probabilities_by_model.items()
        ]
        lda = {
            "data": name,
            "model": "LDA",
            "NPMI": compute_lda_coherence(dataset.counts, options.seed),
        }
        print_table([*rows, lda], digits=4)


def benchmark_time_to_auc(options):
    """Print the seconds to reach sLDA's best AUC on IMDB, excluding both models' test scoring."""
    dataset = Dataset("imdb")
    curve = [
        (seconds, dataset.compute_auc(probabilities))
        for seconds, probabilities in train_slda(dataset, options.seed, [10, 25, 50, 100, 150, 200])
    ]
    best_auc = max(score for _, score in curve)
    slda_seconds = next(seconds for seconds, score in curve if score >= best_auc - 0.002)
    snapshots, start_time = [], time.perf_counter()
    estimator = dataset.fit_classifier(
        lambda snapshot: snapshots.append((time.perf_counter() - start_time, snapshot)),
        random_state=options.seed,
    )
    for bpslda_seconds, snapshot in snapshots:
        estimator.network_ = snapshot.network
        if (score := dataset.compute_auc(estimator.predict_proba(dataset.test_counts))) >= best_auc:
            print_table(
                [
                    {
                        "sLDA best": best_auc,
                        "sLDA s": slda_seconds,
                        "our AUC": score,
                        "ours s": bpslda_seconds,
                        "ratio": slda_seconds / bpslda_seconds,
                    }
                ]
            )
            return
    print(f"Never reached sLDA's AUC of {best_auc:.3f}.")


class AutogradTrainer(training.Trainer):
    """The baseline: the same batches, step sizes and updates, with gradients from autograd."""

    def compute_gradients(self, counts, targets, phi, weights):
        parameters = self._parameters
        phi, weights = (tensor.detach().requires_grad_() for tensor in (phi, weights))
        term_ids = torch.from_numpy(counts.indices.reshape(counts.shape[0], -1)).long()
        rows = torch.nn.functional.embedding(term_ids, phi)
        term_counts = torch.from_numpy(counts.data).view(-1, 1, term_ids.shape[1])
        theta = torch.full((len(rows), 1, phi.shape[1]), 1 / phi.shape[1])
        step = torch.ones(len(rows), 1, 1)

        def compute_objective(theta):
            return -(term_counts * (theta @ rows.mT).log()).sum(2, True) - (
                parameters.alpha - 1
            ) * theta.log().sum(2, True)

        for _ in range(parameters.n_layers):
            gradient = (term_counts / (theta @ rows.mT)) @ rows + (parameters.alpha - 1) / theta
            with torch.no_grad():
                step, previous_value = 2 * step, compute_objective(theta)
                for _ in range(20):
                    change = (theta.log() + step * gradient).softmax(2) - theta
                    bound = change.abs().sum(2, True) ** 2 / (2 * step) - (gradient * change).sum(
                        2, True
                    )
                    is_accepted = compute_objective(theta + change) - previous_value <= bound + 1e-4
                    if is_accepted.all():
                        break
                    step = torch.where(is_accepted, step, step / 2)
            theta = (theta.log() + step * gradient).softmax(2)
        loss = torch.nn.functional.cross_entropy(
            parameters.gamma * theta[:, 0] @ weights.T, targets
        )
        loss = loss - self._likelihood_weight * (term_counts * (theta @ rows.mT).log()).sum() / len(
            rows
        )
        return torch.autograd.grad(loss, [phi, weights])


def generate_zipf_records(document_count, term_count, length, rng):
    """Return documents of `length` distinct terms each, and classes from a noisy linear rule."""
    cumulative, chunks = np.cumsum(1 / np.arange(1, term_count + 1)), []
    for size in np.diff([*range(0, document_count, 50_000), document_count]):
        draws = np.sort(
            np.searchsorted(cumulative, rng.random((size, 2 * length + 10)) * cumulative[-1])
        )
        keys = rng.random(draws.shape) + (np.diff(draws, prepend=-1) == 0)  # duplicates sort last
        chunks.append(
            np.sort(np.take_along_axis(draws, keys.argsort()[:, :length], 1)).astype(np.int32)
        )
    ids = np.concatenate(chunks).ravel()
    counts = csr_array(
        (np.ones(len(ids), np.float32), ids, np.arange(0, len(ids) + 1, length, dtype=np.int32)),
        (document_count, term_count),
    )
    scores = counts @ rng.normal(size=term_count) + rng.normal(size=document_count)
    return counts, (scores > np.median(scores)).astype(int)


def benchmark_scale(options):
    """Time one epoch at the paper's scale. Autograd runs every 40th batch, on shared parameters."""
    counts, classes = generate_zipf_records(
        options.documents, 128_000, 30, np.random.default_rng(options.seed)
    )
    parameters = training.Parameters(n_topics=200, batch_size=1000, device="cpu")
    rows = np.arange(len(classes))
    trainer, autograd_trainer = (
        trainer_class(counts, Classification(classes), parameters, rows, rows[:0])
        for trainer_class in (training.Trainer, AutogradTrainer)
    )
    step_seconds, autograd_seconds = [], []
    for batch_index, batch in enumerate(trainer.iterate_batches()):
        step_seconds.append(time_call(trainer.train_batch, batch)[0])
        if batch_index % 40 == 20:
            autograd_trainer._optimiser = trainer._optimiser
            autograd_seconds.append(time_call(autograd_trainer.train_batch, batch)[0])
    row = {
        "documents": len(rows),
        "epoch s": sum(step_seconds),
        "autograd s, scaled": np.mean(autograd_seconds) * len(step_seconds),
    }
    peak_gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print_table(
        [
            row
            | {
                "speed-up": np.mean(autograd_seconds) / np.mean(step_seconds),
                "peak GB": peak_gigabytes,
            }
        ]
    )


def benchmark_faithfulness(options):
    """Measure deletion of top-evidence words from news texts, and the rank of synthetic causes."""
    dataset = Dataset("ag_news", options.seed)
    model = SavedModel.of(
        dataset.fit_classifier(random_state=options.seed), dataset.terms, dataset.counts
    )
    evaluation = evaluate(
        dataset.test_texts,
        model,
        ["bpslda-evidence", "partition"],
        topics="empath",
        limit=100,
        seed=options.seed,
    )
    print_table(evaluation.faithfulness.query("removal == 'delete'"))
    print_table(evaluation.cost)

    rng = np.random.default_rng(options.seed)
    cells = rng.integers(20, size=(25_000, 10)) + 20 * np.arange(10)
    is_cause = np.isin(cells, 20 * np.arange(5))
    classes = (rng.random(len(cells)) < np.where(is_cause.any(axis=1), 0.9, 0.1)).astype(int)
    counts = csr_array((np.ones(cells.size), cells.ravel(), np.arange(0, cells.size + 1, 10)))
    estimator = BPsLDAClassifier(random_state=options.seed).fit(counts[:20_000], classes[:20_000])
    rows = 20_000 + np.flatnonzero(is_cause[20_000:].sum(axis=1) == 1)
    ones = np.ones(len(rows), int)
    scores = compute_evidence(
        estimator.network_, counts[rows], estimator.transform(counts[rows]), ones, ones - 1
    ).scores
    is_cause_first = is_cause[rows, scores.data.reshape(-1, 10).argmax(axis=1)]
    print_table(
        [
            {
                "records with one cause among 10 cells": len(rows),
                "cause ranks first": is_cause_first.mean(),
            }
        ]
    )


def compute_coherence(network, counts):
    """Return the mean NPMI in `counts` of the ten most discriminative terms of each topic."""
    occurrences, scores = (counts > 0).astype(float).tocsc(), []
    for terms in network.rank_discriminative_terms(10):
        columns = occurrences[:, terms]
        joint = (columns.T @ columns).toarray() / counts.shape[0] + 1e-12
        npmi = np.log(joint / np.outer(joint.diagonal(), joint.diagonal())) / -np.log(joint)
        scores.append(npmi[np.triu_indices(10, 1)].mean())
    return np.mean(scores)


def compute_lda_coherence(counts, seed):
    """Return the coherence on `counts` of tomotopy's LDA, with BP-sLDA's K and TopEx's priors."""
    topic_count = BPsLDAClassifier().n_topics
    model = tomotopy.LDAModel(k=topic_count, alpha=5 / topic_count, eta=0.01, seed=seed)
    for document in convert_to_word_lists(counts):
        model.add_doc(document)
    model.train(300, workers=1)
    phi = np.full((counts.shape[1], topic_count), 1e-12)
    phi[list(map(int, model.used_vocabs))] = np.transpose(
        [model.get_topic_word_dist(topic) for topic in range(topic_count)]
    )
    return compute_coherence(Network(phi, np.empty(0), 1, 1), counts)


if __name__ == "__main__":
    parts = {
        "scale": benchmark_scale,
        "quality": benchmark_quality,
        "race": benchmark_time_to_auc,
        "faithfulness": benchmark_faithfulness,
    }
    options = parse_arguments(
        __doc__,
        parts=list(parts),
        corpora=["yelp", "imdb", "ag_news", "cebab"],
        documents=1_200_000,
    )
    for name in options.parts:
        parts[name](options)
