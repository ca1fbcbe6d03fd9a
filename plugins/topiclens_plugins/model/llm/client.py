"""OpenAI's client, restricted to the credentials that are configured for the server."""

import os
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from topiclens import TopiclensError
from topiclens_plugins.model.common.options import import_extra

if TYPE_CHECKING:
    from collections.abc import Callable

    from topiclens_plugins.model.llm.openai_server import OpenAI

OPENAI_KEY_VARIABLE = "OPENAI_API_KEY"
# The only headers sent to a server other than OpenAI's. The client adds more from the environment.
_ALLOWED_HEADERS = ("host", "content-length", "content-type", "accept", "accept-encoding")
_PERMANENT_STATUSES = 401, 403, 404  # no other text or retry would change these
_REJECTED_STATUSES = 400, 413, 422


class RequestError(TopiclensError):
    """The server rejected this request, and a retry would be rejected too."""


class TransientError(Exception):
    """A failure that a retry may resolve. `response` may have a `Retry-After` header."""

    def __init__(self, message: str, response: Any) -> None:
        super().__init__(message)
        self.response = response


class Client:
    """Sends requests, and redacts the API key from errors, because servers may echo it."""

    def __init__(self, options: OpenAI) -> None:
        openai, self._url = import_extra("openai", "openai"), options.source
        is_openai = is_openai_url(options.source)
        self._key_variable: str | None = options.key_variable
        if options.key_variable == OPENAI_KEY_VARIABLE and not is_openai:
            self._key_variable = None
        self._key = os.environ.get(self._key_variable or "", "").strip()
        self._client = openai.OpenAI(
            base_url=options.source,
            api_key=self._key or "none",
            timeout=options.timeout,
            max_retries=0,
            # A redirect would send the texts to another host, and a proxy could read an HTTP key.
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False,
                trust_env=options.source.startswith("https:"),
                event_hooks={"request": [] if is_openai else [self._restrict_headers]},
            ),
        )

    def _restrict_headers(self, request: Any) -> None:
        for name in request.headers.keys() - _ALLOWED_HEADERS:
            del request.headers[name]
        request.headers["User-Agent"] = "topiclens"
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"

    def list_models(self) -> list[str]:
        return list(self._send_request(lambda: [model.id for model in self._client.models.list()]))

    def create_completion(self, model: str, prompt: str, parameters: dict[str, Any]) -> Any:
        messages = [{"role": "user", "content": prompt}]
        create = self._client.chat.completions.create
        return self._send_request(lambda: create(model=model, messages=messages, **parameters))

    def _send_request(self, request: Callable[[], Any]) -> Any:
        try:
            return request()
        except Exception as error:
            message = f"{type(error).__name__}: {error}"
            message = (message.replace(self._key, "…") if self._key else message)[:300]
            status, response = getattr(error, "status_code", 0), getattr(error, "response", None)
        if status in _REJECTED_STATUSES or (status == 403 and "logprobs" in message.lower()):
            raise RequestError(message)
        if status in _PERMANENT_STATUSES or 300 <= status < 400:  # it may quote part of the key
            key_hint = (
                f"the key in {self._key_variable}"
                if self._key_variable
                else (f"the option `key_variable`: {OPENAI_KEY_VARIABLE} is sent only to OpenAI")
            )
            raise TopiclensError(
                f"{self._url} answered {status}. Check the URL, the option `model`, and {key_hint}."
            )
        raise TransientError(message, response)


def is_openai_url(url: str) -> bool:
    """Return whether `url` is OpenAI's API, or one of its regions, over HTTPS."""
    url_parts = urlsplit(url)
    return url_parts.scheme == "https" and f".{url_parts.hostname}".endswith(".api.openai.com")
