"""Chooses the one failure that explains the others. docs/rules.md states the order of precedence."""

from collections.abc import Sequence
from enum import IntEnum, auto

from ddp_watch.analyzer.diagnosing.candidates import Candidate
from ddp_watch.analyzer.patterns import compile_late
from ddp_watch.signatures import causes
from ddp_watch.signatures.causes import CAUSES

_LOGGED_WARNING = compile_late(r"\bWARNING\b|(?:^|[\s\[])W(?:\d{3,4} \d| \S+:\d+\])")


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


def choose(candidates: Sequence[Candidate]) -> Candidate | None:
    """Returns the failure that explains the others."""
    candidates = _without_outlived_warnings(candidates)
    first_strong = min((candidate.order for candidate in candidates if _is_strong(candidate)), default=None)
    root = min(candidates, key=lambda candidate: (_precedence(candidate, first_strong), candidate.order), default=None)
    for behind in (_hang_ended_by, _signal_behind, _lookup_behind, _death_behind, _signal_passed_on):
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


def _without_outlived_warnings(candidates: Sequence[Candidate]) -> Sequence[Candidate]:
    """Leaves out the warnings that the job lived through until it was killed."""
    kills = [candidate for candidate in candidates if CAUSES[candidate.cause].comes_from_outside]
    return [one for one in candidates if not any(_was_outlived(one, kill) for kill in kills)]


def _was_outlived(candidate: Candidate, kill: Candidate) -> bool:
    if candidate.order >= kill.order or CAUSES[candidate.cause].comes_from_outside:
        return False
    if candidate.is_warning:
        return True
    # A logged warning can be the only trace of a hang, but a hang does not use up the host's memory.
    is_logged = not candidate.raised and candidate.segment and _LOGGED_WARNING.search(candidate.segment.line.text[:100])
    return bool(is_logged) and kill.cause == causes.HOST_OOM and not (_is_bare_kill(kill) and _can_hang(candidate))


def _can_hang(candidate: Candidate) -> bool:
    return CAUSES[candidate.cause].can_hang


def _signal_passed_on(root: Candidate, candidates: Sequence[Candidate]) -> Candidate | None:
    """Returns the signal that made a launcher stop its ranks, which the launcher may name only afterwards."""
    if root.cause != causes.UNKNOWN or root.raised or not (root.segment and "Killing subprocess" in root.segment.text):
        return None
    return choose([candidate for candidate in candidates if candidate.cause == causes.TERMINATED])


def _hang_ended_by(root: Candidate, candidates: Sequence[Candidate]) -> Candidate | None:
    """Returns the hang that came before a stop.

    A job that hangs is in the end stopped by a person, a time limit or a kill, and that is not why it failed.
    """
    killed = _is_bare_kill(root)
    if not killed and root.cause != causes.TERMINATED:
        return None
    hangs = [one for one in candidates if (_can_hang(one) or _ended_a_rank(one)) and one.order < root.order]
    return choose([candidate for candidate in hangs if not killed or _is_strong(candidate)])


def _signal_behind(root: Candidate, candidates: Sequence[Candidate]) -> Candidate | None:
    """Returns the signal that came before a lost peer or a kill.

    A signal reaches the ranks one by one, so the last ones see their peers go, and the slowest get SIGKILL.
    """
    if root.cause != causes.PEER_DIED and not _is_bare_kill(root):
        return None
    return choose(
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
    return next((one for one in candidates if _ended_a_rank(one) and one.order < root.order), None)


def _ended_a_rank(candidate: Candidate) -> bool:
    """Returns whether it is an uncaught exception that a `root` rule describes, which leaves the peers waiting."""
    died = candidate.raised and candidate.raised.frames and not candidate.raised.caught
    return bool(died and candidate.finding and candidate.finding.rule.role == "root")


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
