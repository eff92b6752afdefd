"""Follows log files as they grow, appear, or are written anew."""

import contextlib
import glob
import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_BLOCK = 1 << 20
_REMEMBERED = 64


@dataclass
class LogFile:
    """`label` goes before each of its lines. `ending` and `modified` tell growth from replacement."""

    path: Path
    offset: int = 0
    label: str = ""
    ending: bytes = b""
    modified: int = 0


class Follower:
    """What a matching file holds at the start is old, and is skipped."""

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        self._patterns = [os.path.abspath(os.path.expanduser(pattern)) for pattern in patterns]
        self._files: dict[str, LogFile] = {}
        self._folders: set[str] = set()
        self._changed = threading.Event()
        self._observer: Any = None
        for path in self._matches():
            self.add(_from_its_end(path))

    def add(self, file: LogFile) -> None:
        self._files.setdefault(os.path.realpath(file.path), file)
        self._changed.set()

    def wait(self, seconds: float) -> None:
        """Returns early on a change. Network file systems announce none, so read afterwards in any case."""
        for folder in {os.path.dirname(path) for path in list(self._files)} - self._folders:
            self._folders.add(folder)
            with contextlib.suppress(OSError):  # The system's watches may be used up.
                self._watch(folder)
        self._changed.wait(seconds)
        self._changed.clear()

    def _watch(self, folder: str) -> None:
        from watchdog import events, observers

        if self._observer is None:
            self._observer = observers.Observer()
            self._observer.start()
        handler: Any = events.FileSystemEventHandler()
        handler.on_any_event = self._on_event
        self._observer.schedule(handler, folder, event_filter=[events.FileModifiedEvent, events.FileCreatedEvent])

    def _on_event(self, event: Any) -> None:
        if event.src_path in self._files:
            self._changed.set()

    def read(self, *, partial_lines: bool = False) -> Iterator[bytes]:
        """Blocks of whole lines, so that files do not mix in mid-line."""
        for path in self._matches():
            self._files.setdefault(os.path.realpath(path), LogFile(path))
        for file in list(self._files.values()):
            with contextlib.suppress(OSError):
                if file.path.is_file():
                    yield from _new_lines(file, partial_lines)

    def _matches(self) -> list[Path]:
        return [Path(path) for pattern in self._patterns for path in sorted(glob.glob(pattern, recursive=True))]

    def close(self) -> None:
        self._changed.set()
        if self._observer is not None:
            self._observer.stop()


def _from_its_end(path: Path) -> LogFile:
    file = LogFile(path)
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as stream:
                stream.seek(max(path.stat().st_size - _REMEMBERED, 0))
                file.ending = stream.read(_REMEMBERED)
                file.offset, file.modified = stream.tell(), path.stat().st_mtime_ns
    return file


def _new_lines(file: LogFile, partial_lines: bool) -> Iterator[bytes]:
    with file.path.open("rb") as stream:
        status = os.fstat(stream.fileno())
        stream.seek(max(file.offset - len(file.ending), 0))
        written_again = status.st_size == file.offset and file.modified not in (0, status.st_mtime_ns)
        if status.st_size < file.offset or stream.read(len(file.ending)) != file.ending or written_again:
            file.offset, file.ending = 0, b""
        file.modified = status.st_mtime_ns
        while file.offset < status.st_size:
            stream.seek(file.offset)
            block = stream.read(min(_BLOCK, status.st_size - file.offset))
            end = max(block.rfind(b"\n"), block.rfind(b"\r")) + 1
            block = block[: end or (len(block) if partial_lines or len(block) == _BLOCK else 0)]
            if not block:
                return
            file.offset += len(block)
            file.ending = (file.ending + block)[-_REMEMBERED:]
            label = file.label.encode()
            yield b"".join(label + line + b"\n" for line in block.splitlines())
