"""Stops a job whose ranks have joined, and then stand still for longer than --hang-timeout."""

from ddp_watch.analyzer.diagnosis import Diagnosis, Evidence
from ddp_watch.signatures import causes

from ..model.actions import Action, SampleStacks
from ..model.observations import StacksSampled
from ..state.jobs import MAX_SAMPLES, Job
from ..state.run import RunState
from ..state.stacks import Stack
from .movement import is_fresh, samples_since, still_since
from .standing import describe_group, grouped
from .stopping import stop_job

_SAMPLES = 4
_MAX_NAMED = 8


def check_training(state: RunState, job: Job, now: float) -> Action | None:
    ranks = job.running_ranks
    # Without a group, forward passes alone may be a server that is merely idle.
    if not ranks or not all(rank.membership.has_group if job.is_distributed else rank.steps for rank in ranks):
        return None
    still_for, silent_for, timeout = now - job.moved_at, now - state.output_at, state.options.hang_timeout
    if timeout is None:
        return None
    samples = samples_since(job, job.moved_at)
    if samples and is_fresh(samples[-1], now):
        stacks = {rank: Stack.of(rank, samples[-1]) for rank in ranks}
        job_prints = silent_for <= timeout
        since = max(still_since(rank, samples, job_prints=job_prints) for rank in ranks)
        # Before the first sample, only the steps and the heartbeats speak.
        seconds = still_for if since == samples[0].time and _SAMPLES <= len(samples) < MAX_SAMPLES else now - since
        # Output hides nothing only while some rank is seen to wait for the others.
        if seconds > timeout and (not job_prints or any(stack.is_in_collective for stack in stacks.values())):
            return _stop(state, job, samples[-1], seconds)
    if now >= (samples[-1].time if samples else job.moved_at) + timeout / _SAMPLES:
        return SampleStacks(
            job=job.id, pids=[rank.pid for rank in ranks], why="to see whether ranks that take no step work"
        )
    return None


def _stop(state: RunState, job: Job, sample: StacksSampled, seconds: float) -> Action:
    groups = grouped(state, job.running_ranks, sample)
    standing, (culprit, *_) = groups[0]
    place = standing.worker_place or standing.place
    stands_out = not standing.is_in_collective and groups[-1][0].is_in_collective
    if place is None:
        finding = f"rank {culprit.rank} did not say where it stands"
    elif stands_out:
        finding = f"rank {culprit.rank} is not in the collective; it {standing.describe()}"
    elif len(groups) > 1 or len(job.running_ranks) == 1:
        finding = f"rank {culprit.rank} {standing.describe()}"
    else:
        finding = f"every rank on this host {standing.describe()}"
    details = {"location": place} if place else {}
    if standing.is_in_collective:
        details["in_collective"] = "yes"
    advice = "If this pause is normal, raise --hang-timeout."
    if job.is_distributed:
        advice = f"Every rank must reach the same collectives, in order. {advice}"
    diagnosis = Diagnosis(
        causes.COLLECTIVE_TIMEOUT,
        "high" if stands_out and place else "medium",
        f"No progress for {seconds:.0f} s: {finding}.",
        "stall.training",
        tuple(Evidence(0, describe_group(*group)) for group in groups[:_MAX_NAMED]),
        (advice,),
        rank=culprit.rank,
        details=details,
    )
    return stop_job(job, culprit, diagnosis, "--hang-timeout has passed", only_waited=standing.is_in_collective)
