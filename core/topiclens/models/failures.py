"""Isolation of the texts that make a batch fail."""

from collections.abc import Callable, Sequence

import attrs

from topiclens.errors import ComponentError, TopiclensError

_TOLERATED_FAILURE_COUNT = 5
# The attributed sample must stay unbiased, whereas scoring counts and reports its failures.
MAX_SAMPLE_FAILURE_RATE, MAX_SCORING_FAILURE_RATE = 0.05, 0.6


@attrs.frozen
class Failure:
    """The `reason` why one text has no result."""

    reason: str


def check_failure_rate(
    failure_count: int, text_count: int, last_error: str, max_rate: float = MAX_SAMPLE_FAILURE_RATE
) -> None:
    """Raise, quoting `last_error`, if `failure_count` is high enough to bias the sample."""
    if failure_count > max(_TOLERATED_FAILURE_COUNT, max_rate * text_count):
        raise TopiclensError(
            f"Too many texts fail: {failure_count} so far. Computed values are stored. {last_error}"
        )


def isolate_failures[T, R](
    function: Callable[[Sequence[T]], Sequence[R]],
    items: Sequence[T],
    max_rate: float = MAX_SAMPLE_FAILURE_RATE,
) -> list[R | Failure]:
    """Return the result of `function` for each of `items`, bisecting any batch that fails."""
    results: list[R | Failure] = []
    pending, failure_count = [items], 0
    while pending:
        batch = pending.pop()
        try:
            results += function(batch)
        except ComponentError as error:
            if len(batch) > 1:
                pending += [batch[len(batch) // 2 :], batch[: len(batch) // 2]]
                continue
            failure_count += 1
            check_failure_rate(failure_count, len(items), str(error), max_rate)
            results.append(Failure(str(error)))
    return results
