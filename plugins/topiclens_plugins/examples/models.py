"""Conformance examples for the models that need an optional library or a server."""

import json
import math
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from topiclens.testing import LABELS, TEXTS, WEIGHTS, Example, LinearModel
from topiclens_plugins.examples.components import predict_example_labels
from topiclens_plugins.examples.networks import export_onnx, save_tiny_model
from topiclens_plugins.model.common.options import import_extra

_CLASSIFIER_CLASS = "AutoModelForSequenceClassification"
_LABEL_WORDS = tuple(WEIGHTS)[:2]  # words in the tiny tokenizer's vocabulary


def build_zero_shot_example(directory: Path) -> Example:
    save_tiny_model(directory, _CLASSIFIER_CLASS, id2label={0: "contradiction", 1: "entailment"})
    return Example(options={"source": str(directory), "labels": _LABEL_WORDS})


def build_prompt_example(directory: Path) -> Example:
    save_tiny_model(directory, "AutoModelForCausalLM", "llama", intermediate_size=8)
    return Example(options={"source": str(directory), "labels": _LABEL_WORDS})


def build_onnx_example(directory: Path) -> Example:
    import_extra("onnx", "onnx")
    export_onnx(save_tiny_model(directory, _CLASSIFIER_CLASS), directory / "model.onnx")
    return Example(options={"source": directory})


def _build_encoder_and_head(directory: Path) -> tuple[Any, Any]:
    save_tiny_model(directory)
    encoder = import_extra("sentence_transformers", "sentence-transformers").SentenceTransformer(
        str(directory)
    )
    return encoder, LogisticRegression().fit(encoder.encode(list(TEXTS)), predict_example_labels())


def build_sentence_transformers_example(directory: Path) -> Example:
    return Example(
        options={"source": str(directory), "head": _build_encoder_and_head(directory)[1]}
    )


def build_setfit_example(directory: Path) -> Example:
    return Example(
        options={
            "source": import_extra("setfit", "setfit").SetFitModel(
                *_build_encoder_and_head(directory)
            )
        }
    )


def build_fasttext_example(directory: Path) -> Example:
    lines = (
        f"__label__{label} {text}\n"
        for label, text in zip(predict_example_labels(), TEXTS, strict=True)
    )
    (directory / "train.txt").write_text("".join(lines), encoding="utf-8")
    # Each fastText thread initialises a tenth of the weights, so ten threads are needed.
    settings = {"dim": 10, "thread": 10, "verbose": 0}
    model = import_extra("fasttext", "fasttext").train_supervised(
        str(directory / "train.txt"), **settings
    )
    model.save_model(str(directory / "model.bin"))
    return Example(options={"source": str(directory / "model.bin")})


class CompletionHandler(BaseHTTPRequestHandler):
    """Serves chat completions with the probabilities of `LinearModel`."""

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, reply = self.build_reply(request)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def build_reply(self, request: dict[str, Any]) -> tuple[int, dict[str, Any]]:
        (scores,) = LinearModel().predict([request["messages"][0]["content"]])
        probabilities = np.exp(scores - np.logaddexp.reduce(scores))
        top_logprobs = [
            {"token": label, "logprob": math.log(probability)}
            for probability, label in sorted(zip(probabilities, LABELS, strict=True), reverse=True)
        ]
        logprobs = {"content": [top_logprobs[0] | {"top_logprobs": top_logprobs}]}
        return 200, {
            "choices": [{"message": {"content": top_logprobs[0]["token"]}, "logprobs": logprobs}]
        }

    def log_message(self, *_: Any) -> None:
        pass


def build_server_example(directory: Path) -> Example:
    """Start a loopback server that runs until the process exits. No API key is sent to it."""
    http_server = ThreadingHTTPServer(("127.0.0.1", 0), CompletionHandler)
    threading.Thread(target=http_server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{http_server.server_port}/v1"
    return Example(options={"source": url, "model": "linear", "labels": LABELS})
