"""ONNX graphs with activations, several outputs or fixed shapes, against ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import transformers
from onnx import TensorProto, helper, numpy_helper
from scipy import special

from helpers import load_model
from topiclens import TopiclensError, testing
from topiclens.models.decisions import infer_problem
from topiclens_plugins.examples import networks
from topiclens_plugins.model.onnx.component import Onnx

TOKENIZER = networks.build_tokenizer()
TEXTS = list(testing.TEXTS[:8])
EMBEDDINGS = np.random.default_rng(0).normal(size=(len(TOKENIZER), 3)).astype(np.float32)
LOGITS = np.array([EMBEDDINGS[TOKENIZER(text).input_ids].sum(axis=0) for text in TEXTS])


def load_graph(outputs, shape=("batch", "length"), config=None, has_mask=True, **options):
    """Load a graph with `outputs`, whose logits sum the `EMBEDDINGS` of the unmasked tokens."""
    nodes = [
        helper.make_node("Gather", ["table", "input_ids"], ["rows"]),
        helper.make_node("Cast", ["attention_mask"], ["mask"], to=TensorProto.FLOAT),
        helper.make_node("Einsum", ["rows", "mask"], ["logits"], equation="btl,bt->bl"),
        helper.make_node("Softmax", ["logits"], ["softmax"]),
        helper.make_node("Sigmoid", ["logits"], ["activated"]),
        helper.make_node("Identity", ["activated"], ["sigmoid"]),
        helper.make_node("Concat", ["logits", "logits"], ["pooled"], axis=1),
        helper.make_node("ArgMax", ["logits"], ["label"], axis=1, keepdims=0),
    ]
    if not has_mask:
        nodes.insert(0, helper.make_node("Sign", ["input_ids"], ["attention_mask"]))
    input_names = ["input_ids", "attention_mask"][: 1 + has_mask]
    types = {name: TensorProto.INT64 if name == "label" else TensorProto.FLOAT for name in outputs}
    graph = helper.make_graph(
        nodes,
        "classifier",
        [helper.make_tensor_value_info(name, TensorProto.INT64, shape) for name in input_names],
        [helper.make_tensor_value_info(name, dtype, None) for name, dtype in types.items()],
        [numpy_helper.from_array(EMBEDDINGS, "table")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    onnx.save(model, "model.onnx")
    (config or transformers.BertConfig(num_labels=3)).save_pretrained(".")
    TOKENIZER.save_pretrained(".")
    return load_model(Onnx(source=Path("model.onnx"), **options))


@pytest.mark.parametrize(
    ("outputs", "options", "problem"),
    [
        (["softmax"], {}, "single-label"),
        (["sigmoid"], {}, "multi-label"),
        (["pooled", "logits"], {}, "single-label"),
        (["label", "softmax"], {}, "single-label"),
        (["pooled", "sigmoid"], {"output": "sigmoid"}, "multi-label"),
        (["logits"], {"shape": ("batch", 32)}, "single-label"),
        (["logits"], {"shape": (1, 32)}, "single-label"),
    ],
)
def test_activation_is_applied_once(outputs, options, problem):
    model = load_graph(outputs, **options)
    expected = special.expit(LOGITS) if "sigmoid" in outputs else special.softmax(LOGITS, axis=1)
    np.testing.assert_allclose(model.predict(TEXTS), expected, atol=1e-5)
    assert infer_problem(model, expected) == problem
    assert model.fits("soup " * 33) == ("shape" not in options)


@pytest.mark.parametrize(
    ("outputs", "options", "message"),
    [
        (["pooled", "sigmoid"], {}, "--set model.output=NAME"),
        (["logits"], {"output": "logit"}, "Did you mean 'logits'"),
        (["sigmoid"], {"activation": "logit"}, "already a sigmoid"),
        (["softmax"], {"problem": "multi-label"}, "already a softmax"),
        (["logits"], {"shape": (4, 32)}, "dynamic axes"),
        (["logits"], {"shape": ("batch", 32), "has_mask": False}, "dynamic axes"),
        (["logits"], {"max_length": 600}, "reads 512 tokens at most"),
    ],
)
def test_unsupported_graph_error_names_fix(outputs, options, message):
    with pytest.raises(TopiclensError, match=message):
        load_graph(outputs, **options)


def test_roberta_config_determines_problem_and_max_length():
    config = transformers.RobertaConfig(
        num_labels=3, problem_type="regression", max_position_embeddings=34
    )
    model = load_graph(["logits"], config=config)
    assert infer_problem(model, model.predict(TEXTS)) == "regression"
    assert [model.fits("soup " * count) for count in (32, 33)] == [True, False]
