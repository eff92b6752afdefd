"""Chooses the one failure that explains the others. docs/rules.md states the order of precedence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from ddp_watch.analyzer.diagnosing.candidates import FROM_OUTSIDE, Suspect, described, undescribed
from ddp_watch.analyzer.diagnosing.matching import Finding, Observations
from ddp_watch.analyzer.diagnosing.training_progress import Progress
from ddp_watch.analyzer.parsing.segments import Segment
from ddp_watch.signatures.causes import CAUSES

_DOUBT = {"high": 0, "medium": 1, "low": 2}
_PRECEDENCE = (
    "first exception",
    "root high",
    "root medium",
    "symptom high",
    "later exception",
    "printed exception",
    "root low",
    "symptom medium",
    "obscure exception",
    "symptom low",
)
_HANGS = ("collective-timeout", "ranks-missing", "master-unreachable", "wrong-interface")
_STOPS_THE_GROUP = ("collective-timeout", "collective-mismatch")
_STOPPED = ("SIGTERM", "SIGINT", "SIGHUP", "SIGKILL")


@dataclass(frozen=True)
class Verdict:
    root: Suspect
    others: Sequence[Suspect]
    survived: Sequence[Suspect]
    harmless: Sequence[Finding]


def judge(seen: Observations) -> Verdict:
    findings = list(_best_per_message(seen.findings))
    suspects = [*described(findings), *undescribed(seen, findings)]
    suspects.sort(key=lambda suspect: suspect.order)

    exits = [ending.segment.order for ending in seen.exits if ending.segment]
    progress = Progress(seen.passages, max(exits, default=(-1, 0)))
    aborts = {segment.order for segment in _segments(seen) if "terminate called" in segment.text}
    last_crash = max([*exits, *(raised.head.order for raised in seen.exceptions)], default=(-1, 0))
    survived: list[Suspect] = []
    standing: list[Suspect] = []
    for suspect in suspects:
        mere_warning = not seen.exit_code and suspect.order > last_crash
        # A rank that leaves on purpose after training breaks its peers' connections.
        after_the_end = (seen.exit_code == 0 or mere_warning) and suspect.cause == "peer-died" and progress.completed
        got_going = _is_passing(suspect, mere_warning) and progress.started_after(suspect.order)
        (survived if after_the_end or got_going or _was_survived(suspect, progress, aborts) else standing).append(
            suspect
        )
    failed = bool(seen.exit_code) or any(not progress.got_past(order, looks_fatal=True) for order in exits)
    root = _choose([suspect for suspect in standing if not _is_clearing_up(suspect, seen)])
    if failed and (root is None or root.cause in ("unknown", "peer-died")):
        root = _overtaken_by_output(survived) or root
    if root is None:
        failed = failed or _has_unexplained_failure(seen, progress, aborts)
        # A job that hangs at its start, or fails in words that no rule knows, leaves a log without training too.
        is_sure = not survived and (progress.trained or seen.exit_code == 0)
        root = Suspect("unknown", "low") if failed else Suspect("none", "high" if is_sure else "medium")
    return Verdict(
        root,
        [suspect for suspect in standing if suspect is not root],
        [suspect for suspect in survived if suspect.order != root.order],
        [finding for finding in findings if finding.rule.role == "harmless"],
    )


def _segments(seen: Observations) -> Iterator[Segment]:
    return (segment for passage in seen.passages for segment in passage.segments)


def _best_per_message(findings: Sequence[Finding]) -> Iterator[Finding]:
    """Of the rules of one role that match one message, the most specific. A harmless match hides what it covers."""
    for _, group in groupby(findings, key=lambda finding: finding.order):
        matches = list(group)
        harmless = [finding for finding in matches if finding.rule.role == "harmless"]
        yield from harmless
        for role in ("root", "symptom"):
            rivals = [
                finding
                for finding in matches
                if finding.rule.role == role
                and not any(cover.column <= finding.column < cover.column + cover.length for cover in harmless)
            ]
            if rivals:
                yield min(rivals, key=_vagueness)


def _vagueness(finding: Finding) -> tuple[int, int, int, str]:
    rule = finding.rule
    return _DOUBT[rule.confidence], -len(rule.near) - bool(rule.raised_in or rule.raised_by), -finding.length, rule.id


def _was_survived(suspect: Suspect, progress: Progress, aborts: set[tuple[int, int]]) -> bool:
    offset, index = suspect.order
    looks_fatal = not CAUSES[suspect.cause].at_startup and (
        suspect.cause in FROM_OUTSIDE
        or _stops_the_group(suspect)
        or bool(suspect.finding and suspect.finding.ending)
        or bool(suspect.raised and suspect.raised.frames and not suspect.raised.caught)
        or any(0 <= index - abort[1] <= 3 and 0 <= offset - abort[0] < 2000 for abort in aborts)
    )
    return progress.got_past(suspect.order, looks_fatal=looks_fatal)


def _is_passing(suspect: Suspect, mere_warning: bool) -> bool:
    """Whether it can be a wait, a retry or a fallback, so that any sign of a start dismisses it."""
    if suspect.confidence == "low" and suspect.cause in _HANGS:
        return True
    return mere_warning and not suspect.raised and CAUSES[suspect.cause].at_startup


def _stops_the_group(suspect: Suspect) -> bool:
    return suspect.cause in _STOPS_THE_GROUP and suspect.confidence == "high"


def _is_clearing_up(suspect: Suspect, seen: Observations) -> bool:
    """Once a process has failed by itself, the signals that the others get come from its launcher or scheduler."""
    if suspect.cause != "terminated" or not suspect.finding or suspect.finding.rule.role == "root":
        return False
    first = next((ending for ending in seen.exits if ending.segment), None)
    if not (first and first.segment and first.segment.order < suspect.order and first.status not in _STOPPED):
        return False
    return not any(
        finding.rule.cause == "terminated" and finding.order <= first.segment.order for finding in seen.findings
    )


def _choose(suspects: Sequence[Suspect]) -> Suspect | None:
    firm = min((suspect.order for suspect in suspects if _is_firm(suspect)), default=None)
    root = min(suspects, key=lambda suspect: (_standing(suspect, firm), suspect.order), default=None)
    for behind in (_hang_ended_by, _signal_behind, _lookup_behind, _death_behind):
        if root and (earlier := behind(root, suspects)):
            return earlier
    if root and root.finding and not root.raised and root.segment and root.segment.rank is None:
        # A message is often logged, or quoted in a title, before it is raised with its frames.
        for twin in suspects:
            if twin.finding and twin.finding.rule is root.finding.rule and twin.raised and twin.raised.frames:
                return twin if twin.finding.captures.items() >= root.finding.captures.items() else root
    return root


def _hang_ended_by(root: Suspect, suspects: Sequence[Suspect]) -> Suspect | None:
    """A job that hangs is in the end stopped by a person, a time limit or a kill, and that is not why it failed."""
    killed = _is_bare_kill(root)
    if not killed and root.cause != "terminated":
        return None
    hangs = [suspect for suspect in suspects if suspect.cause in _HANGS and suspect.order < root.order]
    return _choose([suspect for suspect in hangs if not killed or _is_firm(suspect)])


def _signal_behind(root: Suspect, suspects: Sequence[Suspect]) -> Suspect | None:
    """A signal reaches the ranks one by one, so the last ones see their peers go, and the slowest get SIGKILL."""
    if root.cause != "peer-died" and not _is_bare_kill(root):
        return None
    return _choose([suspect for suspect in suspects if suspect.cause == "terminated" and suspect.order < root.order])


def _lookup_behind(root: Suspect, suspects: Sequence[Suspect]) -> Suspect | None:
    """A master whose name does not resolve cannot be reached either, however far apart the log says the two."""
    if root.cause != "master-unreachable" or not root.finding or not (name := root.finding.captures.get("address")):
        return None
    lookups = (suspect for suspect in suspects if suspect.cause == "bad-hostname")
    return next((one for one in lookups if one.finding and one.finding.captures.get("address") == name), None)


def _death_behind(root: Suspect, suspects: Sequence[Suspect]) -> Suspect | None:
    """A rank that died earlier leaves its peers to time out, however unsure we are of why it died."""
    if not root.finding or root.cause != "collective-timeout":
        return None
    for suspect in suspects:
        died = suspect.raised and suspect.raised.frames and not suspect.raised.caught
        if died and suspect.order < root.order and suspect.finding and suspect.finding.rule.role == "root":
            return suspect
    return None


def _is_bare_kill(suspect: Suspect) -> bool:
    return suspect.cause == "host-oom" and bool(suspect.finding and suspect.finding.ending)


def _is_firm(suspect: Suspect) -> bool:
    """Whether a later exception is more likely to follow from this failure than to lie behind it."""
    if not suspect.finding:
        return False
    return suspect.confidence == "high" or (suspect.finding.rule.role == "root" and suspect.confidence == "medium")


def _standing(suspect: Suspect, first_firm: tuple[int, int] | None) -> int:
    if suspect.finding:
        return _PRECEDENCE.index(f"{suspect.finding.rule.role} {suspect.confidence}")
    raised = suspect.raised
    if suspect.cause == "unknown" or suspect.confidence == "low" or not raised:
        return _PRECEDENCE.index("obscure exception")
    if raised.frames and not raised.caught:
        is_first = first_firm is None or suspect.order < first_firm
        return _PRECEDENCE.index("first exception" if is_first else "later exception")
    return _PRECEDENCE.index("printed exception")


def _overtaken_by_output(survived: Sequence[Suspect]) -> Suspect | None:
    """A rank's fatal exception, after which other ranks or a buffer went on printing steps until the job failed."""
    for suspect in reversed(survived):
        raised = suspect.raised
        if _stops_the_group(suspect):
            return Suspect(suspect.cause, "low", suspect.finding, raised)
        if raised and raised.frames and not raised.caught and not CAUSES[suspect.cause].at_startup:
            return None if suspect.cause == "unknown" else Suspect(suspect.cause, "low", suspect.finding, raised)
    return None


def _has_unexplained_failure(seen: Observations, progress: Progress, aborts: set[tuple[int, int]]) -> bool:
    """An abort, or a traceback that is cut off before its exception."""
    last_exception = max((raised.head.order for raised in seen.exceptions), default=(-1, 0))
    headers = {segment.order for segment in _segments(seen) if segment.kind == "header"}
    signs = aborts | {order for order in headers if order > last_exception}
    return any(not progress.got_past(order, looks_fatal=True) for order in signs)
