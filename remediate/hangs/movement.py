"""Tells from samples of their stacks whether ranks move."""

from itertools import pairwise

from ..model.observations import StacksSampled, Usage
from ..state.jobs import Job
from ..state.processes import TrackedProcess
from ..state.stacks import Stack

_FRESH_SECONDS = 5.0
# A loop that only polls stays below this share of a core. The system counts in hundredths of a second.
_BUSY_SHARE, _MIN_CPU_SECONDS = 0.005, 0.025
_BUSY_CHILD_SHARE = 0.1  # Among the children may be a tracker's service, which never quite rests.
_OWN_WAKE_UPS = 3  # Asking for the stack wakes the thread too.


def still_since(rank: TrackedProcess, samples: list[StacksSampled], *, job_prints: bool = False) -> float:
    """Returns the time of the first sample since which the rank has not moved."""
    first = samples[0]
    for before, after in pairwise(samples):
        # Light work may be too little to count from one sample to the next, and show only over several.
        if _has_moved(rank, before, after, job_prints) or _has_used_cpu(rank, first, after):
            first = after
    return first.time


def _has_moved(rank: TrackedProcess, before: StacksSampled, after: StacksSampled, job_prints: bool) -> bool:
    """Whether anything shows that the rank worked between two samples."""
    stack = Stack.of(rank, after)
    if Stack.of(rank, before).position != stack.position or _has_used_cpu(rank, before, after):
        return True
    old, new = before.usage.get(rank.pid, Usage()), after.usage.get(rank.pid, Usage())
    if new.child_cpu_seconds - old.child_cpu_seconds > _BUSY_CHILD_SHARE * (after.time - before.time):
        return True
    if stack.is_in_collective or stack.is_polling:
        return False
    # The output may come from a heartbeat thread, but not while the main thread keeps waking too.
    return new.megabytes != old.megabytes or (job_prints and new.wake_ups - old.wake_ups > _OWN_WAKE_UPS)


def _has_used_cpu(rank: TrackedProcess, before: StacksSampled, after: StacksSampled) -> bool:
    # A rank that waits for a GPU, or in any backend but gloo, spins.
    if rank.is_on_gpu or rank.backend not in (None, "gloo"):
        return False
    old, new = before.usage.get(rank.pid, Usage()), after.usage.get(rank.pid, Usage())
    return new.cpu_seconds - old.cpu_seconds > max(_BUSY_SHARE * (after.time - before.time), _MIN_CPU_SECONDS)


def samples_since(job: Job, time: float) -> list[StacksSampled]:
    return [sample for sample in job.samples if sample.time >= time]


def is_fresh(sample: StacksSampled, now: float) -> bool:
    """Whether a job may be stopped for what this sample shows."""
    return now - sample.time < _FRESH_SECONDS
