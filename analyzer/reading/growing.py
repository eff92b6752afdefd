"""Reads what is new in a file that grows, is truncated or is replaced, and waits for such changes."""

import contextlib
import errno
import os
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple

from ddp_watch.analyzer.reading.decoding import HOLE, leading_nuls, spare_nuls

_BLOCK_BYTES = 1 << 20
_ENDING_BYTES = 64
_BEGINNING_BYTES = 1024


class _Version(NamedTuple):
    """What tells a file from a later one that has the same size and ending."""

    modified: int
    inode: int
    beginning: bytes

    @classmethod
    def of(cls, stream: BinaryIO, status: os.stat_result) -> "_Version":
        stream.seek(0)
        return cls(status.st_mtime_ns, status.st_ino, stream.read(min(_BEGINNING_BYTES, status.st_size)))

    def was_rewritten(self, now: "_Version", accessed: int) -> bool:
        """Returns whether the file was written since, and not merely touched.

        `touch` sets the access time too, while a write leaves it behind. On Windows a write may set both.
        """
        if now.modified == self.modified:
            return False
        return now.inode != self.inode or now.beginning != self.beginning or accessed < now.modified or os.name == "nt"


@dataclass
class Cursor:
    """How far a file has been read.

    `ending` holds the bytes just before `offset`. If the file no longer has them there, its content was replaced.
    `version` is the file as it was last checked.
    """

    offset: int = 0
    ending: bytes = b""
    version: _Version | None = None

    @classmethod
    def at_end_of(cls, stream: BinaryIO) -> "Cursor":
        status = os.fstat(stream.fileno())
        version = _Version.of(stream, status)
        stream.seek(max(status.st_size - _ENDING_BYTES, 0))
        ending = stream.read(min(_ENDING_BYTES, status.st_size))
        return cls(stream.tell(), ending, version)

    def fits(self, stream: BinaryIO) -> bool:
        """Returns whether the file holds what was read last, in the same place."""
        stream.seek(max(self.offset - len(self.ending), 0))
        return os.fstat(stream.fileno()).st_size >= self.offset and stream.read(len(self.ending)) == self.ending

    def read(
        self,
        stream: BinaryIO,
        *,
        whole_lines: bool = False,
        trust_time: bool = False,
        on_restart: Callable[[], None] | None = None,
    ) -> Iterator[bytes]:
        """Yields the bytes after the cursor in blocks, and moves it past each.

        A file that was truncated or replaced is read from its start, after a call of `on_restart`. With `trust_time`,
        so is one that was written again to the same size. With `whole_lines`, an unfinished line is left for later.
        Most of a long run of NULs is skipped.
        """
        status = os.fstat(stream.fileno())
        before, self.version = self.version, _Version.of(stream, status) if trust_time else None
        rewritten = False
        if before and self.version and status.st_size == self.offset:
            rewritten = before.was_rewritten(self.version, status.st_atime_ns)
        if rewritten or not self.fits(stream):
            if on_restart:
                on_restart()
            self.offset, self.ending = 0, b""
        while self.offset < status.st_size:
            stream.seek(self.offset)
            block = stream.read(min(_BLOCK_BYTES, status.st_size - self.offset))
            if block.startswith(2 * HOLE) and self._skip_nuls(stream, status.st_size):
                continue
            if whole_lines or len(block) == _BLOCK_BYTES:
                block = _up_to_last_line_break(block)
            if not block:
                return
            self.offset += len(block)
            self.ending = (self.ending + block[-_ENDING_BYTES:])[-_ENDING_BYTES:]
            yield block

    def _skip_nuls(self, stream: BinaryIO, size: int) -> bool:
        """Moves past the gap that a writer leaves when it goes on at its old offset in a truncated file."""
        skipped = spare_nuls(_end_of_nuls(stream, self.offset, size) - self.offset)
        self.offset += skipped
        self.ending = (self.ending + bytes(min(skipped, _ENDING_BYTES)))[-_ENDING_BYTES:]
        return skipped > 0


def _end_of_nuls(stream: BinaryIO, offset: int, size: int) -> int:
    if (seek_data := getattr(os, "SEEK_DATA", None)) is not None:
        try:
            offset = stream.seek(offset, seek_data)
        except OSError as error:  # The file system may not know where its holes are.
            if error.errno == errno.ENXIO:
                return size
    stream.seek(offset)
    while offset < size and (nuls := leading_nuls(stream.read(_BLOCK_BYTES))):
        offset += nuls
        if nuls < _BLOCK_BYTES:
            break
    return min(offset, size)


def _up_to_last_line_break(block: bytes) -> bytes:
    """Returns the whole lines of a block. A line that fills a block is returned too, so that reading goes on."""
    end = max(block.rfind(b"\n"), block.rfind(b"\r")) + 1
    if not end and len(block) == _BLOCK_BYTES:
        return block
    return block[:end]


class ChangeWatcher:
    """Sets `changed` when the system announces a change to a path that `is_wanted` accepts.

    Network file systems announce nothing, so a caller must poll as well.
    """

    def __init__(self, is_wanted: Callable[[str], bool] = lambda _: True) -> None:
        self.changed = threading.Event()
        self._is_wanted = is_wanted
        self._folders: set[tuple[str, bool]] = set()
        self._observer: Any = None

    def watch(self, folder: str, *, recursive: bool = False) -> None:
        from watchdog import events, observers

        if (folder, recursive) in self._folders:
            return
        self._folders.add((folder, recursive))
        handler: Any = events.FileSystemEventHandler()
        handler.on_any_event = self._on_event
        kinds = [events.FileModifiedEvent, events.FileCreatedEvent, events.FileMovedEvent, events.DirCreatedEvent]
        with contextlib.suppress(OSError):  # The folder is not there yet, or the system's watches are used up.
            if self._observer is None:
                self._observer = observers.Observer()
                self._observer.start()
            self._observer.schedule(handler, folder, recursive=recursive, event_filter=kinds)

    def _on_event(self, event: Any) -> None:
        if self._is_wanted(event.src_path) or self._is_wanted(event.dest_path):
            self.changed.set()

    def close(self) -> None:
        """Stops watching, and wakes whoever waits for `changed`."""
        self.changed.set()
        if self._observer is not None:
            self._observer.stop()
