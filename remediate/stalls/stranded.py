"""Stops the ranks that a failure has left waiting for ever."""

import contextlib
import sys
import time

import psutil

from ..channel import Channel
from ..jobs import Job, Member
from ..process import tree
from .stacks import take_stacks

# A launcher reports the first child to end as the cause, so the rank that failed must go first.
_LAUNCHER_SECONDS = 1.0
_SLOW_EXIT_SECONDS = 10.0
_SAMPLE_SECONDS = 10.0
# GPU work is asynchronous, so a rank can wait for a dead peer at any line. Such a wait must last longer to count.
_SAMPLES_ANYWHERE = 6


class StrandedRanks:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._next_sample: dict[Job, float] = {}
        self._unchanged: dict[Member, tuple[object, int]] = {}

    def check(self, job: Job) -> None:
        failure, failed_at = job.first_failure, job.failed_at
        if failure is None or failed_at is None or job.was_abandoned or job.launcher_may_restart:
            return
        peers = [rank for rank in job.ranks if rank.ending is None]
        if peers and failure.joined_at is None:
            _stop_unjoined(peers, failure, failed_at)
        elif time.time() > failed_at + _SAMPLE_SECONDS and self.are_waiting(job):
            stop_members(peers)

    def are_waiting(self, job: Job) -> bool:
        """Ask again and again. A rank that still works, on a last checkpoint perhaps, is left to finish."""
        peers = [rank for rank in job.ranks if rank.ending is None]
        if not peers or time.time() < self._next_sample.get(job, 0):
            return False
        self._next_sample[job] = time.time() + _SAMPLE_SECONDS
        verdicts = []
        for rank, stack in take_stacks(peers, self._channel).items():
            state = (stack, rank.steps, _megabytes_written(rank) if not stack.is_in_collective else 0)
            earlier, repeats = self._unchanged.get(rank, (None, 0))
            repeats = repeats + 1 if state == earlier else 0
            self._unchanged[rank] = state, repeats
            on_gpu = rank.device not in (None, "cpu") and bool(stack.frames)
            verdicts.append(repeats >= 1 if stack.is_in_collective else on_gpu and repeats >= _SAMPLES_ANYWHERE)
        return all(verdicts)


def _megabytes_written(rank: Member) -> int:
    """Coarse, since our own stack dumps are writes too."""
    with contextlib.suppress(psutil.Error, AttributeError):
        if sys.platform == "linux" and rank.process:
            return rank.process.io_counters().write_chars >> 20
        if sys.platform == "win32" and rank.process:
            return rank.process.io_counters().write_bytes >> 20
    return 0


def _stop_unjoined(peers: list[Member], failure: Member, failed_at: float) -> None:
    if any(call.serves and call.error for call in failure.stores[-1:]):
        _suspend(peers)  # Or they may join the stranger who holds the port, and train with that job.
    now = time.time()
    if now - (failure.gone_at or now) > _LAUNCHER_SECONDS or now - failed_at > _SLOW_EXIT_SECONDS:
        stop_members(peers)


def _suspend(members: list[Member]) -> None:
    for member in members:
        with contextlib.suppress(psutil.Error):
            if member.process is not None:
                member.process.suspend()
                member.is_suspended = True


def stop_members(members: list[Member]) -> None:
    processes = [member.process for member in members if member.process is not None]
    tree.stop({*processes, *(child for process in processes for child in tree.descendants(process))})
