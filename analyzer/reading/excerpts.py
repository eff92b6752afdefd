"""Reduces a log of any size to a bounded set of excerpts: its start, its end, and what surrounds its anchors.

The log is cut into blocks at fixed offsets, so the excerpts do not depend on the chunks that it arrives in.
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from msgspec import Struct, field

from ddp_watch.analyzer.reading.anchors import AnchorFinder
from ddp_watch.analyzer.reading.searching import count, find, rfind

BLOCK_BYTES = 512 * 1024
RADIUS = 8 * 1024
EDGE_BYTES = 4 * 1024
_FIRST_KEPT = 12
_LAST_KEPT = 4
_MAX_HITS_PER_BLOCK = 64
_WORDING_BYTES = 120
_MAX_PIECES = 1000


class Excerpt(NamedTuple):
    offset: int
    line: int
    data: bytes

    def part(self, start: int, end: int) -> "Excerpt":
        return Excerpt(self.offset + start, self.line + count(self.data, b"\n", 0, start), self.data[start:end])


class Kept(NamedTuple):
    """A log's excerpts, and the offsets of the hits that they were kept for. A log that is kept whole lists none."""

    excerpts: list[Excerpt]
    hits: Mapping[bytes, list[int]] | None = None


# Ranks repeat a line, so hits come close together. They share one copy of their surroundings, and their offset in it.
_Hit = tuple[Excerpt, int]


class _Sample(Struct):
    """What is kept of one anchor: the first hit of each wording, and the latest hits."""

    wordings: set[bytes] = field(default_factory=set)
    first: list[_Hit] = field(default_factory=list)
    last: list[_Hit] = field(default_factory=list)

    def copy(self) -> "_Sample":
        return _Sample(set(self.wordings), list(self.first), list(self.last))


class _LineCounter:
    """Gives the line numbers of places in a window, which must be asked for in order. No byte is counted twice."""

    def __init__(self, window: bytes, first_line: int) -> None:
        self._window, self._line, self._counted = window, first_line, 0

    def at(self, place: int) -> int:
        self._line += count(self._window, b"\n", self._counted, place)
        self._counted = place
        return self._line


class ExcerptCollector:
    def __init__(self, finder: AnchorFinder) -> None:
        self._finder = finder
        self._samples: dict[bytes, _Sample] = {}
        self._head = b""
        # The buffer starts at `_offset`, on `_line`. Its first `_margin` bytes are scanned, and kept as context.
        self._buffer: list[bytes | memoryview] = []
        self._buffered = 0
        self._offset = 0
        self._line = 1
        self._margin = 0

    def feed(self, data: bytes) -> None:
        rest = memoryview(bytes(data))  # Only what is not `bytes` already, and so may change, is copied.
        while len(rest) >= (missing := self._margin + BLOCK_BYTES + RADIUS - self._buffered):
            self._take_block(b"".join([*self._buffer, rest[:missing]]))
            rest = rest[missing:]
        self._buffer.append(rest)
        self._buffered += len(rest)
        if len(self._buffer) > _MAX_PIECES:
            self._buffer = [b"".join(self._buffer)]

    def _take_block(self, window: bytes) -> None:
        """Scans a block that has its context on both sides, and keeps its end as the context of the next."""
        self._head = self._head or window[:EDGE_BYTES]
        lines = _LineCounter(window, self._line)
        self._scan(window, len(window) - RADIUS, self._samples, lines)
        passed = len(window) - 2 * RADIUS
        self._line = lines.at(passed)
        self._offset += passed
        self._margin = RADIUS
        self._buffer, self._buffered = [window[passed:]], 2 * RADIUS

    def excerpts(self, unfed: bytes = b"") -> list[Excerpt]:
        """Returns the excerpts so far, in order and disjoint, as if the log ended with `unfed`. Feeding may go on."""
        return self.kept(unfed).excerpts

    def kept(self, unfed: bytes = b"") -> Kept:
        window = b"".join([*self._buffer, unfed])
        if self._offset == 0 and b"\n" not in window:
            window = window.replace(b"\r", b"\n")
        if self._offset == 0 and _is_kept_whole(window):
            return Kept([Excerpt(0, 1, window)])
        if self._offset == 0:
            return self._of_one_block(window)
        samples = {anchor: sample.copy() for anchor, sample in self._samples.items()}
        lines = _LineCounter(window, self._line)
        self._scan(window, len(window), samples, lines)
        tail = max(0, len(window) - EDGE_BYTES)
        kept = [
            Excerpt(0, 1, self._head),
            Excerpt(self._offset + tail, lines.at(tail), window[tail:]),
        ]
        hits = {anchor: sample.first + sample.last for anchor, sample in samples.items()}
        kept += [_around(*hit) for own in hits.values() for hit in own]
        offsets = {anchor: [shared.offset + place for shared, place in own] for anchor, own in hits.items()}
        return Kept(list(merged(sorted(kept))), offsets)

    def _of_one_block(self, window: bytes) -> Kept:
        """Returns the excerpts of a log that fits into one block. Most do, and each piece is then copied only once."""
        offsets = {anchor: first + last for anchor, (first, last) in self._choose(window, len(window), {}).items()}
        hits = sorted([hit for own in offsets.values() for hit in own])
        spans = [[0, EDGE_BYTES]]
        for start, end in [*((hit - RADIUS, hit + RADIUS) for hit in hits), (len(window) - EDGE_BYTES, len(window))]:
            if start > spans[-1][1]:
                spans.append([start, end])
            spans[-1][1] = max(spans[-1][1], end)
        lines = _LineCounter(window, 1)
        return Kept([Excerpt(start, lines.at(start), window[start:end]) for start, end in spans], offsets)

    def _choose(
        self, window: bytes, end: int, samples: dict[bytes, _Sample]
    ) -> dict[bytes, tuple[list[int], list[int]]]:
        """Returns, for each anchor in a block, the hits with a new wording and the last hits."""
        chosen = {}
        for anchor, places in self._finder.places(window).items():
            if places is None:
                early, last = _search(window, anchor, self._margin, end)
            else:
                hits = places[bisect_left(places, self._margin) : bisect_left(places, end)]
                early, last = iter(hits), hits[-_LAST_KEPT:]
            sample = samples.get(anchor) or samples.setdefault(anchor, _Sample())
            chosen[anchor] = _new_wordings(window, early, sample.wordings), last
        return chosen

    def _scan(self, window: bytes, end: int, samples: dict[bytes, _Sample], lines: _LineCounter) -> None:
        chosen = self._choose(window, end, samples)
        places = sorted({hit for first, last in chosen.values() for hit in first + last})
        hits: dict[int, _Hit] = {}
        while len(hits) < len(places):
            close = places[len(hits) : bisect_left(places, places[len(hits)] + RADIUS)]
            start = max(0, close[0] - RADIUS)
            shared = Excerpt(self._offset + start, lines.at(start), window[start : close[-1] + RADIUS])
            for place in close:
                hits[place] = shared, place - start
        for anchor, (first, last) in chosen.items():
            sample = samples[anchor]
            sample.first += map(hits.__getitem__, first)
            sample.last += map(hits.__getitem__, last)
            del sample.last[:-_LAST_KEPT]


def _is_kept_whole(log: bytes) -> bool:
    """Returns whether a log is so short that choosing its excerpts would leave out next to nothing."""
    return len(log) <= 2 * EDGE_BYTES or (len(log) <= 3 * RADIUS and rfind(log, b"Traceback (most", 0, len(log)) >= 0)


def _around(shared: Excerpt, place: int) -> Excerpt:
    return shared.part(max(0, place - RADIUS), place + RADIUS)


def _search(window: bytes, anchor: bytes, start: int, end: int) -> tuple[Iterator[int], list[int]]:
    """Returns the hits that begin between two places, each sought only when it is asked for, and the last ones."""
    limit = end + len(anchor) - 1

    def in_order(position: int) -> Iterator[int]:
        while (hit := find(window, anchor, position, limit)) >= 0:
            yield hit
            position = hit + len(anchor)

    last: list[int] = []
    before = limit
    while len(last) < _LAST_KEPT and (before := rfind(window, anchor, start, before)) >= 0:
        last.insert(0, before)
    return in_order(start), last


def _new_wordings(window: bytes, hits: Iterator[int], seen: set[bytes]) -> list[int]:
    new: list[int] = []
    if len(seen) >= _FIRST_KEPT:
        return new
    previous = b""
    for hit in islice(hits, _MAX_HITS_PER_BLOCK):
        if previous and window.startswith(previous, hit):  # Ranks repeat a line word for word.
            continue
        rest, line_break, _ = window[hit : hit + _WORDING_BYTES].partition(b"\n")
        previous, wording = rest + line_break, rest.translate(None, b"0123456789")
        if wording not in seen:
            seen.add(wording)
            new.append(hit)
            if len(seen) >= _FIRST_KEPT:
                break
    return new


def merged(excerpts: list[Excerpt]) -> Iterator[Excerpt]:
    """Joins the excerpts that touch or overlap. They must be sorted."""
    offset, line, data = excerpts[0].offset, excerpts[0].line, bytearray()
    for excerpt in excerpts:
        if excerpt.offset > offset + len(data):
            yield Excerpt(offset, line, bytes(data))
            offset, line, data = excerpt.offset, excerpt.line, bytearray()
        data += excerpt.data[offset + len(data) - excerpt.offset :]
    yield Excerpt(offset, line, bytes(data))
