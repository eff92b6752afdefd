"""Copies what the job writes to files into the attempt's log, where diagnosis and stall detection see it."""

import contextlib
import threading
from collections.abc import Callable, Sequence

from ddp_watch.analyzer.follow import Follower, LogFile

_POLL_SECONDS = 2.0
_MIN_PAUSE_SECONDS = 0.2  # A file that changes all the time must not keep a core busy.


class LogFiles:
    def __init__(self, patterns: Sequence[str]) -> None:
        self._follower = Follower(patterns)
        self._is_needed = bool(patterns)
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._thread: threading.Thread | None = None

    def follow(self, files: Sequence[LogFile], sink: Callable[[bytes], None]) -> None:
        for file in files:
            self._follower.add(file)
        if self._thread is None and (files or self._is_needed):
            self._sink = sink
            self._thread = threading.Thread(target=self._run, daemon=True)
            self._thread.start()

    def _run(self) -> None:
        while not self._closed.wait(_MIN_PAUSE_SECONDS):
            self._follower.wait(_POLL_SECONDS)
            self.catch_up(partial_lines=False)

    def catch_up(self, *, partial_lines: bool = True) -> None:
        with self._lock, contextlib.suppress(OSError):
            if self._thread is not None and not self._closed.is_set():
                for block in self._follower.read(partial_lines=partial_lines):
                    self._sink(block)

    def close(self) -> None:
        with self._lock:
            self._closed.set()
        self._follower.close()
