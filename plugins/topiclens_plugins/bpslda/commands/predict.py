"""The `topiclens bpslda predict` command."""

import argparse

import numpy as np
import pandas as pd

from topiclens import OutputFolder
from topiclens_plugins.bpslda import SavedModel
from topiclens_plugins.bpslda.commands.data import read_documents
from topiclens_plugins.common.device import resolve_device


def run_predict(arguments: argparse.Namespace) -> None:
    output_directory = OutputFolder(arguments.out.parent)
    output_directory.check([arguments.out.name])
    model = SavedModel.read(arguments.model)
    documents, corpus = read_documents(arguments, model.columns, [arguments.id_column])
    counts = model.terms.count_terms(documents)
    thetas, outputs = model.infer_documents(counts, resolve_device(arguments.device))
    table = pd.DataFrame({"text": range(len(documents))})
    if arguments.id_column:
        table["id"] = corpus.columns[arguments.id_column]
    if model.task == "classification":
        table["prediction"] = np.array(model.labels)[outputs.argmax(axis=1)]
        table = table.join(pd.DataFrame(outputs, columns=[f"p_{label}" for label in model.labels]))
    elif model.task == "regression":
        table["prediction"] = outputs[:, 0]
    else:
        table = table.join(pd.DataFrame(thetas).add_prefix("topic_"))
    table["known_terms"] = counts.sum(axis=1).astype(int)
    output_directory.write_table(arguments.out.name, table)
    empty_row_count = int((table["known_terms"] == 0).sum())
    print(
        f"Wrote {len(table):,} rows. {empty_row_count:,} of them hold no term that the model knows."
    )
