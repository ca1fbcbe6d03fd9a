"""The `topiclens` logger, for messages that are not part of a report."""

import logging
import sys

from topiclens.common.escaping import printable


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm  # writes above any progress bar

        tqdm.write(printable(self.format(record)), file=sys.stderr)


def get_logger() -> logging.Logger:
    """Return the `topiclens` logger. It writes to stderr unless the application added a handler."""
    logger = logging.getLogger("topiclens")
    logger.setLevel(logger.level or logging.INFO)
    if not logger.handlers:
        logger.addHandler(_StderrHandler())
        logger.propagate = False  # a root handler would repeat each message
    return logger
