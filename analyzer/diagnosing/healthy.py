"""Tells from a few of its lines that a saved log shows no failure, as most do. At any doubt, all excerpts are read."""

from bisect import bisect_left

from ddp_watch.analyzer.diagnosing.catalog import SIGNS_OF_TROUBLE
from ddp_watch.analyzer.diagnosing.matching import AFTER_ANCHOR, BEFORE_ANCHOR, Observations
from ddp_watch.analyzer.parsing.lines import rejoined
from ddp_watch.analyzer.reading.anchors import AnchorFinder
from ddp_watch.analyzer.reading.excerpts import EDGE_BYTES, Excerpt, Kept, merged


def telling_lines(kept: Kept, finder: AnchorFinder) -> list[Excerpt] | None:
    """Returns the lines that a rule could match, and the log's end. None means that those would not be enough."""
    if kept.hits is None or not SIGNS_OF_TROUBLE.isdisjoint(kept.hits):
        return None
    opening = finder.present(rejoined(kept.excerpts[0].data[:EDGE_BYTES]))
    if not all(anchor in kept.hits for anchor in opening):
        return None  # A colour code or a wrap has split an anchor.
    hits = sorted({hit for own in kept.hits.values() for hit in own})
    last = kept.excerpts[-1]
    parts = [last.part(max(0, len(last.data) - EDGE_BYTES), len(last.data))]
    for excerpt in kept.excerpts:
        offset, _, data = excerpt
        end = 0
        for hit in hits[bisect_left(hits, offset) : bisect_left(hits, offset + len(data))]:
            # Each part starts with a line break, since the reader drops an excerpt's first line as cut.
            start = max(end, data.rfind(b"\n", 0, max(0, hit - offset - BEFORE_ANCHOR)))
            end = len(data) if (found := data.find(b"\n", hit - offset + AFTER_ANCHOR)) < 0 else found
            parts.append(excerpt.part(start, end))
    return list(merged(sorted(parts)))


def is_harmless(seen: Observations) -> bool:
    """Returns whether nothing was seen to which more of the log could give another meaning."""
    has_trouble = seen.used_context or not SIGNS_OF_TROUBLE.isdisjoint(map(str.encode, seen.anchors))
    return not (has_trouble or seen.exceptions) and all(one.rule.role == "harmless" for one in seen.findings)
