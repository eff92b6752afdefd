"""Chooses the lines that a diagnosis quotes, and redacts them."""

from itertools import islice

from ddp_watch.analyzer.diagnosing.candidates import Candidate
from ddp_watch.analyzer.diagnosing.matching import Observations
from ddp_watch.analyzer.diagnosis import Evidence
from ddp_watch.analyzer.parsing.exits import Exit
from ddp_watch.analyzer.parsing.segments import Segment
from ddp_watch.analyzer.patterns import compile_late
from ddp_watch.analyzer.redact import redact
from ddp_watch.signatures import causes

_ERROR_WORDS = compile_late(r"(?i)^(?!.*closing signal).*?(?:\berror\b|fatal|\bfail|abort|panic|NCCL WARN)")
_LINE_CHARACTERS = 500


def clipped(text: str, column: int = 0, limit: int = _LINE_CHARACTERS) -> str:
    """Returns the text around a column, redacted and cut to the limit.

    It redacts first, since a cut could separate a secret from the name that identifies it.
    """
    origin = max(0, column - 8 * limit)
    shown = redact(text[origin : column + 8 * limit])
    start = len(redact(text[origin:column])) - limit // 4 if column > limit // 2 else 0
    start = max(0, start)
    before = "..." if start else ""
    after = "..." if len(shown) > start + limit else ""
    return before + shown[start : start + limit] + after


def quote(segment: Segment, column: int = 0) -> Evidence:
    whole = segment.line.text.strip().replace("\t", " ")
    text = redact(whole) if len(whole) <= _LINE_CHARACTERS else clipped(segment.text, column)
    return Evidence(segment.line.number, text)


def evidence_for(root: Candidate, ending: Exit | None, seen: Observations) -> tuple[Evidence, ...]:
    quotes = []
    if root.segment:
        quotes.append(quote(root.segment, root.finding.column if root.finding else 0))
    if root.raised and (root.finding or root.guess):
        quotes.append(quote(root.raised.head))
    if ending and ending.segment and (not quotes or root.cause == causes.UNKNOWN):
        quotes.append(quote(ending.segment, ending.column))
    if (
        root.cause == causes.UNKNOWN
        and not root.raised
        and not root.guess
        and (not root.finding or root.finding.ending)
    ):
        quotes[:0] = map(quote, _last_error(seen))
    return tuple(dict.fromkeys(quotes or map(quote, _last_words(ending, seen))))


def _last_words(ending: Exit | None, seen: Observations) -> list[Segment]:
    """Returns the log's last message, in which a program that exits by itself may say why. A signal leaves none."""
    if ending and not ending.status.isdigit():
        return []
    harmless = {finding.order for finding in seen.findings if finding.rule.role == "harmless"}
    return [segment for segment in seen.excerpts[-1].segments[-1:] if segment.order not in harmless]


def _last_error(seen: Observations) -> list[Segment]:
    """Returns the last line with an error before the first exit. It says more than the exit code does."""
    reports = [ending.segment.order for ending in seen.exits if ending.segment]
    harmless = {finding.order for finding in seen.findings if finding.rule.role == "harmless"}
    earlier = [s for parsed in seen.excerpts for s in parsed.segments if not reports or s.order < min(reports)]
    alarming = (
        s for s in reversed(earlier) if s.kind != "frame" and s.order not in harmless and _ERROR_WORDS.search(s.text)
    )
    return list(islice(alarming, 1))
