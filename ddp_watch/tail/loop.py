"""Follows files and folders of live logs, through rotation, and remembers how far it has come."""

import contextlib
import hashlib
import json
import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from watchdog import events, observers

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.batch.inputs import LogInput, Selection, find_logs
from ddp_watch.tail.live_log import LiveLog, Position

_FORMAT = 1
_TICK_SECONDS, _POLL_SECONDS = 0.1, 0.6
_MOST_SHARE_SCANNING = 0.2
_OLD_SECONDS = 60.0
_ROTATED = re.compile(r"(.+)[.-]\d+")
_CHANGES = [events.FileModifiedEvent, events.FileCreatedEvent, events.FileMovedEvent, events.DirCreatedEvent]

Failure = tuple[str, Diagnosis]


class Tail:
    """Files are known by device and inode, so one that is renamed keeps its place."""

    def __init__(
        self,
        paths: Sequence[str],
        selection: Selection,
        rules: tuple[Path, ...],
        home: Path,
        warn: Callable[[str], None],
    ) -> None:
        self._paths, self._selection, self._rules, self._warn = paths, selection, rules, warn
        name = hashlib.sha256(json.dumps(sorted(map(os.path.abspath, paths))).encode()).hexdigest()[:16]
        self._state_file = home / "tail" / f"{name}.json"
        self._saved = self._load()
        self._logs: dict[str, LiveLog] = {}
        self._warned: set[str] = set()
        self._changed = threading.Event()

    def follow(self, *, new_only: bool) -> Iterator[Failure]:
        skips_old = new_only and not self._saved
        with self._notifications():
            next_scan = soonest_scan = 0.0
            while True:
                started = time.monotonic()
                if started >= next_scan or (self._changed.is_set() and started >= soonest_scan):
                    self._changed.clear()
                    yield from self._scan(skips_old)
                    # Network file systems announce nothing, so they are polled; a large tree less often.
                    soonest_scan = started + (time.monotonic() - started) / _MOST_SHARE_SCANNING * (next_scan > 0)
                    next_scan, skips_old = max(started + _POLL_SECONDS, soonest_scan), False
                for log in self._logs.values():
                    if diagnosis := log.judge():
                        yield log.path, diagnosis
                self.save()
                time.sleep(_TICK_SECONDS)

    @contextlib.contextmanager
    def _notifications(self) -> Iterator[None]:
        handler: Any = events.FileSystemEventHandler()
        handler.on_any_event = lambda _: self._changed.set()
        observer = observers.Observer()
        observer.start()
        for path in self._paths:
            is_folder = os.path.isdir(path)
            with contextlib.suppress(OSError):  # Its folder is not there yet, or the system's watches are used up.
                folder = path if is_folder else os.path.dirname(os.path.abspath(path))
                observer.schedule(handler, folder, recursive=is_folder, event_filter=_CHANGES)
        try:
            yield
        finally:
            observer.stop()

    def _scan(self, skips_old: bool) -> Iterator[Failure]:
        present = set()
        for found in find_logs(self._paths, self._selection, self._warn_once):
            if found.identity is None or found.identity in present:
                continue
            present.add(found.identity)
            try:
                log = self._logs.get(found.identity) or self._meet(found, found.identity, skips_old)
                log.path = found.path
                log.read(found.stamp)
            except OSError as error:
                self._warn_once(f"{found.path}: {error.strerror}")
                continue
            is_old = time.time() - (found.modified or 0) > _OLD_SECONDS
            if is_old and log.has_read(found.size) and (diagnosis := log.judge(now_or_never=True)):
                yield log.path, diagnosis
        for identity in self._logs.keys() - present:
            log = self._logs.pop(identity)
            with contextlib.suppress(OSError):
                if diagnosis := log.drain():
                    yield log.path, diagnosis

    def _meet(self, found: LogInput, identity: str, skips_old: bool) -> LiveLog:
        position = Position(**self._saved[identity]) if identity in self._saved else Position()
        original = _ROTATED.fullmatch(found.path)
        is_copy = original is not None and any(
            log.path == original[1] and log.was_copied_to(found.path) for log in self._logs.values()
        )
        if identity not in self._saved and (skips_old or is_copy):
            position = Position.at_end_of(found.path)
        log = self._logs[identity] = LiveLog(found.path, self._rules, position)
        return log

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self._warn(message)

    def _load(self) -> dict[str, dict[str, Any]]:
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            state = json.loads(self._state_file.read_text(encoding="utf-8"))
            if state["format"] == _FORMAT:
                return {identity: asdict(Position(**position)) for identity, position in state["files"].items()}
        return {}

    def save(self, *, forgetting: bool = True) -> None:
        """In the middle of a scan, a file that has not been met yet must keep its place."""
        files = {} if forgetting else dict(self._saved)
        files.update((identity, vars(log.judged)) for identity, log in self._logs.items())
        if files == self._saved or not files:
            return
        self._saved = files
        try:
            self._state_file.parent.mkdir(0o700, parents=True, exist_ok=True)
            draft = self._state_file.with_suffix(f".{os.getpid()}")
            draft.write_text(json.dumps({"format": _FORMAT, "files": files}), encoding="utf-8")
            draft.replace(self._state_file)
        except OSError as error:
            self._warn_once(f"cannot keep the place in {self._state_file.parent}: {error.strerror}")
