"""Trained sentiment classifiers for the benchmarks, fine-tuned on first use into build/."""

import sys
from pathlib import Path

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

import corpora
from topiclens_plugins.common.device import resolve_device

MODEL_DIRECTORY = Path(__file__).parents[2] / "build" / "classifiers"
PRETRAINED = {
    "distilbert": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "bert-stars": "nlptown/bert-base-multilingual-uncased-sentiment",
}
# name: (checkpoint, corpus, training texts, learning rate)
FINE_TUNING_CONFIGS = {
    "distilroberta": ("distilbert/distilroberta-base", corpora.read_cebab, 1600, 5e-5),
    "gpt2": ("openai-community/gpt2", corpora.read_cebab, 1600, 1e-4),
    "modernbert": ("modernbert-6", corpora.read_cebab, 1600, 1e-4),
    "bert-tiny": ("google/bert_uncased_L-2_H-128_A-2", corpora.read_imdb, 8000, 3e-4),
}
# For a host that cannot download weights: the architecture, trained from random weights.
FROM_SCRATCH = {
    "distilbert-scratch": (PRETRAINED["distilbert"], corpora.read_cebab, 6400, 1e-4),
    "distilroberta-scratch": ("distilbert/distilroberta-base", corpora.read_cebab, 6400, 1e-4),
    "gpt2-scratch": ("openai-community/gpt2", corpora.read_cebab, 6400, 1e-4),
}
# Truncated to six layers, with a random head: (checkpoint, changes to its config).
UNTRAINED = {
    "modernbert-6": ("answerdotai/ModernBERT-base", {}),
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", {}),
    # DeBERTa-v3's shape, with random weights and BERT's tokenizer.
    "deberta-v3": (
        PRETRAINED["distilbert"],
        {
            "hidden_size": 768,
            "num_attention_heads": 12,
            "intermediate_size": 3072,
            "relative_attention": True,
            "position_buckets": 256,
            "share_att_key": True,
            "pos_att_type": ["p2c", "c2p"],
            "norm_rel_ebd": "layer_norm",
            "position_biased_input": False,
        },
    ),
}
BATCH_SIZE, LAYER_COUNT = 16, 6


def resolve_classifier(name):
    """Return the hub id or directory of the classifier `name`, building it on first use."""
    if name in PRETRAINED:
        return PRETRAINED[name]
    if not (MODEL_DIRECTORY / name / "config.json").exists():
        (_build_truncated_model if name in UNTRAINED else _train_classifier)(name)
    return str(MODEL_DIRECTORY / name)


def load_classifier(source, is_pretrained=True):
    """Return the unmodified transformers model for `source`, and a tokenizer with a pad token."""
    tokenizer = AutoTokenizer.from_pretrained(source, model_max_length=512)
    if is_pretrained:
        model = AutoModelForSequenceClassification.from_pretrained(source).eval()
    else:
        model = AutoModelForSequenceClassification.from_config(AutoConfig.from_pretrained(source))
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    model.config.pad_token_id = tokenizer.pad_token_id
    return model, tokenizer


def _build_truncated_model(name):
    checkpoint, config_overrides = UNTRAINED[name]
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(checkpoint)
    if config_overrides:
        sizes = {"vocab_size": len(tokenizer), "num_hidden_layers": LAYER_COUNT}
        config = AutoConfig.for_model("deberta-v2", **sizes, **config_overrides)
        model = AutoModelForSequenceClassification.from_config(config)
    else:
        config = AutoConfig.from_pretrained(checkpoint)
        config.num_hidden_layers = LAYER_COUNT
        if getattr(config, "layer_types", None):
            config.layer_types = config.layer_types[:LAYER_COUNT]
        model = AutoModelForSequenceClassification.from_pretrained(
            checkpoint, config=config, dtype=torch.float32
        )
    tokenizer.save_pretrained(MODEL_DIRECTORY / name)
    model.save_pretrained(MODEL_DIRECTORY / name)


def _train_classifier(name):
    checkpoint, read_corpus, text_count, learning_rate = (FINE_TUNING_CONFIGS | FROM_SCRATCH)[name]
    torch.manual_seed(0)
    source = resolve_classifier(checkpoint) if checkpoint in UNTRAINED else checkpoint
    model, tokenizer = load_classifier(source, is_pretrained=name in FINE_TUNING_CONFIGS)
    model.to(resolve_device("auto"))
    model.config.id2label = {0: "NEGATIVE", 1: "POSITIVE"}
    model.config.label2id = {"NEGATIVE": 0, "POSITIVE": 1}

    def iterate_batches(split, count):
        texts, labels = read_corpus(split)
        rng = np.random.default_rng(0)
        sorted_rows = sorted(rng.permutation(len(texts))[:count], key=lambda row: len(texts[row]))
        for rows in rng.permutation(np.reshape(sorted_rows, (-1, BATCH_SIZE))):
            inputs = tokenizer(
                [texts[row] for row in rows],
                padding=True,
                truncation=True,
                max_length=256,
                return_tensors="pt",
            )
            yield (
                inputs.to(model.device),
                torch.tensor([labels[row] for row in rows]).to(model.device),
            )

    optimiser = torch.optim.AdamW(model.parameters(), learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, learning_rate, total_steps=text_count // BATCH_SIZE, pct_start=0.1
    )
    model.train()
    for inputs, labels in iterate_batches("train", text_count):
        model(**inputs, labels=labels).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    model.eval()
    with torch.inference_mode():
        is_correct = [
            model(**inputs).logits.argmax(1) == labels
            for inputs, labels in iterate_batches("test", 320)
        ]
    print(f"{name}: held-out accuracy {torch.cat(is_correct).float().mean():.3f}")
    tokenizer.save_pretrained(MODEL_DIRECTORY / name)
    model.save_pretrained(MODEL_DIRECTORY / name)


if __name__ == "__main__":
    for classifier_name in sys.argv[1:] or FINE_TUNING_CONFIGS:
        resolve_classifier(classifier_name)
