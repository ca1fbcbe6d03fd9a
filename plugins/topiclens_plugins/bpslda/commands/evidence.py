"""The `topiclens bpslda evidence` command."""

import argparse
from collections.abc import Iterator, Sequence
from itertools import zip_longest

import numpy as np
import pandas as pd

from topiclens import Corpus, Ints, OutputFolder, TopiclensError, printable
from topiclens.toolkit import counted, unknown
from topiclens_plugins.bpslda import SavedModel
from topiclens_plugins.bpslda.commands.data import build_topic_table, read_documents
from topiclens_plugins.bpslda.document_evidence import DocumentEvidence
from topiclens_plugins.bpslda.evidence import compute_evidence, find_runner_up
from topiclens_plugins.common.device import resolve_device

_OUTPUT_FILES = ("evidence.csv", "topic_terms.csv", "weights.png", "topics.png")
_MAX_EXCERPT_LENGTH = 190  # characters: two lines of a terminal


def run_evidence(arguments: argparse.Namespace) -> None:
    output_directory = OutputFolder(arguments.out)
    output_directory.check(_OUTPUT_FILES)
    model = SavedModel.read(arguments.model)
    if model.task != "classification":
        raise TopiclensError(
            f"Evidence requires a classifier, but the model's task is {model.task}."
        )
    documents, corpus = read_documents(arguments, model.columns, [arguments.truth_column])
    if not 0 <= arguments.row < len(documents) or min(arguments.top, arguments.show) < 1:
        raise TopiclensError(
            f"--row must be from 0 to {len(documents) - 1}, and --top and --show at least 1."
        )
    evidence_by_row = _compute_document_evidence(model, documents, corpus, arguments)
    topic_names = _format_topic_names(model)
    records = [
        record
        for evidence in evidence_by_row
        for record in _iterate_records(evidence, arguments.top)
    ]
    table = pd.DataFrame(records)
    output_directory.write_table(
        "evidence.csv", table if arguments.truth_column else table.drop(columns="truth")
    )
    weights = pd.DataFrame(model.network.weights.T, columns=model.labels).add_prefix("weight_")
    output_directory.write_table("topic_terms.csv", build_topic_table(model, 10).join(weights))

    from topiclens_plugins.bpslda import figures  # matplotlib is slow to import

    with (
        output_directory.create("weights.png") as weights_file,
        output_directory.create("topics.png") as topics_file,
    ):
        figures.save_figures(
            evidence_by_row[arguments.row].pool_function_words(),
            topic_names,
            weights_file,
            topics_file,
        )
    for evidence in evidence_by_row[: arguments.show]:
        print(
            *map(
                printable, _format_lines(evidence.pool_function_words(), topic_names, arguments.top)
            ),
            sep="\n",
            end="\n\n",
        )
    print(
        f"{counted(len(evidence_by_row), 'row')}, the topics' terms, and the figures for row "
        f"{arguments.row} are in {output_directory.path}"
    )


def _format_topic_names(model: SavedModel) -> list[str]:
    """Return the topic names of `model` with their labels, as several topics may share a theme."""
    names_and_labels = zip(model.build_topic_names(), model.get_topic_labels(), strict=True)
    return [f"{name} [{label[:20]}]" for name, label in names_and_labels]


def _compute_document_evidence(
    model: SavedModel, documents: list[list[str]], corpus: Corpus, arguments: argparse.Namespace
) -> list[DocumentEvidence]:
    counts = model.terms.count_terms(documents)
    thetas, outputs = model.infer_documents(counts, resolve_device(arguments.device))
    classes, contrast_classes = _select_class_pairs(
        model, outputs, arguments.label, arguments.against
    )
    batch = compute_evidence(model.network, counts, thetas, classes, contrast_classes)
    contents = list(map(", ".join, documents)) if model.columns else corpus.texts
    true_labels = corpus.columns.get(arguments.truth_column, [""] * len(documents))
    vocabulary, offsets = np.array(model.terms.vocabulary, object), batch.scores.indptr
    return [
        DocumentEvidence(
            row=row,
            content=contents[row],
            truth=true_labels[row].strip(),
            probabilities=dict(zip(model.labels, outputs[row].tolist(), strict=True)),
            label=model.labels[classes[row]],
            contrast_label=model.labels[contrast_classes[row]],
            weights=batch.weights[row],
            theta=thetas[row],
            terms=vocabulary[batch.scores.indices[offsets[row] : offsets[row + 1]]].tolist(),
            scores=batch.scores.data[offsets[row] : offsets[row + 1]],
        )
        for row in range(len(documents))
    ]


def _select_class_pairs(
    model: SavedModel, outputs: np.ndarray, label: str | None, against: str | None
) -> tuple[Ints, Ints]:
    """Return each document's class and contrast class: `label` and `against`, where they are set.

    Otherwise they are the most probable classes in `outputs` (documents, classes).
    """

    def broadcast_class(name: str) -> Ints:
        if name not in model.labels:
            raise unknown("class", name, model.labels)
        return np.full(len(outputs), model.labels.index(name))

    if against is None:
        classes = outputs.argmax(axis=1) if label is None else broadcast_class(label)
        return classes, find_runner_up(outputs, classes)
    if label == against:
        raise TopiclensError("--label and --against must be two different classes.")
    contrast_classes = broadcast_class(against)
    classes = find_runner_up(outputs, contrast_classes) if label is None else broadcast_class(label)
    return classes, contrast_classes


def _iterate_records(evidence: DocumentEvidence, term_count: int) -> Iterator[dict[str, object]]:
    """Yield up to `term_count` rows of `evidence`, each pairing both classes' terms of one rank."""
    empty_pair = None, None
    ranked_pairs = list(
        zip_longest(
            evidence.get_top_terms(1, term_count),
            evidence.get_top_terms(-1, term_count),
            fillvalue=empty_pair,
        )
    )
    for (term, score), (term_against, score_against) in ranked_pairs or [(empty_pair, empty_pair)]:
        yield {
            "text": evidence.row,
            "truth": evidence.truth,
            "prediction": evidence.prediction,
            "p": evidence.probabilities[evidence.prediction],
            "label": evidence.label,
            "against": evidence.contrast_label,
            "term": term,
            "score": score,
            "term_against": term_against,
            "score_against": score_against,
            "content": evidence.content,
        }


def _format_lines(
    evidence: DocumentEvidence, topic_names: Sequence[str], term_count: int
) -> Iterator[str]:
    yield evidence.format_heading()
    yield f"  {evidence.format_excerpt(_MAX_EXCERPT_LENGTH)}"
    if not evidence.terms:
        yield "  The model knows none of its terms."
        return
    for sign, label in ((1, evidence.label), (-1, evidence.contrast_label)):
        terms = [
            f"{term[:40]} {abs(score):.1f}"
            for term, score in evidence.get_top_terms(sign, term_count)
        ]
        topic = int(np.argmax(sign * evidence.topic_contributions))
        yield (
            f"  For {label}: {', '.join(terms) or 'no term'}. "
            f"{evidence.theta[topic]:.0%} is topic {topic_names[topic]}"
        )
