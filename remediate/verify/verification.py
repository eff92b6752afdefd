"""Judges a job by what its ranks reported."""

import signal
from typing import Literal

from ddp_watch.analyzer.wording import counted

from ..hangs.first_collective import in_first_collective
from ..model.answer import Answer
from ..model.findings import FailurePoint
from ..model.report import Verification
from ..model.topology import Topology
from ..state.jobs import Job
from ..state.processes import PIDS_PER_HOST, Ending, EndingKind, TrackedProcess
from ..state.progress import repeated_steps, resumed_from
from ..state.results import ended_well, error_code
from ..state.run import RunState
from ..state.topology import expected_ranks, topology_of

_MAX_DEVICES_NAMED = 8
_SETTLE_SECONDS = 20.0  # Forward passes on the CPU are often only a trial before the model moves to the GPU.
_SIGNAL_SECONDS = 5.0  # A signal can reach the ranks this long before it reaches the watcher.
_MARGIN = 1.5


def is_settled(job: Job, now: float) -> bool:
    """Whether what the ranks have shown so far is unlikely to change."""
    return all(
        rank.steps or (job.is_distributed and rank.device != "cpu") or rank.seconds_computing(now) > _SETTLE_SECONDS
        for rank in job.ranks
    )


def verify(state: RunState, job: Job | None, now: float) -> Verification:
    """Judges a job that is not known to have failed."""
    if job is None:
        return Verification("unverified", "unknown", ("no rank was seen",))
    doubt = _doubt(state, job, now)
    evidence = (doubt or _describe_job(state, job), *_describe_ranks(job))
    return Verification("unverified" if doubt else "verified", _device(state, job), evidence)


def describe_failure(state: RunState, job: Job | None) -> Verification:
    if job is None:
        return Verification("failed", "unknown", ("no rank was seen",))
    first = job.first_failure
    who = f"rank {first.rank}" if first and first.rank is not None else "the job"
    return Verification("failed", _device(state, job), (f"{who} failed", *_describe_ranks(job)))


def _doubt(state: RunState, job: Job, now: float) -> str | None:
    if state.lost_events is not None:
        return f"some of the job's reports are missing ({state.lost_events})"
    size = expected_ranks(state, job)
    joined = sum(rank.has_joined or _works_unconnected(job, rank, now) for rank in job.ranks)
    if job.is_distributed and joined < size:
        return f"{joined} of {size} ranks were seen to join"
    started = job.ranks[0].program.starting_env.get("WORLD_SIZE", "1") if job.ranks else "1"
    if not job.is_distributed and started.isdecimal() and int(started) > 1:
        return f"{started} ranks were started, but none was seen to join a group"
    computed = sum(rank.has_computed for rank in job.ranks)
    if computed < size or not computed:
        return f"{computed} of {size} ranks were seen to compute"
    # What a request to stop did to the ranks says nothing about the job.
    if job.failed_at is not None and not job.was_abandoned and not _follows_a_stop_request(state, job.failed_at):
        return "a rank has failed"
    if not state.is_interrupted and any(
        rank.ending and ended_well(state, rank) is Answer.UNKNOWN for rank in job.ranks
    ):
        return "a rank ended without saying how"
    if not state.is_interrupted and not job.was_abandoned and (code := error_code(job)):
        return f"a rank ended with exit code {code}"
    point = _point_to_pass(state, job)
    if not job.was_abandoned and not all(_is_past(rank, point, now) for rank in job.ranks):
        return "the job has not yet passed the point where the attempt before failed"
    return None


def _follows_a_stop_request(state: RunState, time: float) -> bool:
    requests = [one for one in state.signals if one.is_stop_request] or state.signals[-1:]
    return state.is_interrupted and time > requests[0].time - _SIGNAL_SECONDS


def _works_unconnected(job: Job, rank: TrackedProcess, now: float) -> bool:
    """Whether it works in a group that it has not used. Ranks may each score a shard, or call NCCL directly."""
    if not rank.membership.has_group or not rank.has_computed:
        return False
    if rank.ending is not None:
        return rank.left_on_purpose
    is_free = (
        bool(job.samples)
        and job.samples[-1].time > now - rank.seconds_computing(now)
        and rank not in in_first_collective(job)
    )
    return rank.steps > 0 or is_free


def _point_to_pass(state: RunState, job: Job) -> FailurePoint:
    """A job that was seen to resume has only to repeat what came after its checkpoint."""
    point, checkpoint, reached = state.attempt.previous_failure, resumed_from(state), state.earlier.reached
    if checkpoint is None:
        return point
    steps = max(reached.steps - checkpoint.position.steps, 0) if state.earlier.are_steps_counted else 0
    steps += repeated_steps(state, job)
    return FailurePoint(steps, 0.0 if point.steps > 1 else max(reached.seconds - checkpoint.position.seconds, 0.0))


def _is_past(rank: TrackedProcess, point: FailurePoint, now: float) -> bool:
    if rank.left_on_purpose or rank.steps > point.steps:
        return True
    return not point.steps and rank.seconds_computing(now) >= point.seconds_computing * _MARGIN


def _device(state: RunState, job: Job) -> Literal["gpu", "cpu", "unknown"]:
    kinds = {(rank.device or "").partition(":")[0] for rank in job.ranks}
    if "cpu" in kinds:
        return "cpu"
    saw_every_rank = len(job.ranks) == expected_ranks(state, job) > 0 and job.world_size
    return "gpu" if saw_every_rank and kinds <= {"cuda", "xpu", "mps"} else "unknown"


def _describe_job(state: RunState, job: Job) -> str:
    devices = sorted({rank.device or "" for rank in job.ranks}, key=lambda name: (len(name), name))
    shown = ", ".join(devices) if len(devices) <= _MAX_DEVICES_NAMED else f"{len(devices)} devices"
    doing = "training" if job.steps else "computing"
    if not job.is_distributed:
        return f"one process, with no group, is {doing} on {shown}"
    size, backend = len(job.ranks), job.ranks[0].backend
    over = "a socket-free group" if backend == "socket_free" else f"over {backend}"
    if not any(rank.has_joined for rank in job.ranks):
        return f"{counted(size, 'rank')} of a {backend} group that has not been used: {doing} on {shown}"
    if topology_of(state, job) is Topology.PARTIAL:
        ranks, verb = ("rank", "is") if size == 1 else (f"{size} ranks", "are")
        return f"this node's {ranks} joined a group of {job.world_size} {over} and {verb} {doing} on {shown}"
    if size == 1:
        return f"the one rank joined {over} and is {doing} on {shown}"
    return f"{size} of {size} ranks joined {over} and are {doing} on {shown}"


def _describe_ranks(job: Job) -> list[str]:
    return [_describe_rank(rank, job) for rank in sorted(job.ranks, key=lambda rank: rank.rank or 0)]


def _describe_rank(rank: TrackedProcess, job: Job) -> str:
    facts = []
    if job.is_distributed:
        facts.append("joined" if rank.has_joined else "was not seen to join")
    if rank.steps:
        facts.append(f"about {counted(rank.steps, 'optimizer step')} on {rank.device}")
    elif rank.has_computed:
        facts.append(f"forward passes on {rank.device}")
    if rank.ending and rank.ending.is_error:
        facts.append(_describe_error(rank.ending))
    name = "a worker" if rank.rank is None else f"rank {rank.rank}"
    where = f" on {rank.host}" if rank.host else ""
    return f"{name} (pid {rank.pid % PIDS_PER_HOST}{where}): {', '.join(facts) or 'started'}"


def _describe_error(ending: Ending) -> str:
    if ending.kind is EndingKind.RAISED:
        return f"ended with {ending.exception.splitlines()[0][:200] if ending.exception else 'an uncaught exception'}"
    try:
        return f"was killed by {signal.Signals(-(ending.code or 0)).name}"
    except ValueError:
        return f"ended with exit code {ending.code}"
