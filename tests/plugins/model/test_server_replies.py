"""Realistic server replies, from a mock on loopback: rejections, limits, outages and keys."""

import json
import math
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
import tenacity

import topiclens
from helpers import load_model
from topiclens import TopiclensError
from topiclens_plugins.model.llm.openai_server import OpenAI

LABELS = ("safe", "toxic")
TEXTS = [f"{'insult' if index % 2 else 'praise'} {index}" for index in range(200)]


@pytest.fixture
def serve():
    """Start a server on which `respond(request)` returns a status, a body and optional headers."""
    servers = []

    def start_server(respond, model_names=None):
        mock = SimpleNamespace(respond=respond, requests=[], headers=[])

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                models = [{"id": name} for name in model_names or ()]
                self.send_json(200 if model_names else 404, {"object": "list", "data": models})

            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                mock.requests.append(request)
                mock.headers.append(dict(self.headers))
                self.send_json(*mock.respond(request))

            def send_json(self, status, body, headers=None):
                self.send_response(status)
                for name, value in {"Content-Type": "application/json", **(headers or {})}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

            def log_message(self, *_):
                pass

        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        mock.options = {"source": f"http://127.0.0.1:{server.server_port}/v1", "model": "m"}
        mock.options |= {"labels": LABELS, "template": "{text}", "backoff": 0.001}
        return mock

    yield start_server
    for server in servers:
        server.shutdown()
        server.server_close()


def build_token(token, probability):
    data = token if isinstance(token, bytes) else token.encode()
    text = data.decode(errors="backslashreplace")
    return {"token": text, "bytes": list(data), "logprob": math.log(probability)}


def build_completion(content, *steps, finish_reason="stop", **fields):
    """Return a reply. Each of `steps` maps tokens to probabilities, the generated token first."""
    tokens = [[build_token(*item) for item in step.items()] for step in steps]
    logprobs = (
        {"content": [top_logprobs[0] | {"top_logprobs": top_logprobs} for top_logprobs in tokens]}
        if steps
        else None
    )
    choice = {"message": {"content": content}, "logprobs": logprobs, "finish_reason": finish_reason}
    return 200, {"model": "m", "choices": [choice], **fields}


def build_error(status, message, headers=None):
    return status, {"error": {"message": message}}, headers


def get_prompt(request):
    return request["messages"][0]["content"]


def classify_request(request, inverted_suffix=None, **fields):
    prompt = get_prompt(request)
    is_inverted = bool(inverted_suffix and prompt.endswith(inverted_suffix))
    alternative, answer = LABELS if ("insult" in prompt) != is_inverted else LABELS[::-1]
    return build_completion(answer, {answer: 0.9, alternative: 0.1}, **fields)


def load_server_model(mock, **options):
    return load_model(OpenAI(**mock.options | options))


def run_gate(mock, **options):
    def score_texts(texts):
        return [[0.1, 0.9] if "insult" in text else [0.9, 0.1] for text in texts]

    score_texts.labels = LABELS
    models = {"old": score_texts, "new": {"use": "openai", **mock.options, **options}}
    return topiclens.compare(
        TEXTS, models, attribution="none", fail_above=0.05, detector="accuracy"
    )


def test_the_predictions_are_the_servers_answers(serve):
    scored = run_gate(serve(classify_request)).scored
    answers = [LABELS["insult" in TEXTS[row]] for row in scored.rows]
    assert [scored.said(1, index) for index in range(len(TEXTS))] == answers


@pytest.mark.parametrize(
    ("options", "fields"),
    [
        ({}, {}),
        ({"version": "1"}, {"model": "m-2"}),
        ({"version": "1"}, {"system_fingerprint": "2"}),
    ],
)
def test_replaced_model_does_not_reuse_stored_answers(serve, options, fields):
    mock = serve(classify_request)
    assert run_gate(mock, **options).gate.verdict == "pass"
    verification_prompts = {get_prompt(request) for request in mock.requests[:34]}
    mock.respond = lambda request: classify_request(
        request, None if get_prompt(request) in verification_prompts else ("1", "2"), **fields
    )
    assert run_gate(mock, **options).gate.verdict == "fail"


@pytest.mark.parametrize("field", ["model", "system_fingerprint"])
def test_a_model_that_is_replaced_during_the_run_stops_it(serve, field):
    mock = serve(
        lambda request: classify_request(request, **{field: f"v{len(mock.requests) // 100}"})
    )
    with pytest.raises(TopiclensError, match="replaced during the run"):
        run_gate(mock)
    if field == "system_fingerprint":
        assert run_gate(mock, check_system_fingerprint=False).gate.verdict == "pass"


def test_ignored_model_name_raises_or_is_noted(serve):
    def build_reply(request):
        return classify_request(request, model="other.gguf")

    with pytest.raises(TopiclensError, match="has no model 'm'"):
        load_server_model(serve(build_reply, ["other.gguf"]))
    assert "answers as the model other.gguf" in " ".join(run_gate(serve(build_reply)).notes)


MULTIBYTE_LABEL = "負面".encode()
REPLIES = {
    "refusal": (LABELS, ["I'm sorry", {"I'm": 0.99, "safe": 1e-7}, {" sorry": 1}], None),
    "label prefix": (
        ("safe", "insult"),
        ["I can't", {"I": 0.99, "safe": 1e-3}, {" can't": 1}],
        None,
    ),
    "longer word": (LABELS, ["safety", {"safe": 0.99, "toxic": 0.01}, {"ty": 1}], None),
    "echoed cue": (
        LABELS,
        ["Label: toxic", {"Label": 0.9, "safe": 0.1}, {":": 1}, {" toxic": 0.8, " safe": 0.2}],
        [0.2, 0.8],
    ),
    "split character": (
        ("正面", "負面"),
        ["負面", {MULTIBYTE_LABEL[:2]: 0.99, "正": 0.01}, {MULTIBYTE_LABEL[2:3]: 1}, {"面": 1}],
        [0.01, 0.99],
    ),
    "reasoning in the content": (
        LABELS,
        [
            "<think>safe</think>toxic",
            *({x: 1} for x in ("<think>", "safe", "</think>")),
            {"toxic": 1},
        ],
        [0, 1],
    ),
    "reasoning in the tokens": (
        LABELS,
        ["toxic", {"safe": 1}, {"?\n": 1}, {"toxic": 0.7, "safe": 0.3}, {"<|end|>": 1}],
        [0.3, 0.7],
    ),
}


@pytest.mark.parametrize("case", REPLIES)
def test_a_reply_is_scored_by_its_answer_or_fails(serve, case):
    labels, reply, expected = REPLIES[case]
    default_reply = build_completion(labels[0], {labels[0]: 1})
    mock = serve(
        lambda request: build_completion(*reply) if get_prompt(request) == "case" else default_reply
    )
    actual = load_server_model(mock, labels=labels).predict_each(["case"])[0]
    np.testing.assert_allclose(actual, expected or [np.nan, np.nan])


def test_top_logprobs_limit_preserves_probabilities(serve):
    error = build_error(400, "Invalid value for 'top_logprobs': must be at most 5.")

    def build_reply(request):
        if "top_logprobs" not in request:
            return build_completion("toxic")
        return error if request["top_logprobs"] > 5 else classify_request(request)

    mock = serve(build_reply)
    np.testing.assert_allclose(load_server_model(mock).predict(["insult"]), [[0.1, 0.9]])


@pytest.mark.parametrize("is_limit_an_error", [False, True])
def test_parameters_are_negotiated_for_reasoning_model(serve, is_limit_an_error):
    def build_reply(request):
        if "logprobs" in request:
            return build_error(403, "You are not allowed to request logprobs from this model")
        if "temperature" in request:
            return build_error(400, "Unsupported value: 'temperature' does not support 0.")
        if request["max_completion_tokens"] >= 500:
            return build_completion("toxic")
        if is_limit_an_error:
            return build_error(400, "Could not finish the message because max_tokens was reached.")
        return build_completion(None, finish_reason="length")

    model = load_server_model(mock := serve(build_reply))
    np.testing.assert_array_equal(model.predict(["insult"]), [[0, 1]])
    assert "answers are sampled" in " ".join(model.predictor.notes(["insult"]))
    with pytest.raises(TopiclensError, match="max_tokens"):
        load_server_model(mock, max_tokens=100)


def test_retry_after_is_applied_up_to_maximum(serve, monkeypatch):
    waits, header_values = [], ["7"]
    monkeypatch.setattr(tenacity.nap, "time", SimpleNamespace(sleep=waits.append))

    def build_reply(request):
        if header_values:
            return build_error(429, "Rate limit", {"Retry-After": header_values.pop()})
        return classify_request(request)

    model = load_server_model(serve(build_reply))
    header_values.append(time.strftime("%a, %d %b %Y %H:%M:%S GMT", time.gmtime(time.time() + 99)))
    model.predict(["praise"])
    assert waits == [7, pytest.approx(99, abs=20)]
    header_values.append("7200")
    with pytest.raises(TopiclensError, match="120 minutes"):
        model.predict(["insult"])


def test_an_outage_stops_the_run_after_a_few_calls(serve):
    mock = serve(
        lambda request: (
            build_error(503, "down") if len(mock.requests) > 100 else classify_request(request)
        )
    )
    with pytest.raises(TopiclensError, match="service is unavailable"):
        run_gate(mock)
    assert len(mock.requests) < 200


def test_server_error_on_one_text_fails_only_that_text(serve):
    mock = serve(
        lambda request: (
            build_error(500, "bug")
            if get_prompt(request) == TEXTS[7]
            else classify_request(request)
        )
    )
    assert [failure.row for failure in run_gate(mock).failures] == [7]


@pytest.mark.parametrize("truncated_count", [400, 202, None])
def test_a_text_that_the_server_truncates_fails(serve, truncated_count):
    def build_reply(request):
        count = len(get_prompt(request).split())
        if count > 400 and truncated_count is None:
            return build_error(400, "The prompt is too long.")
        return classify_request(
            request, usage={"prompt_tokens": count if count <= 400 else truncated_count}
        )

    model = load_server_model(mock := serve(build_reply))
    scores = model.predict_each(["praise " * count for count in (5, 100, 300, 401, 900, 399)])
    assert np.isnan(scores[:, 0]).tolist() == [False, False, False, True, True, False]
    assert sum(get_prompt(request).startswith("a a") for request in mock.requests) <= 2


@pytest.mark.parametrize("key_variable", ["OPENAI_API_KEY", "LOCAL_KEY"])
def test_third_party_server_receives_only_configured_key(serve, monkeypatch, key_variable):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: secret\nAuthorization: Bearer secret")
    monkeypatch.setenv("LOCAL_KEY", "local")
    load_server_model(mock := serve(classify_request), key_variable=key_variable)
    assert "secret" not in json.dumps(mock.headers)
    expected = "Bearer local" if key_variable == "LOCAL_KEY" else None
    assert {headers.get("Authorization") for headers in mock.headers} == {expected}


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://api.openai.com/v1", True),
        ("https://eu.api.openai.com/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example/v1", False),
        ("https://notapi.openai.com/v1", False),
    ],
)
def test_is_openai_url_accepts_only_openai_https_hosts(url, expected):
    from topiclens_plugins.model.llm.client import (
        is_openai_url,  # parses the URL, and sends nothing
    )

    assert is_openai_url(url) == expected
