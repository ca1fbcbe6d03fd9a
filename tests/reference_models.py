"""Unmodified transformers models, as the oracle for the optimized paths."""

import torch
import transformers

from topiclens_plugins.model.huggingface.component import HuggingFace

Classifier = transformers.AutoModelForSequenceClassification


def load_reference_model(directory):
    return Classifier.from_pretrained(directory).eval(), transformers.AutoTokenizer.from_pretrained(
        directory
    )


def make_reference_function(model, tokenizer, activate=lambda logits: logits.softmax(-1)):
    """Return a function that scores one text at a time with `model`, and applies `activate`."""

    empty_text = "" if tokenizer("")["input_ids"] else tokenizer.bos_token

    def score_texts(texts):
        with torch.no_grad():
            inputs = [tokenizer(text or empty_text, return_tensors="pt") for text in texts]
            return activate(torch.cat([model(**encoded).logits for encoded in inputs])).numpy()

    return score_texts


def make_model_config(source, **options):
    return HuggingFace(source=source, **{"precision": "float32"} | options)
