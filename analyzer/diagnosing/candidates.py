"""Lists the failures that could be a log's root cause: the rules' findings, and exceptions that no rule describes."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct, field

from ddp_watch.analyzer.diagnosing.matching import Finding, Observations
from ddp_watch.analyzer.diagnosing.origins import origin_of
from ddp_watch.analyzer.diagnosis import Confidence
from ddp_watch.analyzer.parsing.segments import Segment
from ddp_watch.analyzer.parsing.tracebacks import Raised
from ddp_watch.analyzer.patterns import compile_late
from ddp_watch.signatures import causes
from ddp_watch.signatures.causes import CAUSES

_MESSAGE_COLUMNS = 400
_DISTRIBUTED_CODE = compile_late(
    r"(?:torch/distributed/(?!(?:fsdp|_?tensor|checkpoint|optim|pipelining)/)|torch/multiprocessing/spawn"
    r"|deepspeed/(?:comm|launcher)/|(?:vllm|sglang/srt)/distributed/)\S+$"
)
_DISTRIBUTED_ERROR = compile_late(
    r"^[\w.]{0,200}(?:Dist\w{0,40}|Rendezvous\w{0,40}|Accelerator|WorkerCrashed|ActorUnavailable)Error"
    r"|^RuntimeError: .*?(?:[NHRX]CCL|oneCCL|c10d|TCPStore|[Gg]loo|(?:CUDA|HIP)(?: driver)? error|CU(?:DNN|BLAS)_STATUS"
    r"|is killed by signal|Pin memory thread exited|unmatched '}' in format)|^_?queue\.Empty"
)
_BAD_ARGUMENT = compile_late(
    r"\w+Error: (?:Tensors must be (?:contig|of the same)|Invalid (?:function argument|usage of tensors)|Argument ``"
    r"|Split sizes|(?:[Oo]utput|[Ii]nput) tensor )"
)
_PROGRAMMING_ERROR = compile_late(r"(?:Type|Attribute|Name|Index|Import|ModuleNotFound|FileNotFound)Error")
_UNFINISHED = compile_late(r"RuntimeError: .{30,120}[a-z,]")
_PYTHON_WARNING = compile_late(r"\S{1,300}\.py:\d+: \w*Warning: |[A-Z]\w{1,40}Warning: ")
_GENERAL_ERROR = compile_late(r"(?:RuntimeError|Exception)\b")


class Guess(Struct, frozen=True):
    """A failure that is read from how the log ends, and not from a rule or an exception."""

    segment: Segment
    summary: str
    values: Mapping[str, str] = field(default_factory=dict)


class Candidate(Struct, frozen=True, eq=False):
    cause: str
    confidence: Confidence
    finding: Finding | None = None
    raised: Raised | None = None
    guess: Guess | None = None

    @property
    def is_warning(self) -> bool:
        """Whether it is one of Python's warnings, after which the program always goes on."""
        if self.raised or not self.finding or not (segment := self.finding.segment):
            return False
        return not self.finding.ending and bool(_PYTHON_WARNING.search(segment.text, 0, self.finding.column + 40))

    @property
    def segment(self) -> Segment | None:
        if self.finding:
            return self.finding.segment
        if self.guess:
            return self.guess.segment
        return self.raised.head if self.raised else None

    @property
    def order(self) -> tuple[int, int]:
        if self.finding:
            return self.finding.order
        return self.segment.order if self.segment else (0, 0)


def described(findings: Sequence[Finding]) -> Iterator[Candidate]:
    for finding in findings:
        ignored = finding.raised and finding.raised.ignored
        if finding.rule.role != "harmless" and not ignored and not _is_failed_cleanup(finding):
            yield Candidate(finding.rule.cause, finding.rule.confidence, finding, finding.raised)


def undescribed(seen: Observations, findings: Sequence[Finding]) -> Iterator[Candidate]:
    explained: dict[Raised, set[str]] = {}
    for finding in findings:
        if finding.raised and _describes(finding, finding.raised) and not _is_failed_cleanup(finding):
            explained.setdefault(finding.raised, set()).add(finding.rule.cause)
    exit_reports = {ending.segment.order for ending in seen.exits if ending.segment}
    for raised in seen.exceptions:
        # An exception that says how a child ended only passes on that child's failure.
        if raised.head.order in exit_reports:
            explained.setdefault(raised, {causes.UNKNOWN})
    for last in seen.exceptions:
        if last is not last.chain[-1] or last.ignored:
            continue
        # An `unknown` at a chain's end is a wrapper, such as spawn's; any other cause explains the whole chain.
        if any(explained.get(member, set()) - {causes.UNKNOWN} for member in last.chain):
            continue
        own = next(
            (member for member in reversed(last.chain) if member not in explained and not member.in_cleanup), None
        )
        if own and (own.frames or own.head.starts_line or seen.exits):
            first = last.chain[0]
            # What a handler raises after a bare NCCL error is not the program's own fault.
            if not (first in explained and _DISTRIBUTED_ERROR.search(first.message)):
                yield _classify(own)


def _is_failed_cleanup(finding: Finding) -> bool:
    return CAUSES[finding.rule.cause].arises_in_cleanup and bool(finding.raised and finding.raised.in_cleanup)


def _describes(finding: Finding, raised: Raised) -> bool:
    """Returns whether a finding is about this exception.

    A message can go on over several lines, but what follows it can as well be another process's.
    """
    if finding.segment and finding.segment.line is raised.head.line and finding.column < _MESSAGE_COLUMNS:
        return True
    if raised.message.endswith(":"):
        return finding.rule.role != "harmless"
    if CAUSES[finding.rule.cause].comes_from_outside or finding.rule.cause in (causes.UNKNOWN, causes.NONE):
        return False
    wrapped = finding.segment is not None and finding.segment.kind == "text" and _UNFINISHED.fullmatch(raised.message)
    return finding.rule.role == "root" or bool(wrapped)


def _classify(raised: Raised) -> Candidate:
    message = raised.message[:_MESSAGE_COLUMNS]
    if _BAD_ARGUMENT.match(message):
        return Candidate(causes.USER_ERROR, "medium", raised=raised)
    in_distributed = not _PROGRAMMING_ERROR.match(message) and _DISTRIBUTED_CODE.search(raised.innermost)
    if in_distributed or _DISTRIBUTED_ERROR.search(message):
        return Candidate(causes.UNKNOWN, "low", raised=raised)
    if message.rstrip(":") == "RuntimeError":
        # Ranks that write at once part an exception's name from its message.
        return Candidate(causes.USER_ERROR, "low", raised=raised)
    if not raised.frames:
        return Candidate(causes.USER_ERROR, "medium" if raised.head.starts_line else "low", raised=raised)
    # Deep in a library, a RuntimeError can as well be a fault of the machine that no rule knows.
    origin = origin_of(raised)
    vague = (
        origin.kind in ("machine", "address", "credentials")
        or (origin.kind in ("installation", "file") and origin.library)
        or (_GENERAL_ERROR.match(message) and not raised.frames[-1].is_users)
    )
    sure = raised.location and not raised.caught and not vague
    return Candidate(causes.USER_ERROR, "high" if sure else "medium", raised=raised)
