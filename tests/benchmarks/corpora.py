"""Readers for the public corpora that the benchmarks sample from."""

import csv
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd

from topiclens import segment

DATA_DIRECTORY = Path(
    os.environ.get("TOPICLENS_DATA", Path(__file__).parents[3] / "shared" / "data")
)


def read_goemotions(split="test"):
    path = DATA_DIRECTORY / "goemotions" / f"{split}.tsv"
    return pd.read_csv(path, sep="\t", header=None, quoting=csv.QUOTE_MINIMAL)[0].tolist()


def read_cebab(split="test"):
    """Return the non-neutral reviews of `split`, and 1 for each positive one or 0 otherwise."""
    frame = pd.read_csv(DATA_DIRECTORY / "cebab" / f"{split}.csv", dtype=str)
    frame = frame[frame.review_majority.isin(["1", "2", "4", "5"])]
    return frame.description.tolist(), (frame.review_majority > "3").astype(int).tolist()


def read_imdb(split="test"):
    """Return the texts and classes of `split`. A fixed 80/20 split keeps test texts out of
    training.
    """
    frame = pd.read_csv(DATA_DIRECTORY / "imdb" / "imdb.csv.gz").sample(frac=1, random_state=0)
    frame = frame[:20_000] if split == "train" else frame[20_000:]
    return frame.text.tolist(), pd.factorize(frame.label, sort=True)[0].tolist()


def sample_texts(texts, count, seed):
    return [texts[index] for index in np.random.default_rng(seed).permutation(len(texts))[:count]]


def sample_texts_of_length(word_count, count, seed):
    """Return `count` texts within 10% of `word_count` words: comments below 30, else reviews."""
    pool = map(segment, read_goemotions() if word_count < 30 else read_imdb()[0])
    return sample_texts(
        [text for text in pool if abs(len(text) - word_count) <= word_count // 10], count, seed
    )


def read_labelled_corpus(name, seed=0):
    """Return the training texts, classes and groups of `name`, then test texts and classes."""
    if name == "imdb":
        return *read_imdb("train"), None, *read_imdb("test")
    if name == "yelp":
        frame = pd.read_csv(DATA_DIRECTORY / "yelp" / "yelp.csv.gz").sample(
            frac=1, random_state=seed
        )
        texts, classes = frame.text.tolist(), (frame.stars - 1).tolist()
        return texts[:8000], classes[:8000], None, texts[8000:], classes[8000:]
    if name == "ag_news":
        frame = pd.read_csv(DATA_DIRECTORY / "ag_news" / "test.csv", header=None).sample(
            frac=1, random_state=seed
        )
        texts, classes = (frame[1] + " " + frame[2]).tolist(), (frame[0] - 1).tolist()
        train_count = len(texts) * 4 // 5
        return (
            texts[:train_count],
            classes[:train_count],
            None,
            texts[train_count:],
            classes[train_count:],
        )
    train, test = (
        pd.read_csv(DATA_DIRECTORY / "cebab" / f"{split}.csv", dtype=str).query(
            "review_majority != 'no majority'"
        )
        for split in ("train", "test")
    )
    train, test = (
        (
            split_frame.description.tolist(),
            (split_frame.review_majority.astype(int) - 1).tolist(),
            split_frame.original_id.to_numpy(),
        )
        for split_frame in (train, test)
    )
    return *train, *test[:2]


def read_corpus_with_themes(name):
    """Return all texts of corpus `name`, and a boolean frame with a column per class or aspect."""
    if name == "cebab":
        frames = (
            pd.read_csv(DATA_DIRECTORY / "cebab" / f"{split}.csv", dtype=str)
            for split in ("dev", "test")
        )
        frame = pd.concat(frames, ignore_index=True)
        aspects = frame.filter(like="aspect_majority").isin(["Positive", "Negative"])
        stars = {"low": ["1", "2"], "high": ["4", "5"]}
        sentiments = {
            sentiment: frame.review_majority.isin(ratings) for sentiment, ratings in stars.items()
        }
        return frame.description.tolist(), aspects.assign(**sentiments)
    if name == "ag_news":
        frame = pd.read_csv(DATA_DIRECTORY / "ag_news" / "test.csv", header=None)
        return (frame[1] + " " + frame[2]).tolist(), pd.get_dummies(frame[0])
    if name == "goemotions":
        directory = DATA_DIRECTORY / "goemotions"
        frame = pd.read_csv(directory / "train.tsv", sep="\t", header=None, dtype=str)
        names = (directory / "emotions.txt").read_text().split()
        indicators = frame[1].str.get_dummies(",").rename(columns=lambda index: names[int(index)])
        groups = json.loads((directory / "ekman_mapping.json").read_text())
        return frame[0].tolist(), pd.DataFrame(
            {group: indicators[emotions].any(axis=1) for group, emotions in groups.items()}
        )
    frame = pd.read_csv(DATA_DIRECTORY / name / f"{name}.csv.gz").dropna(subset="text")
    if name == "yelp":
        themes = pd.DataFrame({"low": frame.stars < 3, "high": frame.stars > 3})
    elif name == "blog":
        themes = pd.DataFrame(
            {"female": frame.gender == frame.gender.min(), "teen": frame.age < 20}
        )
    else:
        themes = pd.get_dummies(frame.label)
    return frame.text.tolist(), themes
