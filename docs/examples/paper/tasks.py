"""The TopEx paper's tasks, each as tables of `text` and `truth` (labels joined by commas)."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

EMOTIONS = ("anger", "disgust", "fear", "joy", "sadness", "surprise")
STARS = ("1", "2", "3", "4", "5")
AGES = ("13-17", "23-33", "33-48")


@dataclass(frozen=True)
class Task:
    read_split: Callable[[Path, str], pd.DataFrame]  # (data directory, "train" or "test")
    labels: tuple[str, ...]
    is_multi_label: bool
    # Table 1's rows other than the average, each with the labels that count as positive.
    label_groups: dict[str, tuple[str, ...]]
    # Training, sized for two CPU cores.
    train_text_count: int
    epochs: int
    batch_size: int


def read_goemotions(data_directory, split):
    directory = data_directory / "goemotions"
    names = (directory / "emotions.txt").read_text(encoding="utf-8").split()
    table = pd.read_csv(
        directory / f"{split}.tsv", sep="\t", header=None, dtype=str, na_filter=False
    )
    row_emotions = ([names[int(index)] for index in cell.split(",")] for cell in table[1])
    truth = [
        ",".join(name for name in emotions if name in EMOTIONS) or "none"
        for emotions in row_emotions
    ]
    return pd.DataFrame({"text": table[0], "truth": truth})


def read_yelp(data_directory, split):
    """Return `split` of a table with `stars` and `text`. Every tenth review is for testing."""
    table = pd.read_csv(data_directory / "yelp" / "yelp.csv.gz", dtype=str, na_filter=False)
    table = table[(table.index % 10 == 0) == (split == "test")]
    return pd.DataFrame({"text": table.text, "truth": table.stars})


def read_blog(data_directory, split):
    """Return `split` of a table with `id`, `gender`, `age` and `text`.

    Every fifth author is in the test split.
    """
    table = pd.read_csv(data_directory / "blog" / "blog.csv.gz", na_filter=False)
    table = table[(pd.factorize(table.id)[0] % 5 == 0) == (split == "test")]
    ages = pd.cut(table.age, [0, 22, 32, 200], labels=AGES).astype(str)
    return table.assign(truth=table.gender + "," + ages)


def _build_singleton_groups(*labels):
    return {label: (label,) for label in labels}


TASKS = {
    "goemotions": Task(
        read_goemotions, EMOTIONS, True, _build_singleton_groups("joy", "fear"), 14_000, 1, 32
    ),
    "yelp": Task(read_yelp, STARS, False, {"polarity": ("4", "5"), "5-star": ("5",)}, 4000, 1, 16),
    "blog": Task(
        read_blog,
        ("female", "male", *AGES),
        True,
        _build_singleton_groups("female", "23-33"),
        2000,
        1,
        8,
    ),
}
