"""Works out which processes form a job. Nothing says so outright, and a command may run many jobs at once."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from ..hook._ddp_watch_hook.variables import scheduler_of
from .jobs import Job, JobKind, JobStage
from .processes import Ending, EndingKind, JoinStage, Life, TrackedProcess

_SIBLING_SECONDS = 1.0
_LOADING_SECONDS = 15.0  # By then, ranks that were started together have all loaded torch.


def _restarts(process: TrackedProcess) -> int:
    count = process.program.env.get("TORCHELASTIC_RESTART_COUNT", "")
    return int(count) if count.isdecimal() else 0


def _script(process: TrackedProcess) -> str | None:
    """Returns the script's name without its folder, which a spawned child reports only while it imports the script."""
    return os.path.basename(process.program.argv[0]) if process.program.argv else None


def _scheduled_size(process: TrackedProcess) -> int:
    scheduler = scheduler_of(process.program.env) if process.host is None else None
    size = process.program.env[scheduler.size] if scheduler else ""
    return int(size) if size.isdecimal() else 1


def _were_started_together(earlier: TrackedProcess, later: TrackedProcess) -> bool:
    """Whether they are workers of one parent. On a busy host, one can fail before the parent has started the next."""
    is_worker = earlier.program.is_worker or earlier.program.is_forked
    return is_worker and earlier.ppid == later.ppid and later.started - earlier.started < _SIBLING_SECONDS


def _ran_together(earlier: TrackedProcess, later: TrackedProcess) -> bool:
    return (earlier.ppid == later.ppid and not earlier.ended_before(later)) or _were_started_together(earlier, later)


def _replaces(process: TrackedProcess, rank: TrackedProcess) -> bool:
    return rank.ended_before(process) or _restarts(rank) < _restarts(process)


class JobTable:
    """A command's jobs, oldest first."""

    def __init__(self) -> None:
        self.jobs: list[Job] = []
        self.children: dict[int, set[int]] = defaultdict(set)
        self._next_id = 1

    def find(self, id: int | None) -> Job | None:
        return next((job for job in self.jobs if job.id == id), None)

    def job_of(self, process: TrackedProcess) -> Job | None:
        return next((job for job in reversed(self.jobs) if process in job.processes), None)

    def runs_of(self, job: Job | None) -> list[Job]:
        """Returns the job together with its launcher's restarts of it, which to the user are one."""
        return [run for run in self.jobs if job and (run is job or (job.launcher and run.launcher is job.launcher))]

    def job_holding(self, process: TrackedProcess) -> Job | None:
        """Returns the job that it is a rank of, or that its launcher started it for."""
        return self.job_of(process) or self._launched_by_parent_of(process)

    def add_stopped(self, processes: list[TrackedProcess], now: float) -> Job:
        """Makes a job of processes that we stop before any of them has joined or computed."""
        job = self._add(JobKind.EARLY_FAILURE, now, None)
        job.ranks.extend(process for process in processes if self.job_of(process) is None)
        return job

    def started_beside(self, process: TrackedProcess) -> int:
        """Returns how many ranks were started with this one, counting those that were stopped before they reported."""
        return max(len(self.children.get(process.ppid, ())), process.program.children + 1)

    def is_late_rank(self, process: TrackedProcess, job: Job) -> bool:
        """Whether it is one of the job's own ranks, which started only after another had failed."""
        sibling = next((rank for rank in job.ranks if rank.ppid == process.ppid and rank is not process), None)
        if sibling is None:
            return False
        if job.world_size is None:
            return _were_started_together(sibling, process)
        return len(self.children.get(process.ppid, ())) <= job.world_size

    def _add(self, kind: JobKind, now: float, world_size: int | None, meeting_place: str = "") -> Job:
        self.jobs.append(Job(self._next_id, kind, now, world_size, meeting_place))
        self._next_id += 1
        return self.jobs[-1]

    def close_launches(self, launcher: TrackedProcess, now: float) -> None:
        """Ends the jobs of a program that launches again, so that the new job is not taken for their restart.

        They keep the launcher as it was, as though it had exited with 0.
        """
        as_it_was = replace(launcher, life=Life.GONE, gone_at=now, ending=Ending(now, EndingKind.CHOSEN, 0))
        for job in self.jobs:
            if job.launcher is launcher:
                job.launcher = as_it_was

    def add_launcher(self, launcher: TrackedProcess, world_size: int | None, restarts: int, now: float) -> Job:
        job = self._add(JobKind.LAUNCHED, now, world_size)
        job.launcher, job.restarts_left = launcher, restarts
        return job

    def add_rank(self, process: TrackedProcess, meeting_place: str, world_size: int | None, now: float) -> None:
        self._remove_rank(process)
        self._drop_failed_helpers(process)
        job = self._launched_job(process, world_size, now) or self._take_failed_place(
            process, meeting_place, world_size
        )
        job = job or self._job_with_room(process, meeting_place, world_size)
        job = job or self._add(JobKind.GROUP, now, world_size, meeting_place)
        job.ranks.append(process)
        if process.host is not None:  # No launcher belongs to such a job, so only its ranks show a restart.
            for other in self.jobs:
                other.is_superseded |= any(_replaces(process, rank) for rank in other.ranks)

    def _remove_rank(self, process: TrackedProcess) -> None:
        job = self.job_of(process)
        if job is not None and process in job.ranks:
            job.ranks.remove(process)
            if not job.processes:
                self.jobs.remove(job)

    def _launched_by_parent_of(self, process: TrackedProcess) -> Job | None:
        return next((job for job in reversed(self.jobs) if job.launcher and job.launcher.pid == process.ppid), None)

    def enter_store(self, process: TrackedProcess, port: int, world_size: int, now: float) -> None:
        """Groups ranks that build their own store. They can hang in it before any has said which rank it is."""
        if self.job_of(process) is not None or self._launched_by_parent_of(process) is not None:
            return
        key = (JobKind.OWN_STORE, str(port), world_size)
        alike = (job for job in self.jobs if (job.kind, job.meeting_place, job.world_size) == key)
        job = next((job for job in alike if not job.is_complete and not job.is_over), None)
        job = job or self._add(JobKind.OWN_STORE, now, world_size, str(port))
        job.ranks.append(process)
        # The rank that was to serve the store may have failed before this one got here.
        for early in [other for other in self.jobs if other.kind is JobKind.EARLY_FAILURE and other.failure is None]:
            server = early.ranks[0]
            is_sibling = _ran_together(server, process) and len(self.children.get(process.ppid, ())) <= world_size
            is_same_store = bool(server.stores) and server.stores[-1].port == port and server.stores[-1].failed_to_bind
            if is_sibling and is_same_store and not process.stores[-1].serves:
                self._remove_rank(server)
                job.ranks.append(server)

    def leave_store(self, process: TrackedProcess) -> None:
        job = self.job_of(process)
        if job is not None and job.kind is JobKind.OWN_STORE and job.stop is None:
            self._remove_rank(process)

    def add_single(self, process: TrackedProcess, now: float) -> None:
        self._drop_failed_helpers(process)
        self._add(JobKind.SINGLE, now, 1).ranks.append(process)

    def add_early_failure(self, process: TrackedProcess, now: float) -> None:
        """Counts a worker that failed before it joined as a job, unless it only served a job that is running."""
        is_one_running = any(job.ranks and job.stage is JobStage.ACTIVE for job in self.jobs)
        if self._launched_by_parent_of(process) is not None or is_one_running:
            return
        last = self.jobs[-1] if self.jobs and self.jobs[-1].kind is JobKind.EARLY_FAILURE else None
        is_sibling = last is not None and _ran_together(last.ranks[0], process)
        (last if last and is_sibling else self._add(JobKind.EARLY_FAILURE, now, None)).ranks.append(process)

    def _drop_failed_helpers(self, process: TrackedProcess) -> None:
        """Forgets the failed children of a program that goes on to train, since it has dealt with them."""
        self.jobs = [
            job for job in self.jobs if job.kind is not JobKind.EARLY_FAILURE or job.ranks[0].ppid != process.pid
        ]

    def claim_failed_siblings(self, processes: Iterable[TrackedProcess], now: float) -> None:
        """Adds to a waiting job the ranks that failed before they called init_process_group."""
        for job in [job for job in self.jobs if self._may_wait_for_sibling(job, now)]:
            rank = job.ranks[0]
            for process in processes:
                is_sibling = process.ppid == rank.ppid and _script(process) in (None, _script(rank))
                if not is_sibling or process.ending is None or not process.ending.is_error:
                    continue
                own = self.job_of(process)
                if own is None or own.kind is JobKind.EARLY_FAILURE:
                    self._remove_rank(process)
                    job.ranks.append(process)

    def _may_wait_for_sibling(self, job: Job, now: float) -> bool:
        if job.kind not in (JobKind.GROUP, JobKind.OWN_STORE) or job.is_complete:
            return False
        rank = job.ranks[0]
        has_waited = rank.membership.stage is JoinStage.JOINING and now - rank.membership.since > _LOADING_SECONDS
        return has_waited and rank.ending is None and len(self.children.get(rank.ppid, ())) == job.world_size

    def _launched_job(self, process: TrackedProcess, world_size: int | None, now: float) -> Job | None:
        job = self._launched_by_parent_of(process)
        if job is None or job.launcher is None or (job.nodes == 1 and job.world_size != world_size):
            return None
        if any(rank.rank == process.rank or rank.ended_before(process) for rank in job.ranks):
            job.is_superseded = True
            restarted = _restarts(process) - _restarts(job.ranks[0])
            job = self.add_launcher(job.launcher, None, job.restarts_left - restarted, now)
        elif not job.ranks:
            job.restarts_left -= _restarts(process)  # The earlier ranks failed before they joined.
        job.world_size = world_size
        return job

    def _take_failed_place(self, process: TrackedProcess, meeting_place: str, world_size: int | None) -> Job | None:
        """Returns the job in which this process replaces a rank that failed, while the others still wait to join."""
        for job in reversed(self.jobs):
            is_same_group = (job.kind, job.meeting_place, job.world_size) == (JobKind.GROUP, meeting_place, world_size)
            waiting = [rank for rank in job.running_ranks if rank.is_blocked_in_join and rank.life is not Life.STOPPING]
            if not is_same_group or not waiting or job.stop is not None or process.host is not None:
                continue
            for rank in job.ranks:
                if rank.rank in (process.rank, None) and rank.ended_before(process) and not rank.has_joined:
                    job.ranks.remove(rank)
                    return job
        return None

    def _job_with_room(self, process: TrackedProcess, meeting_place: str, world_size: int | None) -> Job | None:
        def has_room(job: Job) -> bool:
            if (job.kind, job.meeting_place, job.world_size) != (JobKind.GROUP, meeting_place, world_size):
                return False
            if world_size is None and process.rank is None and process.host is not None:
                return all(rank.host is not None and not _replaces(process, rank) for rank in job.ranks)
            if world_size is None and len(job.ranks) < _scheduled_size(process):
                # Only the scheduler's variables say that these belong together.
                return all(rank.ppid == process.ppid and not rank.ended_before(process) for rank in job.ranks)
            if world_size is None and process.rank is None:  # They were not told their places, and are about to fail.
                return all(rank.rank is None and _were_started_together(rank, process) for rank in job.ranks)
            if any(rank.rank == process.rank for rank in job.ranks):
                return False
            if process.host is not None:  # Other hosts start their ranks when they will.
                return not any(_replaces(process, rank) for rank in job.ranks)
            return not any(rank.ended_before(process) for rank in job.ranks) or self.is_late_rank(process, job)

        def is_related(job: Job) -> bool:
            return any(process.ppid in (rank.ppid, rank.pid) or rank.ppid == process.pid for rank in job.ranks)

        return max(filter(has_room, reversed(self.jobs)), key=is_related, default=None)
