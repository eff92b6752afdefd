"""Finds which of many literal anchors occur in a block of bytes."""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, Protocol

from ddp_watch.signatures import cache

# Up to here, hearing of every hit is quicker than searching the block again for each anchor.
_MAX_REPORTED_HITS = 500


class AnchorFinder(Protocol):
    def present(self, block: bytes) -> list[bytes]:
        """Returns the anchors that occur in the block, sorted."""

    def places(self, block: bytes) -> Mapping[bytes, list[int] | None]:
        """Returns the anchors that occur in the block, each with where it starts, or None if that is not known."""


class HyperscanFinder:
    """Finds all anchors in one pass. A block full of hits costs little more than a clean one."""

    def __init__(self, anchors: Sequence[bytes]) -> None:
        import hyperscan

        self._anchors = sorted(set(anchors))
        self._lengths = list(map(len, self._anchors))
        self._first_hits = _database(self._anchors, hyperscan.HS_FLAG_SINGLEMATCH)
        # A database has one scratch space, which two threads must not use at once.
        self._lock = threading.Lock()

    @cached_property
    def _all_hits(self) -> Any:
        return _database(self._anchors, 0)

    def present(self, block: bytes) -> list[bytes]:
        found: list[int] = []
        with self._lock:
            self._first_hits.scan(block, match_event_handler=lambda index, *_: found.append(index))
        return [self._anchors[index] for index in sorted(found)]

    def places(self, block: bytes) -> Mapping[bytes, list[int] | None]:
        import hyperscan

        starts: defaultdict[int, list[int]] = defaultdict(list)
        lengths, heard = self._lengths, count(1)

        def note_or_stop(index: int, _start: int, end: int, _flags: int, _context: None) -> bool:
            starts[index].append(end - lengths[index])
            return next(heard) > _MAX_REPORTED_HITS

        try:
            with self._lock:
                self._all_hits.scan(block, match_event_handler=note_or_stop)
        except hyperscan.ScanTerminated:
            return dict.fromkeys(self.present(block))
        return {self._anchors[index]: own for index, own in starts.items()}


def _database(anchors: Sequence[bytes], flags: int) -> Any:
    """Returns Hyperscan's database for the anchors, from the cache if it holds one that runs on this processor."""
    import hyperscan

    inputs = (f"{hyperscan.__version__} {flags}".encode(), Path(__file__).read_bytes(), b"\0".join(anchors))
    name = cache.entry_name("anchors", inputs)
    if stored := cache.read_entry(name):
        with contextlib.suppress(hyperscan.error, TypeError):  # Older versions of `loadb` take no mode.
            database = hyperscan.loadb(stored, hyperscan.HS_MODE_BLOCK)
            database.scratch = hyperscan.Scratch(database)
            return database
    database = hyperscan.Database(mode=hyperscan.HS_MODE_BLOCK)
    database.compile(
        expressions=[b"".join(b"\\x%02x" % byte for byte in anchor) for anchor in anchors],
        ids=list(range(len(anchors))),
        flags=flags,
    )
    cache.write_entry(name, hyperscan.dumpb(database))
    return database


class PortableFinder:
    """Finds the same anchors more slowly, on systems for which Hyperscan has no wheel."""

    def __init__(self, anchors: Sequence[bytes]) -> None:
        import regex

        self._patterns = {anchor: regex.compile(regex.escape(anchor)) for anchor in sorted(set(anchors))}

    def present(self, block: bytes) -> list[bytes]:
        return [anchor for anchor, pattern in self._patterns.items() if pattern.search(block)]

    def places(self, block: bytes) -> Mapping[bytes, list[int] | None]:
        return dict.fromkeys(self.present(block))


def best_finder(anchors: Sequence[bytes]) -> AnchorFinder:
    try:
        return HyperscanFinder(anchors)
    except ImportError:
        return PortableFinder(anchors)
