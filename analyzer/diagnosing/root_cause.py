"""Chooses the one failure that explains the others. docs/rules.md states the order of precedence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from itertools import groupby

from ddp_watch.analyzer.diagnosing.candidates import Candidate, described, undescribed
from ddp_watch.analyzer.diagnosing.matching import Finding, Observations
from ddp_watch.analyzer.diagnosing.training_progress import TrainingProgress
from ddp_watch.analyzer.parsing.segments import Segment
from ddp_watch.signatures import causes
from ddp_watch.signatures.causes import CAUSES

_CONFIDENCE_ORDER = {"high": 0, "medium": 1, "low": 2}
_STOPPED = ("SIGTERM", "SIGINT", "SIGHUP", "SIGKILL")


class _Precedence(IntEnum):
    """The classes of failure, from the likeliest root cause to the least likely."""

    FIRST_EXCEPTION = auto()
    ROOT_HIGH = auto()
    ROOT_MEDIUM = auto()
    SYMPTOM_HIGH = auto()
    OTHER_EXCEPTION = auto()
    PRINTED_EXCEPTION = auto()
    ROOT_LOW = auto()
    SYMPTOM_MEDIUM = auto()
    UNCLEAR_EXCEPTION = auto()
    SYMPTOM_LOW = auto()


_RULE_PRECEDENCE = {
    ("root", "high"): _Precedence.ROOT_HIGH,
    ("root", "medium"): _Precedence.ROOT_MEDIUM,
    ("root", "low"): _Precedence.ROOT_LOW,
    ("symptom", "high"): _Precedence.SYMPTOM_HIGH,
    ("symptom", "medium"): _Precedence.SYMPTOM_MEDIUM,
    ("symptom", "low"): _Precedence.SYMPTOM_LOW,
}


@dataclass(frozen=True)
class Failures:
    """A log's failures, sorted into the root cause, the other fatal ones, and those that the job got past."""

    root: Candidate
    others: Sequence[Candidate]
    non_fatal: Sequence[Candidate]
    harmless: Sequence[Finding]


def find_root_cause(seen: Observations) -> Failures:
    """Sorts a log's failures, and chooses the root cause among them."""
    findings = list(_best_per_message(seen.findings))
    candidates = [*described(findings), *undescribed(seen, findings)]
    candidates.sort(key=lambda candidate: candidate.order)

    exits = [ending.segment.order for ending in seen.exits if ending.segment]
    progress = TrainingProgress(seen.excerpts, max(exits, default=(-1, 0)))
    aborts = {segment.order for segment in _segments(seen) if "terminate called" in segment.text}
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
    root = _choose([candidate for candidate in fatal if not _is_launcher_cleanup(candidate, seen)])
    if failed and (root is None or root.cause in (causes.UNKNOWN, causes.PEER_DIED)):
        root = _fatal_despite_later_output(non_fatal) or root
    if root is None:
        failed = failed or _has_unexplained_failure(seen, progress, aborts)
        # A job that hangs at its start, or fails in words that no rule knows, leaves a log without training too.
        is_sure = not non_fatal and (progress.trained or seen.exit_code == 0)
        root = Candidate(causes.UNKNOWN, "low") if failed else Candidate(causes.NONE, "high" if is_sure else "medium")
    return Failures(
        root,
        [candidate for candidate in fatal if candidate is not root],
        [candidate for candidate in non_fatal if candidate.order != root.order],
        [finding for finding in findings if finding.rule.role == "harmless"],
    )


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
        _CONFIDENCE_ORDER[rule.confidence],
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


def _choose(candidates: Sequence[Candidate]) -> Candidate | None:
    first_strong = min((candidate.order for candidate in candidates if _is_strong(candidate)), default=None)
    root = min(candidates, key=lambda candidate: (_precedence(candidate, first_strong), candidate.order), default=None)
    for behind in (_hang_ended_by, _signal_behind, _lookup_behind, _death_behind):
        if root and (earlier := behind(root, candidates)):
            return earlier
    if root and root.finding and not root.raised and root.segment and root.segment.rank is None:
        # A message is often logged, or quoted in a title, before it is raised with its frames.
        for duplicate in candidates:
            if (
                duplicate.finding
                and duplicate.finding.rule is root.finding.rule
                and duplicate.raised
                and duplicate.raised.frames
            ):
                return duplicate if duplicate.finding.captures.items() >= root.finding.captures.items() else root
    return root


def _hang_ended_by(root: Candidate, candidates: Sequence[Candidate]) -> Candidate | None:
    """Returns the hang that came before a stop.

    A job that hangs is in the end stopped by a person, a time limit or a kill, and that is not why it failed.
    """
    killed = _is_bare_kill(root)
    if not killed and root.cause != causes.TERMINATED:
        return None
    hangs = [candidate for candidate in candidates if CAUSES[candidate.cause].can_hang and candidate.order < root.order]
    return _choose([candidate for candidate in hangs if not killed or _is_strong(candidate)])


def _signal_behind(root: Candidate, candidates: Sequence[Candidate]) -> Candidate | None:
    """Returns the signal that came before a lost peer or a kill.

    A signal reaches the ranks one by one, so the last ones see their peers go, and the slowest get SIGKILL.
    """
    if root.cause != causes.PEER_DIED and not _is_bare_kill(root):
        return None
    return _choose(
        [candidate for candidate in candidates if candidate.cause == causes.TERMINATED and candidate.order < root.order]
    )


def _lookup_behind(root: Candidate, candidates: Sequence[Candidate]) -> Candidate | None:
    """Returns the failed look-up of an unreachable master's name, however far apart the two are in the log."""
    if (
        root.cause != causes.MASTER_UNREACHABLE
        or not root.finding
        or not (name := root.finding.captures.get("address"))
    ):
        return None
    lookups = (candidate for candidate in candidates if candidate.cause == causes.BAD_HOSTNAME)
    return next((one for one in lookups if one.finding and one.finding.captures.get("address") == name), None)


def _death_behind(root: Candidate, candidates: Sequence[Candidate]) -> Candidate | None:
    """Returns the exception that ended a rank before its peers timed out, at any confidence."""
    if not root.finding or root.cause != causes.COLLECTIVE_TIMEOUT:
        return None
    for candidate in candidates:
        died = candidate.raised and candidate.raised.frames and not candidate.raised.caught
        if died and candidate.order < root.order and candidate.finding and candidate.finding.rule.role == "root":
            return candidate
    return None


def _is_bare_kill(candidate: Candidate) -> bool:
    return candidate.cause == causes.HOST_OOM and bool(candidate.finding and candidate.finding.ending)


def _is_strong(candidate: Candidate) -> bool:
    """Returns whether a later exception is more likely to follow from this failure than to lie behind it."""
    if not candidate.finding:
        return False
    return candidate.confidence == "high" or (
        candidate.finding.rule.role == "root" and candidate.confidence == "medium"
    )


def _precedence(candidate: Candidate, first_strong: tuple[int, int] | None) -> _Precedence:
    if candidate.finding:
        return _RULE_PRECEDENCE[candidate.finding.rule.role, candidate.confidence]
    raised = candidate.raised
    if candidate.cause == causes.UNKNOWN or candidate.confidence == "low" or not raised:
        return _Precedence.UNCLEAR_EXCEPTION
    if raised.frames and not raised.caught:
        is_first = first_strong is None or candidate.order < first_strong
        return _Precedence.FIRST_EXCEPTION if is_first else _Precedence.OTHER_EXCEPTION
    return _Precedence.PRINTED_EXCEPTION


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
    headers = {segment.order for segment in _segments(seen) if segment.kind == "header"}
    signs = aborts | {order for order in headers if order > last_exception}
    return any(not progress.got_past(order, looks_fatal=True) for order in signs)
