"""Writes the log from a thread of the relay, so that a file server that hangs cannot hold up the job's output."""

import threading
from collections import deque

from .log import Log

_MAX_WAITING_BYTES = 4 << 20
_DISK_TIMEOUT = 1.0
_GAP_NOTE = b"\n[ddp-watch: the disk was too slow, and part of this log was dropped]\n"


class LogWriter:
    def __init__(self, path: str) -> None:
        self._waiting: deque[bytes | str] = deque([path])
        self._bytes = 0
        self._is_dropping = False
        self._changed = threading.Condition()
        threading.Thread(target=self._work, daemon=True).start()

    def switch_to(self, path: str) -> None:
        with self._changed:
            self._waiting.append(path)
            self._changed.notify_all()

    def write(self, data: bytes) -> None:
        with self._changed:
            if self._is_dropping and self._waiting:
                return
            self._is_dropping = not self._changed.wait_for(lambda: self._bytes < _MAX_WAITING_BYTES, _DISK_TIMEOUT)
            data = _GAP_NOTE if self._is_dropping else data
            self._waiting.append(data)
            self._bytes += len(data)
            self._changed.notify_all()

    def flush(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._waiting, _DISK_TIMEOUT)

    def _work(self) -> None:
        log: Log | None = None
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                item = self._waiting[0]
            if isinstance(item, str):
                if log is not None:
                    log.close()
                log = Log(item)
            elif log is not None:
                log.write(item)
            with self._changed:
                self._waiting.popleft()
                self._bytes -= 0 if isinstance(item, str) else len(item)
                self._changed.notify_all()
