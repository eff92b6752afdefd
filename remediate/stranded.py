"""Stops the ranks that a failure has left waiting for ever."""

import contextlib
import time

import psutil

from .jobs import Job, Member
from .process import tree

# A launcher reports the first child to end as the cause, so the rank that failed must go first.
_LAUNCHER_SECONDS = 1.0
_SLOW_EXIT_SECONDS = 10.0


def stop_stranded_ranks(job: Job) -> None:
    failure, failed_at = job.first_failure, job.failed_at
    if failure is None or failed_at is None or job.was_abandoned or failure.joined_at is not None:
        return
    peers = [rank for rank in job.ranks if rank.ending is None]
    if job.launcher_may_restart or not peers:
        return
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
