"""Finds the rank and the host that failed first."""

import re
from collections.abc import Mapping, Sequence

from ddp_watch.analyzer.diagnosing.candidates import Candidate
from ddp_watch.analyzer.diagnosing.matching import Observations
from ddp_watch.analyzer.parsing.exits import Exit
from ddp_watch.analyzer.parsing.parsed_excerpt import windows
from ddp_watch.analyzer.parsing.prefixes import host_in
from ddp_watch.analyzer.parsing.segments import Segment
from ddp_watch.analyzer.patterns import compile_late
from ddp_watch.signatures import causes

_HOST = r"(?<![\w.-])([A-Za-z0-9][\w.-]{0,63})"
_RANK_IN_MESSAGE = compile_late(r"\[(?:PG [^\]]{0,60})?Rank (\d{1,7})\]")
_NCCL_WRITER = rf"{_HOST}:\d+:\d+ \[\d+\] "
# The ways in which NCCL, syslog, Slurm, UCX and Open MPI sign a line.
_SIGNED = compile_late(
    rf"{_NCCL_WRITER}|\d\d:\d\d:\d\d\S{{0,16}} {_HOST} (?:kernel|[\w.-]{{1,32}}\[\d+\]): "
    rf"|slurmstepd-([\w.-]{{1,64}}): error: (?!\*\*\*)|srun: error: {_HOST}: tasks? \d"
    rf"|\[{_HOST}:\d+(?: ?:\d+){{0,2}} ?\] (?:Caught signal|Signal: |\*\*\* )"
)
_NCCL_MEMBER = compile_late(rf"{_NCCL_WRITER}NCCL INFO (?:\w+ )?comm \w+ rank (\d{{1,7}}) n[rR]anks (\d{{1,7}}) ")
_FAILED_NODE = compile_late(rf"Node failure on {_HOST}")
_SIGNED_COLUMNS = 400
_USUAL_RANKS_PER_NODE = 8


def first_exit(root: Candidate, exits: Sequence[Exit]) -> Exit | None:
    if root.finding and root.finding.ending:
        return root.finding.ending
    return min(exits, key=lambda ending: (not ending.first, ending.status == "SIGTERM"), default=None)


def rank_of(candidate: Candidate) -> int | None:
    if candidate.finding and candidate.finding.ending:
        return candidate.finding.ending.rank
    if candidate.raised and candidate.raised.rank is not None:
        return candidate.raised.rank
    if not (segment := candidate.segment):
        return None
    if segment.rank is None and (match := _RANK_IN_MESSAGE.search(segment.text)):
        return int(match[1])
    return segment.rank


def first_to_fail(
    root: Candidate, ending: Exit | None, seen: Observations, details: Mapping[str, str]
) -> tuple[int | None, str | None]:
    """Returns the rank and host that failed first, from the message itself or else from the rest of the log."""
    rank = int(details["rank"]) if "rank" in details else rank_of(root)
    if "rank" not in details and root.raised and root.raised.rank is not None and root.raised.head.rank is None:
        # `-- Process 0 terminated` counts within a node. torchrun's report gives that process's rank in the job.
        in_job = {one.rank for one in seen.exits if one.local_rank == rank and one.rank is not None}
        rank = in_job.pop() if len(in_job) == 1 else rank
    if rank is None and ending:
        alike = [other for other in seen.exits if other.status == ending.status and other.rank is not None]
        rank = min(alike, key=lambda other: not other.first).rank if alike else None
    host = (
        details.get("host")
        or _failed_node(root, seen)
        or (root.segment and _signer(root.segment))
        or next((other.host for other in seen.exits if other.host and rank is not None and other.rank == rank), None)
        or _host_of_nccl_rank(rank, seen)
        or _host_of_neighbour(rank, seen.exits)
        or _host_of_task(root, rank, seen.exits)
        or _signer_of_same_fault(root, seen)
    )
    return rank, host or None


def _named(match: re.Match[str] | None) -> str | None:
    return next(filter(None, match.groups())) if match else None


def _signer(segment: Segment) -> str | None:
    line = segment.line.text
    signed = _SIGNED.match(segment.text) or (len(line) < 4 * _SIGNED_COLUMNS and _SIGNED.search(line[:_SIGNED_COLUMNS]))
    return _named(signed or None) or host_in(line)


def _signer_of_same_fault(root: Candidate, seen: Observations) -> str | None:
    """Returns the one host that signed the same fault of a GPU. NCCL's line has a host, and the exception has none."""
    if root.cause != causes.GPU_HARDWARE:
        return None
    signers = {_signer(one.segment) for one in seen.findings if one.segment and one.rule.cause == root.cause} - {None}
    return signers.pop() if len(signers) == 1 else None


def _failed_node(root: Candidate, seen: Observations) -> str | None:
    """Returns the node that Slurm lost. Its CANCELLED line names only the node that ran the batch script."""
    if not causes.CAUSES[root.cause].is_secondary and root.cause != causes.GPU_HARDWARE:
        return None
    return next((_named(_FAILED_NODE.search(one.text)) for one in seen.excerpts if "ode failure on" in one.text), None)


def _host_of_nccl_rank(rank: int | None, seen: Observations) -> str | None:
    """Only the largest communicator numbers its ranks as the job does, and only if no two hosts claim the rank."""
    if rank is None:
        return None
    members = [
        found
        for parsed in seen.excerpts
        for start, end in windows(parsed.places((" nranks ", " nRanks ")), _SIGNED_COLUMNS, _SIGNED_COLUMNS)
        for found in _NCCL_MEMBER.findall(parsed.text, start, end)
    ]
    largest = max((int(size) for _, _, size in members), default=0)
    hosts = {host for host, number, size in members if (int(number), int(size)) == (rank, largest)}
    return hosts.pop() if len(hosts) == 1 else None


def _host_of_neighbour(rank: int | None, exits: Sequence[Exit]) -> str | None:
    """Returns the host of another rank on the same node. torchrun lists only the ranks that it saw fail."""
    listed = [
        (one.rank - one.local_rank, one.local_rank, one.host)
        for one in exits
        if one.host and one.rank is not None and one.local_rank is not None
    ]
    nodes = {first: host for first, _, host in listed}
    if rank is None or not nodes or min(nodes) > rank:
        return None
    first = max(first for first in nodes if first <= rank)
    per_node = 1 + max(local_rank for _, local_rank, _ in listed)
    by_srun = [ending for ending in exits if ending.tasks]
    if len(nodes) == 1 and len({ending.host for ending in by_srun}) <= 1:
        per_node = max(per_node, _USUAL_RANKS_PER_NODE)  # It is one node's log.
    elif len(nodes) > 1 and all(any(one.has_task(task) for one in by_srun) for task in range(len(nodes))):
        per_node = max(per_node, max(nodes) // (len(nodes) - 1))  # These are srun's first tasks, with no gap.
    return nodes[first] if rank < first + per_node else None


def _host_of_task(root: Candidate, rank: int | None, exits: Sequence[Exit]) -> str | None:
    """Returns the host that srun names. Its tasks are the ranks only where no launcher stands between them."""
    reports = [ending for ending in exits if ending.host and ending.rank is None]
    label = next((int(one) for one in root.segment.writer if one.isdecimal()), None) if root.segment else None
    has_launcher = any(ending.local_rank is not None or ending.rank is not None for ending in exits)
    task = rank if label is None and not has_launcher else label
    if task is not None and (host := next((ending.host for ending in reports if ending.has_task(task)), None)):
        return host
    failed = [ending.host for ending in reports if ending.status != "SIGTERM"]
    is_clear = (rank is None and task is None) or (has_launcher and label is None and len(set(failed)) == 1)
    return failed[0] if failed and is_clear else None
