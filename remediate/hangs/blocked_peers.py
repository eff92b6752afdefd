"""Stops the ranks that can only wait for a rank that has failed."""

from itertools import takewhile

from ..model.actions import Action, SampleStacks, StopProcesses, Suspend
from ..model.observations import StacksSampled
from ..model.wording import named_ranks
from ..state.jobs import Job
from ..state.processes import Life, TrackedProcess
from .stacks import Stack, is_fresh, samples_since

# A launcher reports the first child to end as the cause, so the rank that failed must go first.
_LAUNCHER_SECONDS = 1.0
_SLOW_EXIT_SECONDS = 10.0
_SAMPLE_SECONDS = 10.0
# GPU work is asynchronous, so a rank can wait for a dead peer at any line. Such a wait must last longer to count.
_ANYWHERE_SECONDS = 60.0


def check_blocked_peers(job: Job, now: float) -> Action | None:
    """Returns the next step for a job in which a rank has failed. A rank that still works is left to finish."""
    failure, failed_at = job.first_failure, job.failed_at
    peers = [rank for rank in job.running_ranks if rank.life is not Life.STOPPING]
    if failure is None or failed_at is None or not peers or job.launcher_may_restart:
        return None
    if not failure.has_joined:
        return _stop_before_join(peers, failure, failed_at, now)
    if now <= failed_at + _SAMPLE_SECONDS:
        return None
    return _stop(peers, failure, "has failed") if are_blocked(job, now) else sample_if_due(job, now)


def _stop_before_join(
    peers: list[TrackedProcess], failure: TrackedProcess, failed_at: float, now: float
) -> Action | None:
    running = [peer.pid for peer in peers if peer.life is Life.RUNNING]
    if running and failure.stores and failure.stores[-1].failed_to_bind:
        return Suspend(pids=running, why="they might join the job that holds the port, and train with it")
    if now - (failure.gone_at or now) > _LAUNCHER_SECONDS or now - failed_at > _SLOW_EXIT_SECONDS:
        return _stop(peers, failure, "failed before it joined")
    return None


def _stop(peers: list[TrackedProcess], failure: TrackedProcess, what_happened: str) -> Action:
    who = "the launcher" if failure.rendezvous else named_ranks([failure.rank])
    return StopProcesses(
        pids=[peer.pid for peer in peers],
        announcement=f"stopping {named_ranks(peer.rank for peer in peers)}, because {who} {what_happened}",
        why="they can only wait for a process that has failed, and no launcher will restart it",
    )


def sample_if_due(job: Job, now: float) -> Action | None:
    if not job.running_ranks or (job.samples and now < job.samples[-1].time + _SAMPLE_SECONDS):
        return None
    pids = [rank.pid for rank in job.running_ranks]
    return SampleStacks(job=job.id, pids=pids, why="to see whether the ranks work, or only wait for a peer")


def are_blocked(job: Job, now: float) -> bool:
    """Whether every running rank has stood still for long enough, up to this moment."""
    samples = samples_since(job, job.moved_at)
    if not samples or not job.running_ranks or not is_fresh(samples[-1], now):
        return False
    return all(_is_blocked(rank, samples) for rank in job.running_ranks)


def _is_blocked(rank: TrackedProcess, samples: list[StacksSampled]) -> bool:
    latest = samples[-1]
    stack = Stack.of(rank, latest)

    def is_unchanged(sample: StacksSampled) -> bool:
        has_written = sample.megabytes_written.get(rank.pid) != latest.megabytes_written.get(rank.pid)
        return Stack.of(rank, sample) == stack and (stack.is_in_collective or not has_written)

    seconds = latest.time - min(sample.time for sample in takewhile(is_unchanged, reversed(samples)))
    if stack.is_in_collective:
        return seconds >= _SAMPLE_SECONDS
    return rank.is_on_gpu and bool(stack.frames) and seconds >= _ANYWHERE_SECONDS
