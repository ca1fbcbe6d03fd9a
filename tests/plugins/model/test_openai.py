"""Models on a server: a real llama-server, and a mock that injects faults. Both are on loopback."""

import math
import os
import shutil
import socket
import subprocess
import threading
import time
from http.server import ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
import tenacity
from scipy import special

import topiclens
from gguf_model import write_gguf
from helpers import load_model
from topiclens import TopiclensError
from topiclens.testing import LABELS, TEXTS, LinearModel
from topiclens_plugins.examples.models import CompletionHandler
from topiclens_plugins.model.llm.completions import compute_probabilities
from topiclens_plugins.model.llm.openai_server import OpenAI
from topiclens_plugins.model.llm.prompt import Prompt

KEY = "sk-test-0123456789"
SAMPLE_TEXTS = list(dict.fromkeys(TEXTS))[:12]


@pytest.fixture
def serve(monkeypatch):
    """Start a mock server. `override(request, reply)` may return another status and body."""
    monkeypatch.setenv("SERVER_KEY", KEY)
    servers = []

    def start_server(override=lambda request, reply: None):
        class Handler(CompletionHandler):
            def build_reply(self, request):
                mock.prompts.append(request["messages"][0]["content"])
                mock.keys.add(self.headers["Authorization"])
                status, default_reply = super().build_reply(request)
                return mock.override(request, default_reply) or (status, default_reply)

            def end_headers(self):
                self.send_header("Location", mock.redirect_url)
                super().end_headers()

        servers.append(http_server := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        http_server.handle_error = lambda *_: None  # a client that timed out has disconnected
        threading.Thread(target=http_server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{http_server.server_port}/v1"
        spec = {"use": "openai", "source": url, "model": "m", "labels": LABELS, "name": "llm"}
        spec |= {
            "template": "{text}",
            "backoff": 0.001,
            "key_variable": "SERVER_KEY",
            "version": "1",
        }
        mock = SimpleNamespace(
            spec=spec, prompts=[], keys=set(), override=override, redirect_url=url
        )
        return mock

    yield start_server
    for server in servers:
        server.shutdown()
        server.server_close()


def run_explain(mock, texts=SAMPLE_TEXTS, model=None, **options):
    defaults = {
        "attribution": "none",
        "topics": {"all": topiclens.word_keys(" ".join(SAMPLE_TEXTS))},
    }
    return topiclens.explain(texts, mock.spec | (model or {}), **defaults | options)


def get_scores(result):
    return result.scored.models[0].scores[np.argsort(result.scored.rows)]


def compute_expected_scores(texts=SAMPLE_TEXTS):
    return special.softmax(LinearModel().predict(texts), axis=1)


def test_answers_are_stored_and_the_key_is_not(serve, capsys):
    mock = serve()
    result = run_explain(mock, attribution="occlusion", out="out")
    np.testing.assert_allclose(get_scores(result), compute_expected_scores(), atol=1e-9)
    assert len(mock.prompts) - len(set(mock.prompts)) == 1  # the probe, to verify determinism
    assert mock.keys == {f"Bearer {KEY}"}
    assert "llm needs about" in capsys.readouterr().err
    assert not any(
        KEY.encode() in path.read_bytes() for path in Path().rglob("*") if path.is_file()
    )
    mock.prompts.clear()
    run_explain(mock, attribution="occlusion")
    assert len(mock.prompts) == 5  # the probe twice, and three texts to verify the model's identity


def test_stored_answers_are_invalidated_when_model_changes(serve):
    def swap_labels(request, reply):
        (choice,) = reply["choices"]
        (step,) = choice["logprobs"]["content"]
        top_logprobs = step["top_logprobs"]
        top_logprobs[0]["token"], top_logprobs[1]["token"] = (
            top_logprobs[1]["token"],
            top_logprobs[0]["token"],
        )
        choice["message"]["content"] = step["token"] = top_logprobs[0]["token"]

    run_explain(mock := serve())
    mock.override = swap_labels
    np.testing.assert_allclose(
        get_scores(run_explain(mock)), compute_expected_scores()[:, ::-1], atol=1e-9
    )


def test_run_over_max_calls_raises_before_scoring(serve):
    mock, texts = serve(), [f"{text} {index}" for text in SAMPLE_TEXTS for index in range(10)]
    with pytest.raises(TopiclensError, match=r"88 to score .* --set llm\.max_calls=N") as error:
        run_explain(mock, texts, {"max_calls": 500}, attribution="occlusion")
    assert len(mock.prompts) < 40
    estimated_calls = int(str(error.value).split()[3].replace(",", ""))
    mock.prompts.clear()
    run_explain(mock, texts, attribution="occlusion")
    assert 0.6 * estimated_calls < len(mock.prompts) < 1.2 * estimated_calls


def test_rate_limits_and_timeouts_are_retried(serve):
    attempted_texts = set()

    def fail_first_attempt(request, reply):
        if (text := request["messages"][0]["content"]) in attempted_texts:
            return None
        attempted_texts.add(text)
        return (
            time.sleep(1.5)
            if text == SAMPLE_TEXTS[0]
            else (429, {"error": {"message": "slow down"}})
        )

    np.testing.assert_allclose(
        get_scores(run_explain(serve(fail_first_attempt), model={"timeout": 1})),
        compute_expected_scores(),
    )


def test_unlisted_label_scores_zero_and_reply_without_label_fails(serve):
    def omit_second_label(request, reply):
        (choice,) = reply["choices"]
        (step,) = choice["logprobs"]["content"]
        del step["top_logprobs"][1]
        if request["messages"][0]["content"] == SAMPLE_TEXTS[0]:
            choice["message"]["content"] = step["token"] = step["top_logprobs"][0]["token"] = (
                "Sorry"
            )

    mock = serve(omit_second_label)
    result = run_explain(mock)
    np.testing.assert_array_equal(
        get_scores(result), np.eye(2)[compute_expected_scores(SAMPLE_TEXTS[1:]).argmax(axis=1)]
    )
    assert "answered 'Sorry'" in result.failures[0].reason
    assert mock.prompts.count(SAMPLE_TEXTS[0]) == 1


@pytest.mark.parametrize("refuses", [False, True])
def test_a_server_with_no_log_probabilities_still_gives_a_verdict(serve, refuses):
    def remove_logprobs(request, reply):
        if refuses and request.get("logprobs"):
            return 400, {"error": {"message": "logprobs is not supported"}}
        (choice,) = reply["choices"]
        choice["logprobs"], choice["message"]["content"] = (
            None,
            f"**{choice['message']['content'].upper()}**.",
        )
        return None

    models = {"linear": LinearModel(), "llm": serve(remove_logprobs).spec}
    result = topiclens.compare(list(TEXTS), models, attribution="none", fail_above=0.2)
    assert (result.gate.verdict, len(result.table("changes"))) == ("pass", 0)
    assert any("gives no log-probabilities" in note for note in result.notes)


def test_nondeterministic_server_raises(serve):
    def add_noise(request, reply):
        reply["choices"][0]["logprobs"]["content"][0]["logprob"] -= len(mock.prompts)

    with pytest.raises(TopiclensError, match="apart"):
        run_explain(mock := serve(add_noise))


@pytest.mark.parametrize("status", [401, 500, 307])
def test_errors_redact_key_and_redirects_are_not_followed(serve, status, cli):
    redirect_target, mock = (
        serve(),
        serve(lambda *_: (status, {"error": {"message": f"bad key {KEY}"}})),
    )
    mock.redirect_url = redirect_target.spec["source"] + "/chat/completions"
    Path("texts.txt").write_text("\n".join(SAMPLE_TEXTS))
    options = [
        f"--set=model.{setting}"
        for setting in ("model=m", "labels=a,b", "retries=0", "key_variable=SERVER_KEY")
    ]
    cli_result = cli(
        "explain", "texts.txt", "--model", f"openai:{mock.spec['source']}", *options, "--debug"
    )
    assert cli_result[0] == 2
    assert str(status) in cli_result[2]
    assert KEY not in cli_result[1] + cli_result[2]
    assert redirect_target.prompts == []


def test_key_in_url_raises_without_echoing_it():
    with pytest.raises(TopiclensError, match="no key or query") as error:
        topiclens.explain(SAMPLE_TEXTS, f"openai:http://me:{KEY}@127.0.0.1:9/v1")
    assert KEY not in str(error.value)


def test_labels_with_common_prefix_are_resolved_along_answer():
    def build_step(**probabilities):
        top_logprobs = [
            SimpleNamespace(
                token=token.replace("_", " "), logprob=math.log(probability), bytes=None
            )
            for token, probability in probabilities.items()
        ]
        return SimpleNamespace(**vars(top_logprobs[0]), top_logprobs=top_logprobs)

    steps = [
        build_step(Very=0.5, fi=0.2, _fine=0.1, finery=0.1),
        build_step(_good=0.6, _bad=0.3, _odd=0.1),
    ]
    actual = compute_probabilities(steps, "Very good", ["very good", "very bad", "fine"])
    np.testing.assert_allclose(actual, [0.3, 0.15, 0.3])


def test_llama_server_scores_match_local_model(monkeypatch):
    if not shutil.which("llama-server") and not os.environ.get("CI"):
        pytest.skip("llama-server is not on PATH")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    source = "HuggingFaceTB/SmolLM2-135M-Instruct"
    write_gguf(source, "model.gguf")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = f"llama-server -m model.gguf --host 127.0.0.1 --port {port} -c 512 -np 1 -t 1"
    precision_flags = "--flash-attn off --cache-type-k f32 --cache-type-v f32"
    options = {
        "labels": ("Yes", "No"),
        "template": "{text}\nIs this review positive? Answer Yes or No.",
    }
    with subprocess.Popen(
        f"{command} {precision_flags}".split(), stderr=subprocess.DEVNULL
    ) as server:
        try:
            retrying = tenacity.Retrying(
                stop=tenacity.stop_after_delay(60), wait=tenacity.wait_fixed(0.2)
            )
            retrying(build_opener(ProxyHandler({})).open, f"http://127.0.0.1:{port}/health")
            server_scores = load_model(
                OpenAI(source=f"http://127.0.0.1:{port}/v1", **options)
            ).predict(SAMPLE_TEXTS[:4])
        finally:
            server.kill()
    Path("model.gguf").unlink()
    local_scores = load_model(Prompt(source=source, precision="float32", **options)).predict(
        SAMPLE_TEXTS[:4]
    )
    np.testing.assert_allclose(server_scores, local_scores, atol=0.02)
    assert np.ptp(server_scores[:, 0]) > 0.04
