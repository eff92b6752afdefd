"""Diagnoses one growing log, and reports each of its failures once."""

import os
import re
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.analyzer.reading.decoding import SNIFF_BYTES, is_binary, leading_nuls
from ddp_watch.analyzer.reading.growing import Cursor
from ddp_watch.analyzer.stream import Analyzer
from ddp_watch.signatures import causes

_MAX_BLOCKS_AT_ONCE = 64
# New lines are diagnosed once no more have come for the shorter time, and at the latest after the longer one.
_QUIET_SECONDS, _MAX_DELAY_SECONDS = 0.3, 0.9
_SAME_FAILURE_SECONDS = 10.0
_IDLE_SECONDS = 60.0
_TRAINING = re.compile(rb"(?i)(?:step|epoch|iter(?:ation)?|loss)\W{1,3}\d")
_FEW_STEPS = 3


@dataclass(frozen=True)
class Position:
    """A place in a file, as it is stored. `ending` is the bytes just before it, in hex; `reported` the latest cause."""

    offset: int = 0
    line: int = 0
    ending: str = ""
    reported: str | None = None
    reported_at: float = 0.0

    @classmethod
    def at_end_of(cls, path: str) -> "Position":
        cursor = Cursor()
        with open(path, "rb") as file:
            lines = sum(block.count(b"\n") for block in cursor.read(file))
        return cls(cursor.offset, lines, cursor.ending.hex())

    @property
    def is_before_text(self) -> bool:
        """Whether nothing but NULs has been read."""
        return not self.line and not self.ending.strip("0")

    def cursor(self) -> Cursor:
        return Cursor(self.offset, bytes.fromhex(self.ending))


class LiveLog:
    """One followed file. `diagnosed` is how far it has been diagnosed, which is where a later run resumes."""

    def __init__(self, path: str, rules: tuple[Path, ...], diagnosed: Position) -> None:
        self.path, self.diagnosed, self._rules = path, diagnosed, rules
        self._read = self._before_truncation = diagnosed
        self._file: BinaryIO | None = None
        self._analyzer: Analyzer | None = None
        # The analyzer from before a truncation, until the next text shows whether the same writer goes on.
        self._suspended: Analyzer | None = None
        self._first_line = self._steps = 0
        # When the oldest and the newest of the bytes that are not yet diagnosed were read.
        self._oldest = self._newest = 0.0
        self._stamp: str | None = None
        self._is_binary = False

    @property
    def has_new_bytes(self) -> bool:
        return self._read.offset != self.diagnosed.offset

    def has_read(self, size: int) -> bool:
        return self._read.offset >= size

    def begins_with(self, path: str) -> bool:
        """Returns whether this file has that one's last bytes in the same place, as while it is being copied there."""
        try:
            with open(path, "rb") as copy, open(self.path, "rb") as file:
                return Cursor.at_end_of(copy).fits(file)
        except OSError:
            return False

    def was_copied_to(self, path: str) -> bool:
        """Returns whether that file holds what this one did, as after logrotate's copytruncate."""
        with open(path, "rb") as file:
            return any(place.ending and place.cursor().fits(file) for place in (self._read, self._before_truncation))

    def read(self, stamp: str | None = None) -> None:
        """Feeds what is new to the analyzer. `stamp` is the file's size and time, if the caller has just seen them."""
        if self._is_binary or (stamp is not None and stamp == self._stamp):
            return
        # The file stays open while it is active, so that its last lines are read after it is renamed or removed.
        file = self._file = self._file or open(self.path, "rb", buffering=0)  # noqa: SIM115
        cursor = self._read.cursor()
        for count, block in enumerate(cursor.read(file, on_restart=self._restart), 1):
            if self._read.is_before_text:
                nuls = leading_nuls(block)
                if nuls == len(block):
                    self.diagnosed = self._read = replace(self._read, offset=cursor.offset, ending=cursor.ending.hex())
                    continue
                if is_binary(block[:SNIFF_BYTES]):
                    self._is_binary = True
                    return
                self._resume(cursor.offset - len(block) + nuls)
            self._feed(block, cursor)
            if count == _MAX_BLOCKS_AT_ONCE:
                self._oldest = time.time()  # More is waiting, and may show that the job got past an error.
                return
        self._stamp = stamp

    def _restart(self) -> None:
        self._before_truncation = self._read
        self.diagnosed = self._read = Position()
        self._suspended, self._analyzer = self._analyzer, None

    def _resume(self, start_of_text: int) -> None:
        """Keeps what is known of the job if its writer went on at its old offset after a truncation."""
        before = self._before_truncation
        if 0 < before.offset <= start_of_text:
            self._read = replace(self._read, reported=before.reported, reported_at=before.reported_at)
            self._analyzer = self._suspended
            self._first_line -= before.line
        self._suspended = None

    def _feed(self, block: bytes, cursor: Cursor) -> None:
        if self._analyzer is None:
            self._analyzer, self._first_line = Analyzer(self._rules), self._read.line
        self._newest = time.time()
        if not self.has_new_bytes:
            self._oldest = self._newest
        self._analyzer.feed(block)
        if self._read.reported and self._steps < _FEW_STEPS:
            self._steps += len(_TRAINING.findall(block))
        line = self._read.line + block.count(b"\n")
        self._read = replace(self._read, offset=cursor.offset, line=line, ending=cursor.ending.hex())

    def new_failure(self, *, without_delay: bool = False) -> Diagnosis | None:
        """Returns a failure that has not been reported yet. Unless told otherwise, it waits for more lines first."""
        now = time.time()
        if not self.has_new_bytes or self._analyzer is None:
            self._close_if_idle(now)
            return None
        is_overdue = without_delay or now - self._oldest > _MAX_DELAY_SECONDS
        if not is_overdue and now - self._newest < _QUIET_SECONDS:
            return None
        diagnosis = self._analyzer.finish(is_growing=True)
        is_unknown = diagnosis.cause == causes.UNKNOWN
        if is_unknown and not is_overdue:
            return None  # It may be a traceback whose last line is still to come.
        is_failure = is_unknown or (diagnosis.cause != causes.NONE and diagnosis.confidence != "low")
        is_new = is_failure and not self._follows_from_last_failure(diagnosis, now)
        evidence = tuple(replace(item, line=max(item.line + self._first_line, 1)) for item in diagnosis.evidence)
        if is_new:
            self._read, self._steps = replace(self._read, reported=diagnosis.cause, reported_at=now), 0
        if is_failure:
            self._analyzer = None
        self.diagnosed = self._read
        self._close_if_idle(now)
        return replace(diagnosis, evidence=evidence) if is_new else None

    def _follows_from_last_failure(self, diagnosis: Diagnosis, now: float) -> bool:
        """Returns whether this only repeats, or follows from, the failure that was reported last.

        The other ranks' copies of an error follow within seconds, and their time-outs within the hour.
        """
        if self._read.reported is None:
            return False
        is_soon = now - self._read.reported_at < _SAME_FAILURE_SECONDS
        has_trained = self._steps >= _FEW_STEPS
        is_doubtful = diagnosis.cause == causes.USER_ERROR and diagnosis.confidence != "high"
        if causes.CAUSES[diagnosis.cause].is_secondary or is_doubtful:
            return is_soon or not has_trained
        return diagnosis.cause == self._read.reported and is_soon and not has_trained

    def _close_if_idle(self, now: float) -> None:
        """Releases a file that has not changed for a while, so that old logs hold neither memory nor descriptors."""
        if self._file is not None and now - os.fstat(self._file.fileno()).st_mtime > _IDLE_SECONDS:
            self._analyzer = self._suspended = None
            self.close()

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None

    def finish(self) -> Diagnosis | None:
        """Reads the rest of a file that has left its path, and returns its last failure if that is new."""
        if self._file is not None:
            self.read()
        diagnosis = self.new_failure(without_delay=True)
        self.close()
        return diagnosis
