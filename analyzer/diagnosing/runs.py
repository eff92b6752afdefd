"""Answers for the last run in a file that several were appended to, such as nohup.out.

Ranks, nodes and torchrun's restarts repeat a run's opening lines too. So a start counts only after the run before it
has visibly ended, or where nohup or ddp-watch announces it.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from ddp_watch.analyzer.diagnosing.matching import Observations
from ddp_watch.analyzer.diagnosing.reruns import RELAUNCH_ANCHORS, Report, certain_starts, output_after, read_reports
from ddp_watch.analyzer.diagnosing.training_progress import BAR, NOHUP, shows_progress
from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.analyzer.parsing.exits import TORCHRUN_ROOT_CAUSE
from ddp_watch.analyzer.parsing.segments import AFTER_THE_LOG, Segment
from ddp_watch.analyzer.parsing.times import times_in
from ddp_watch.analyzer.patterns import compile_late
from ddp_watch.analyzer.reading.excerpts import Excerpt
from ddp_watch.signatures import causes

# A launcher says these last, when none of its ranks is left.
_LAUNCHER_ENDED = compile_late(
    r"ChildFailedError:|SignalException: Process|Process(?:Raised|Exited)Exception:|exits with return code"
    r"|\*\*\* JOB \d+ ON \S+ CANCELLED"
)
_SIGNS_OF_AN_END = ("ChildFailedError:", "Exception:", "exits with return code", "*** JOB ", NOHUP)
_BANNER = compile_late(r"Setting OMP_NUM_THREADS|runner\.py:\d+:main\] cmd = |values were not passed to `accelerate")
_MAY_RESTART = compile_late(r"Setting OMP_NUM_THREADS|failed \(exitcode")
_TIME = compile_late(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d")
_REQUEUED = compile_late(
    r"CANCELLED AT (\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d) DUE TO (?:JOB REQUEUE|PREEMPTION|NODE FAILURE)"
)
_KILL_SECONDS = 90  # Slurm kills what is left of a job well before this.
_OPENING_LINES = 3
_START_UP_SECONDS = 2
_PAUSE_SECONDS = 30
_EARLIER_RUNS_LISTED = 3
_STARTS_TRIED = 4

Diagnose = Callable[[Sequence[Excerpt]], Diagnosis]


class _Start(NamedTuple):
    """The first line of a later run. Unless it `is_certain`, it may be another node's output instead.

    `gets_further` means that it opens anew after torchrun's report, and ends in output that the run before never had.
    """

    line: int
    is_certain: bool
    gets_further: bool = False


class LastRun(NamedTuple):
    """The last of several runs. `starts` holds the first line of every run that was seen, its own too."""

    starts: list[int]
    diagnosis: Diagnosis


def find_last_run(excerpts: Sequence[Excerpt], seen: Observations, diagnose: Diagnose) -> LastRun | None:
    """Returns the last run with its own diagnosis, or None if the log is of one run."""
    starts = _later_starts(seen)
    for _ in starts[-_STARTS_TRIED:]:
        last = diagnose(between(excerpts, starts[-1].line))
        has_progress = starts[-1].gets_further or _shows_progress_from(starts[-1].line, seen)
        if starts[-1].is_certain or _stands_alone(last, has_progress):
            return LastRun([1, *(start.line for start in starts)], last)
        starts.pop()
    return None


def with_earlier_runs(last_run: LastRun, excerpts: Sequence[Excerpt], diagnose: Diagnose) -> Diagnosis:
    """Returns the diagnosis of the last run, with notes on those before it."""
    lines, last = last_run
    earlier = list(pairwise(lines))[-_EARLIER_RUNS_LISTED:]
    notes = [_note(first, end, diagnose(between(excerpts, first, end))) for first, end in earlier]
    count = f"{len(lines)} or more" if len(excerpts) > 1 else len(lines)
    return replace(
        last,
        summary=f"{last.summary} This is the last of {count} runs in the log, from line {lines[-1]}.",
        details={**last.details, "runs": str(len(lines))},
        harmless=(*notes, *last.harmless),
    )


def _stands_alone(last: Diagnosis, has_progress: bool) -> bool:
    """Returns whether this cannot be a late node's view of the failure before it."""
    if last.cause in (causes.NONE, causes.TERMINATED):
        return has_progress
    cause = causes.CAUSES[last.cause]
    return not cause.is_secondary and not cause.fault_is_elsewhere


def _shows_progress_from(line: int, seen: Observations) -> bool:
    return any(one.line.number >= line and shows_progress(one.text) for part in seen.excerpts for one in part.segments)


def _note(first: int, end: int, diagnosis: Diagnosis) -> str:
    outcome = "shows no failure" if diagnosis.cause == causes.NONE else f"failed ({diagnosis.cause})"
    return f"An earlier run, in lines {first} to {end - 1}, {outcome}."


def _later_starts(seen: Observations) -> list[_Start]:
    if not seen.exceptions and not seen.exits and seen.anchors.isdisjoint((NOHUP, "CANCELLED AT", *RELAUNCH_ANCHORS)):
        return []
    segments = [segment for parsed in seen.excerpts for segment in parsed.segments]
    crashes = {raised.head.order for raised in seen.exceptions if raised.frames and not raised.caught}
    crashes.update(ending.segment.order for ending in seen.exits if ending.segment)
    reports = read_reports(segments) if TORCHRUN_ROOT_CAUSE in seen.anchors else []
    may_be_certain = reports[1:] or not seen.anchors.isdisjoint(RELAUNCH_ANCHORS)
    certain = certain_starts(segments, reports) if may_be_certain else set()
    if "DUE TO " in seen.anchors:
        certain.update(_starts_after_requeues(segments))
    signs = [parsed.locate(place)[0].order for parsed in seen.excerpts for place in parsed.places(_SIGNS_OF_AN_END)]
    first_end = bisect_left(segments, min([*crashes, *signs], default=AFTER_THE_LOG), key=attrgetter("order"))
    starts, position, quiet = [], 0, min([first_end, *certain])
    while found := _next_start(segments, position, quiet, crashes, certain):
        position, is_certain = found
        starts.append(_Start(segments[position].line.number, is_certain))
    if reports and reports[-1].end > position and (start := _reopening(segments, position, reports[-1])):
        starts.append(start)
    return starts


def _reopening(segments: Sequence[Segment], first: int, report: Report) -> _Start | None:
    """Returns the start of a run that repeats the opening of the one at `first`, later than that one's report."""
    if not (start := output_after(report.end, segments)):
        return None
    opening = _opening(segments, first)
    if not any(_wording(one) in opening and _is_later(one, report) for one in segments[start : start + _OPENING_LINES]):
        return None
    said_before = {_wording(one) for one in segments[first:start]}
    gets_further = segments[-1].kind == "text" and _wording(segments[-1]) not in said_before
    return _Start(segments[start].line.number, is_certain=False, gets_further=gets_further)


def _is_later(segment: Segment, report: Report) -> bool:
    # A stamp without a year is placed within half a year of the report.
    time = _time(segment) or next(times_in([segment.line.text[:60]], report.time + timedelta(days=180)), None)
    return time is not None and (time.replace(tzinfo=None) - report.time).total_seconds() >= _START_UP_SECONDS


def _opening(segments: Sequence[Segment], first: int) -> set[bytes]:
    return {_wording(one) for one in segments[first : first + _OPENING_LINES] if not shows_progress(one.text)}


def _next_start(
    segments: Sequence[Segment], first: int, quiet: int, crashes: set[tuple[int, int]], certain: set[int]
) -> tuple[int, bool] | None:
    """Returns the index of the segment that starts the run after the one at `first`, and whether that is certain.

    No run ends or starts before the index `quiet`.
    """
    opening = _opening(segments, first)
    ended = crashed = None
    bars: set[str] = set()
    for index in range(max(first, quiet), len(segments)):
        segment = segments[index]
        text = segment.text
        if index in certain and index > first:
            return index, True
        if NOHUP in text and index > first and NOHUP not in segments[index - 1].text and segment.starts_line:
            return index, True
        if segment.kind == "frame":
            continue
        # Every match holds one of these, which are much quicker to look for.
        if ("E" in text or "return code" in text) and _LAUNCHER_ENDED.search(text):
            ended, bars = index, set()
        elif segment.order in crashes:
            crashed = index
        elif ended is not None and segment.line.number > segments[ended].line.number:
            if _BANNER.search(text) and segment.writer == segments[ended].writer:
                return index, False
            # A bar goes to stderr, so unlike a step it cannot be a dead rank's buffered output.
            bars.update(done for done, _ in BAR.findall(text))
            if len(bars) > 1:
                after = range(max(ended, crashed or 0) + 1, index)
                return next((place for place in after if _is_output(segments[place])), index), False
        is_over = ended is not None or crashed is not None
        # An opening line is no repeat of itself, and another rank's traceback may follow the first much later.
        repeats = is_over and index >= first + _OPENING_LINES and segment.kind in ("text", "record")
        reopens = repeats and _wording(segment) in opening and _follows_a_pause(segment, segments[first:index])
        if reopens and (ended is not None or not any(_MAY_RESTART.search(one.text) for one in segments[first:index])):
            return index, False
    return None


def _starts_after_requeues(segments: Sequence[Segment]) -> Iterator[int]:
    opening, requeued_at = _opening(segments, 0), None
    for index, segment in enumerate(segments):
        if requeue := _REQUEUED.search(segment.text):
            requeued_at = _iso_time(requeue[1])
        elif requeued_at and _follows_a_requeue(segment, requeued_at, opening):
            requeued_at = None
            yield index


def _follows_a_requeue(segment: Segment, requeued_at: datetime, opening: set[bytes]) -> bool:
    if time := _time(segment):
        # Whole quarters of an hour can be only the difference between the log's time zone and Slurm's.
        seconds = (time - requeued_at).total_seconds()
        return seconds >= _KILL_SECONDS and (
            seconds % 900 >= _KILL_SECONDS or seconds >= 86_400 or _wording(segment) in opening
        )
    return segment.kind == "text" and _wording(segment) in opening


def _is_output(segment: Segment) -> bool:
    """Returns whether a segment is past a launcher's closing report."""
    return bool(BAR.search(segment.text) or _TIME.search(segment.line.text[:40]))


def _wording(segment: Segment) -> bytes:
    return segment.line.text[:200].encode().translate(None, b"0123456789")


def _time(segment: Segment) -> datetime | None:
    match = _TIME.search(segment.line.text[:60])
    return _iso_time(match[0]) if match else None


def _iso_time(text: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    return None


def _follows_a_pause(segment: Segment, before: Sequence[Segment]) -> bool:
    if not (now := _time(segment)):
        return False
    last = next(filter(None, map(_time, reversed(before))), None)
    return last is not None and (now - last).total_seconds() >= _PAUSE_SECONDS


def between(excerpts: Sequence[Excerpt], first: int, end: int | None = None) -> list[Excerpt]:
    """Returns the parts of the excerpts from line `first` up to, but without, line `end`."""
    return list(_parts(excerpts, first, end)) or [Excerpt(0, first, b"")]


def _parts(excerpts: Sequence[Excerpt], first: int, end: int | None) -> Iterator[Excerpt]:
    for offset, line, data in excerpts:
        lines = data.split(b"\n")
        start, stop = max(0, first - line), len(lines) if end is None else max(0, end - line)
        if kept := lines[start:stop]:
            if start:
                # The reader drops an excerpt's first line as cut, so it gets an empty one.
                yield Excerpt(offset + sum(map(len, lines[:start])) + start, first - 1, b"\n".join([b"", *kept]))
            else:
                yield Excerpt(offset, line, b"\n".join(kept))
