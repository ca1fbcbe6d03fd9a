"""Calling a function that may never return."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait


def call_with_timeout[T](function: Callable[[], T], timeout: float, timeout_error: Exception) -> T:
    """Return `function()`, or raise `timeout_error` if it runs for over `timeout` seconds.
    The call runs in a daemon thread, which is abandoned on a timeout and does not block exit.
    """
    future: Future[T] = Future()

    def run_function() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run_function, daemon=True).start()
    if not wait([future], min(timeout, threading.TIMEOUT_MAX)).done:
        raise timeout_error
    return future.result()
