"""Local language models, compared with a direct computation of each label's probability."""

import re

import numpy as np
import pytest
import torch
import transformers
from scipy import special

from helpers import TEXTS, compare, explain, load_model
from topiclens import TopiclensError
from topiclens.stages.attributions import schedule
from topiclens_plugins.model.huggingface.engines.base import PackedEngine
from topiclens_plugins.model.llm.prompt import Prompt

CHAT, CAUSAL, T5 = (
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "distilbert/distilgpt2",
    "google/flan-t5-small",
)
LABELS = ("good", "bad", "not so good", "not so marvellously bad")
TEMPLATE = 'Review: {text}\nAs {"json": 1}, it is '


def build_reference_scorer(source, text, label):
    prompt, tokenizer = (
        TEMPLATE.replace("{text}", text),
        transformers.AutoTokenizer.from_pretrained(source),
    )
    if source == T5:
        inputs = tokenizer(prompt, return_tensors="pt")
        label_ids = tokenizer(label, add_special_tokens=False, return_tensors="pt").input_ids
        return lambda model: -model(**inputs, labels=label_ids).loss.item() * label_ids.shape[1]
    full_text = prompt + label
    if source == CHAT:
        messages = [{"role": "user", "content": prompt}]
        prompt = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        full_text = prompt + label
    start, ids = len(tokenizer.encode(prompt.rstrip(" "))), tokenizer.encode(full_text)

    def sum_log_probabilities(model):
        log_probabilities = model(torch.tensor([ids])).logits[0].log_softmax(dim=1)
        return sum(
            log_probabilities[position - 1, ids[position]].item()
            for position in range(start, len(ids))
        )

    return sum_log_probabilities


@pytest.mark.parametrize("source", [CHAT, CAUSAL, T5])
def test_multi_token_labels_match_reference(source):
    model_class = (
        transformers.AutoModelForSeq2SeqLM if source == T5 else transformers.AutoModelForCausalLM
    )
    reference_model, texts = (
        model_class.from_pretrained(source, dtype=torch.float32),
        [TEXTS[1], "{labels} soup"],
    )
    with torch.inference_mode():
        expected = np.array(
            [
                [build_reference_scorer(source, text, label)(reference_model) for label in LABELS]
                for text in texts
            ]
        )
    options = {"source": source, "labels": LABELS, "template": TEMPLATE, "precision": "float32"}
    model = load_model(Prompt(**options))
    np.testing.assert_allclose(model.predict(texts), special.softmax(expected, 1), atol=1e-4)
    logit_model = load_model(Prompt(**options, activation="logit"))
    np.testing.assert_allclose(logit_model.predict(texts), expected, atol=1e-3)
    assert isinstance(model.predictor.engines.exact, PackedEngine) == (source != T5)


def test_two_prompts_share_one_model_and_note_label_mass(monkeypatch):
    loads, load = [], transformers.AutoModelForSeq2SeqLM.from_pretrained
    monkeypatch.setattr(
        transformers.AutoModelForSeq2SeqLM,
        "from_pretrained",
        lambda *args, **kwargs: loads.append(args) or load(*args, **kwargs),
    )
    prompts = {
        "a": "Is this review positive or negative? {text}",
        "b": "{text}\nWhat is the sentiment? Options: {labels}",
    }
    defaults = {
        "use": "prompt",
        "source": T5,
        "labels": ["negative", "positive"],
        "revision": "main",
    }
    result = compare(
        {name: defaults | {"template": template} for name, template in prompts.items()},
        attribution="none",
    )
    assert len(loads) <= 1
    assert result.scored.models[0].scores[result.scored.places((0,)), 1] > 0.9
    assert any(re.match(r"a puts (9\d|100)% of its probability", note) for note in result.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"labels": ("zebra", "quartz"), "template": "{text} Good?"},
            "leaves only 0.00% .* top answer is",
        ),
        ({"labels": ("good",)}, "two labels or more"),
        ({"template": "Is it good?"}, "has no {text}"),
        ({"template": "{text} {pair}:"}, "--pair-column"),
        ({"max_length": 3}, "prompt alone is over"),
        ({"source": "google/bert_uncased_L-2_H-128_A-2"}, "not trained to continue"),
    ],
)
def test_invalid_prompt_options_raise(options, message):
    defaults = {"source": T5, "labels": ("good", "bad")}
    with pytest.raises(TopiclensError, match=message):
        explain(Prompt(**defaults | options), attribution="none")


def test_slow_attribution_warns_once(monkeypatch, capsys):
    monkeypatch.setattr(schedule, "_LONG_SECONDS", 0)
    explain(
        lambda texts: list(map(len, texts)),
        [f"{text} {index}" for text in TEXTS for index in range(20)],
    )
    assert capsys.readouterr().err.count("use --attribution none, or --time-limit") == 1
