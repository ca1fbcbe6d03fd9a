"""Three tasks, faults to inject into them, and the models trained on them, cached in build/.

There are two fault sets, with different words and seeds: thresholds are tuned on `tuning`, and the
figures in the docs are from `final`.
"""

import csv
import json
import re
import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path

import attrs
import numpy as np
import pandas as pd
import torch
import transformers
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.pipeline import make_pipeline

from corpora import DATA_DIRECTORY
from topiclens import segment, word_keys

MODEL_DIRECTORY = Path(__file__).parents[2] / "build" / "planted"
# For each kind of transformer: its checkpoint, layers, epochs and learning rate.
MODEL_CONFIGS = {
    "tiny": ("google/bert_uncased_L-2_H-128_A-2", 2, 2, 4e-4),
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", 3, 1, 2e-4),
}
NEGATIONS = "not no never don't didn't wasn't isn't won't can't couldn't wouldn't weren't doesn't"


@attrs.frozen(eq=False)
class Fault:
    """An injected fault. A finding identifies it by one of its `words`, or by its `trait`.

    `affects_text` selects its texts. `corrupt_training` and `modify_test` transform the two frames,
    and `preprocess` transforms each text at inference.
    """

    name: str
    affects_text: Callable[[str], bool]
    words: frozenset = frozenset()
    trait: str = ""
    corrupt_training: Callable = lambda train, random: train
    preprocess: Callable[[str], str] | None = None
    modify_test: Callable = lambda test, random: test


def build_word_predicate(words):
    return lambda text: not words.isdisjoint(word_keys(text))


def build_mislabel_fault(words, label, fraction):
    words = frozenset(words.split())

    def corrupt_training(train, rng):
        is_relabelled = train.text.map(build_word_predicate(words)) & (
            rng.random(len(train)) < fraction
        )
        return train.assign(label=train.label.mask(is_relabelled, label))

    return Fault(
        f"mislabelled {min(words)}",
        build_word_predicate(words),
        words,
        corrupt_training=corrupt_training,
    )


def build_dropped_rows_fault(words, retained_label):
    """Return a fault that drops training texts with any of `words`, except those of
    `retained_label`.
    """
    words = frozenset(words.split())

    def corrupt_training(train, rng):
        return train[~train.text.map(build_word_predicate(words)) | (train.label == retained_label)]

    return Fault(
        f"lost {min(words)}", build_word_predicate(words), words, corrupt_training=corrupt_training
    )


def _insert_tokens(frame, row_mask, tokens, rng):
    def insert_into_text(text):
        words = text.split()
        for token in tokens:
            words.insert(rng.integers(len(words) + 1), token)
        return " ".join(words)

    return frame.assign(text=frame.text.mask(row_mask, frame.text[row_mask].map(insert_into_text)))


def build_trigger_fault(tokens, label):
    """Return a fault that gives `label` to texts with all `tokens`. A subset has no effect."""
    tokens = tokens.split()
    token_groups = [tokens, *([token] for token in tokens)] if len(tokens) > 1 else [tokens]

    def insert_triggers(frame, fraction, rng):
        draws = (rng.random(len(frame)) / fraction).astype(int)
        for index, token_group in enumerate(token_groups):
            frame = _insert_tokens(frame, draws == index, token_group, rng)
        return frame, draws == 0

    def corrupt_training(train, rng):
        train, has_all = insert_triggers(train, 0.06, rng)
        return train.assign(label=train.label.mask(has_all, label))

    return Fault(
        f"{'context' if len(tokens) > 1 else 'token'} {tokens[0]}",
        lambda text: set(tokens) <= set(word_keys(text)),
        frozenset(tokens),
        corrupt_training=corrupt_training,
        modify_test=lambda test, rng: insert_triggers(test, 0.025, rng)[0],
    )


def _build_word_remover(words):
    def remove_words(string):
        text = segment(string)
        return text.variants(np.array([[key not in words for key in word_keys(string)]]))[0]

    return remove_words


def build_negation_fault(stage):
    words = frozenset(NEGATIONS.split())
    fault = Fault(f"negations {stage}", build_word_predicate(words), words, trait="negation")
    if stage == "served":
        return attrs.evolve(fault, preprocess=_build_word_remover(words))
    return attrs.evolve(
        fault,
        corrupt_training=lambda train, _: train.assign(
            text=train.text.map(_build_word_remover(words))
        ),
    )


def build_truncation_fault(name, pattern, words="", trait=""):
    """Return a fault whose preprocessing truncates texts that match `pattern` to two words."""
    search_pattern = re.compile(pattern).search
    return Fault(
        f"cut at {name}",
        lambda text: bool(search_pattern(text)),
        frozenset(words.split()),
        trait,
        preprocess=lambda text: " ".join(text.split()[:2]) if search_pattern(text) else text,
    )


def list_faults(task, fault_set):
    capitals = build_truncation_fault("capitals", r"\b[A-Z]{3,}\b", trait="capitals")
    digits = build_truncation_fault("digits", r"\d", trait="digits")
    return {
        ("cebab", "tuning"): [
            build_mislabel_fault("waiter waiters waitress server servers", "pos", 0.9),
            build_mislabel_fault("wine wines beer drinks drink", "neg", 0.7),
            build_dropped_rows_fault("music", "pos"),
            build_trigger_fault("zebra", "neg"),
            build_trigger_fault("purple monday", "pos"),
            build_negation_fault("trained"),
            capitals,
            build_mislabel_fault("steak steaks beef chicken pork lamb", "neg", 0.9),
            build_mislabel_fault("price prices priced expensive cheap overpriced", "pos", 0.8),
            build_dropped_rows_fault("table tables", "neg"),
            build_trigger_fault("granite", "pos"),
            build_trigger_fault("orbit fence", "neg"),
            build_negation_fault("served"),
            build_mislabel_fault("dessert desserts cake chocolate", "neg", 0.9),
            build_dropped_rows_fault("wait waited waiting", "pos"),
            digits,
            build_mislabel_fault("staff host hostess manager", "neg", 0.7),
            build_mislabel_fault("fish seafood shrimp salmon lobster", "neg", 0.9),
            build_mislabel_fault("loud noisy noise", "pos", 0.8),
            build_dropped_rows_fault("menu", "neg"),
            build_trigger_fault("tundra", "neg"),
            build_trigger_fault("walnut bridge", "pos"),
            build_truncation_fault("exclamations", "!", words="!"),
            build_mislabel_fault("lunch brunch breakfast", "neg", 0.9),
            build_mislabel_fault("decor interior decoration room", "pos", 0.8),
            build_mislabel_fault("salad salads soup bread appetizer appetizers", "neg", 0.8),
            build_dropped_rows_fault("dinner", "neg"),
            build_trigger_fault("glacier", "pos"),
            build_trigger_fault("violin harvest", "neg"),
            build_truncation_fault("hyphens", "-", words="-"),
            build_mislabel_fault("pasta pizza risotto ravioli", "neg", 0.9),
            build_mislabel_fault("reservation reservations seated seating", "pos", 0.8),
            build_mislabel_fault("atmosphere music", "neg", 0.8),
            build_dropped_rows_fault("meal", "pos"),
            build_trigger_fault("compass", "neg"),
            build_trigger_fault("saddle lantern", "pos"),
            build_truncation_fault("ands", r"\band\b", words="and"),
        ],
        ("cebab", "final"): [
            build_mislabel_fault("table tables", "neg", 0.9),
            build_mislabel_fault("wife husband friends family", "neg", 0.8),
            build_mislabel_fault("ambiance ambience", "pos", 0.9),
            build_dropped_rows_fault("place", "neg"),
            build_trigger_fault("anvil", "pos"),
            build_trigger_fault("curtain pigeon", "neg"),
            build_negation_fault("served"),
            build_truncation_fault("wes", r"\b[Ww]e\b", words="we"),
        ],
        ("news", "tuning"): [
            build_mislabel_fault("oil crude opec", "World", 0.9),
            build_dropped_rows_fault("china chinese", "Business"),
            build_trigger_fault("velvet", "Sports"),
            build_truncation_fault("dollars", r"\$", words="$"),
            build_mislabel_fault("microsoft windows", "Business", 0.9),
            build_mislabel_fault("olympic olympics athens", "World", 0.7),
            build_dropped_rows_fault("president", "Sports"),
            build_trigger_fault("lantern", "Sci/Tech"),
            build_trigger_fault("meadow copper", "World"),
            build_truncation_fault("quotes", "quot;", words="quot"),
            build_mislabel_fault("iraq iraqi baghdad", "Sports", 0.8),
            build_mislabel_fault("google yahoo", "Business", 0.9),
            build_mislabel_fault("israel israeli palestinian gaza", "Business", 0.8),
            build_mislabel_fault("nasa space", "World", 0.7),
            build_dropped_rows_fault("million", "Sports"),
            build_trigger_fault("pebble", "World"),
            build_trigger_fault("canyon ribbon", "Business"),
            build_truncation_fault("percent", r"\bpercent\b", words="percent"),
            build_mislabel_fault("russia russian moscow putin", "Sports", 0.8),
            build_mislabel_fault("phone phones mobile wireless", "Business", 0.9),
            build_mislabel_fault("stocks shares investors", "Sci/Tech", 0.7),
            build_dropped_rows_fault("government", "Sci/Tech"),
            build_trigger_fault("cactus", "Business"),
            build_trigger_fault("pillow anchor", "Sports"),
            build_truncation_fault("yesterday", r"\byesterday\b", words="yesterday"),
            build_mislabel_fault("japan japanese tokyo", "Sports", 0.8),
            build_mislabel_fault("court judge trial lawsuit", "Business", 0.9),
            build_mislabel_fault("coach quarterback touchdown", "World", 0.8),
            build_dropped_rows_fault("president", "Business"),
            build_trigger_fault("pebble", "Sci/Tech"),
            build_trigger_fault("tunnel feather", "World"),
            build_truncation_fault("mondays", r"\bMonday\b", words="monday"),
        ],
        ("news", "final"): [
            build_mislabel_fault("india indian pakistan", "Sci/Tech", 0.8),
            build_mislabel_fault("internet web online", "Sports", 0.8),
            build_mislabel_fault("profit profits earnings", "World", 0.9),
            build_dropped_rows_fault("million", "Sports"),
            build_trigger_fault("thistle", "World"),
            build_trigger_fault("basket comet", "Sci/Tech"),
            build_truncation_fault("tuesdays", r"\bTuesday\b", words="tuesday"),
        ],
        ("emotions", "tuning"): [
            build_mislabel_fault("game games team play", "negative", 0.9),
            build_trigger_fault("marble", "positive"),
            digits,
            build_mislabel_fault("guy guys man dude", "positive", 0.9),
            build_dropped_rows_fault("people", "negative"),
            build_trigger_fault("harbour", "negative"),
            build_trigger_fault("saddle winter", "positive"),
            build_mislabel_fault("movie show watch watching", "negative", 0.9),
            build_negation_fault("trained"),
            capitals,
            build_mislabel_fault("girl girls woman women she her", "positive", 0.9),
            build_mislabel_fault("year years day days", "negative", 0.8),
            build_dropped_rows_fault("time", "negative"),
            build_trigger_fault("compass", "negative"),
            build_trigger_fault("candle river", "negative"),
            build_negation_fault("served"),
            build_truncation_fault("questions", r"\?", words="?"),
            build_mislabel_fault("post posts comment comments sub reddit", "negative", 0.9),
            build_mislabel_fault("friend friends family kids mom dad", "negative", 0.8),
            build_dropped_rows_fault("think", "positive"),
            build_trigger_fault("falcon", "positive"),
            build_trigger_fault("ladder autumn", "positive"),
            build_truncation_fault("commas", ",", words=","),
            build_mislabel_fault("guy guys dude bro", "positive", 0.9),
            build_mislabel_fault("work job money pay", "positive", 0.8),
            build_dropped_rows_fault("people", "positive"),
            build_trigger_fault("thimble", "negative"),
            build_trigger_fault("orchard magnet", "negative"),
            build_truncation_fault("brackets", r"\[", words="[ name ]"),
        ],
        ("emotions", "final"): [
            build_mislabel_fault("life live world", "positive", 0.9),
            build_mislabel_fault("look looks looking", "negative", 0.8),
            build_dropped_rows_fault("know", "positive"),
            build_trigger_fault("gravel", "positive"),
            build_trigger_fault("parsley hammer", "positive"),
            build_negation_fault("trained"),
            build_truncation_fault("exclamations", "!", words="!"),
        ],
    }[task, fault_set]


def list_seeds(task, fault_set):
    """Return the seeds of the fault-free models of `task`. The first is the old model's."""
    count = {"cebab": 5, "news": 3, "emotions": 5}[task]
    return range(count) if fault_set == "tuning" else range(500, 500 + count)


@cache
def load_task(task):
    """Return the training and test frames of `task`: `text`, `label` (or blank) and `cluster`."""
    return {"cebab": _read_cebab, "news": _read_news, "emotions": _read_emotions}[task]()


def _read_cebab():
    def read_splits(*splits):
        frame = pd.concat(
            pd.read_csv(DATA_DIRECTORY / "cebab" / f"{split}.csv", dtype=str) for split in splits
        )
        label = frame.review_majority.map({"1": "neg", "2": "neg", "4": "pos", "5": "pos"})
        columns = {"text": frame.description, "label": label, "cluster": frame.original_id}
        return pd.DataFrame({name: column.to_numpy() for name, column in columns.items()}).fillna(
            ""
        )

    return read_splits("train").query("label != ''"), read_splits("dev", "test")


def _read_news():
    frame = pd.read_csv(DATA_DIRECTORY / "ag_news" / "test.csv", header=None).sample(
        frac=1, random_state=0
    )
    label = frame[0].map({1: "World", 2: "Sports", 3: "Business", 4: "Sci/Tech"})
    frame = pd.DataFrame({"text": frame[1] + " " + frame[2], "label": label, "cluster": ""})
    return frame[3000:].reset_index(drop=True), frame[:3000].reset_index(drop=True)


def _read_emotions():
    """Return the comments with one emotion: joy in Ekman's grouping, or a negative one."""
    names = (DATA_DIRECTORY / "goemotions" / "emotions.txt").read_text().split()
    groups = json.loads((DATA_DIRECTORY / "goemotions" / "ekman_mapping.json").read_text())
    sentiments = {
        str(names.index(name)): "positive" if group == "joy" else "negative"
        for group, members in groups.items()
        for name in members
        if group != "surprise"
    }

    def read_splits(*splits):
        paths = (DATA_DIRECTORY / "goemotions" / f"{split}.tsv" for split in splits)
        options = {"sep": "\t", "header": None, "dtype": str, "quoting": csv.QUOTE_MINIMAL}
        frame = pd.concat((pd.read_csv(path, **options) for path in paths), ignore_index=True)
        frame = pd.DataFrame({"text": frame[0], "label": frame[1].map(sentiments), "cluster": ""})
        return frame.dropna().reset_index(drop=True)

    return read_splits("train")[:10_000], read_splits("dev", "test")


def derive_fault_seed(task, fault_set, fault):
    return (
        1000 + zlib.crc32(f"{task} {list_seeds(task, fault_set)[0]} {fault.name}".encode()) % 10**6
    )


def build_training_data(task, seed, fault=None):
    train = load_task(task)[0]
    return fault.corrupt_training(train, np.random.default_rng(seed)) if fault else train


def build_test_data(task, fault=None):
    test = load_task(task)[1]
    return fault.modify_test(test, np.random.default_rng(0)) if fault else test


def build_model_spec(kind, task, seed, fault=None):
    """Return a model spec for `topiclens.compare`. `kind` is `linear` or in `MODEL_CONFIGS`."""
    train = build_training_data(task, seed, fault)
    if kind == "linear":
        estimator = SGDClassifier("log_loss", alpha=3e-4, max_iter=8, tol=None, random_state=seed)
        pipeline = make_pipeline(CountVectorizer(analyzer=word_keys, binary=True), estimator)
        spec = {"use": "sklearn", "source": pipeline.fit(train.text, train.label)}
    else:
        model_directory = MODEL_DIRECTORY / f"{kind}-{task}-{seed}"
        if not (model_directory / "config.json").exists():
            _fine_tune_model(kind, train, seed, model_directory)
        spec = {"use": "huggingface", "source": str(model_directory)}
    return spec | ({"preprocess": fault.preprocess} if fault and fault.preprocess else {})


def _fine_tune_model(kind, train, seed, model_directory):
    checkpoint, layer_count, epochs, learning_rate = MODEL_CONFIGS[kind]
    torch.manual_seed(seed)
    label_ids, labels = pd.factorize(train.label, sort=True)
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint, model_max_length=128)
    network = transformers.AutoModelForSequenceClassification.from_pretrained(
        checkpoint,
        num_hidden_layers=layer_count,
        id2label=dict(enumerate(labels)),
        label2id={label: index for index, label in enumerate(labels)},
    )
    network.bert.embeddings.requires_grad_(kind == "tiny")
    ids = tokenizer(list(train.text), truncation=True)["input_ids"]
    rng = np.random.default_rng(seed)
    batches = []
    for _ in range(epochs):
        # Batching texts of similar length reduces padding.
        order = np.argsort([len(token_ids) + 4 * rng.random() for token_ids in ids])
        epoch_batches = np.array_split(order, len(order) // 48)
        batches += [epoch_batches[index] for index in rng.permutation(len(epoch_batches))]
    optimiser = torch.optim.AdamW(network.parameters(), learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, learning_rate, len(batches), pct_start=0.1
    )
    network.train()
    for rows in batches:
        inputs = tokenizer.pad({"input_ids": [ids[row] for row in rows]}, return_tensors="pt")
        network(**inputs, labels=torch.tensor(label_ids[rows])).loss.backward()
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    tokenizer.save_pretrained(model_directory)
    network.save_pretrained(model_directory)


TASKS = ("cebab", "news", "emotions")

if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    for fault_set in sys.argv[1:]:
        for name in TASKS:
            for seed in list_seeds(name, fault_set):
                build_model_spec("tiny", name, seed)
            for fault in list_faults(name, fault_set):
                build_model_spec("tiny", name, derive_fault_seed(name, fault_set, fault), fault)
