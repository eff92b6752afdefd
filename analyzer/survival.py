"""Tells an error that ended a job from one that the job got past."""

import re
from collections.abc import Sequence
from functools import cached_property

from ddp_watch.analyzer.passage import Passage

_COUNTER = re.compile(r"(?<![A-Za-z])(?:[Ss]tep|[Ee]poch|[Ii]ter(?:ation)?|[Bb]atch)[\"']?[ :=#\[]{1,3}\d[\d./]*")
_LOSS = re.compile(r"[Ll]oss[\"']?[ :=]{1,3}\d[\d.]*")
_COMPLETION = re.compile(r"(?i)\b(?:done|finished|completed?|succeeded)\b")
_FEW_STEPS = 3
# Python flushes stdout's buffer at exit, so this much of the progress before a crash can be printed after it.
_BUFFERED_BYTES = 16 * 1024

_Order = tuple[int, int]


class Progress:
    """Where a log shows training."""

    def __init__(self, passages: Sequence[Passage]) -> None:
        self._segments = [
            segment for passage in passages for segment in passage.segments if segment.kind in ("text", "record")
        ]

    @cached_property
    def _marks(self) -> list[list[tuple[_Order, str]]]:
        return [
            [(segment.order, mark) for segment in self._segments for mark in pattern.findall(segment.text)]
            for pattern in (_COUNTER, _LOSS)
        ]

    @cached_property
    def last(self) -> _Order:
        """The place of the last sign of training."""
        return max((marks[-1][0] for marks in self._marks if marks), default=(-1, 0))

    @cached_property
    def _last_run(self) -> _Order:
        """The latest place that several different steps follow."""
        latest = (-1, 0)
        for marks in self._marks:
            steps = set()
            for order, mark in reversed(marks):
                steps.add(mark)
                if len(steps) == _FEW_STEPS:
                    latest = max(latest, order)
                    break
        return latest

    @cached_property
    def _completed(self) -> bool:
        return any(segment.order >= self.last and _COMPLETION.search(segment.text) for segment in self._segments)

    def got_past(self, order: _Order, *, looks_fatal: bool) -> bool:
        """Whether training went on after a place. A fatal-looking error needs more proof than a few steps."""
        if order >= self.last:
            return False
        if self._completed:
            return True
        return order < self._last_run and (not looks_fatal or self.last[0] - order[0] > _BUFFERED_BYTES)
