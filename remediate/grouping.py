"""Works out which processes form a job. Nothing tells us outright: a command may run many, also at once."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable

from .jobs import Job, Member

_OWN_STORE = "own store"
_SIBLING_SECONDS = 1.0
_LOADING_SECONDS = 15.0  # By then, ranks that were started together have all loaded torch.


def _restarts(member: Member) -> int:
    return int(member.env.get("TORCHELASTIC_RESTART_COUNT", 0))


def _script(member: Member) -> str | None:
    """A fork reports none. A spawned child has the whole path while it imports the script, and later the given one."""
    return os.path.basename(member.argv[0]) if member.argv else None


def _comes_after(member: Member, rank: Member) -> bool:
    """Times are compared only on one host."""
    has_ended = rank.host == member.host and rank.ending is not None and rank.ending.time < member.started
    return has_ended or _restarts(rank) < _restarts(member)


class Grouping:
    def __init__(self) -> None:
        self.jobs: list[Job] = []
        self.children: dict[int, set[int]] = defaultdict(set)

    def job_of(self, member: Member) -> Job | None:
        return next((job for job in reversed(self.jobs) if member in job.members), None)

    def family_size(self, member: Member) -> int:
        """How many ranks were started beside this one, counting those stopped before they could report."""
        return max(len(self.children[member.ppid]), member.children + 1)

    def is_latecomer(self, member: Member, job: Job) -> bool:
        """Whether it is one of the job's own ranks, started only after another had failed."""
        sibling = next((rank for rank in job.ranks if rank.ppid == member.ppid and rank is not member), None)
        if sibling is None:
            return False
        if job.world_size is None:
            return sibling.is_worker and member.started - sibling.started < _SIBLING_SECONDS
        return len(self.children[member.ppid]) <= job.world_size

    def enlist(self, member: Member, key: tuple[object, ...], world_size: int | None, now: float) -> None:
        self._withdraw(member)
        self._dismiss_helpers(member)
        job = self._launched_job(member, world_size, now) or self._job_with_room(member, key)
        self._place(member, job or Job(key, now, world_size))
        if member.host is not None:  # No launcher is of the job, so only the ranks tell of a restart or a fallback.
            for other in self.jobs:
                other.is_superseded |= any(_comes_after(member, rank) for rank in other.ranks)

    def _place(self, member: Member, job: Job) -> None:
        if job not in self.jobs:
            self.jobs.append(job)
        job.ranks.append(member)

    def _withdraw(self, member: Member) -> None:
        job = self.job_of(member)
        if job is not None and member in job.ranks:
            job.ranks.remove(member)
            if not job.members:
                self.jobs.remove(job)

    def enlist_at_store(self, member: Member, port: int, world_size: int, now: float) -> None:
        """Ranks that build their own store can hang in it, before any has said which rank it is."""
        if self.job_of(member) is not None or any(
            job.launcher and job.launcher.pid == member.ppid for job in self.jobs
        ):
            return
        key = (_OWN_STORE, port, world_size)
        job = next((job for job in self.jobs if job.key == key and not job.is_complete and not job.is_over), None)
        self._place(member, job or Job(key, now, world_size))

    def release_from_store(self, member: Member) -> None:
        job = self.job_of(member)
        if job is not None and job.key is not None and job.key[0] == _OWN_STORE and job.verdict is None:
            self._withdraw(member)

    def enlist_alone(self, member: Member, now: float) -> None:
        self._dismiss_helpers(member)
        self.jobs.append(Job(None, now, ranks=[member]))

    def enlist_early_failure(self, member: Member, now: float) -> None:
        """A worker that fails before it could join may be a job's failure, unless it only served one that runs."""
        under_launcher = any(job.launcher and job.launcher.pid == member.ppid for job in self.jobs)
        one_runs = any(job.ranks and not job.is_over and job.failed_at is None for job in self.jobs)
        if not under_launcher and not one_runs:
            self.jobs.append(Job(None, now, None, ranks=[member]))

    def _dismiss_helpers(self, member: Member) -> None:
        """A program that goes on to train after its child failed has dealt with that."""
        self.jobs[:] = [job for job in self.jobs if not (job.is_provisional and job.ranks[0].ppid == member.pid)]

    def claim_failed_siblings(self, members: Iterable[Member]) -> None:
        """A rank that failed before it called init_process_group leaves the others waiting for it."""
        for job in [job for job in self.jobs if job.key and job.ranks and not job.launcher and not job.is_complete]:
            rank = job.ranks[0]
            has_waited = rank.joining_since is not None and time.time() - rank.joining_since > _LOADING_SECONDS
            if not has_waited or rank.ending or len(self.children[rank.ppid]) != job.world_size:
                continue
            for member in members:
                is_twin = member.ppid == rank.ppid and _script(member) in (None, _script(rank))
                own = self.job_of(member)
                if is_twin and member.ending and member.ending.error and (own is None or own.is_provisional):
                    self.jobs[:] = [other for other in self.jobs if other is not own]
                    job.ranks.append(member)

    def _launched_job(self, member: Member, world_size: int | None, now: float) -> Job | None:
        job = next((job for job in reversed(self.jobs) if job.launcher and job.launcher.pid == member.ppid), None)
        if job is None or (job.nodes == 1 and job.world_size != world_size):
            return None
        if any(rank.rank == member.rank or (rank.ending and rank.ending.time < member.started) for rank in job.ranks):
            job.is_superseded = True
            job = Job(job.key, now, None, [], job.launcher, job.nodes, _restarts(member), job.max_restarts)
            self.jobs.append(job)
        job.world_size = world_size
        return job

    def _job_with_room(self, member: Member, key: tuple[object, ...]) -> Job | None:
        def has_room(job: Job) -> bool:
            if member.host is not None:  # Other hosts start their ranks when they will.
                return job.key == key and not any(
                    rank.rank == member.rank or _comes_after(member, rank) for rank in job.ranks
                )
            ended_earlier = any(rank.ending and rank.ending.time < member.started for rank in job.ranks)
            is_vacant = job.key == key and all(rank.rank != member.rank for rank in job.ranks)
            return is_vacant and (not ended_earlier or self.is_latecomer(member, job))

        def is_kin(job: Job) -> bool:
            return any(member.ppid in (rank.ppid, rank.pid) or rank.ppid == member.pid for rank in job.ranks)

        return max(filter(has_room, reversed(self.jobs)), key=is_kin, default=None)
