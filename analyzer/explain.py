"""Turns a verdict into the diagnosis that people read."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from ddp_watch.analyzer.advice import render_advice
from ddp_watch.analyzer.catalog import Catalog
from ddp_watch.analyzer.diagnosis import Diagnosis, Evidence, HarmlessNote
from ddp_watch.analyzer.exits import Exit
from ddp_watch.analyzer.facts import Surroundings, network_values, validated
from ddp_watch.analyzer.matching import Observations
from ddp_watch.analyzer.prefixes import host_in
from ddp_watch.analyzer.redact import redact
from ddp_watch.analyzer.root_cause import Verdict
from ddp_watch.analyzer.segments import Segment
from ddp_watch.analyzer.suspects import Suspect
from ddp_watch.signatures.causes import CAUSES
from ddp_watch.signatures.templates import fill

EXCEPTION_SIGNATURE = "python.exception"
_ALARM = re.compile(r"(?i)^(?!.*closing signal).*?(?:\berror\b|fatal|\bfail|abort|panic|NCCL WARN)")
_LINE_CHARACTERS = 500
_MOST_LISTED = 8
_FATES = {
    "peer-died": "lost its connection to a peer",
    "collective-timeout": "timed out in a collective",
    "ranks-missing": "waited in vain for the others to join",
    "master-unreachable": "could not reach the store",
    "terminated": "was stopped by a signal",
    "user-error": "raised an exception too",
    "unknown": "failed too, without saying why",
}
_RANK_IN_MESSAGE = re.compile(r"\[(?:PG [^\]]{0,60})?Rank (\d{1,7})\]")
_HOST_IN_MESSAGE = re.compile(r"([\w.-]{1,64}):\d+:\d+ \[\d+\] ")


def explain(
    verdict: Verdict, seen: Observations, catalog: Catalog, command: Sequence[str], remarks: str = ""
) -> Diagnosis:
    root = verdict.root
    harmless = tuple(_harmless(verdict))[:_MOST_LISTED]
    if root.cause == "none":
        summary = "Nothing failed: training went on after the errors." if verdict.survived else CAUSES["none"].meaning
        if not verdict.survived and root.confidence != "high":
            summary = "The log shows no failure, and no training either."
        return Diagnosis("none", root.confidence, summary, advice=harmless, harmless=harmless)

    text = "\n".join(passage.text for passage in seen.passages)
    ending = _first_exit(root, seen.exits)
    details = _details(root, ending, text)
    rank, host = _culprit(root, ending, seen.exits, details)
    values = details | validated({"rank": str(rank), "host": host or ""})
    rule = root.finding.rule if root.finding else None
    entries = (*(rule.advice if rule else ()), *catalog.advice.get(root.cause, ()))
    advice = render_advice(entries, values, Surroundings(text, command, remarks))
    return Diagnosis(
        cause=root.cause,
        confidence="low" if root.cause == "unknown" else root.confidence,
        summary=_summary(root, values),
        signature=rule.id if rule else EXCEPTION_SIGNATURE if root.raised else None,
        evidence=_evidence(root, ending, seen),
        advice=tuple(advice or [CAUSES[root.cause].advice]),
        rank=rank,
        host=values.get("host"),
        details={name: value for name, value in details.items() if name not in ("rank", "host")},
        consequences=tuple(_consequences(verdict, seen.exits, rank))[:_MOST_LISTED],
        harmless=harmless,
    )


def _clipped(text: str, column: int = 0, limit: int = _LINE_CHARACTERS) -> str:
    """Redacts before it cuts, since a cut could part a secret from the name that gives it away."""
    origin = max(0, column - 8 * limit)
    shown = redact(text[origin : column + 8 * limit])
    start = len(redact(text[origin:column])) - limit // 4 if column > limit // 2 else 0
    start = max(0, start)
    return "..." * bool(start) + shown[start : start + limit] + "..." * (len(shown) > start + limit)


def _quote(segment: Segment, column: int = 0) -> Evidence:
    whole = segment.line.text.strip().replace("\t", " ")
    text = redact(whole) if len(whole) <= _LINE_CHARACTERS else _clipped(segment.text, column)
    return Evidence(segment.line.number, text)


def _first_exit(root: Suspect, exits: Sequence[Exit]) -> Exit | None:
    if root.finding and root.finding.ending:
        return root.finding.ending
    return min(exits, key=lambda ending: (not ending.first, ending.status == "SIGTERM"), default=None)


def _details(root: Suspect, ending: Exit | None, text: str) -> dict[str, str]:
    captures = root.finding.captures if root.finding else {}
    details = validated(network_values(text, root.cause)) | validated(captures)
    if ending:
        details["exit"] = ending.status
    if root.raised:
        details["exception"] = _clipped(root.raised.message, limit=300)
        if location := root.raised.location:
            details["location"] = location
    return {name: redact(value) for name, value in details.items()}


def _rank_of(suspect: Suspect) -> int | None:
    if suspect.finding and suspect.finding.ending:
        return suspect.finding.ending.rank
    if suspect.raised and suspect.raised.rank is not None:
        return suspect.raised.rank
    if not (segment := suspect.segment):
        return None
    if segment.rank is None and (match := _RANK_IN_MESSAGE.search(segment.text)):
        return int(match[1])
    return segment.rank


def _culprit(
    root: Suspect, ending: Exit | None, exits: Sequence[Exit], details: Mapping[str, str]
) -> tuple[int | None, str | None]:
    """The rank and host that failed first: by the message itself, or else by the launcher's summary."""
    rank = int(details["rank"]) if "rank" in details else _rank_of(root)
    if rank is None and ending:
        alike = sorted((other for other in exits if other.status == ending.status), key=lambda other: not other.first)
        rank = next((other.rank for other in alike if other.rank is not None), None)
    host = details.get("host")
    if not host and root.segment:
        match = _HOST_IN_MESSAGE.match(root.segment.text)
        host = match[1] if match else host_in(root.segment.line.text)
    return rank, host or next((other.host for other in exits if other.host and other.rank == rank), None)


def _summary(root: Suspect, values: Mapping[str, str]) -> str:
    meaning = CAUSES[root.cause].meaning
    if root.finding:
        return fill(root.finding.rule.summary, values) or meaning
    who = f"Rank {values['rank']}" if "rank" in values else "The program"
    if "exception" in values:
        where = f" at {values['location']}" if "location" in values else ""
        name, _, message = values["exception"].partition(": ")
        unexplained = ", for a reason that the log does not show" * (root.cause == "unknown")
        return f"{who} raised {name.rstrip(':')}{where}{unexplained}{': ' * bool(message)}{message.rstrip('.')}."
    if "exit" in values:
        return f"{who} ended with {_worded(values['exit'])}, and the log does not show why."
    return meaning


def _worded(status: str) -> str:
    return status if status.startswith("SIG") else f"exit code {status}"


def _evidence(root: Suspect, ending: Exit | None, seen: Observations) -> tuple[Evidence, ...]:
    quotes = []
    if root.segment:
        quotes.append(_quote(root.segment, root.finding.column if root.finding else 0))
    if root.raised:
        quotes.append(_quote(root.raised.head))
    if ending and ending.segment and (not quotes or root.cause == "unknown"):
        quotes.append(_quote(ending.segment, ending.column))
    if root.cause == "unknown" and not root.raised and (not root.finding or root.finding.ending):
        quotes[:0] = map(_quote, _last_error(seen))
    if not quotes and seen.passages[-1].segments:
        quotes.append(_quote(seen.passages[-1].segments[-1]))
    return tuple(dict.fromkeys(quotes))


def _last_error(seen: Observations) -> list[Segment]:
    """An exit code says little; the last alarming line before it shows which rule is missing."""
    reports = [ending.segment.order for ending in seen.exits if ending.segment]
    harmless = {finding.order for finding in seen.findings if finding.rule.role == "harmless"}
    earlier = [s for passage in seen.passages for s in passage.segments if not reports or s.order < min(reports)]
    alarming = (s for s in reversed(earlier) if s.kind != "frame" and s.order not in harmless and _ALARM.search(s.text))
    return list(islice(alarming, 1))


def _consequences(verdict: Verdict, exits: Sequence[Exit], first_rank: int | None) -> Iterator[str]:
    told = {first_rank, None}
    for suspect in verdict.others:
        if (rank := _rank_of(suspect)) not in told and suspect.segment:
            told.add(rank)
            yield f"Rank {rank} {_fate(suspect, verdict.root)} (line {suspect.segment.line.number})."
    for ending in exits:
        if ending.rank not in told and ending.segment:
            told.add(ending.rank)
            yield f"Rank {ending.rank} ended with {_worded(ending.status)} (line {ending.segment.line.number})."


def _fate(suspect: Suspect, root: Suspect) -> str:
    if suspect.cause == root.cause:
        return "failed the same way"
    return _FATES.get(suspect.cause, f"also failed, with an error of the kind {suspect.cause}")


def _harmless(verdict: Verdict) -> Iterable[str]:
    notes: dict[str, str] = {}
    for finding in verdict.harmless:
        if finding.segment and finding.rule.id not in notes:
            summary = fill(finding.rule.summary, validated(finding.captures)) or "This is no fault."
            notes[finding.rule.id] = HarmlessNote.about(finding.segment.line.number, redact(summary))
    for suspect in verdict.survived:
        if suspect.segment:
            note = f"Line {suspect.segment.line.number} is an error ({suspect.cause}) that the job got past."
            notes.setdefault(suspect.cause, note)
    return notes.values()
