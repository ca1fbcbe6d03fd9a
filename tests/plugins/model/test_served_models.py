"""A Hugging Face model is explained with its serving configuration, or rejected."""

import json
from pathlib import Path

import captum.attr
import numpy as np
import peft
import pytest
import sentencepiece
import tokenizers
import torch
import transformers

from helpers import attribute_texts, compare, explain, load_model, write_file
from reference_models import Classifier, make_model_config, make_reference_function
from topiclens import TopiclensError
from topiclens.components.resolution import resolve_component
from topiclens.models.cache import open_metadata_cache
from topiclens.store.database import Store
from topiclens_plugins.attribution.integrated_gradients import IntegratedGradients
from topiclens_plugins.attribution.shap_tokens import Shap

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")

WORDS = ["<s>", "<pad>", "</s>", "<unk>", "<zero>", "a", "the", "soup", "was", "cold", "tasty"]
TEXTS = ["the soup was cold", "tasty soup", "cold cold fries was tasty", "the soup was tasty"]
LONG_TEXT = "the soup was cold " * 10 + "tasty tasty soup"
SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
ENCODER_CONFIG = SIZES | {
    "intermediate_size": 16,
    "initializer_range": 0.4,
    "max_position_embeddings": 32,
}
CONFIGS = {
    "bart": SIZES
    | {"decoder_layers": 1, "decoder_attention_heads": 2, "init_std": 0.4}
    | {"encoder_ffn_dim": 16, "decoder_ffn_dim": 16, "scale_embedding": True},
    "t5": SIZES
    | {"d_kv": 8, "d_ff": 16, "num_decoder_layers": 1}
    | {"decoder_start_token_id": 1, "pad_token_id": 1, "eos_token_id": 2},
    "longformer": ENCODER_CONFIG | {"attention_window": 8},
}
MULTI_LABEL = {
    "id2label": {0: "rude", 1: "angry", 2: "sad"},
    "problem_type": "multi_label_classification",
}


def build_tokenizer(template="<s> $A </s>", **options):
    backend = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: index for index, word in enumerate(WORDS)}, "<unk>")
    )
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    backend.post_processor = tokenizers.processors.TemplateProcessing(
        template, template + " $B", special_tokens=[("<s>", 0), ("</s>", 2)]
    )
    special_tokens = {
        "bos_token": "<s>",
        "eos_token": "</s>",
        "pad_token": "<pad>",
        "unk_token": "<unk>",
    }
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, **special_tokens | options
    )


def build_classifier(architecture="bert", seed=0, **config):
    torch.manual_seed(seed)
    config = {"vocab_size": len(WORDS)} | CONFIGS.get(architecture, ENCODER_CONFIG) | config
    return Classifier.from_config(transformers.AutoConfig.for_model(architecture, **config)).eval()


def save_checkpoint(directory, *artifacts):
    for artifact in artifacts:
        artifact.save_pretrained(directory)
    return str(Path(directory).absolute())


def edit_json(path, **changes):
    write_file(path, json.dumps(json.loads(Path(path).read_text()) | changes))


def assert_matches_reference(source, reference_function, texts=TEXTS):
    """Assert that outputs for `texts` match `reference_function`, and that values sum to them."""
    result = explain(source, texts, set={"model.precision": "float32"})
    actual = result.models[0]
    assert len(result.rows) == len(texts)
    np.testing.assert_allclose(
        actual.output, reference_function([texts[row] for row in result.rows]), atol=1e-5
    )
    changes = actual.output - actual.base
    np.testing.assert_allclose(actual.values.sum(axis=0), changes.sum(axis=0), atol=1e-4)
    return result


def compute_fingerprint(source, **options):
    return make_model_config(source, **options).load("cpu").fingerprint.digest


@pytest.mark.parametrize("form", ["directory", "live", "pair", "pipeline"])
@pytest.mark.parametrize(
    ("config", "activate"),
    [
        ({}, lambda logits: logits.softmax(-1)),
        (MULTI_LABEL, torch.sigmoid),
        ({"num_labels": 1, "problem_type": "regression"}, torch.clone),
    ],
)
def test_every_source_form_and_head_matches_reference(form, config, activate):
    directory = save_checkpoint("model", build_classifier(**config), build_tokenizer())
    model = Classifier.from_pretrained(directory)
    forms = {
        "directory": directory,
        "live": model,
        "pair": (model, build_tokenizer()),
        "pipeline": build_pipeline(model),
    }
    result = assert_matches_reference(
        forms[form], make_reference_function(model, build_tokenizer(), activate)
    )
    assert list(result.labels) == list(model.config.id2label.values())


def test_regression_in_unit_interval_predicts_no_label():
    model = build_classifier(num_labels=2, problem_type="regression")
    model.classifier.weight.data *= 0.01
    model.classifier.bias.data += 0.5
    with pytest.raises(TopiclensError, match="predicts a number"):
        explain((model, build_tokenizer()), TEXTS, balance=True)


def test_multi_label_logits_predict_each_label_above_zero():
    model = build_classifier(**MULTI_LABEL)
    model.classifier.bias.data += torch.tensor([50, 40, -50])
    result = explain(build_pipeline(model, function_to_apply="none"), TEXTS)
    assert result.models[0].predicted.tolist() == [[True, True, False]] * len(TEXTS)


class MeanPooled(transformers.BertForSequenceClassification):
    """A classifier with BERT's weights and a custom forward pass."""

    temperature = 1.0

    def forward(self, input_ids, attention_mask):
        states = self.bert(input_ids, attention_mask).last_hidden_state
        return {"logits": self.classifier(states.mean(dim=1)) / self.temperature}


def test_custom_class_raises_when_saved_and_works_live():
    model = MeanPooled(build_classifier().config).eval()
    with pytest.raises(TopiclensError, match=r"class MeanPooled.*\(model, tokenizer\) pair"):
        explain(save_checkpoint("model", model, build_tokenizer()))

    def score_reference(texts):
        rows = [torch.tensor([build_tokenizer()(text)["input_ids"]]) for text in texts]
        logits = torch.cat([model(ids, torch.ones_like(ids))["logits"] for ids in rows])
        return logits.softmax(-1).detach()

    assert_matches_reference((model, build_tokenizer()), score_reference)


def test_checkpoint_with_unexpected_weights_raises():
    model = build_classifier()
    model.hidden = torch.nn.Linear(16, 16)
    with pytest.raises(TopiclensError, match=r"would drop: 'hidden\.bias'"):
        explain(save_checkpoint("model", model, build_tokenizer()))


def test_unused_pretraining_weights_are_accepted():
    model = build_classifier("roberta")
    model.roberta.pooler = transformers.models.roberta.modeling_roberta.RobertaPooler(model.config)
    assert_matches_reference(
        save_checkpoint("model", model, build_tokenizer()),
        make_reference_function(model, build_tokenizer()),
    )


CUSTOM_MODEL_CODE = """
import transformers
from .scale import SCALE

class Scaled(transformers.BertForSequenceClassification):
    def forward(self, **inputs):
        outputs = super().forward(**inputs)
        outputs.logits = outputs.logits * SCALE
        return outputs
"""


def test_remote_model_code_runs_only_when_trusted(monkeypatch):
    modules = str(Path("modules").absolute())
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", modules)
    monkeypatch.syspath_prepend(modules)
    model = build_classifier()
    directory = save_checkpoint("model", model, build_tokenizer())
    auto_map = {"AutoModelForSequenceClassification": "own.Scaled"}
    edit_json("model/config.json", auto_map=auto_map, architectures=["Scaled"])
    write_file("model/own.py", CUSTOM_MODEL_CODE)
    with pytest.raises(TopiclensError, match="trust_remote_code=true"):
        explain(directory)
    trusted, identities = make_model_config(directory, trust_remote_code=True), []
    for scale in (3, -1):
        write_file("model/scale.py", f"SCALE = {scale}")
        assert_matches_reference(
            trusted,
            make_reference_function(
                model, build_tokenizer(), lambda logits, factor=scale: (logits * factor).softmax(-1)
            ),
        )
        identities += [trusted.load("cpu").fingerprint.digest, trusted.stamp("cpu")]
    assert len(set(identities)) == 4


def test_untrusted_remote_tokenizer_code_raises():
    directory = save_checkpoint("model", build_classifier(), build_tokenizer())
    edit_json("model/tokenizer_config.json", auto_map={"AutoTokenizer": [None, "own.Words"]})
    with pytest.raises(TopiclensError, match="trust_remote_code=true"):
        explain(directory)


@pytest.mark.parametrize("kind", ["deberta-v2", "t5"])
def test_missing_tokenizer_files_raise(kind):
    with pytest.raises(TopiclensError, match="no tokenizer files"):
        explain(save_checkpoint("model", build_classifier(kind, vocab_size=200)))


def test_tokenizer_loads_from_sentencepiece_file():
    model = build_classifier("albert", vocab_size=40, embedding_size=8)
    save_checkpoint("model", model)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS),
        model_prefix="model/spiece",
        vocab_size=40,
        hard_vocab_limit=False,
        control_symbols=["[CLS]", "[SEP]", "[MASK]"],
        pad_id=0,
        unk_id=1,
        bos_id=-1,
        eos_id=-1,
        minloglevel=2,
    )
    processor = sentencepiece.SentencePieceProcessor("model/spiece.model")

    def score_reference(texts):
        rows = [[processor["[CLS]"], *processor.encode(text), processor["[SEP]"]] for text in texts]
        return torch.cat([model(torch.tensor([ids])).logits for ids in rows]).softmax(-1).detach()

    assert_matches_reference("model", score_reference)


def build_adapter_model(config, architecture="roberta", token_count=None, **head_config):
    """Save a base model, and return it with the adapter `config` and perturbed weights."""
    base = Classifier.from_pretrained(
        save_checkpoint("base", build_classifier(architecture), build_tokenizer()),
        ignore_mismatched_sizes=True,
        **head_config,
    )
    if token_count:
        base.resize_token_embeddings(token_count)
    model = peft.get_peft_model(base, config).eval()
    with torch.no_grad():
        for weights in model.parameters():
            if weights.requires_grad:
                weights += 0.3 * torch.randn_like(weights)
    return model


def build_lora_config(**options):
    return peft.LoraConfig(**{"task_type": "SEQ_CLS", "target_modules": ["query"]} | options)


@pytest.mark.parametrize("target", ["dense", "out_proj"])
def test_lora_on_head_layer_retains_base_head(target):
    model = build_adapter_model(build_lora_config(task_type=None, target_modules=["query", target]))
    assert_matches_reference(
        save_checkpoint("adapter", model), make_reference_function(model, build_tokenizer())
    )


def test_adapter_head_requires_config_or_activation():
    model = build_adapter_model(build_lora_config(), **MULTI_LABEL)
    directory, reference_function = (
        save_checkpoint("adapter", model),
        make_reference_function(model, build_tokenizer(), torch.sigmoid),
    )
    with pytest.raises(TopiclensError, match=r"config\.save_pretrained.*model\.activation="):
        explain(directory)
    assert_matches_reference(make_model_config(directory, activation="sigmoid"), reference_function)
    assert list(
        assert_matches_reference(
            save_checkpoint(directory, model.config), reference_function
        ).labels
    ) == ["rude", "angry", "sad"]


def test_adapter_for_another_task_raises():
    tagger = transformers.AutoModelForTokenClassification.from_pretrained(
        save_checkpoint("base", build_classifier(), build_tokenizer())
    )
    with pytest.raises(TopiclensError, match="adapter for TOKEN_CLS"):
        explain(
            save_checkpoint(
                "adapter", peft.get_peft_model(tagger, build_lora_config(task_type="TOKEN_CLS"))
            )
        )


def test_adapter_with_unmatched_weights_raises():
    model = build_adapter_model(build_lora_config(target_modules=["query", "value"]))
    directory = save_checkpoint("adapter", model, model.config)
    edit_json("adapter/adapter_config.json", target_modules=["query"])
    with pytest.raises(TopiclensError, match="does not fit its base"):
        explain(directory)


@pytest.mark.parametrize(
    "options",
    [{}, {"trainable_token_indices": [len(WORDS)]}, {"modules_to_save": ["word_embeddings"]}],
)
def test_adapter_with_added_tokens_requires_tokenizer(options):
    tokenizer = build_tokenizer()
    tokenizer.add_tokens(["fries"])
    model = build_adapter_model(build_lora_config(**options), token_count=len(tokenizer))
    model_config = make_model_config(save_checkpoint("adapter", model), activation="softmax")
    for source in (model_config, model):
        with pytest.raises(TopiclensError, match=r"other tokens.*model\.tokenizer=NAME"):
            explain(source)
    save_checkpoint("adapter", tokenizer)
    assert_matches_reference(model_config, make_reference_function(model, tokenizer))


@pytest.mark.parametrize("kind", ["roberta", "gpt2"])
@pytest.mark.parametrize("method", [peft.PromptTuningConfig, peft.PrefixTuningConfig])
def test_virtual_tokens_are_applied_and_reduce_max_length(kind, method):
    model = build_adapter_model(method(task_type="SEQ_CLS", num_virtual_tokens=5), kind)
    reference_function = make_reference_function(model, build_tokenizer())
    for source in (save_checkpoint("adapter", model, model.config), model):
        assert_matches_reference(source, reference_function)
    result = explain("adapter", [LONG_TEXT], attribution="integrated-gradients")
    assert len(result.strings[0].split()) == {"roberta": 23, "gpt2": 25}[kind]
    np.testing.assert_allclose(
        result.models[0].output, reference_function(result.strings), atol=1e-5
    )
    original_digest = compute_fingerprint(model)
    model.prompt_encoder.default.embedding.weight.data[0, 0] += 1
    assert compute_fingerprint(model) != original_digest


def build_pipeline(model, tokenizer=None, **settings):
    return transformers.pipeline(
        "text-classification",
        model,
        tokenizer=tokenizer or build_tokenizer(),
        device="cpu",
        **settings,
    )


def build_pipeline_scorer(pipeline):
    def score_texts(texts):
        rows = [
            {record["label"]: record["score"] for record in row}
            for row in pipeline(texts, top_k=None)
        ]
        return [[row[label] for label in pipeline.model.config.id2label.values()] for row in rows]

    return score_texts


@pytest.mark.parametrize(
    ("config", "settings"),
    [
        ({}, {"function_to_apply": "sigmoid"}),
        ({}, {"function_to_apply": "none"}),
        (MULTI_LABEL, {"function_to_apply": "softmax"}),
        ({"num_labels": 1}, {}),
        ({}, {"max_length": 5}),
        ({}, {"max_length": 5, "truncation": False}),
        ({}, {"max_length": 6, "truncation": True, "padding": "max_length"}),
    ],
)
def test_pipeline_settings_are_applied(config, settings):
    pipeline = build_pipeline(build_classifier(**config), **settings)
    assert_matches_reference(pipeline, build_pipeline_scorer(pipeline))


@pytest.mark.parametrize(
    "settings",
    [
        {"add_special_tokens": False},
        {"text_pair": "tasty"},
        {"padding": "max_length", "max_length": 12, "padding_side": "left"},
    ],
)
def test_unsupported_pipeline_settings_raise(settings):
    with pytest.raises(TopiclensError, match=f"settings .*'{next(iter(settings))}'"):
        explain(build_pipeline(build_classifier(), **settings))


class UppercasePipeline(transformers.TextClassificationPipeline):
    def preprocess(self, inputs):
        return super().preprocess(inputs.upper())


@pytest.mark.parametrize("kind", [transformers.ZeroShotClassificationPipeline, UppercasePipeline])
def test_unsupported_pipeline_types_raise(kind):
    model = build_classifier(
        id2label={0: "contradiction", 1: "entailment"}, label2id={"entailment": 1}
    )
    with pytest.raises(TopiclensError, match=f"{kind.__name__} cannot be explained.*function"):
        explain(make_model_config(kind(model=model, tokenizer=build_tokenizer())))


def test_left_truncation_explains_end_of_long_text():
    tokenizer = build_tokenizer(truncation_side="left", model_max_length=7)
    pipeline = build_pipeline(build_classifier(), tokenizer, truncation=True)
    directory = save_checkpoint("model", pipeline.model, tokenizer)
    for source in (pipeline, directory, directory):  # the second time, from the store
        result = assert_matches_reference(
            source, build_pipeline_scorer(pipeline), [LONG_TEXT, "cold soup"]
        )
        assert sorted(result.strings) == ["cold soup", "was cold tasty tasty soup"]
    assert list(explain(directory, [LONG_TEXT], max_words=2).strings) == ["tasty soup"]


def test_opposite_truncation_sides_raise_when_both_truncate():
    models = {
        "end": (build_classifier(), build_tokenizer(truncation_side="left", model_max_length=5)),
        "start": (build_classifier(seed=1), build_tokenizer(model_max_length=9)),
    }
    assert list(compare(models, ["the soup was cold"]).strings) == ["soup was cold"]
    with pytest.raises(TopiclensError, match=r"--set end\.truncation_side=right"):
        compare(models, [LONG_TEXT])
    result = compare(models, [LONG_TEXT], set={"end.truncation_side": "right"})
    assert list(result.strings) == ["the soup was"]


def quantise_model(model):
    return torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear})


def test_quantised_model_matches_reference_and_rejects_gradients():
    model = quantise_model(build_classifier())
    assert_matches_reference(
        (model, build_tokenizer()), make_reference_function(model, build_tokenizer())
    )
    with pytest.raises(TopiclensError, match=r"^A quantised model gives no gradients.*partition"):
        explain((model, build_tokenizer()), attribution="integrated-gradients")


def test_fingerprint_covers_every_setting_that_affects_scores():
    reweighted, replaced_layer = build_classifier(), build_classifier()
    reweighted.classifier.weight.data[0, 0] += 0.5
    replaced_layer.bert.pooler.activation = torch.nn.Identity()
    default_temperature, high_temperature = (
        MeanPooled(build_classifier().config) for _ in range(2)
    )
    high_temperature.temperature = 2.0
    models = [build_classifier(), reweighted, replaced_layer, default_temperature, high_temperature]
    sources = [(model, build_tokenizer()) for model in [*models, *map(quantise_model, models[:2])]]
    sources += [(build_classifier(), build_tokenizer(truncation_side="left"))]
    sources += [
        build_pipeline(build_classifier(), function_to_apply="sigmoid"),
        build_pipeline(build_classifier(), max_length=5),
    ]
    digests = list(map(compute_fingerprint, sources))
    assert len(set(digests)) == len(sources)
    assert digests == list(map(compute_fingerprint, sources))
    directory = save_checkpoint("model", build_classifier(), build_tokenizer())
    configs = [
        resolve_component("model", make_model_config(directory, truncation_side=side))
        for side in ("auto", "left")
    ]
    assert len({open_metadata_cache(config, Store(None), "cpu").scope for config in configs}) == 2


@pytest.mark.parametrize("kind", ["bart", "t5", "longformer"])
def test_gradients_match_captum_with_decoder_or_padding(kind):
    model, tokenizer = build_classifier(kind), build_tokenizer()
    ids = torch.tensor([tokenizer("the soup was cold")["input_ids"]])
    table = model.get_input_embeddings().weight
    original = table.detach().clone()

    def score_scaled_embeddings(factors):
        """Return the output with each word's embedding scaled by `factors` in every layer."""
        scaled = original * torch.ones(len(WORDS)).index_put((ids[0, 1:-1],), factors[0])[:, None]
        name = next(name for name, parameter in model.named_parameters() if parameter is table)
        return torch.func.functional_call(model, {name: scaled}, ids).logits.softmax(-1)

    expected = captum.attr.IntegratedGradients(score_scaled_embeddings).attribute(
        torch.ones(1, 4), target=0, n_steps=100, internal_batch_size=1
    )
    method = IntegratedGradients(tolerance=1e-3)
    (actual,) = attribute_texts(
        method, make_model_config((model, tokenizer)), ["the soup was cold"]
    )
    np.testing.assert_allclose(actual.values[:, 0], expected[0].detach(), atol=3e-3)
    assert abs(actual.values).max() > 0.01


@pytest.mark.parametrize("kind", ["bart", "t5"])
def test_eos_token_inside_text_matches_reference(kind):
    model, texts = build_classifier(kind), ["the soup was <s>cold</s>", "the soup was cold tasty a"]
    assert_matches_reference(
        (model, build_tokenizer()), make_reference_function(model, build_tokenizer()), texts
    )
    result = explain((model, build_tokenizer()), texts, attribution="integrated-gradients")
    expected = make_reference_function(model, build_tokenizer())(result.strings)
    np.testing.assert_allclose(result.models[0].output, expected, atol=1e-5)
    assert len(result.rows) == 2


@pytest.mark.parametrize("method", ["integrated-gradients", "shap"])
def test_token_methods_raise_without_offsets(method):
    with pytest.raises(TopiclensError, match=r"no offsets.*partition"):
        explain(
            (build_classifier(vocab_size=384), transformers.ByT5Tokenizer()), attribution=method
        )


@pytest.mark.parametrize("template", ["</s> $A", "$A </s> <s>", "<s> </s> $A"])
def test_shap_masks_every_word_for_any_special_token_layout(template):
    model = load_model(make_model_config((build_classifier("gpt2"), build_tokenizer(template))))
    (actual,) = attribute_texts(Shap(), model, ["the soup was cold"])
    np.testing.assert_allclose(actual.base, model.predict(["..."])[0], atol=1e-6)
    assert abs(actual.values).min() > 1e-4


def test_shap_raises_on_unsupported_special_token_layout():
    with pytest.raises(TopiclensError, match="Use partition"):
        explain((build_classifier(), build_tokenizer("<s> $A </s> </s>")), attribution="shap")
