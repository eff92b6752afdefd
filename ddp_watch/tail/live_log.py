"""One growing log: reads what is new, and tells each failure once."""

import os
import re
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.analyzer.reading.decoding import SNIFF_BYTES, is_binary
from ddp_watch.analyzer.stream import Analyzer
from ddp_watch.signatures.causes import AFTERMATH

_BLOCK, _MOST_BLOCKS_AT_ONCE = 1 << 20, 64
_ENDING_BYTES = 64
# A failure is judged once its lines have stopped coming, or at the latest after the longer time.
_QUIET_SECONDS, _LONGEST_SECONDS = 0.3, 0.9
_AFTERMATH_SECONDS = 10.0
_IDLE_SECONDS = 60.0
_TRAINING = re.compile(rb"(?i)(?:step|epoch|iter(?:ation)?|loss)\W{1,3}\d")
_FEW_STEPS = 3


@dataclass
class Position:
    """How far a file has been judged. `ending` is the bytes just before, in hex; `reported` the latest cause."""

    offset: int = 0
    line: int = 0
    ending: str = ""
    reported: str | None = None
    reported_at: float = 0.0

    @classmethod
    def at_end_of(cls, path: str) -> "Position":
        position, ending = cls(), b""
        with open(path, "rb") as file:
            while block := file.read(_BLOCK):
                position.offset, position.line = position.offset + len(block), position.line + block.count(b"\n")
                ending = (ending + block[-_ENDING_BYTES:])[-_ENDING_BYTES:]
        return replace(position, ending=ending.hex())


class LiveLog:
    def __init__(self, path: str, rules: tuple[Path, ...], judged: Position) -> None:
        self.path, self.judged, self._rules = path, judged, rules
        self._read = self._before_truncation = replace(judged)
        self._file: BinaryIO | None = None
        self._analyzer: Analyzer | None = None
        self._first_line = self._steps = 0
        self._oldest = self._newest = 0.0
        self._stamp: str | None = None
        self._is_binary = False

    @property
    def is_busy(self) -> bool:
        return self._read.offset != self.judged.offset

    def has_read(self, size: int) -> bool:
        return self._read.offset >= size

    def was_copied_to(self, path: str) -> bool:
        """Whether that file holds what this one did, as after logrotate's copytruncate."""
        with open(path, "rb") as file:
            for position in (self._read, self._before_truncation):
                ending = bytes.fromhex(position.ending)
                file.seek(position.offset - len(ending))
                if ending and file.read(len(ending)) == ending:
                    return True
        return False

    def read(self, stamp: str | None = None) -> None:
        """`stamp` is the file's size and time, where the caller has just seen them."""
        if stamp is not None and stamp == self._stamp:
            return
        # The file stays open while it is active, so that its last lines are read after it is renamed or removed.
        file = self._file = self._file or open(self.path, "rb", buffering=0)  # noqa: SIM115
        ending = bytes.fromhex(self._read.ending)
        file.seek(max(self._read.offset - len(ending), 0))
        if file.read(len(ending)) != ending:  # It was truncated, and perhaps written again.
            self._before_truncation = self._read
            self.judged, self._read, self._analyzer, self._is_binary = Position(), Position(), None, False
        file.seek(self._read.offset)
        for _ in range(_MOST_BLOCKS_AT_ONCE):
            if self._is_binary or not (block := file.read(_BLOCK)):
                self._stamp = stamp
                return
            self._take(block)
        self._oldest = time.time()  # More is waiting, and may show that an error was survived.

    def _take(self, block: bytes) -> None:
        self._is_binary = not self._read.offset and is_binary(block[:SNIFF_BYTES])
        if self._is_binary:
            return
        if self._analyzer is None:
            self._analyzer, self._first_line = Analyzer(self._rules), self._read.line
        self._newest = time.time()
        self._oldest = self._oldest if self.is_busy else self._newest
        self._analyzer.feed(block)
        if self._read.reported and self._steps < _FEW_STEPS:
            self._steps += len(_TRAINING.findall(block))
        ending = (bytes.fromhex(self._read.ending) + block[-_ENDING_BYTES:])[-_ENDING_BYTES:]
        self._read = replace(
            self._read,
            offset=self._read.offset + len(block),
            line=self._read.line + block.count(b"\n"),
            ending=ending.hex(),
        )

    def judge(self, *, now_or_never: bool = False) -> Diagnosis | None:
        """A failure that has not been told yet."""
        now = time.time()
        if not self.is_busy or self._analyzer is None:
            self._rest_if_idle(now)
            return None
        is_overdue = now_or_never or now - self._oldest > _LONGEST_SECONDS
        if not is_overdue and now - self._newest < _QUIET_SECONDS:
            return None
        diagnosis = self._analyzer.finish()
        if diagnosis.cause == "unknown" and not is_overdue:
            return None  # It may be a traceback whose last line is still to come.
        is_failure = diagnosis.cause == "unknown" or (diagnosis.cause != "none" and diagnosis.confidence != "low")
        is_news = is_failure and not self._is_aftermath(diagnosis, now)
        evidence = tuple(replace(item, line=item.line + self._first_line) for item in diagnosis.evidence)
        if is_news:
            self._read, self._steps = replace(self._read, reported=diagnosis.cause, reported_at=now), 0
        if is_failure:
            self._analyzer = None
        self.judged = replace(self._read)
        self._rest_if_idle(now)
        return replace(diagnosis, evidence=evidence) if is_news else None

    def _is_aftermath(self, diagnosis: Diagnosis, now: float) -> bool:
        """The other ranks' copies of an error follow within seconds, and their time-outs within the hour."""
        earlier, is_soon = self._read.reported, now - self._read.reported_at < _AFTERMATH_SECONDS
        has_trained = self._steps >= _FEW_STEPS
        if earlier is None:
            return False
        if diagnosis.cause in AFTERMATH or (diagnosis.cause == "user-error" and diagnosis.confidence != "high"):
            return is_soon or not has_trained
        return diagnosis.cause == earlier and is_soon and not has_trained

    def _rest_if_idle(self, now: float) -> None:
        """So that a folder of old logs holds neither memory nor descriptors."""
        if self._file is not None and now - os.fstat(self._file.fileno()).st_mtime > _IDLE_SECONDS:
            self._analyzer = None
            self.close()

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None

    def drain(self) -> Diagnosis | None:
        """For a file that has left its path."""
        if self._file is not None:
            self.read()
        diagnosis = self.judge(now_or_never=True)
        self.close()
        return diagnosis
