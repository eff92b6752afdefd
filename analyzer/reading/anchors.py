"""Finds which of many literal anchors occur in a block of bytes."""

import threading
from collections.abc import Sequence
from typing import Protocol

import regex


class AnchorFinder(Protocol):
    def present(self, block: bytes) -> list[bytes]:
        """Returns the anchors that occur in the block, sorted."""


class HyperscanFinder:
    """Finds all anchors in one pass. Each is reported once, so a block full of hits costs no more than a clean one."""

    def __init__(self, anchors: Sequence[bytes]) -> None:
        import hyperscan

        self._anchors = sorted(set(anchors))
        self._database = hyperscan.Database(mode=hyperscan.HS_MODE_BLOCK)
        self._database.compile(
            expressions=[b"".join(b"\\x%02x" % byte for byte in anchor) for anchor in self._anchors],
            ids=list(range(len(self._anchors))),
            flags=hyperscan.HS_FLAG_SINGLEMATCH,
        )
        # The database has one scratch space, which two threads must not use at once.
        self._lock = threading.Lock()

    def present(self, block: bytes) -> list[bytes]:
        found: list[int] = []
        with self._lock:
            self._database.scan(block, match_event_handler=lambda index, *_: found.append(index))
        return [self._anchors[index] for index in sorted(found)]


class PortableFinder:
    """Finds the same anchors more slowly, on systems for which Hyperscan has no wheel."""

    def __init__(self, anchors: Sequence[bytes]) -> None:
        self._patterns = {anchor: regex.compile(regex.escape(anchor)) for anchor in sorted(set(anchors))}

    def present(self, block: bytes) -> list[bytes]:
        return [anchor for anchor, pattern in self._patterns.items() if pattern.search(block)]


def best_finder(anchors: Sequence[bytes]) -> AnchorFinder:
    try:
        return HyperscanFinder(anchors)
    except ImportError:
        return PortableFinder(anchors)
