"""Calls to a function that may wrap a remote service."""

import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import partial
from itertools import count
from typing import Any

import attrs
import tenacity

from topiclens import TopiclensError
from topiclens.toolkit import at_least, call_with_timeout

PROBE_TEXT = "It was all right."
_MAX_BACKOFF_SECONDS, _MAX_RETRY_AFTER_SECONDS = 60, 600


@attrs.frozen(kw_only=True, slots=False)
class ServiceOptions:
    version: str | None = attrs.field(
        default=None,
        metadata={"help": "change it whenever the outputs change; reruns then make fewer calls"},
    )
    concurrency: int = attrs.field(
        default=1,
        validator=at_least(1),
        metadata={"help": "the maximum number of concurrent calls", "affects_scores": False},
    )
    timeout: float | None = attrs.field(
        default=None,
        validator=attrs.validators.optional(attrs.validators.gt(0)),
        metadata={
            "help": "the seconds after which a call counts as failed",
            "affects_scores": False,
        },
    )
    retries: int = attrs.field(
        default=0,
        validator=at_least(0),
        metadata={
            "help": "the maximum number of retries of a failed call",
            "affects_scores": False,
        },
    )
    backoff: float = attrs.field(
        default=1.0,
        validator=at_least(0),
        metadata={
            "help": "the seconds before the first retry; each later wait doubles, up to 60",
            "affects_scores": False,
        },
    )
    max_calls: int | None = attrs.field(
        default=None,
        validator=at_least(1),
        metadata={
            "help": "stop the run rather than make more calls than this, retries included",
            "affects_scores": False,
        },
    )


class Service:
    """Wraps `function` with the timeout, retries and `max_calls` of `options`."""

    def __init__(self, function: Callable[[list[Any]], Any], options: ServiceOptions) -> None:
        self._function, self._options = function, options
        self._call_counter = count(1)
        self._accepted_input: Any = None
        jitter = tenacity.wait_random(0, options.backoff / 4)
        backoff = tenacity.wait_exponential(options.backoff, max=_MAX_BACKOFF_SECONDS) + jitter
        self._retrying = tenacity.Retrying(
            stop=tenacity.stop_after_attempt(1 + options.retries),
            wait=lambda state: max(backoff(state), _read_retry_after(state)),
            retry=tenacity.retry_if_exception(_is_retryable),
            reraise=True,
        )

    def __call__(self, texts: list[Any]) -> Any:
        try:
            result = self._retrying(self._call_function, texts)
        except Exception as error:
            if self._options.retries and _is_retryable(error):
                self._check_availability(is_pair=isinstance(texts[0], tuple))
            raise
        self._accepted_input = texts[0]
        return result

    def _check_availability(self, is_pair: bool) -> None:
        """Raise if a valid input fails too, so that an outage does not exhaust every text's
        retries.
        """
        probe = (PROBE_TEXT, PROBE_TEXT) if is_pair else PROBE_TEXT
        try:
            self._retrying(self._call_function, [self._accepted_input or probe])
        except TopiclensError:
            raise
        except Exception as error:
            raise TopiclensError(
                f"The model's service is unavailable: two different calls each failed "
                f"{1 + self._options.retries} times ({type(error).__name__}: {error}). Finished "
                "attributions are stored. Run again when it is back, or raise `retries`."
            ) from None

    def _call_function(self, texts: list[Any]) -> Any:
        max_calls, timeout = self._options.max_calls, self._options.timeout
        if max_calls is not None and next(self._call_counter) > max_calls:
            raise TopiclensError(
                f"The model reached its max_calls of {max_calls:,}. Finished attributions are "
                "stored: run again to resume, or raise `max_calls`."
            )
        if timeout is None:
            return self._function(list(texts))
        timeout_error = TimeoutError(f"no answer within the timeout of {timeout:g} s")
        return call_with_timeout(partial(self._function, list(texts)), timeout, timeout_error)


def _is_retryable(error: BaseException) -> bool:
    return isinstance(error, Exception) and not isinstance(error, TopiclensError)


def _read_retry_after(state: tenacity.RetryCallState) -> float:
    """Return the seconds in the `Retry-After` header of the last error in `state`, or 0."""
    error = state.outcome.exception() if state.outcome else None
    headers = getattr(getattr(error, "response", None), "headers", {})
    value, seconds = str(headers.get("Retry-After", "")), 0.0
    if re.fullmatch(r"\d+(\.\d+)?", value):
        seconds = float(value)
    else:
        with suppress(ValueError):
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
    if seconds > _MAX_RETRY_AFTER_SECONDS:
        raise TopiclensError(
            f"The model's service asks for no calls in the next {seconds / 60:,.0f} minutes "
            "(Retry-After). Finished attributions are stored. Run again then."
        )
    return seconds


def map_calls[T, R](call: Callable[[T], R], batches: Sequence[T], concurrency: int) -> list[R]:
    """Return `call` of each of `batches`, in order. An error cancels the pending calls."""
    if concurrency == 1:
        return list(map(call, batches))
    import joblib  # its threads are daemons, so a call that hangs does not block exit

    parallel = joblib.Parallel(concurrency, backend="threading")
    return list(parallel(map(joblib.delayed(call), batches)))
