"""Finds where a job was started again, from ddp-watch's own lines and from torchrun's closing reports.

Every node's launcher prints a report for one failure. So a second report shows a second run only if it is of the same
node, and comes later.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from ddp_watch.analyzer.parsing.exits import TORCHRUN_ROOT_CAUSE
from ddp_watch.analyzer.parsing.segments import Segment

RELAUNCH_ANCHORS = ("ddp-watch: relaunching ", "ddp-watch: restarting")
_NARRATION = "ddp-watch: "
_ATTEMPT = re.compile(r"ddp-watch: (?:attempt (\d{1,9}) failed|recovered on attempt|the log is kept)")
_REPORT = re.compile(
    r"time : (?P<time>\d{4}-\d\d-\d\d_\d\d:\d\d:\d\d) host : (?P<host>\S+) "
    r"rank : (?P<rank>\d{1,7}) \(local_rank: (?P<local_rank>\d{1,7})\)"
)
_REPORT_END = re.compile(r"={10,}")
_REPORT_SEGMENTS = 300
# Launchers that one failure ends side by side notice it within this time of each other.
_SIDE_BY_SIDE_SECONDS = 6


class Report(NamedTuple):
    """torchrun's closing report. `node` is the host with its first rank, and `end` the index of the last segment."""

    time: datetime
    node: tuple[str, int]
    end: int


def read_reports(segments: Sequence[Segment]) -> list[Report]:
    reports = []
    for index, heading in enumerate(segments):
        if not heading.text.startswith(TORCHRUN_ROOT_CAUSE):
            continue
        following = range(index + 1, min(index + _REPORT_SEGMENTS, len(segments)))
        # The report's own `[0]:` reads as one more label.
        own = [place for place in following if segments[place].writer[: len(heading.writer)] == heading.writer]
        end = next((place for place in own if _REPORT_END.fullmatch(segments[place].text)), None)
        if end and (match := _REPORT.search(" ".join(segments[place].text for place in own if place < end))):
            with suppress(ValueError):
                node = match["host"], int(match["rank"]) - int(match["local_rank"])
                reports.append(Report(datetime.fromisoformat(match["time"]), node, end))
    return reports


def certain_starts(segments: Sequence[Segment], reports: Sequence[Report]) -> set[int]:
    """Returns the indexes of the segments with which a later run is known to begin."""
    relaunches = list(_relaunches(segments))
    # ddp-watch's word is the more exact, since nodes' reports and its lines come in any order.
    ends = [end for end, before in _ends_of_runs(reports) if not any(end < line < before for line in relaunches)]
    return {start for end in (*relaunches, *ends) if (start := output_after(end, segments))}


def output_after(end: int, segments: Sequence[Segment]) -> int | None:
    """Returns the index of the job's first output on a later line. What ddp-watch says there is about the old run."""
    for index in range(end + 1, len(segments)):
        line = segments[index].line
        if line.number > segments[end].line.number and _NARRATION not in line.text:
            return index
    return None


def _relaunches(segments: Sequence[Segment]) -> Iterator[int]:
    """Yields where ddp-watch says that it relaunches. Where several nodes say so of one attempt, the last counts."""
    attempt = pending = None
    narration = [(index, segment) for index, segment in enumerate(segments) if _NARRATION in segment.text]
    for index, segment in narration:
        if (match := _ATTEMPT.match(segment.text)) and match[1] != attempt:
            attempt = match[1]
            if pending is not None:
                yield pending
            pending = None
        elif segment.text.startswith(RELAUNCH_ANCHORS):
            pending = index
    if pending is not None:
        yield pending


def _ends_of_runs(reports: Sequence[Report]) -> Iterator[tuple[int, int]]:
    """Yields the end of each run's last report, with that of the report which shows that another run followed."""
    latest: dict[tuple[str, int], int] = {}
    for index, report in enumerate(reports):
        for place in reversed(range(latest.get(report.node, index), index)):
            if (reports[place + 1].time - reports[place].time).total_seconds() >= _SIDE_BY_SIDE_SECONDS:
                yield reports[place].end, report.end
                latest = {reports[later].node: later for later in range(place + 1, index)}
                break
        latest[report.node] = index
