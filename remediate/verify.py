"""Judges a job from what its ranks reported."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from .channel import PIDS_PER_HOST
from .jobs import Job, Member
from .report import Verification

_MOST_DEVICES_NAMED = 8
_SETTLE_SECONDS = 20.0  # Forward passes on the CPU are often only a trial before the model moves to the GPU.
_MARGIN = 1.5
NOTHING_SEEN = ("no rank was seen",)


@dataclass(frozen=True)
class FailurePoint:
    """How far the attempt before had come when it failed."""

    steps: int = 0
    seconds_computing: float = 0.0

    @classmethod
    def of(cls, job: Job | None) -> "FailurePoint":
        if job is None:
            return cls()
        return cls(job.steps, max(map(_seconds_computing, job.ranks), default=0.0))


def _seconds_computing(rank: Member) -> float:
    if rank.computing_since is None:
        return 0.0
    return (rank.ending.time if rank.ending else time.time()) - rank.computing_since


def _has_passed(rank: Member, point: FailurePoint) -> bool:
    if rank.left_on_purpose or rank.steps > point.steps:
        return True
    return not point.steps and _seconds_computing(rank) >= point.seconds_computing * _MARGIN


def principal_job(jobs: Sequence[Job]) -> Job | None:
    """The job to judge a command by: the latest with a group, else the latest that trained, else the latest."""
    return max(reversed(jobs), key=lambda job: (bool(job.key and job.ranks), job.steps > 0, job.computed), default=None)


def is_settled(job: Job) -> bool:
    """Whether what the ranks have shown so far is unlikely to change."""
    return all(
        rank.steps or (job.key and rank.device != "cpu") or _seconds_computing(rank) > _SETTLE_SECONDS
        for rank in job.ranks
    )


def verify(
    job: Job | None, point: FailurePoint, *, has_failed: bool = False, was_stopped: bool = False
) -> Verification:
    if job is None or not job.members:
        return Verification("failed" if has_failed else "unverified", "unknown", NOTHING_SEEN)
    ranks = sorted(job.ranks, key=lambda rank: rank.rank or 0)
    details = tuple(_describe_rank(rank, job) for rank in ranks)
    if has_failed:
        culprit = job.first_failure
        who = f"rank {culprit.rank}" if culprit and culprit.rank is not None else "the job"
        return Verification("failed", _device(job), (f"{who} failed", *details))
    doubt = _doubt(job, point, was_stopped)
    return Verification("unverified" if doubt else "verified", _device(job), (doubt or _describe_job(job), *details))


def _doubt(job: Job, point: FailurePoint, was_stopped: bool) -> str | None:
    size = job.ranks_here
    joined = sum(rank.joined_at is not None for rank in job.ranks)
    if job.key and joined < size:
        return f"{joined} of {size} ranks were seen to join"
    started = job.ranks[0].starting_env.get("WORLD_SIZE", "1") if job.ranks else "1"
    if job.key is None and started.isdecimal() and int(started) > 1:
        return f"{started} ranks were started, but none was seen to join a group"
    computed = sum(rank.computed for rank in job.ranks)
    if computed < size:
        return f"{computed} of {size} ranks were seen to compute"
    if not was_stopped and any(rank.ending and not rank.ending.seen for rank in job.ranks):
        return "a rank ended without saying how"
    if not job.was_abandoned and not all(_has_passed(rank, point) for rank in job.ranks):
        return "the job has not yet passed the point where the attempt before failed"
    return None


def _device(job: Job) -> Literal["gpu", "cpu", "unknown"]:
    kinds = {(rank.device or "").partition(":")[0] for rank in job.ranks}
    if "cpu" in kinds:
        return "cpu"
    return (
        "gpu"
        if len(job.ranks) == job.ranks_here > 0 and job.world_size and kinds <= {"cuda", "xpu", "mps"}
        else "unknown"
    )


def _describe_job(job: Job) -> str:
    devices = sorted({rank.device or "" for rank in job.ranks}, key=lambda name: (len(name), name))
    shown = ", ".join(devices) if len(devices) <= _MOST_DEVICES_NAMED else f"{len(devices)} devices"
    doing = "training" if job.steps else "computing"
    if job.key is None:
        return f"one process, with no group, is {doing} on {shown}"
    size, backend = len(job.ranks), job.ranks[0].backend
    over = "a socket-free group" if backend == "socket_free" else f"over {backend}"
    if job.is_partial:
        ranks, verb = ("rank", "is") if size == 1 else (f"{size} ranks", "are")
        return f"this node's {ranks} joined a group of {job.world_size} {over} and {verb} {doing} on {shown}"
    if size == 1:
        return f"the one rank joined {over} and is {doing} on {shown}"
    return f"{size} of {size} ranks joined {over} and are {doing} on {shown}"


def _describe_rank(rank: Member, job: Job) -> str:
    facts = [] if job.key is None else ["joined" if rank.joined_at else "did not join"]
    if rank.steps:
        facts.append(f"{rank.steps} optimizer step{'s' * (rank.steps != 1)} on {rank.device}")
    elif rank.computed:
        facts.append(f"forward passes on {rank.device}")
    if rank.ending and rank.ending.error:
        facts.append(f"ended with {rank.ending.error.splitlines()[0][:200]}")
    name = "a worker" if rank.rank is None else f"rank {rank.rank}"
    where = f" on {rank.host}" if rank.host else ""
    return f"{name} (pid {rank.pid % PIDS_PER_HOST}{where}): {', '.join(facts) or 'started'}"
