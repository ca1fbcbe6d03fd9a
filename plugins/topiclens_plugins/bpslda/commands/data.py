"""Document loading and the topic table, shared by the `bpslda` commands."""

import argparse
from collections.abc import Iterable, Sequence

import pandas as pd

import topiclens
from topiclens import Corpus, toolkit
from topiclens_plugins.bpslda import SavedModel
from topiclens_plugins.bpslda.terms import extract_record_terms


def read_documents(
    arguments: argparse.Namespace,
    record_columns: Sequence[str],
    extra_columns: Iterable[str | None] = (),
) -> tuple[list[list[str]], Corpus]:
    """Return each row's terms (its words, or its cells in `record_columns`), and the corpus."""
    overrides = toolkit.run_options(arguments).get("set", {})
    corpus = topiclens.read_data(
        arguments.data,
        record_columns[0] if record_columns else arguments.text_column,
        [*record_columns, *filter(None, extra_columns)],
        {key: value for key, value in overrides.items() if not key.startswith("bpslda.")},
    )
    if record_columns:
        return extract_record_terms({name: corpus.columns[name] for name in record_columns}), corpus
    return list(map(topiclens.word_keys, corpus.texts)), corpus


def build_topic_table(model: SavedModel, term_count: int) -> pd.DataFrame:
    """Return each topic of `model` with its word fraction, its label and `term_count` top terms."""
    table = pd.DataFrame({"topic": range(len(model.shares)), "share": model.shares})
    if model.task == "classification":
        table["speaks_for"] = model.get_topic_labels()
    return table.assign(terms=[", ".join(terms) for terms in model.select_topic_terms(term_count)])
