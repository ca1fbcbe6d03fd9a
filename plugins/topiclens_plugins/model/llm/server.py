"""One model on a server: the parameters that it accepts, its identity, and its replies."""

import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import attrs

from topiclens import Floats, TopiclensError
from topiclens_plugins.model.common.service import Service
from topiclens_plugins.model.llm.client import Client, RequestError, TransientError
from topiclens_plugins.model.llm.completions import compute_probabilities, extract_answer

if TYPE_CHECKING:
    from topiclens_plugins.model.llm.openai_server import OpenAI

_MAX_TOP_LOGPROBS, _MIN_TOP_LOGPROBS = 20, 5  # OpenAI's cap, and that of some Azure deployments
_PREAMBLE_TOKENS, _REASONING_TOKENS = 8, 8192
_MIN_CONTEXT_TOKENS = 128  # assumed of every server


@attrs.frozen(eq=False)
class Reply:
    """A parsed completion. `probabilities` is None if it has no log-probabilities for `answer`."""

    answer: str
    probabilities: Floats | None
    is_unfinished: bool  # it reached the token limit before it began to answer


class Server:
    """A model on a server. Every reply must have the `identity` of the first one.

    That is the reply's `model` and `system_fingerprint`.
    """

    def __init__(self, options: OpenAI) -> None:
        self._options, self._client = options, Client(options)
        self._service = Service(self._create_completion, options)
        self.model = options.model or self._get_only_model()
        # A token has at least one byte.
        answer_tokens = _PREAMBLE_TOKENS + max(len(label.encode()) for label in options.labels)
        self.parameters: dict[str, Any] = {
            "logprobs": True,
            "top_logprobs": _MAX_TOP_LOGPROBS,
            "temperature": 0,
            "max_completion_tokens": options.max_tokens or answer_tokens,
        }
        self.identity: tuple[str | None, str | None] | None = None
        self._max_tokens_read = _MIN_CONTEXT_TOKENS
        self._truncated_token_count: int | None = None
        self._context_lock = threading.Lock()

    def _get_only_model(self) -> str:
        try:
            names = self._client.list_models()
        except TransientError as error:
            raise TopiclensError(f"{self._options.source} lists no models: {error}") from None
        if len(names) != 1:
            raise TopiclensError(f"The server has {len(names)} models. Set the option `model`.")
        return names[0]

    def negotiate_parameters(self, prompt: str) -> Reply:
        """Relax `parameters` until the server answers `prompt`, and return that reply."""
        while True:
            try:
                reply = self.complete_prompt(prompt)
            except RequestError as error:
                if not self._relax_parameter(str(error).lower()):
                    raise TopiclensError(f"The server refuses a short prompt: {error}") from None
                continue
            if not reply.is_unfinished:
                break
            if not self._allow_reasoning():
                raise TopiclensError(
                    f"The model gave no answer within {self.parameters['max_completion_tokens']:,} "
                    "tokens, its reasoning included. Raise the option `max_tokens`."
                )
        self._check_model_name()
        return reply

    def _relax_parameter(self, message: str) -> bool:
        """Change the parameter that the error `message` names. Return False if there is none."""
        parameters = self.parameters
        if "top_logprobs" in message and parameters.get("top_logprobs") == _MAX_TOP_LOGPROBS:
            parameters["top_logprobs"] = _MIN_TOP_LOGPROBS
        elif "logprobs" in message and "logprobs" in parameters:
            del parameters["logprobs"], parameters["top_logprobs"]
        elif "temperature" in message and "temperature" in parameters:
            del parameters["temperature"]
        else:
            return "max_tokens" in message and self._allow_reasoning()
        return True

    def _allow_reasoning(self) -> bool:
        is_raised = self.parameters["max_completion_tokens"] == _REASONING_TOKENS
        if self._options.max_tokens or is_raised:
            return False
        self.parameters["max_completion_tokens"] = _REASONING_TOKENS
        return True

    @property
    def mismatched_model_name(self) -> str | None:
        """The model name in the replies if it differs from `model`, else None."""
        name = self.identity and self.identity[0]
        return name if name and name != self.model else None

    def _check_model_name(self) -> None:
        """Raise if the server ignores `model` and serves its only one, as llama-server does."""
        names = []
        if self.mismatched_model_name:
            with suppress(TransientError, TopiclensError):  # not every server lists its models
                names = self._client.list_models()
        if names == [self.mismatched_model_name]:
            raise TopiclensError(
                f"The server has no model {self.model!r}, and answers with its only one, "
                f"{names[0]!r}. Correct the option `model`, or leave it out."
            )

    def complete_prompt(self, prompt: str) -> Reply:
        completion = self._service([prompt])
        if (token_count := _get_prompt_tokens(completion)) and self._is_truncated(token_count):
            raise RequestError(
                f"the server truncated the prompt to {token_count:,} tokens. Raise its context "
                "length, such as with OLLAMA_CONTEXT_LENGTH"
            )
        choice = completion.choices[0]
        answer = extract_answer(choice.message.content or "")
        steps = (choice.logprobs and choice.logprobs.content) or ()
        probabilities = compute_probabilities(steps, answer, self._options.labels)
        return Reply(answer, probabilities, choice.finish_reason == "length" and not answer)

    def _create_completion(self, prompts: list[str]) -> Any:
        completion = self._client.create_completion(self.model, prompts[0], self.parameters)
        if not getattr(completion, "choices", None):
            raise TransientError("the reply has no choices", None)
        is_checked = self._options.check_system_fingerprint
        identity = completion.model, completion.system_fingerprint if is_checked else None
        self.identity = self.identity or identity
        if identity != self.identity:
            raise TopiclensError(
                f"The model at {self._options.source} was replaced during the run: the `model` and "
                f"`system_fingerprint` of its replies went from {self.identity} to {identity}. Run "
                "again. If several backends serve one model, set the option "
                "check_system_fingerprint=false."
            )
        return completion

    def _is_truncated(self, token_count: int) -> bool:
        """Return whether a prompt of which the server read `token_count` tokens was truncated.

        Ollama silently truncates every long prompt to one length, of at least half its context. So
        a longer filler prompt reveals either that length or that the context is larger.
        """
        with self._context_lock:
            if self._truncated_token_count is None and 2 * token_count >= self._max_tokens_read:
                filler_count = 3 * token_count
                try:
                    read_count = _get_prompt_tokens(self._service(["a " * filler_count]))
                except RequestError:  # it rejects long prompts instead of truncating them
                    read_count = 0
                if read_count >= filler_count:
                    self._max_tokens_read = read_count
                else:
                    self._truncated_token_count = read_count
            return token_count == self._truncated_token_count


def _get_prompt_tokens(completion: Any) -> int:
    return int((completion.usage and completion.usage.prompt_tokens) or 0)
