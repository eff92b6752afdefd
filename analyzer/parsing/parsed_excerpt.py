"""Turns an excerpt into the text that rules are matched against."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate, chain, count, groupby
from operator import add, attrgetter

from ddp_watch.analyzer.parsing.lines import read_lines
from ddp_watch.analyzer.parsing.segments import Segment, segment_lines
from ddp_watch.analyzer.patterns import compile_late
from ddp_watch.analyzer.reading.excerpts import Excerpt
from ddp_watch.analyzer.reading.searching import find

NEAR_CHARACTERS = 3000
_MAX_NEAR_CHARACTERS = 24_000
_TEXT = attrgetter("text")
# A line of a C++ stack dump, in c10's form and in the symbolised one.
_NATIVE_FRAME = compile_late(
    r"frame #\d+: (?:(?!frame #).){0,1500}?\(0x[0-9a-f]+ in [^)]{1,300}\)|#\d+ (?:(?! #\d).){0,1500}? from \S*:\d+"
)


class ParsedExcerpt:
    """An excerpt, cut into segments and grouped by the process that wrote them.

    In `text`, each writer's segments are joined by single spaces, and a newline separates the writers. So a pattern
    sees the same text whether the log was wrapped, flattened or interleaved, and `.` stays within one rank.
    """

    def __init__(self, excerpt: Excerpt) -> None:
        self.segments = segment_lines(read_lines(excerpt))
        self.by_writer: dict[tuple[str, ...], list[Segment]] = {}
        for writer, run in groupby(self.segments, attrgetter("writer")):
            self.by_writer.setdefault(writer, []).extend(run)
        self.text = "\n".join([" ".join(map(_TEXT, group)) for group in self.by_writer.values()])
        self._places: dict[str, list[int]] = {}

    def places(self, phrases: Iterable[str]) -> list[int]:
        """Returns where in `text` any of the phrases starts."""
        found = []
        for phrase in phrases:
            if phrase not in self._places:
                self._places[phrase] = list(self._find(phrase))
            found += self._places[phrase]
        return found

    def _find(self, phrase: str) -> Iterator[int]:
        data, sought, place = self._one_byte_each, phrase.encode("ascii", "replace"), -1
        while (place := find(data, sought, place + 1, len(data))) >= 0:
            if self.text.startswith(phrase, place):
                yield place

    @cached_property
    def _one_byte_each(self) -> bytes:
        """Bytes are searched much faster, and in these each character keeps its position."""
        return self.text.encode("ascii", "replace")

    def locate(self, position: int) -> tuple[Segment, int]:
        """Returns the segment that holds a position of `text`, and the column in it."""
        segments, starts = self._grouped
        index = bisect_right(starts, position) - 1
        return segments[index], position - starts[index]

    def around(self, segment: Segment, column: int) -> str:
        """Returns what every writer wrote shortly before and after a place.

        C++ stack dumps add nothing to the distance.
        """
        text, starts = self._as_written
        position = starts[segment.order[1]] + column
        start, end = position - NEAR_CHARACTERS, position + NEAR_CHARACTERS
        frames = self._native_frames
        following = bisect_left(frames, (position, 0))
        for first, last in frames[following:]:
            if first >= end or end - position > _MAX_NEAR_CHARACTERS:
                break
            end += last - first
        for first, last in reversed(frames[:following]):
            if last <= start or position - start > _MAX_NEAR_CHARACTERS:
                break
            start -= last - first
        return text[max(0, start) : end]

    @cached_property
    def _grouped(self) -> tuple[list[Segment], list[int]]:
        segments = list(chain.from_iterable(self.by_writer.values()))
        return segments, _starts(segments)

    @cached_property
    def _native_frames(self) -> list[tuple[int, int]]:
        text = self._as_written[0]
        return [match.span() for match in _NATIVE_FRAME.finditer(text)] if "#" in text else []

    @cached_property
    def _as_written(self) -> tuple[str, list[int]]:
        return " ".join(map(_TEXT, self.segments)), _starts(self.segments)


def windows(places: Iterable[int], before: int, after: int) -> list[list[int]]:
    """Returns the stretches around places in a text, in order and disjoint."""
    found: list[list[int]] = []
    for place in sorted(places):
        if found and place - before <= found[-1][1]:
            found[-1][1] = place + after
        else:
            found.append([max(0, place - before), place + after])
    return found


def _starts(segments: list[Segment]) -> list[int]:
    return [0, *map(add, accumulate(map(len, map(_TEXT, segments[:-1]))), count(1))]
