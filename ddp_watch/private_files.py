"""Writes the files that quote a job's command and log, such as the report, for their owner alone."""

import contextlib
import os
import stat
from pathlib import Path

_OWNER_ONLY = 0o600


def write_private(path: Path, text: str) -> None:
    """Writes a file that only its owner can read. A pipe, a device and our own output keep their permissions."""
    stream = _own_stream(path)
    if stream is not None:
        descriptor = os.dup(stream)  # To open it again would write over what the job has printed.
    else:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | getattr(os, "O_BINARY", 0), _OWNER_ONLY)
    with open(descriptor, "w", encoding="utf-8", newline="\n") as file:
        if stream is None and os.name != "nt" and stat.S_ISREG(os.fstat(descriptor).st_mode):
            with contextlib.suppress(OSError):  # Some file systems have no permissions.
                os.chmod(descriptor, _OWNER_ONLY)
        file.write(text)


def discard(path: Path) -> None:
    """Removes a regular file, or empties it if it is behind a link or cannot be removed. Anything else is left."""
    if not path.is_file() or _own_stream(path) is not None:
        return
    if not path.is_symlink():
        with contextlib.suppress(OSError):
            path.unlink()
    with contextlib.suppress(FileNotFoundError):
        os.truncate(path, 0)


def _own_stream(path: Path) -> int | None:
    """Returns the descriptor of our standard output or error, if the path leads to it, as /dev/stdout does."""
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            status = os.fstat(descriptor)
            if status.st_ino and os.path.samestat(status, path.stat()):  # On Windows, devices have no number.
                return descriptor
    return None
