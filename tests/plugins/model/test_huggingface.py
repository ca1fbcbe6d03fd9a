import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from conftest import TOKENIZERS
from helpers import (
    EDGE_CASE_TEXTS,
    TEXTS,
    attribute_texts,
    compare,
    explain,
    load_model,
    write_file,
)
from reference_models import (
    Classifier,
    load_reference_model,
    make_model_config,
    make_reference_function,
)
from topiclens import LoadedModel, TopiclensError, Variants, segment
from topiclens.stages.dataset.sample import truncate_texts
from topiclens_plugins.attribution.partition.component import Partition
from topiclens_plugins.model.huggingface.component import HuggingFace
from topiclens_plugins.model.huggingface.engines import base as _engines
from topiclens_plugins.model.huggingface.engines import batches as _batches
from topiclens_plugins.model.huggingface.engines import flat, packed, prefixes, selection

PACKED, FLAT = packed.PackedNetwork, flat.FlatNetwork
DEBERTA = {
    "tokenizer": "distilbert",
    "relative_attention": True,
    "pos_att_type": ["c2p", "p2c"],
    "position_biased_input": False,
    "norm_rel_ebd": "layer_norm",
    "pooler_hidden_size": 16,
}
MODERNBERT = {"tokenizer": "distilbert", "local_attention": 8, "pad_token_id": 0}
ARCHITECTURES = pytest.mark.parametrize(
    ("kind", "config", "network_class"),
    [
        ("bert", {}, PACKED),
        ("distilbert", {}, PACKED),
        ("roberta", {}, PACKED),
        ("xlm-roberta", {"tokenizer": "roberta"}, PACKED),
        ("camembert", {"tokenizer": "roberta"}, PACKED),
        ("mpnet", {"tokenizer": "roberta", "max_position_embeddings": 66}, PACKED),
        ("gpt2", {}, PACKED),
        ("gpt2", {"pad_token_id": 50256}, PACKED),
        ("electra", {"tokenizer": "distilbert", "embedding_size": 16}, PACKED),
        ("electra", {"tokenizer": "distilbert", "embedding_size": 8}, PACKED),
        ("deberta-v2", DEBERTA | {"share_att_key": True, "position_buckets": 8}, PACKED),
        ("deberta-v2", DEBERTA | {"max_relative_positions": 16}, PACKED),
        ("modernbert", MODERNBERT | {"classifier_pooling": "cls"}, FLAT),
        ("modernbert", MODERNBERT | {"classifier_pooling": "mean"}, FLAT),
        ("llama", {"tokenizer": "gpt2", "num_key_value_heads": 1}, FLAT),
        ("qwen2", {"tokenizer": "gpt2", "num_key_value_heads": 1, "pad_token_id": 13}, FLAT),
        ("qwen3", {"tokenizer": "gpt2", "num_key_value_heads": 1, "head_dim": 4}, FLAT),
        ("mistral", {"tokenizer": "gpt2", "num_key_value_heads": 1, "sliding_window": 9}, FLAT),
        # A known architecture with an option that the packed pass lacks: the check rejects it.
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, FLAT),
        ("deberta-v2", DEBERTA | {"conv_kernel_size": 3}, None),
        ("albert", {"tokenizer": "distilbert", "embedding_size": 8}, None),
    ],
)


@ARCHITECTURES
def test_fast_path_matches_reference_function(tiny, kind, config, network_class):
    directory = tiny(kind, **config)
    model = load_model(make_model_config(directory))
    engine = model.predictor.engines.fast
    assert (
        type(engine._network) if isinstance(engine, _engines.PackedEngine) else None
    ) is network_class
    assert bool(list(model.predictor.notes([]))) == (network_class is None)
    texts = [text.string for text in truncate_texts(list(map(segment, EDGE_CASE_TEXTS)), [model])]
    assert 30 < len(segment(texts[-1])) <= 64
    method = Partition(budget=30)
    for actual, expected in zip(
        attribute_texts(method, model, texts),
        attribute_texts(method, make_reference_function(*load_reference_model(directory)), texts),
        strict=True,
    ):
        np.testing.assert_allclose(actual.values, expected.values, atol=1e-4)
        np.testing.assert_allclose(
            [actual.base, actual.output], [expected.base, expected.output], atol=1e-5
        )
    assert abs(actual.values).sum() > 1e-2


@ARCHITECTURES
def test_gpu_batch_layout_matches_reference(tiny, monkeypatch, kind, config, network_class):
    monkeypatch.setattr(_batches, "has_launch_overhead", lambda device: True)
    directory, device = tiny(kind, **config), "cuda" if torch.cuda.is_available() else "cpu"
    model = LoadedModel(
        "m",
        make_model_config(directory, precision="float16" if network_class else "float32"),
        device,
    )
    assert bool(list(model.predictor.notes([]))) == (network_class is None)
    text, generator = segment(" ".join(TEXTS[:4])), np.random.default_rng(0)
    variants = Variants(text, generator.random((60, len(text))) < generator.random((60, 1)))
    expected = make_reference_function(*load_reference_model(directory))(variants.strings())
    np.testing.assert_allclose(model.predict(variants.strings()), expected, atol=2e-5)
    assert abs(model.predict_variants([variants])[0] - expected).mean() < 2e-3


@pytest.mark.parametrize("is_batched", [False, True])
@given(st.sets(st.lists(st.integers(0, 1), min_size=1, max_size=70).map(tuple), min_size=1))
def test_trie_attention_matches_per_sequence_attention(is_batched, sequences):
    sequences = sorted(sequences)
    table = torch.randn(2, 70, 3, 2, 4, generator=torch.Generator().manual_seed(0))
    with mock.patch.object(_batches, "has_launch_overhead", return_value=is_batched):
        batches = list(prefixes.batch_by_prefix(sequences, 200, torch.device("cpu")))
    outputs = [
        batch.apply_attention(*table[batch.ids, batch.positions].unbind(1), False)[
            batch.readout_indices
        ]
        for batch in batches
    ]
    for sequence, actual in zip(sequences, torch.cat(outputs), strict=True):
        query, keys, values = table[list(sequence), range(len(sequence))].unbind(1)
        weights = (torch.einsum("hw,thw->th", query[-1], keys) / 2).softmax(dim=0)
        torch.testing.assert_close(actual, torch.einsum("th,thw->hw", weights, values))


def test_python_tokenizer_logic_is_not_bypassed(tiny):
    model, tokenizer = load_reference_model(tiny("roberta"))

    class UppercaseTokenizer(type(tokenizer)):
        def _encode_plus(self, text, *args, **kwargs):
            uppercase = text.upper() if isinstance(text, str) else [item.upper() for item in text]
            return super()._encode_plus(uppercase, *args, **kwargs)

    uppercase_tokenizer = UppercaseTokenizer.from_pretrained(tiny("roberta"))
    expected = make_reference_function(model, tokenizer)([text.upper() for text in TEXTS])
    np.testing.assert_allclose(
        load_model(make_model_config((model, uppercase_tokenizer))).predict(TEXTS),
        expected,
        atol=1e-5,
    )


@pytest.mark.parametrize("kind", ["distilbert", "gpt2"])
def test_values_do_not_depend_on_the_batch_size(tiny, kind):
    small, large = (
        explain(make_model_config(tiny(kind), batch_tokens=size)).models[0].values
        for size in (7, 5000)
    )
    np.testing.assert_allclose(small, large, atol=1e-5)


@pytest.mark.parametrize(
    ("config", "options", "activate", "expected_note"),
    [
        (
            {"num_labels": 3, "problem_type": "multi_label_classification"},
            {},
            torch.sigmoid,
            "sigmoid",
        ),
        ({"num_labels": 2, "problem_type": "regression"}, {}, torch.clone, "as it is"),
        ({"num_labels": 1}, {}, torch.clone, "as it is"),
        ({"num_labels": 1}, {"activation": "sigmoid"}, torch.sigmoid, "sigmoid"),
        ({}, {"activation": "logit"}, torch.clone, "logits"),
    ],
)
def test_each_head_is_explained_with_its_activation(tiny, config, options, activate, expected_note):
    directory = tiny("distilbert", **config)
    result = explain(make_model_config(directory, **options))
    expected = make_reference_function(*load_reference_model(directory), activate)(
        list(result.strings)
    )
    np.testing.assert_allclose(result.models[0].output, expected, atol=1e-4)
    assert expected_note in " ".join(result.notes)


def test_long_texts_are_truncated_to_smallest_max_length(tiny):
    short = make_model_config(tiny("gpt2"), max_length=8)
    result = compare(
        [make_model_config(tiny("roberta")), short], ["cold soup " * 50, "tasty", "x" * 5000]
    )
    assert sorted(result.strings) == ["", "cold soup cold soup cold soup cold soup", "tasty"]
    assert "Cut 2 texts" in " ".join(result.notes)


def test_preprocess_runs_after_deletion(tiny):
    def format_review(text):
        return f"Review: {text.upper()}"

    function = make_reference_function(*load_reference_model(tiny("roberta")))
    actual = explain(make_model_config(tiny("roberta"), preprocess=format_review))
    expected = explain(lambda texts: function(list(map(format_review, texts))))
    np.testing.assert_allclose(actual.models[0].values, expected.models[0].values, atol=1e-4)


def test_live_models_are_explained_without_mutation(tiny):
    model, tokenizer = load_reference_model(tiny("gpt2"))
    expected = explain(tiny("gpt2"), set={"model.precision": "float32"}).models[0].values
    pipeline = transformers.pipeline("text-classification", model=model, tokenizer=tokenizer)
    model.train()

    def get_state():
        weights = [
            (name, parameter.requires_grad, parameter.sum().item())
            for name, parameter in model.named_parameters()
        ]
        return model.training, model.config.to_dict(), weights, tokenizer.backend_tokenizer.to_str()

    original_state = get_state()
    for live in (model, (model, tokenizer), pipeline):
        actual = explain(live, refresh=True, set={"model.precision": "float32"})
        np.testing.assert_allclose(actual.models[0].values, expected, atol=1e-5)
    assert get_state() == original_state


def test_forward_hook_is_applied_and_invalidates_cache(tiny):
    model, tokenizer = load_reference_model(tiny("bert"))
    for factor in (1.0, -2.0):
        layer = model.bert.encoder.layer[0].intermediate.dense
        with layer.register_forward_hook(lambda _, __, output, factor=factor: output * factor):
            result = explain((model, tokenizer))
            expected = make_reference_function(model, tokenizer)(list(result.strings))
        np.testing.assert_allclose(result.models[0].output, expected, atol=1e-5)


def test_retrained_model_in_same_directory_invalidates_cache(tiny):
    outputs = []
    for seed in (0, 1):
        shutil.copytree(tiny("bert", seed=seed), "model", dirs_exist_ok=True)
        result = explain("model")
        outputs.append(
            make_reference_function(*load_reference_model("model"))(list(result.strings))
        )
        np.testing.assert_allclose(result.models[0].output, outputs[-1], atol=1e-5)
    assert abs(outputs[0] - outputs[1]).max() > 0.01


@pytest.fixture
def headless(tiny):
    transformers.AutoModel.from_pretrained(tiny("bert")).save_pretrained("base")
    transformers.AutoTokenizer.from_pretrained(tiny("bert")).save_pretrained("base")
    config = transformers.AutoConfig.from_pretrained("base")
    config.id2label, config.label2id = {0: "LABEL_0", 1: "LABEL_1"}, None
    config.save_pretrained("base")
    return str(Path("base").absolute())


@pytest.mark.parametrize("task", ["SEQ_CLS", None])
def test_adapter_loads_only_with_trained_head(headless, task):
    import peft

    config = peft.LoraConfig(
        task_type=task, target_modules=["query", "value"], init_lora_weights=False
    )
    model = peft.get_peft_model(Classifier.from_pretrained(headless, num_labels=3), config).eval()
    model.save_pretrained("adapter")
    if task is None:
        with pytest.raises(TopiclensError, match="no trained weights for 'classifier"):
            explain("adapter")
        return
    model.config.save_pretrained("adapter")
    function = make_reference_function(model, transformers.AutoTokenizer.from_pretrained(headless))
    for source in ("adapter", model):
        loaded_model = load_model(make_model_config(source))
        assert isinstance(loaded_model.predictor.engines.fast, _engines.PackedEngine)
        np.testing.assert_allclose(loaded_model.predict(TEXTS), function(TEXTS), atol=1e-5)


def test_checkpoint_without_trained_head_raises(headless):
    with pytest.raises(TopiclensError, match="no trained weights for 'classifier"):
        explain(headless)
    with pytest.raises(TopiclensError, match="no scores for a whole text"):
        explain(transformers.AutoModel.from_pretrained(headless))


@pytest.mark.parametrize("kind", ["bert", "roberta", "gpt2"])
def test_directory_without_tokenizer_requires_tokenizer_option(tiny, kind):
    Classifier.from_pretrained(tiny(kind)).save_pretrained("bare")
    with pytest.raises(TopiclensError, match=r"model.tokenizer=NAME"):
        explain("bare")
    assert len(explain(make_model_config("bare", tokenizer=tiny(kind))).rows) == len(TEXTS)


def test_remote_code_does_not_run_by_default():
    write_file(
        "custom/config.json", '{"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}'
    )
    write_file("custom/own.py", "open('ran', 'w')")
    with pytest.raises(TopiclensError, match="trust_remote_code=true"):
        explain("custom")
    assert not Path("ran").exists()


@pytest.mark.parametrize("kind", ["distilbert", "gpt2"])
def test_reduced_precision_preserves_float32_output_and_base(tiny, kind):
    exact, reduced = (
        explain(make_model_config(tiny(kind), precision=precision)).models[0]
        for precision in ("float32", "bfloat16")
    )
    np.testing.assert_allclose(
        [reduced.base, reduced.output], [exact.base, exact.output], atol=1e-6
    )
    np.testing.assert_allclose(reduced.values.sum(axis=0), exact.values.sum(axis=0), atol=1e-5)
    assert 1e-5 < abs(reduced.values - exact.values).sum() / abs(exact.values).sum() < 0.2


@pytest.mark.parametrize(("noise", "expected_precision"), [(0, "float16"), (0.05, "float32")])
def test_auto_precision_falls_back_to_float32_on_drift(
    tiny, monkeypatch, noise, expected_precision
):
    multiply = packed.MatrixProduct.__call__

    def multiply_with_noise(self, inputs, *buffer):
        outputs = multiply(self, inputs, *buffer)
        return outputs + noise * torch.randn_like(outputs) * (outputs.dtype != torch.float32)

    monkeypatch.setattr(packed.MatrixProduct, "__call__", multiply_with_noise)
    monkeypatch.setattr(selection, "_select_reduced_precision", lambda device: "float16")
    assert (
        HuggingFace(source=tiny("distilbert")).load("cpu").engines.fast.precision
        == expected_precision
    )


@pytest.mark.parametrize(("budget", "is_rough"), [("auto", True), (300, False)])
def test_auto_precision_is_reduced_for_a_long_text_only_if_the_method_is_rough(
    tiny, monkeypatch, budget, is_rough
):
    monkeypatch.setattr(selection, "_select_reduced_precision", lambda device: "float16")
    texts = [" ".join(TEXTS[:4]), TEXTS[0]]
    auto, exact = (
        attribute_texts(
            Partition(budget=budget),
            make_model_config(tiny("distilbert"), precision=precision),
            texts,
        )
        for precision in ("auto", "float32")
    )
    long_text_error, short_text_error = (
        abs(actual.values - expected.values).max()
        for actual, expected in zip(auto, exact, strict=True)
    )
    assert (long_text_error > 1e-6, short_text_error > 1e-6) == (is_rough, True)


def test_a_variant_that_overflows_float16_is_scored_in_float32(tiny):
    model, tokenizer = load_reference_model(tiny("llama", tokenizer="gpt2", num_key_value_heads=1))
    first_layer, (soup_id,) = model.model.layers[0], tokenizer(" soup")["input_ids"]
    with torch.no_grad():  # one unit that only this word activates, far beyond float16's range
        embeddings = model.get_input_embeddings().weight
        embeddings[:, 0], embeddings[soup_id, 0], first_layer.self_attn.o_proj.weight[0] = 0, 50, 0
        first_layer.mlp.gate_proj.weight[0, 0] = first_layer.mlp.up_proj.weight[0, 0] = 200
    float16_model = load_model(make_model_config((model, tokenizer), precision="float16"))
    variants = Variants(segment("The cold soup"), np.array([[1, 1, 0], [1, 0, 1]], bool))
    ids = float16_model.predictor.text_encoder(variants.strings()[1:])
    assert float16_model.predictor.engines.fast.compute_logits(ids).isnan().all()
    expected = make_reference_function(model, tokenizer)(variants.strings())
    np.testing.assert_allclose(float16_model.predict_variants([variants])[0], expected, atol=5e-3)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize("is_packed", [False, True])
def test_both_matrix_kernels_pass_the_check_at_load(tiny, monkeypatch, is_packed):
    monkeypatch.setattr(packed, "_prefers_onednn", lambda dtype: is_packed)
    assert isinstance(
        make_model_config(tiny("gpt2")).load("cpu").engines.exact, _engines.PackedEngine
    )


def test_batch_size_is_halved_on_out_of_memory(tiny, monkeypatch):
    model = load_model(make_model_config(tiny("bert")))
    expected, multiply = model.predict(TEXTS), packed.MatrixProduct.__call__

    def multiply_with_memory_limit(self, inputs, *buffer):
        if len(inputs) > 30:
            raise torch.OutOfMemoryError
        return multiply(self, inputs, *buffer)

    monkeypatch.setattr(packed.MatrixProduct, "__call__", multiply_with_memory_limit)
    np.testing.assert_allclose(model.predict(TEXTS), expected, atol=1e-5)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")
@pytest.mark.parametrize("kind", list(TOKENIZERS))
def test_gpu_values_match_cpu(tiny, kind):
    cpu, gpu = (
        explain(make_model_config(tiny(kind)), device=device, refresh=True).models[0]
        for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(gpu.values, cpu.values, atol=1e-4)


def test_two_real_models_compare_end_to_end(cli, data):
    models = ["--model", TOKENIZERS["distilbert"], "--model", f"stars={TOKENIZERS['bert']}"]
    command = ["compare", data / "cebab" / "test.csv", *models, "--limit", 2, "--out", "out"]
    command += ["--set", "partition.budget=20"]
    status, _, errors = cli(*command)
    assert status == 2
    assert "--label 'POSITIVE=4 stars+5 stars'" in errors
    status, output, _ = cli(*command, "--label", "POSITIVE=4 stars+5 stars")
    assert status == 0
    assert "Most different" in output
    assert "revision = " in Path("out/run.toml").read_text()
