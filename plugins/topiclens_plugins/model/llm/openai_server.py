"""A model on any server that implements OpenAI's API."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

import attrs
import numpy as np

from topiclens import (
    Activation,
    Fingerprint,
    Floats,
    PredictorAttributes,
    Text,
    TopiclensError,
    digest,
)
from topiclens.toolkit import at_least
from topiclens_plugins.model.common.service import PROBE_TEXT, ServiceOptions, map_calls
from topiclens_plugins.model.llm import template as _template
from topiclens_plugins.model.llm.client import OPENAI_KEY_VARIABLE, RequestError
from topiclens_plugins.model.llm.completions import match_label
from topiclens_plugins.model.llm.server import Reply, Server

_MIN_LABEL_MASS = 0.5  # to use the probabilities of a reply whose answer is not a label


def _override_default(name: str, default: object) -> Any:
    """Return a copy of the `ServiceOptions` field `name`, with `default` as its default."""
    field = attrs.fields_dict(ServiceOptions)[name]
    return attrs.field(default=default, validator=field.validator, metadata=field.metadata)


@attrs.frozen(kw_only=True)
class OpenAI(ServiceOptions):
    """One chat completion for each text, scored by its log-probabilities or else by its answer."""

    source: str = attrs.field(metadata={"help": "the base URL, which usually ends in /v1"})
    labels: tuple[str, ...] = attrs.field(default=(), metadata={"help": "the answers to score"})
    model: str | None = attrs.field(
        default=None, metadata={"help": "its name on the server, if that has several"}
    )
    template: str | None = attrs.field(default=None, metadata={"help": _template.TEMPLATE_HELP})
    key_variable: str = attrs.field(
        default=OPENAI_KEY_VARIABLE,
        metadata={
            "help": "the environment variable with the key; the default is sent only to OpenAI",
            "affects_scores": False,
        },
    )
    tolerance: float = attrs.field(
        default=0.05,
        validator=at_least(0),
        metadata={
            "help": "the maximum difference between two calls' scores for one text",
            "affects_scores": False,
        },
    )
    max_tokens: int | None = attrs.field(
        default=None,
        validator=at_least(1),
        metadata={
            "help": "for a reply; by default a label's length, or 8,192 if the model reasons"
        },
    )
    check_system_fingerprint: bool = attrs.field(
        default=True, metadata={"help": "treat a changed `system_fingerprint` as another model"}
    )
    version: str | None = attrs.field(
        default=None,
        metadata={"help": "change it whenever the model does; only with it are answers reused"},
    )
    concurrency: int = _override_default("concurrency", 4)
    timeout: float | None = _override_default("timeout", 60.0)
    retries: int = _override_default("retries", 5)
    max_calls: int = _override_default("max_calls", 40_000)

    def __attrs_post_init__(self) -> None:
        url_parts = urlsplit(self.source)
        if url_parts.username or url_parts.password or url_parts.query:
            raise ValueError("the URL must contain no key or query, as run.toml records it")
        if url_parts.scheme not in ("http", "https") or not url_parts.hostname:
            raise ValueError("source must be a URL, such as http://localhost:8080/v1")
        if not self.key_variable.isidentifier():
            raise ValueError("key_variable is the name of a variable, not the key itself")

    def load(self, device: str) -> ServerPredictor:
        return ServerPredictor(self)


class ServerPredictor(PredictorAttributes):
    activation: Activation = "softmax"
    problem = "single-label"

    def __init__(self, options: OpenAI) -> None:
        self.labels, self._options = options.labels, options
        self.max_calls, self.tolerance = options.max_calls, options.tolerance
        self._template = _template.Template(options.template, options.labels)
        self._server = Server(options)
        self._replies: dict[str, Reply] = {}
        self._check_probe()
        request = options.source, self._server.model, self._template.template, self.labels
        self.fingerprint = Fingerprint(
            digest(request, options.version, self._server.parameters, self._server.identity),
            declared=options.version is not None,
        )

    def _check_probe(self) -> None:
        """Raise if two replies to `PROBE_TEXT` have probabilities more than `tolerance` apart."""
        prompt = self._template.render_prompt(PROBE_TEXT)
        first_probabilities = self._server.negotiate_parameters(prompt).probabilities
        self._has_probabilities = first_probabilities is not None
        if first_probabilities is None:
            return
        second_probabilities = self._server.complete_prompt(prompt).probabilities
        difference = (
            1
            if second_probabilities is None
            else abs(first_probabilities - second_probabilities).max()
        )
        if difference > self.tolerance:
            raise TopiclensError(
                f"The server gave one text probabilities that are {difference:.2g} apart. Turn off "
                "its sampling and prompt cache, or accept that with the option `tolerance`."
            )

    def fits(self, text: str) -> bool:
        return True

    def notes(self, texts: list[str]) -> Iterator[str]:
        self._template.check_placeholders(texts)
        if name := self._server.mismatched_model_name:
            yield f"answers as the model {name}, where {self._server.model} was requested."
        if "temperature" not in self._server.parameters:
            yield "refuses temperature 0, so its answers are sampled and may differ in another run."
        if not self._has_probabilities:
            yield "gives no log-probabilities, so its scores are 1 for its answer and else 0."
            return
        replies = list(self._replies.values()) or [self._get_reply(texts[0])]
        masses = [min(1, _sum_probabilities(reply)) for reply in replies]
        yield _template.build_mass_note(float(np.mean(masses)), replies[0].answer)

    def predict(self, texts: list[str]) -> Floats:
        replies = map_calls(self._get_reply, texts, self._options.concurrency)
        return np.array(list(map(self._compute_scores, texts, replies, strict=True)))

    def _get_reply(self, text: str) -> Reply:
        """Return the reply to `text`, cached so that a retried batch repeats no paid call."""
        if text not in self._replies:
            try:
                self._replies[text] = self._server.complete_prompt(
                    self._template.render_prompt(text)
                )
            except RequestError as error:  # for example, the text is too long: only it fails
                raise RuntimeError(str(error)) from None
        return self._replies[text]

    def _compute_scores(self, text: str, reply: Reply) -> Floats:
        label, mass = match_label(reply.answer, self.labels), _sum_probabilities(reply)
        if reply.probabilities is not None and mass > (_MIN_LABEL_MASS if label is None else 0):
            return reply.probabilities / mass
        if label is not None:
            return np.asarray(np.eye(len(self.labels))[label])
        if not any(Text.split_fields(text)):  # a model may answer an empty text with no label
            return np.full(len(self.labels), 1 / len(self.labels))
        if reply.is_unfinished:
            raise ValueError("it reached its token limit before it answered: raise `max_tokens`")
        raise ValueError(f"it answered {reply.answer[:60]!r}, which is none of the labels")


def _sum_probabilities(reply: Reply) -> float:
    return 0.0 if reply.probabilities is None else float(reply.probabilities.sum())
