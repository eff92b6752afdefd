"""Sends the package's logging to a file in the run's folder, for `--debug`."""

import contextlib
import logging
import sys
from collections.abc import Iterator
from pathlib import Path

from ddp_watch.analyzer.redact import redact


class _RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


class _QuietFileHandler(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk must not put tracebacks of ours among the job's output."""


@contextlib.contextmanager
def logging_to(path: Path) -> Iterator[None]:
    import platform  # These two are slow to import.
    from importlib.metadata import version

    logger = logging.getLogger("ddp_watch")
    handler, level = _QuietFileHandler(path, encoding="utf-8", errors="backslashreplace"), logger.level
    handler.setFormatter(_RedactingFormatter("%(asctime)s %(message)s"))
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    logger.debug("ddp-watch %s, Python %s, %s", version("ddp-watch"), sys.version.split()[0], platform.platform())
    try:
        yield
    finally:
        logger.setLevel(level)
        logger.removeHandler(handler)
        with contextlib.suppress(OSError):
            handler.close()
