"""Shows, once for each stall, where the ranks stand. It stops nothing."""

from ..model.actions import Action, SampleStacks, TellStall, TellStallEnded
from ..model.observations import StacksSampled
from ..model.wording import duration
from ..state.jobs import Job
from ..state.processes import FIRST_STEPS
from ..state.run import RunState
from .movement import is_fresh, samples_since, still_since
from .standing import describe_group, grouped

_MIN_SECONDS, _TIMES_A_STEP, _TIMES_A_PAUSE = 30.0, 10, 2
_UNKNOWN_PACE_SECONDS = 120.0
_BUSY_SECONDS = 600.0  # Ranks that keep working, but neither step nor print, are shown after this.
_FIRST_SAMPLE_SECONDS, _SAMPLE_SECONDS = 10.0, 5.0
_SAMPLES = 3
_MAX_GROUPS = 8


def _limit(job: Job) -> float:
    """Returns for how long the job may take no step before that is worth showing."""
    if job.step_seconds is not None:
        usual = _TIMES_A_STEP * job.step_seconds
    elif job.steps > FIRST_STEPS and job.working_since is not None:
        # Too few steps were seen to time one, so their mean since the work began stands in.
        usual = min(_UNKNOWN_PACE_SECONDS, _TIMES_A_STEP * (job.moved_at - job.working_since) / job.steps)
    else:
        usual = _UNKNOWN_PACE_SECONDS
    return max(_MIN_SECONDS, usual, _TIMES_A_PAUSE * job.longest_pause)


def _is_watched(job: Job) -> bool:
    """A job that takes no steps may be an idle server, unless some rank waits for another."""
    ranks = job.running_ranks
    has_waiter = any(rank.no_progress and rank.no_progress.operation and rank.has_joined for rank in ranks)
    return job.stalled_since is None and any(rank.left is None for rank in ranks) and (job.steps > 0 or has_waiter)


def _is_reported_busy(job: Job) -> bool:
    return any(rank.no_progress and not rank.no_progress.is_blocked for rank in job.running_ranks)


def _stands_still(state: RunState, job: Job, samples: list[StacksSampled]) -> bool:
    job_prints = state.output_at > samples[0].time
    moves = (still_since(rank, samples, job_prints=job_prints) for rank in job.running_ranks)
    return max(moves) == samples[0].time and not _is_reported_busy(job)


def check_stall(state: RunState, job: Job, now: float) -> Action | None:
    if job.stalled_since is not None and job.moved_at > job.stalled_since:
        return _tell_end(job, job.moved_at)
    if not _is_watched(job):
        return None
    since, limit = max(job.moved_at, state.resumed_at), _limit(job)
    # The samples begin early, because a request to stop may reach the ranks before we can ask them.
    if now - since < max(_FIRST_SAMPLE_SECONDS, 0.6 * limit if limit > _MIN_SECONDS else 0):
        return None
    samples = samples_since(job, since)[-_SAMPLES:]
    if len(samples) == _SAMPLES and is_fresh(samples[-1], now) and now - since >= limit:
        if _stands_still(state, job, samples):
            return _tell(state, job, since, now, samples[-1], "Nothing is stopped")
        if now - max(since, state.output_at) > max(limit, _BUSY_SECONDS):
            return _tell(state, job, since, now, samples[-1], "The ranks are busy, and nothing is stopped")
    if samples and now < samples[-1].time + max(_SAMPLE_SECONDS, (samples[-1].time - since) / 5):
        return None
    return SampleStacks(job=job.id, pids=[rank.pid for rank in job.running_ranks], why="the job has long taken no step")


def check_remote_stall(state: RunState, job: Job, now: float) -> Action | None:
    """Ranks on other hosts cannot be asked, and their steps are not seen. Only their own reports speak."""
    reports = [rank.no_progress for rank in job.running_ranks if rank.no_progress]
    since = max((report.received - report.seconds for report in reports), default=now)
    if job.stalled_since is not None and job.running_ranks and not any(report.is_blocked for report in reports):
        return _tell_end(job, now)
    if _is_watched(job) and not _is_reported_busy(job) and now - max(since, state.resumed_at) >= _limit(job):
        return _tell(state, job, since, now, None, "Nothing is stopped")
    return None


def tell_stall_at_stop(state: RunState) -> Action | None:
    """Shows where a job stood when it was told to stop, from what was collected before."""
    asked_at = min(signal.time for signal in state.signals if signal.is_stop_request)
    for job in state.table.jobs:
        if job.stalled_since is not None or job.stop is not None or (job.failed_at or asked_at) < asked_at - 1:
            continue
        ranks = [rank for rank in job.ranks if rank.ended_at >= asked_at - 1]
        stepped_at = max((rank.work.stepped_at for rank in ranks if rank.work), default=job.since)
        samples = [one for one in job.samples if stepped_at <= one.time <= asked_at][-2:]
        if samples and job.steps and all(still_since(rank, samples) == samples[0].time for rank in ranks):
            lines = (describe_group(*group) for group in grouped(state, ranks, samples[-1])[:_MAX_GROUPS])
            heading = f"the job had taken no step for {duration(asked_at - stepped_at)} when it was told to stop"
            return TellStall(topic="stall", text="\n  ".join([heading, *lines]), job=job.id, why="it may have hung")
    return None


def _tell(state: RunState, job: Job, since: float, now: float, sample: StacksSampled | None, remark: str) -> Action:
    usual = f", where one usually takes {duration(job.step_seconds)}" if job.step_seconds else ""
    lines = [describe_group(*group) for group in grouped(state, job.running_ranks, sample)]
    if len(lines) > _MAX_GROUPS:
        lines[_MAX_GROUPS:] = ["for the others, run: ddp-watch status --stacks"]
    text = "\n  ".join([f"the job has taken no step for {duration(now - since)}{usual}. {remark}", *lines])
    return TellStall(topic="stall", text=text, job=job.id, since=since, why="the pause is far longer than usual")


def _tell_end(job: Job, now: float) -> Action:
    text = f"the job is moving again, after {duration(now - (job.stalled_since or now))}"
    return TellStallEnded(topic="stall-ended", text=text, job=job.id, why="the stall was shown")
