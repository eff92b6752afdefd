"""Follows the log files of a watched job as they appear, grow, or are written again."""

import contextlib
import glob
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ddp_watch.analyzer.reading.growing import ChangeWatcher, Cursor


@dataclass
class LogFile:
    """A file to follow from `offset`. `label` goes before each of its lines."""

    path: Path
    offset: int = 0
    label: str = ""


class Follower:
    """Reads the new lines of the files that are added or match a pattern. What a match holds at first is skipped."""

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        self._patterns = [os.path.abspath(os.path.expanduser(pattern)) for pattern in patterns]
        self._files: dict[str, tuple[LogFile, Cursor]] = {}
        self._watcher = ChangeWatcher(lambda path: path in self._files)
        for path in self._matches():
            self._register(LogFile(path), _end_of(path))
            self._watcher.changed.set()

    def add(self, file: LogFile) -> None:
        self._register(file, Cursor(file.offset))
        self._watcher.changed.set()

    def wait(self, seconds: float) -> None:
        """Waits until a file changes or the time is up. Read afterwards in either case, as not every change is told."""
        for path in list(self._files):
            self._watcher.watch(os.path.dirname(path))
        self._watcher.changed.wait(seconds)
        self._watcher.changed.clear()

    def read(self, *, partial_lines: bool = False) -> Iterator[bytes]:
        """Yields what is new in blocks of whole lines, so that two files never share a line."""
        for path in self._matches():
            self._register(LogFile(path), Cursor())
        for file, cursor in list(self._files.values()):
            with contextlib.suppress(OSError):
                if file.path.is_file():
                    yield from _new_lines(file, cursor, partial_lines)

    def close(self) -> None:
        self._watcher.close()

    def _register(self, file: LogFile, cursor: Cursor) -> None:
        self._files.setdefault(os.path.realpath(file.path), (file, cursor))

    def _matches(self) -> list[Path]:
        return [Path(path) for pattern in self._patterns for path in sorted(glob.glob(pattern, recursive=True))]


def _end_of(path: Path) -> Cursor:
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as stream:
                return Cursor.at_end_of(stream)
    return Cursor()


def _new_lines(file: LogFile, cursor: Cursor, partial_lines: bool) -> Iterator[bytes]:
    label = file.label.encode()
    with file.path.open("rb") as stream:
        # A job that fails the same way twice writes the same bytes again, and only the file's times show it.
        for block in cursor.read(stream, whole_lines=not partial_lines, trust_time=True):
            yield b"".join(label + line + b"\n" for line in block.lstrip(b"\0").splitlines())
