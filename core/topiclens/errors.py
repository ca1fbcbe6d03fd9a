"""Errors that users can act on."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager


class TopiclensError(Exception):
    """An error in the user's input. The message names the cause and the fix."""


class ComponentError(TopiclensError):
    """An exception in third-party code, or NaN from a model. A single text may be the cause."""


class ErrorCollector:
    """Collects errors, so that they can be raised together."""

    def __init__(self) -> None:
        self._messages: list[str] = []
        self._cause: Exception | None = None

    def add_error(self, message: str) -> None:
        self._messages.append(message)

    @contextmanager
    def collect_errors(self) -> Iterator[None]:
        try:
            yield
        except TopiclensError as error:
            self.add_error(str(error))
            self._cause = self._cause or error

    def raise_errors(self) -> None:
        if self._messages:
            raise TopiclensError(" ".join(dict.fromkeys(self._messages))) from self._cause


def listing(names: Iterable[object], most: int = 30) -> str:
    """Return the first `most` of `names`, quoted and comma-separated, for a message."""
    quoted_names = [repr(str(name)) for name in names]
    suffix = f" and {len(quoted_names) - most} more" if len(quoted_names) > most else ""
    return ", ".join(quoted_names[:most]) + suffix if quoted_names else "none"


def unknown(what: str, name: str, valid: Iterable[str]) -> TopiclensError:
    """Return the error for a `name` of the category `what` that is not in `valid`."""
    valid = list(valid)
    close_matches = difflib.get_close_matches(name, valid, n=1)
    hint = f" Did you mean {close_matches[0]!r}?" if close_matches else ""
    return TopiclensError(f"Unknown {what} {name!r}.{hint} Choose from: {listing(valid)}.")


def format_error(error: BaseException) -> str:
    """Format `error` on one line, with its type unless it is a `TopiclensError`."""
    message = " ".join(str(error).split())
    return message if isinstance(error, TopiclensError) else f"{type(error).__name__}: {message}"


@contextmanager
def blame(culprit: str) -> Iterator[None]:
    """Wrap an exception from third-party code in a `TopiclensError` that names `culprit`."""
    try:
        yield
    except TopiclensError, KeyboardInterrupt, GeneratorExit:  # the last closes a generator
        raise
    except BaseException as error:
        if isinstance(error, BaseExceptionGroup) and error.subgroup(KeyboardInterrupt):
            raise KeyboardInterrupt from error
        # An exit or a cancellation is not caused by a text, so the run must not skip one for it.
        error_type = ComponentError if isinstance(error, Exception) else TopiclensError
        raise error_type(f"{culprit} failed: {format_error(error)}") from error


def resolve_index(kind: str, key: str | int, names: Sequence[str]) -> int:
    """Return the index in `names` of `key`, a name or an index. Raise for an unknown `kind`."""
    if isinstance(key, str):
        if key in names:
            return names.index(key)
    elif -len(names) <= key < len(names):
        return int(key) % len(names)
    raise unknown(kind, str(key), names)
