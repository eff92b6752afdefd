"""Follows files and folders of live logs, through rotation, and stores how far each was read."""

import contextlib
import hashlib
import json
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.analyzer.reading.growing import ChangeWatcher
from ddp_watch.batch.inputs import LogInput, Selection, find_logs
from ddp_watch.tail.live_log import LiveLog, Position

_FORMAT = 1
_TICK_SECONDS, _POLL_SECONDS = 0.1, 0.6
_MAX_SHARE_SCANNING = 0.2
_OLD_SECONDS = 60.0
_ROTATED = re.compile(r"(.+)[.-]\d+")

Failure = tuple[str, Diagnosis]


def _is_old(found: LogInput) -> bool:
    return time.time() - (found.modified or 0) > _OLD_SECONDS


class Tail:
    """Follows a set of paths. A file is known by its device and inode, so it keeps its position when renamed."""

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

    def follow(self, *, new_only: bool, on_scan: Callable[[], None] = lambda: None) -> Iterator[Failure]:
        """Yields each failure with the path of its log, and never ends."""
        with contextlib.closing(ChangeWatcher()) as watcher:
            for path in self._paths:
                if os.path.isdir(path):
                    watcher.watch(path, recursive=True)
                else:
                    watcher.watch(os.path.dirname(os.path.abspath(path)))
            next_scan, soonest_scan = time.monotonic() + _POLL_SECONDS, 0.0
            yield from self._scan(skips_old=new_only and not self._saved)
            while True:
                for log in self._logs.values():
                    if diagnosis := log.new_failure():
                        yield log.path, diagnosis
                self.save()
                time.sleep(_TICK_SECONDS)
                started = time.monotonic()
                if started >= next_scan or (watcher.changed.is_set() and started >= soonest_scan):
                    watcher.changed.clear()
                    yield from self._scan(skips_old=False)
                    on_scan()
                    # Network file systems announce nothing, so they are polled; a large tree less often.
                    soonest_scan = started + (time.monotonic() - started) / _MAX_SHARE_SCANNING
                    next_scan = max(started + _POLL_SECONDS, soonest_scan)

    def _scan(self, *, skips_old: bool) -> Iterator[Failure]:
        present = set()
        for found in find_logs(self._paths, self._selection, self._warn_once):
            if found.identity is None or found.identity in present:
                continue
            present.add(found.identity)
            try:
                log = self._logs.get(found.identity) or self._add(found, found.identity, skips_old)
                if log is None:
                    continue
                log.path = found.path
                log.read(found.stamp)
            except OSError as error:
                self._warn_once(f"{found.path}: {error.strerror}")
                continue
            if _is_old(found) and log.has_read(found.size) and (diagnosis := log.new_failure(without_delay=True)):
                yield log.path, diagnosis
        for identity in self._logs.keys() - present:
            log = self._logs.pop(identity)
            with contextlib.suppress(OSError):
                if diagnosis := log.finish():
                    yield log.path, diagnosis

    def _add(self, found: LogInput, identity: str, skips_old: bool) -> LiveLog | None:
        """Returns None while the file may be an unfinished copy of a log that is followed."""
        rotated = _ROTATED.fullmatch(found.path)
        originals = [log for log in self._logs.values() if log.path == rotated[1]] if rotated else []
        if identity in self._saved:
            position = Position(**self._saved[identity])
        elif skips_old:
            position = Position.at_end_of(found.path)
        # This is asked first, because the original is truncated only once its copy is complete.
        elif any(log.begins_with(found.path) for log in originals):
            if not _is_old(found):
                return None
            position = Position.at_end_of(found.path)
        elif any(log.was_copied_to(found.path) for log in originals):
            position = Position.at_end_of(found.path)
        else:
            position = Position()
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

    def save(self, *, drop_missing: bool = True) -> None:
        """Stores the positions. In the middle of a scan, keep the missing files, since it may yet find them."""
        files = {} if drop_missing else dict(self._saved)
        files.update((identity, vars(log.diagnosed)) for identity, log in self._logs.items())
        if files == self._saved or not files:
            return
        self._saved = files
        try:
            self._state_file.parent.mkdir(0o700, parents=True, exist_ok=True)
            draft = self._state_file.with_suffix(f".{os.getpid()}")
            draft.write_text(json.dumps({"format": _FORMAT, "files": files}), encoding="utf-8")
            draft.replace(self._state_file)
        except OSError as error:
            self._warn_once(f"cannot save how far the logs were read in {self._state_file.parent}: {error.strerror}")
