"""Chooses the one failure that explains the others. docs/rules.md states the order of precedence."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from ddp_watch.analyzer.diagnosis import Confidence
from ddp_watch.analyzer.matching import Finding, Observations
from ddp_watch.analyzer.segments import Segment
from ddp_watch.analyzer.survival import Progress
from ddp_watch.analyzer.tracebacks import Raised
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
_FROM_OUTSIDE = ("terminated", "host-oom")
_MESSAGE_COLUMNS = 400
_DISTRIBUTED_CODE = re.compile(r"torch/distributed/(?!(?:fsdp|_?tensor|checkpoint|optim|pipelining)/)\S+$")
_DISTRIBUTED_ERROR = re.compile(
    r"^[\w.]*(?:Dist\w*|Rendezvous\w*|Accelerator)Error|^RuntimeError: .*?(?:NCCL|c10d|[Gg]loo|(?:CUDA|HIP) error)"
)
_PROGRAMMING_ERROR = re.compile(r"(?:Type|Attribute|Name|Index|Import|ModuleNotFound|FileNotFound)Error")


@dataclass(frozen=True, eq=False)
class Suspect:
    """A failure that could be the root: a rule's finding, or an exception that no rule describes."""

    cause: str
    confidence: Confidence
    finding: Finding | None = None
    raised: Raised | None = None

    @property
    def segment(self) -> Segment | None:
        if self.finding:
            return self.finding.segment
        return self.raised.head if self.raised else None

    @property
    def order(self) -> tuple[int, int]:
        if self.finding:
            return self.finding.order
        return self.raised.head.order if self.raised else (0, 0)


@dataclass(frozen=True)
class Verdict:
    root: Suspect
    others: Sequence[Suspect]
    survived: Sequence[Suspect]
    harmless: Sequence[Finding]


def judge(seen: Observations) -> Verdict:
    findings = list(_best_per_message(seen.findings))
    suspects = [
        Suspect(finding.rule.cause, finding.rule.confidence, finding, finding.raised)
        for finding in findings
        if finding.rule.role != "harmless" and not (finding.raised and finding.raised.ignored)
    ]
    suspects += _undescribed_exceptions(seen, findings)
    suspects.sort(key=lambda suspect: suspect.order)

    exits = [ending.segment.order for ending in seen.exits if ending.segment]
    progress = Progress(seen.passages, max(exits, default=(-1, 0)))
    aborts = {segment.order for segment in _segments(seen) if "terminate called" in segment.text}
    survived: list[Suspect] = []
    standing: list[Suspect] = []
    for suspect in suspects:
        # A rank that leaves on purpose after training breaks its peers' connections.
        after_the_end = seen.exit_code == 0 and suspect.cause == "peer-died" and progress.completed
        (survived if after_the_end or _was_survived(suspect, progress, aborts) else standing).append(suspect)
    failed = bool(seen.exit_code) or any(not progress.got_past(order, looks_fatal=True) for order in exits)
    root = _choose(standing)
    if failed and (root is None or root.cause in ("unknown", "peer-died")):
        root = _overtaken_by_output(survived) or root
    if root is None:
        failed = failed or _has_unexplained_failure(seen, progress, aborts)
        root = Suspect("unknown", "low") if failed else Suspect("none", "medium" if survived else "high")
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
    return _DOUBT[rule.confidence], -len(rule.near) - bool(rule.raised_in), -finding.length, rule.id


def _describes(finding: Finding, raised: Raised) -> bool:
    """A message can go on over several lines, but what follows it can as well be another process's."""
    if finding.segment and finding.segment.line is raised.head.line and finding.column < _MESSAGE_COLUMNS:
        return True
    if raised.message.endswith(":"):
        return True
    return finding.rule.role == "root" and finding.rule.cause not in _FROM_OUTSIDE


def _undescribed_exceptions(seen: Observations, findings: Sequence[Finding]) -> Iterator[Suspect]:
    causes: dict[Raised, set[str]] = {}
    for finding in findings:
        if finding.raised and _describes(finding, finding.raised):
            causes.setdefault(finding.raised, set()).add(finding.rule.cause)
    for last in seen.exceptions:
        if last is not last.chain[-1] or last.ignored:
            continue
        # An `unknown` at a chain's end is a wrapper, such as spawn's; any other cause explains the whole chain.
        if any(causes.get(member, set()) - {"unknown"} for member in last.chain):
            continue
        raised = next((member for member in reversed(last.chain) if member not in causes), None)
        if raised and (raised.frames or raised.head.starts_line or seen.exits):
            first = last.chain[0]
            # What a handler raises after a bare NCCL error is not the program's own fault.
            if not (first in causes and _DISTRIBUTED_ERROR.search(first.message)):
                yield _classify(raised)


def _classify(raised: Raised) -> Suspect:
    in_distributed = _DISTRIBUTED_CODE.search(raised.innermost) and not _PROGRAMMING_ERROR.match(raised.message)
    if in_distributed or _DISTRIBUTED_ERROR.search(raised.message[:_MESSAGE_COLUMNS]):
        return Suspect("unknown", "low", raised=raised)
    if raised.message.rstrip(":") == "RuntimeError":
        # Ranks that write at once part an exception's name from its message.
        return Suspect("user-error", "low", raised=raised)
    if not raised.frames:
        return Suspect("user-error", "medium" if raised.head.starts_line else "low", raised=raised)
    # Deep in a library, an OSError or a RuntimeError can as well be a fault of the machine that no rule knows.
    vague = raised.message.startswith(("RuntimeError", "OSError")) and not raised.frames[-1].is_users
    sure = raised.location and not raised.caught and not vague
    return Suspect("user-error", "high" if sure else "medium", raised=raised)


def _was_survived(suspect: Suspect, progress: Progress, aborts: set[tuple[int, int]]) -> bool:
    offset, index = suspect.order
    looks_fatal = not CAUSES[suspect.cause].at_startup and (
        suspect.cause in _FROM_OUTSIDE
        or bool(suspect.finding and suspect.finding.ending)
        or bool(suspect.raised and suspect.raised.frames and not suspect.raised.caught)
        or any(0 <= index - abort[1] <= 3 and 0 <= offset - abort[0] < 2000 for abort in aborts)
    )
    return progress.got_past(suspect.order, looks_fatal=looks_fatal)


def _choose(suspects: Sequence[Suspect]) -> Suspect | None:
    firm = min((suspect.order for suspect in suspects if _is_firm(suspect)), default=None)
    root = min(suspects, key=lambda suspect: (_standing(suspect, firm), suspect.order), default=None)
    if root and root.finding and not root.raised and root.segment and root.segment.rank is None:
        # A message is often logged, or quoted in a title, before it is raised with its frames.
        for twin in suspects:
            if twin.finding and twin.finding.rule is root.finding.rule and twin.raised and twin.raised.frames:
                return twin if twin.finding.captures.items() >= root.finding.captures.items() else root
    return root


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
        if raised and raised.frames and not raised.caught and not CAUSES[suspect.cause].at_startup:
            return None if suspect.cause == "unknown" else Suspect(suspect.cause, "low", suspect.finding, raised)
    return None


def _has_unexplained_failure(seen: Observations, progress: Progress, aborts: set[tuple[int, int]]) -> bool:
    """An abort, or a traceback that is cut off before its exception."""
    last_exception = max((raised.head.order for raised in seen.exceptions), default=(-1, 0))
    headers = {segment.order for segment in _segments(seen) if segment.kind == "header"}
    signs = aborts | {order for order in headers if order > last_exception}
    return any(not progress.got_past(order, looks_fatal=True) for order in signs)
