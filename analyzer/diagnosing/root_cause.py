"""Sorts a log's failures into those that ended the job and those that it got past, and names the root cause."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from msgspec import Struct

from ddp_watch.analyzer.diagnosing.candidates import Candidate, described, undescribed
from ddp_watch.analyzer.diagnosing.endings import closing_segments
from ddp_watch.analyzer.diagnosing.guesses import finished_despite, last_fatal_line, lasting_nan, undescribed_error
from ddp_watch.analyzer.diagnosing.matching import Finding, Observations
from ddp_watch.analyzer.diagnosing.ranking import choose
from ddp_watch.analyzer.diagnosing.training_progress import TrainingProgress
from ddp_watch.analyzer.diagnosis import CONFIDENCES
from ddp_watch.analyzer.parsing.segments import Segment
from ddp_watch.signatures import causes
from ddp_watch.signatures.causes import CAUSES

_STOPPED = ("SIGTERM", "SIGINT", "SIGHUP", "SIGKILL")


class Failures(Struct, frozen=True):
    """A log's failures, sorted into the root cause, the other fatal ones, and those that the job got past."""

    root: Candidate
    others: Sequence[Candidate]
    non_fatal: Sequence[Candidate]
    harmless: Sequence[Finding]


def find_root_cause(seen: Observations, *, is_growing: bool = False) -> Failures:
    """Sorts a log's failures, and chooses the root cause among them. A log that `is_growing` has no end to judge."""
    findings = list(_best_per_message(seen.findings))
    candidates = [*described(findings), *undescribed(seen, findings)]
    candidates.sort(key=lambda candidate: candidate.order)

    exits = [ending.segment.order for ending in seen.exits if ending.segment]
    progress = TrainingProgress(seen.excerpts, max(exits, default=(-1, 0)))
    aborts = _aborts(seen)
    last_crash = max([*exits, *(raised.head.order for raised in seen.exceptions)], default=(-1, 0))
    non_fatal: list[Candidate] = []
    fatal: list[Candidate] = []
    for candidate in candidates:
        only_a_warning = not seen.exit_code and candidate.order > last_crash
        # A rank that leaves on purpose after training breaks its peers' connections.
        after_the_end = (
            (seen.exit_code == 0 or only_a_warning) and candidate.cause == causes.PEER_DIED and progress.completed
        )
        started_later = _may_be_transient(candidate, only_a_warning) and progress.started_after(candidate.order)
        if after_the_end or started_later or _got_past(candidate, progress, aborts):
            non_fatal.append(candidate)
        else:
            fatal.append(candidate)
    failed = bool(seen.exit_code) or any(not progress.got_past(order, looks_fatal=True) for order in exits)
    only_warnings = bool(fatal) and all(candidate.is_warning for candidate in fatal)
    if only_warnings and not failed and not _has_unexplained_failure(seen, progress, aborts):
        non_fatal, fatal = sorted([*non_fatal, *fatal], key=lambda candidate: candidate.order), []
    root = choose([candidate for candidate in fatal if not _is_launcher_cleanup(candidate, seen)])
    if failed and (root is None or root.cause in (causes.UNKNOWN, causes.PEER_DIED)):
        root = _fatal_despite_later_output(non_fatal) or root
    harmless = [finding for finding in findings if finding.rule.role == "harmless"]
    if not is_growing and seen.exit_code != 0:
        # Whoever sees a loss of NaN stops the job, or the time limit does.
        if root is None or (root.cause == causes.TERMINATED and seen.exit_code is None):
            root = lasting_nan(seen) or root
        if root is None and not failed:
            error = last_fatal_line(seen, _explained_lines(seen, harmless, non_fatal))
            if error and finished_despite(error, seen):
                non_fatal.append(undescribed_error(error))
            elif error:
                root = undescribed_error(error)
    if root is None:
        failed = failed or _has_unexplained_failure(seen, progress, aborts)
        root = Candidate(causes.UNKNOWN, "low") if failed else Candidate(causes.NONE, "medium")
        if not failed and not non_fatal:
            non_fatal = [undescribed_error(ending.segment) for ending in seen.exits if ending.segment]
    return Failures(
        root,
        [candidate for candidate in fatal if candidate is not root],
        [candidate for candidate in non_fatal if not root.segment or candidate.order != root.order],
        harmless,
    )


def _explained_lines(seen: Observations, harmless: Sequence[Finding], non_fatal: Sequence[Candidate]) -> set[int]:
    segments = [
        *(finding.segment for finding in harmless),
        *(candidate.segment for candidate in non_fatal),
        *(segment for raised in seen.exceptions if raised.ignored for segment in raised.segments),
    ]
    return {segment.line.number for segment in segments if segment}


def _aborts(seen: Observations) -> set[tuple[int, int]]:
    if "terminate called" not in seen.anchors:
        return set()
    return {segment.order for segment in _segments(seen) if "terminate called" in segment.text}


def _segments(seen: Observations) -> Iterator[Segment]:
    return (segment for parsed in seen.excerpts for segment in parsed.segments)


def _best_per_message(findings: Sequence[Finding]) -> Iterator[Finding]:
    """Yields the most specific rule of each role for each message. A harmless match hides those that it covers."""
    for _, group in groupby(findings, key=lambda finding: finding.order):
        matches = list(group)
        harmless = [finding for finding in matches if finding.rule.role == "harmless"]
        yield from harmless
        for role in ("root", "symptom"):
            competing = [
                finding
                for finding in matches
                if finding.rule.role == role
                and not any(cover.column <= finding.column < cover.column + cover.length for cover in harmless)
            ]
            if competing:
                yield min(competing, key=_specificity_order)


def _specificity_order(finding: Finding) -> tuple[int, int, int, str]:
    rule = finding.rule
    return (
        CONFIDENCES.index(rule.confidence),
        -len(rule.near) - bool(rule.raised_in or rule.raised_by),
        -finding.length,
        rule.id,
    )


def _got_past(candidate: Candidate, progress: TrainingProgress, aborts: set[tuple[int, int]]) -> bool:
    offset, index = candidate.order
    looks_fatal = not CAUSES[candidate.cause].at_startup and (
        CAUSES[candidate.cause].comes_from_outside
        or _stops_the_group(candidate)
        or bool(candidate.finding and candidate.finding.ending)
        or bool(candidate.raised and candidate.raised.frames and not candidate.raised.caught)
        or any(0 <= index - abort[1] <= 3 and 0 <= offset - abort[0] < 2000 for abort in aborts)
    )
    return progress.got_past(candidate.order, looks_fatal=looks_fatal)


def _may_be_transient(candidate: Candidate, only_a_warning: bool) -> bool:
    """Returns whether it can be a wait, a retry or a fallback, which any later sign of a start rules out."""
    if candidate.confidence == "low" and CAUSES[candidate.cause].can_hang:
        return True
    return only_a_warning and not candidate.raised and CAUSES[candidate.cause].at_startup


def _stops_the_group(candidate: Candidate) -> bool:
    return CAUSES[candidate.cause].stops_the_group and candidate.confidence == "high"


def _is_launcher_cleanup(candidate: Candidate, seen: Observations) -> bool:
    """Returns whether this is a signal that a launcher or scheduler sent because another process had failed."""
    if candidate.cause != causes.TERMINATED or not candidate.finding or candidate.finding.rule.role == "root":
        return False
    first = next((ending for ending in seen.exits if ending.segment), None)
    if not (first and first.segment and first.segment.order < candidate.order and first.status not in _STOPPED):
        return False
    return not any(
        finding.rule.cause == causes.TERMINATED and finding.order <= first.segment.order for finding in seen.findings
    )


def _fatal_despite_later_output(non_fatal: Sequence[Candidate]) -> Candidate | None:
    """Returns a fatal error after which other ranks, or a buffer, went on printing steps until the job failed."""
    for candidate in reversed(non_fatal):
        raised = candidate.raised
        if _stops_the_group(candidate):
            return Candidate(candidate.cause, "low", candidate.finding, raised)
        if raised and raised.frames and not raised.caught and not CAUSES[candidate.cause].at_startup:
            return (
                None
                if candidate.cause == causes.UNKNOWN
                else Candidate(candidate.cause, "low", candidate.finding, raised)
            )
    return None


def _has_unexplained_failure(seen: Observations, progress: TrainingProgress, aborts: set[tuple[int, int]]) -> bool:
    """Returns whether the log ends in an abort, or in a traceback that is cut off before its exception."""
    last_exception = max((raised.head.order for raised in seen.exceptions), default=(-1, 0))
    headers = {segment.order for parsed in seen.excerpts for segment in parsed.segments if segment.kind == "header"}
    signs = aborts | {order for order in headers if order > last_exception}
    return _ends_in_frames(seen) or any(not progress.got_past(order, looks_fatal=True) for order in signs)


def _ends_in_frames(seen: Observations) -> bool:
    """Returns whether the log ends in a traceback that has lost both its first line and its exception.

    A dump of the threads shows no source code, and a stack that is printed on purpose has a heading of its own.
    """
    closing = closing_segments(seen) if seen.excerpts and seen.exit_code != 0 and not seen.exceptions else ()
    return any(segment.kind == "frame" and segment.source for segment in closing[-2:]) and not any(
        "(most recent call" in segment.text or "Warning: " in segment.text for segment in closing
    )
