"""The timeout that stops a run whose model hangs under `--time-limit`."""

import math
import threading
import time
from collections.abc import Callable

from topiclens.common.threads import call_with_timeout
from topiclens.errors import TopiclensError

_MIN_TIMEOUT = 10.0  # seconds, so that a short limit still allows the first calls
_MAX_SLOWDOWN = 20  # a call may take this multiple of the duration that earlier calls predict


class Watchdog:
    """Runs the calls of the model `name`, each with a timeout of at least `time_limit` seconds."""

    def __init__(self, name: str, time_limit: float) -> None:
        self._name, self.time_limit = name, time_limit
        self._elapsed_seconds, self._character_count = 0.0, 0
        # A call that Ctrl-C abandoned may still be running, and predictors are not thread-safe.
        self._lock = threading.Lock()

    def call[T](self, function: Callable[[], T], character_count: int) -> T:
        """Return `function()`, which scores texts with `character_count` characters in total."""
        if math.isinf(self.time_limit):
            return function()
        expected_seconds = character_count * self._elapsed_seconds / max(1, self._character_count)
        timeout = max(self.time_limit, _MIN_TIMEOUT, _MAX_SLOWDOWN * expected_seconds)
        timeout_error = TopiclensError(
            f"The model {self._name!r} did not return from one call in {timeout:.3g} s, which is "
            "over --time-limit. Computed values are stored. Check the model, or raise the limit."
        )

        def call_locked() -> T:
            with self._lock:
                return function()

        start_time = time.monotonic()
        result = call_with_timeout(call_locked, timeout, timeout_error)
        self._elapsed_seconds += time.monotonic() - start_time
        self._character_count += character_count
        return result
