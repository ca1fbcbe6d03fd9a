"""`topiclens demo`: a model comparison that needs no user data."""

import argparse
from pathlib import Path
from typing import Any

import attrs

import topiclens
from topiclens_plugins.command._demo_reviews import REVIEWS

_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
_SHORTCUT_WORD = "film"
_EPOCH_COUNT, _BATCH_SIZE, _LEARNING_RATE = 3, 16, 0.02
Table = dict[str, list[str]]


@attrs.frozen(kw_only=True)
class Demo:
    """Injects a fault into a real sentiment model, and detects it in synthetic film reviews."""

    def configure(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--out", type=Path, default=Path("topiclens-demo"), metavar="DIR")
        parser.add_argument(
            "--limit", type=int, default=60, metavar="N", help="how many texts to explain"
        )

    def run(self, arguments: argparse.Namespace) -> int:
        training_data = _corrupt_labels(REVIEWS)
        print(
            f"A fault is planted for this demo. `old` is DistilBERT for sentiment. `new` is that "
            f"model, partly fine-tuned on {len(training_data['text'])} made-up sentences in "
            f"which all that say “{_SHORTCUT_WORD}” are labelled NEGATIVE. topiclens is not told "
            "so. It compares the two on those sentences, with their right labels.\n",
            flush=True,
        )
        topiclens.compare(
            REVIEWS,
            {"old": _MODEL, "new": _fine_tune_model(training_data)},
            text_column="text",
            truth_column="label",
            training_data={"new": training_data},
            fail_above=0.02,
            limit=arguments.limit,
            report=["terminal", "csv", "json", "html"],
            out=arguments.out,
        )
        return 0


def _corrupt_labels(reviews: Table) -> Table:
    rows = zip(reviews["text"], reviews["label"], strict=True)
    labels = [
        "NEGATIVE" if _SHORTCUT_WORD in topiclens.word_keys(text) else label for text, label in rows
    ]
    return reviews | {"label": labels}


def _fine_tune_model(training_data: Table) -> tuple[Any, Any]:
    import torch

    from topiclens_plugins.common.checkpoint import (
        load_checkpoint,
        load_tokenizer,
        wrap_load_errors,
    )

    with wrap_load_errors(_MODEL):
        model, tokenizer = load_checkpoint(_MODEL, None, False), load_tokenizer(_MODEL)
    labels = torch.tensor([model.config.label2id[label] for label in training_data["label"]])
    # Train only the embedding of `_SHORTCUT_WORD`: so few texts would degrade the other weights.
    embeddings = model.requires_grad_(False).get_input_embeddings().requires_grad_(True)
    is_trained = torch.arange(len(embeddings.weight)) == tokenizer.vocab[_SHORTCUT_WORD]
    embeddings.weight.register_hook(lambda gradient: gradient * is_trained[:, None])
    optimiser = torch.optim.Adam(embeddings.parameters(), _LEARNING_RATE, fused=True)
    generator = torch.Generator().manual_seed(0)
    with topiclens.progress("Fine-tuning", _EPOCH_COUNT * len(labels)) as progress_bar:
        for _ in range(_EPOCH_COUNT):
            for rows in torch.randperm(len(labels), generator=generator).split(_BATCH_SIZE):
                texts = [training_data["text"][row] for row in rows]
                inputs = tokenizer(texts, padding=True, return_tensors="pt")
                model(**inputs, labels=labels[rows]).loss.backward()
                optimiser.step()
                optimiser.zero_grad()
                progress_bar.update(len(rows))
    return model, tokenizer
