"""Finds signs of training in a log, to tell an error that ended a job from one that the job got past."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property
from operator import attrgetter

from ddp_watch.analyzer.parsing.parsed_excerpt import ParsedExcerpt
from ddp_watch.analyzer.parsing.segments import AFTER_THE_LOG, BEFORE_THE_LOG, Segment
from ddp_watch.analyzer.patterns import compile_late

NOHUP = "nohup: ignoring input"
NAN_ANCHORS = (
    *(f"oss{sign}{value}" for sign in (" ", ": ", "=", " = ", "': ", '": ', ":") for value in ("nan", "NaN", "inf")),
    *("oss: tensor(nan", "oss: NAN", "oss:    nan", "oss:  nan", "oss: -nan", "grad_norm': nan", "grad_norm': 'nan"),
)
BAR = compile_late(r"(?<![\d.])(\d{1,12})/(\d{1,12}) \[\d[\d:]+<")
_COUNTER = compile_late(r"(?<![A-Za-z])(?:[Ss]tep|[Ee]poch|[Ii]ter(?:ation)?|[Bb]atch)[\"']?[ :=#\[]{1,3}\d[\d./]*")
_RESULT = compile_late(r"[Ll]oss[\"']?[ :=]{1,3}\d[\d.]*|Training (?:is )?complete")
_COMPLETION = compile_late(
    r"\b(?:[Dd]one|DONE|[Ff]inished|[Ss]ucceeded|[Tt]raining (?:is )?[Cc]ompleted?|train_runtime"
    r"|max_(?:epochs|steps)=\d+` reached)\b"
)
_COUNTED = compile_late(rf"(?:[Ff]inished )?{_COUNTER.pattern}(?: done| finished)?")
_STARTED = compile_late(
    r"[1-9]\d{0,20}/\d+ \[\d[\d:]+<|startup complete|Init COMPLETE|Completed store-based|is connected to \d+ peer"
)
_FEW_STEPS = 3
_CLOSING_SEGMENTS = 4
# Python flushes stdout's buffer at exit, so this much of the progress before a crash can be printed after it.
_BUFFERED_BYTES = 16 * 1024

_Order = tuple[int, int]
_ORDER = attrgetter("order")


def _counters(text: str) -> list[str]:
    # Looking for the words first is many times as fast as the pattern.
    if "tep" in text or "poch" in text or "iter" in text or "Iter" in text or "batch" in text or "Batch" in text:
        return _COUNTER.findall(text)
    return []


def _results(text: str) -> list[str]:
    return _RESULT.findall(text) if "oss" in text or "Training " in text else []


def shows_progress(text: str) -> bool:
    return bool(_counters(text) or _results(text) or ("<" in text and BAR.search(text)))


def shows_start(text: str) -> bool:
    return bool(_STARTED.search(text))


class TrainingProgress:
    """Where a log shows training. `last_failure` is the place of the last exit that a launcher reported."""

    def __init__(self, excerpts: Sequence[ParsedExcerpt], last_failure: _Order) -> None:
        self._last_failure = last_failure
        self._excerpts = excerpts
        self._no_marks_after = AFTER_THE_LOG

    @cached_property
    def _segments(self) -> list[Segment]:
        return [one for parsed in self._excerpts for one in parsed.segments if one.kind in ("text", "record")]

    @cached_property
    def _last_marks(self) -> list[list[_Order]]:
        """For each kind of mark, where its last few different ones stand, the latest first."""
        return [self._last_places(_counters), self._last_places(_results)]

    def _last_places(self, find_marks: Callable[[str], list[str]]) -> list[_Order]:
        places: dict[str, _Order] = {}
        for segment in reversed(self._segments):
            if marks := find_marks(segment.text):
                for mark in reversed(marks):
                    places.setdefault(mark, segment.order)
                if len(places) >= _FEW_STEPS:
                    break
        return list(places.values())[:_FEW_STEPS]

    @cached_property
    def last(self) -> _Order:
        """The place of the last sign of training."""
        return max((places[0] for places in self._last_marks if places), default=BEFORE_THE_LOG)

    def _has_mark_after(self, order: _Order) -> bool:
        """Most errors are at a log's end, so this spares them the search for the last steps before them."""
        start, end = (bisect_right(self._segments, place, key=_ORDER) for place in (order, self._no_marks_after))
        for segment in reversed(self._segments[start:end]):
            if _counters(segment.text) or _results(segment.text):
                self._no_marks_after = segment.order
                return True
        self._no_marks_after = min(order, self._no_marks_after)
        return False

    @cached_property
    def _last_run(self) -> _Order:
        """The latest place that several different steps follow."""
        return max((places[-1] for places in self._last_marks if len(places) == _FEW_STEPS), default=BEFORE_THE_LOG)

    @cached_property
    def completed(self) -> bool:
        """Whether the program said that it was done, right after its last step."""
        if self.last == BEFORE_THE_LOG:
            return False
        closing = [segment.text for segment in self._segments if segment.order >= self.last][:_CLOSING_SEGMENTS]
        return self._last_failure < self.last and any(_COMPLETION.search(_COUNTED.sub("", text)) for text in closing)

    def started_after(self, order: _Order) -> bool:
        """Returns whether a group came up or a progress bar ran after a place, which shows that a retry worked."""
        return any(segment.order > order and _STARTED.search(segment.text) for segment in self._segments)

    def got_past(self, order: _Order, *, looks_fatal: bool) -> bool:
        """Returns whether training went on after a place. A fatal-looking error needs more proof than a few steps."""
        if not self._has_mark_after(order):
            return False
        if looks_fatal:
            return order < self._last_run and (self.completed or self.last[0] - order[0] > _BUFFERED_BYTES)
        return order < self._last_run or self.completed
