"""Matches the rules against a log's excerpts."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, TypeAlias

from msgspec import Struct, field

from ddp_watch.analyzer.diagnosing.catalog import Catalog
from ddp_watch.analyzer.parsing.exits import Exit, read_exits, status_of
from ddp_watch.analyzer.parsing.parsed_excerpt import NEAR_CHARACTERS, ParsedExcerpt, windows
from ddp_watch.analyzer.parsing.segments import AFTER_THE_LOG, Segment
from ddp_watch.analyzer.parsing.tracebacks import Raised, read_exceptions
from ddp_watch.analyzer.reading.excerpts import Excerpt
from ddp_watch.signatures.compiling import compiled
from ddp_watch.signatures.phrases import may_match
from ddp_watch.signatures.records import Rule

if TYPE_CHECKING:
    import regex

PATTERN_SECONDS = 0.25
BEFORE_ANCHOR = 300
AFTER_ANCHOR = 1000
_MATCHES_AT_EACH_END = 24

_Match: TypeAlias = "re.Match[str] | regex.Match[str]"


class Finding(Struct, frozen=True, eq=False):
    """One match of a rule. Only a match of the caller's exit code has no `segment`."""

    rule: Rule
    segment: Segment | None
    column: int = 0
    length: int = 0
    captures: Mapping[str, str] = field(default_factory=dict)
    raised: Raised | None = None
    ending: Exit | None = None

    @property
    def order(self) -> tuple[int, int]:
        return self.segment.order if self.segment else AFTER_THE_LOG


class Observations(Struct):
    """All that was read from one log, each list in the log's order. `used_context` means by `near` or `not_near`."""

    exit_code: int | None
    excerpts: list[ParsedExcerpt] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    exceptions: list[Raised] = field(default_factory=list)
    exits: list[Exit] = field(default_factory=list)
    anchors: set[str] = field(default_factory=set)
    used_context: bool = False


def observe(excerpts: Sequence[Excerpt], catalog: Catalog, exit_code: int | None) -> Observations:
    return observe_parsed([ParsedExcerpt(excerpt) for excerpt in excerpts], catalog, exit_code)


def observe_parsed(excerpts: Sequence[ParsedExcerpt], catalog: Catalog, exit_code: int | None) -> Observations:
    seen = Observations(exit_code)
    too_slow: set[str] = set()
    for parsed in excerpts:
        anchors = catalog.anchors_in(parsed.text)
        exceptions = read_exceptions(parsed)
        owners = {segment.order: raised for raised in exceptions for segment in raised.segments}
        for rule in catalog.rules_for(anchors):
            if rule.id in too_slow:
                continue
            try:
                seen.findings += _match_text(rule, parsed, anchors, owners, seen)
            except TimeoutError:
                too_slow.add(rule.id)
        seen.excerpts.append(parsed)
        seen.anchors |= anchors
        seen.exceptions += exceptions
        seen.exits += read_exits(parsed, anchors)
    if exit_code:
        seen.exits.append(Exit(status_of(exit_code)))
    seen.findings += _match_exits(catalog.exit_rules, seen)
    seen.findings.sort(key=lambda finding: (finding.order, finding.column))
    return seen


@cache
def _any_of(anchors: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, anchors)))


def _search(pattern: str, text: str) -> "regex.Match[str] | None":
    if not may_match(pattern, text):
        return None
    return compiled(pattern).search(text, concurrent=False, timeout=PATTERN_SECONDS)


def _captures(match: _Match) -> dict[str, str]:
    return {name: value for name, value in match.groupdict().items() if value}


def _context(rule: Rule, text: str) -> dict[str, str] | None:
    """Returns the captures of the rule's `near` patterns, or None when its context does not hold."""
    captures: dict[str, str] = {}
    for pattern in rule.near:
        if not (match := _search(pattern, text)):
            return None
        captures |= _captures(match)
    return None if any(_search(pattern, text) for pattern in rule.not_near) else captures


def _matches(rule: Rule, text: str, places: list[int]) -> list[_Match]:
    """Returns the matches around the places of a rule's anchors. Without a pattern, the anchors are the matches."""
    if not rule.pattern:
        spans = windows(places, 0, max(map(len, rule.anchors)))
        return [match for start, end in spans for match in _any_of(rule.anchors).finditer(text, start, end)]
    return [
        match
        for start, end in windows(places, BEFORE_ANCHOR, AFTER_ANCHOR)
        if may_match(rule.pattern, text[start:end])
        for match in compiled(rule.pattern).finditer(text, start, end, concurrent=False, timeout=PATTERN_SECONDS)
    ]


def _match_text(
    rule: Rule, parsed: ParsedExcerpt, anchors: set[str], owners: Mapping[tuple[int, int], Raised], seen: Observations
) -> Iterator[Finding]:
    matches = _matches(rule, parsed.text, parsed.places(anchors.intersection(rule.anchors)))
    del matches[_MATCHES_AT_EACH_END:-_MATCHES_AT_EACH_END]
    for match in matches:
        segment, column = parsed.locate(match.start())
        raised = owners.get(segment.order)
        if rule.raised_in and not (raised and _search(rule.raised_in, raised.innermost)):
            continue
        if rule.raised_by and not (raised and raised.frames and _search(rule.raised_by, raised.frames[-1].source)):
            continue
        seen.used_context |= bool(rule.near or rule.not_near)
        context = _context(rule, parsed.around(segment, column)) if rule.near or rule.not_near else {}
        if context is not None:
            yield Finding(rule, segment, column, len(match[0]), rule.values | context | _captures(match), raised)


def _match_exits(rules: Sequence[Rule], seen: Observations) -> Iterator[Finding]:
    # When one rank fails, its launcher ends the others with SIGTERM.
    failures = [ending for ending in seen.exits if ending.status != "SIGTERM"]
    exits = failures if any(ending.segment for ending in failures) else seen.exits
    for ending in exits:
        for rule in rules:
            if ending.status not in rule.exit:
                continue
            if ending.parsed and ending.segment:
                text = ending.parsed.around(ending.segment, ending.column)
            else:
                text = seen.excerpts[-1].text[-NEAR_CHARACTERS:]
            with suppress(TimeoutError):
                if (captures := _context(rule, text)) is not None:
                    yield Finding(rule, ending.segment, ending.column, captures=rule.values | captures, ending=ending)
