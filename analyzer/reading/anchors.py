"""Finds which of many literal anchors occur in a block of bytes."""

import contextlib
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from ddp_watch.signatures import cache


class AnchorFinder(Protocol):
    def present(self, block: bytes) -> list[bytes]:
        """Returns the anchors that occur in the block, sorted."""


class HyperscanFinder:
    """Finds all anchors in one pass. Each is reported once, so a block full of hits costs no more than a clean one."""

    def __init__(self, anchors: Sequence[bytes]) -> None:
        self._anchors = sorted(set(anchors))
        self._database = _database(self._anchors)
        # The database has one scratch space, which two threads must not use at once.
        self._lock = threading.Lock()

    def present(self, block: bytes) -> list[bytes]:
        found: list[int] = []
        with self._lock:
            self._database.scan(block, match_event_handler=lambda index, *_: found.append(index))
        return [self._anchors[index] for index in sorted(found)]


def _database(anchors: Sequence[bytes]) -> Any:
    """Returns Hyperscan's database for the anchors, from the cache if it holds one that runs on this processor."""
    import hyperscan

    name = cache.entry_name("anchors", [hyperscan.__version__.encode(), Path(__file__).read_bytes(), *anchors])
    if stored := cache.read_entry(name):
        with contextlib.suppress(hyperscan.error, TypeError):  # Older versions of `loadb` take no mode.
            database = hyperscan.loadb(stored, hyperscan.HS_MODE_BLOCK)
            database.scratch = hyperscan.Scratch(database)
            return database
    database = hyperscan.Database(mode=hyperscan.HS_MODE_BLOCK)
    database.compile(
        expressions=[b"".join(b"\\x%02x" % byte for byte in anchor) for anchor in anchors],
        ids=list(range(len(anchors))),
        flags=hyperscan.HS_FLAG_SINGLEMATCH,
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


def best_finder(anchors: Sequence[bytes]) -> AnchorFinder:
    try:
        return HyperscanFinder(anchors)
    except ImportError:
        return PortableFinder(anchors)
