"""Fine-tune the TopEx paper's two models on one of its tasks, and make its Tables 1 and 2."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from finetune import HAS_BFLOAT16, finetune_classifier
from sklearn.metrics import accuracy_score, f1_score
from tasks import TASKS

import topiclens

CHECKPOINTS = {"distilroberta": "distilbert/distilroberta-base", "gpt2": "openai-community/gpt2"}
PRECISION = "bfloat16" if HAS_BFLOAT16 else "float32"  # the paper's is half


def encode_targets(table, task):
    indicators = table.truth.str.get_dummies(",").reindex(columns=task.labels, fill_value=0)
    return indicators.to_numpy(bool)


def sample_rows(table, row_count):
    """Return `row_count` rows of `table`, labelled ones first: 6 in 7 comments have no emotion
    label.
    """
    table = table.sample(frac=1, random_state=0)
    return table.iloc[np.argsort(table.truth == "none", kind="stable")[:row_count]]


def format_directory_name(model, seed):
    return f"{model}-seed{seed}" if seed else model


def train_model(task, data_directory, checkpoint, seed, max_tokens, model_directory):
    table = sample_rows(task.read_split(data_directory, "train"), task.train_text_count)
    for artifact in finetune_classifier(
        checkpoint, table.text.tolist(), encode_targets(table, task), task, max_tokens, seed
    ):
        artifact.save_pretrained(model_directory)


def compute_table_1(predictions, test_table, task):
    """Return the F1 and accuracy, in percent, of `predictions` on `test_table`."""
    scores = predictions.pivot(index="text", columns="label", values="score")[list(task.labels)]
    truth, scores = encode_targets(test_table.iloc[scores.index], task), scores.to_numpy()
    predicted = scores > 0.5 if task.is_multi_label else scores == scores.max(axis=1, keepdims=True)
    rows = {
        "average": (f1_score(truth, predicted, average="macro"), accuracy_score(truth, predicted))
    }
    for name, labels in task.label_groups.items():
        group_truth, group_predicted = (
            label_mask[:, np.isin(task.labels, labels)].any(axis=1)
            for label_mask in (truth, predicted)
        )
        rows[name] = (
            f1_score(group_truth, group_predicted),
            accuracy_score(group_truth, group_predicted),
        )
    return 100 * pd.DataFrame(rows, index=["F1", "accuracy"]).T


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("data", type=Path, help="the directory that contains the corpora")
    parser.add_argument("--work", type=Path, required=True, help="the output directory")
    parser.add_argument("--seeds", type=int, default=1, help="training runs per model")
    parser.add_argument("--tokens", type=int, default=128, help="the maximum tokens per text")
    for name, checkpoint in CHECKPOINTS.items():
        parser.add_argument(f"--{name}", default=checkpoint, metavar="CHECKPOINT")
    return parser.parse_known_args()


def main():
    arguments, topiclens_arguments = parse_arguments()
    task, work_directory = TASKS[arguments.task], arguments.work
    test_table = task.read_split(arguments.data, "test")
    work_directory.mkdir(parents=True, exist_ok=True)
    test_table.to_csv(work_directory / "test.csv", index=False)
    pd.concat([task.read_split(arguments.data, "train"), test_table]).to_csv(
        work_directory / "all.csv", index=False
    )
    for name in CHECKPOINTS:
        for seed in range(arguments.seeds):
            model_directory = work_directory / format_directory_name(name, seed)
            if (model_directory / "tokenizer.json").exists():
                print(f"Keeping {model_directory}. Delete it to train again.", flush=True)
            else:
                train_model(
                    task,
                    arguments.data,
                    getattr(arguments, name),
                    seed,
                    arguments.tokens,
                    model_directory,
                )

    retrain_seeds = range(1, arguments.seeds)
    retrains = [
        f"{name}=./{format_directory_name(name, seed)}"
        for name in CHECKPOINTS
        for seed in retrain_seeds
    ]
    settings = Path(__file__).with_name(f"{arguments.task}.toml").read_text(encoding="utf-8")
    run_file = work_directory / f"{arguments.task}.toml"
    run_file.write_text(f"{settings}retrain = {json.dumps(retrains)}\n", encoding="utf-8")
    command = [sys.executable, "-m", "topiclens", "run", run_file, *topiclens_arguments]
    if status := subprocess.call([*command, "--set", f"model.precision={PRECISION}"]):
        return status
    # Table 1 needs every label, not only those that were explained. The scores are in the store.
    models = {name: str(work_directory / name) for name in CHECKPOINTS}
    scored = topiclens.compare(
        work_directory / "test.csv",
        models,
        text_column="text",
        attribution="none",
        detector="accuracy",
        set={"model.precision": PRECISION},
    )
    by_model = scored.table("predictions").groupby("model", observed=True)
    scores = {
        name: compute_table_1(predictions, test_table, task) for name, predictions in by_model
    }
    print("\nTable 1", pd.concat(scores, axis=1).round(1), sep="\n")
    print("\nTable 2 is in", work_directory / "report" / "table.tex")
    return 0


if __name__ == "__main__":
    sys.exit(main())
