"""Folds the hook's reports into members and jobs."""

import signal
import socket
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import psutil

from ddp_watch.analyzer.follow import LogFile

from .channel import Channel, Event
from .jobs import Ending, Job, Member, StoreCall
from .process import tree

_SIBLING_SECONDS = 1.0
_COPIED = (
    *("ppid", "started", "children", "argv", "cwd", "python", "torch_file"),
    *("env", "starting_env", "frames", "built", "answers_for_stack"),
)


class Roster:
    def __init__(self, channel: Channel, adopt: Callable[[int], psutil.Process | None]) -> None:
        self._channel, self._adopt = channel, adopt
        self._children: dict[int, set[int]] = defaultdict(set)
        self.members: dict[int, Member] = {}
        self.jobs: list[Job] = []
        self.overridden: set[str] = set()
        self.hook_errors: list[str] = []
        self.new_log_files: list[LogFile] = []
        self.last_event_at = time.time()

    def update(self) -> None:
        # Looked at first, so that the last reports of those who have gone are already there to read.
        gone = [member for member in self.members.values() if not member.is_gone and not tree.is_alive(member.process)]
        for event in self._channel.read():
            self.last_event_at = time.time()
            handler = getattr(self, "_on_" + str(event["event"]).replace("-", "_"), None)
            if handler is not None:
                handler(self._member(event), event)
        for member in self.members.values():
            if member.computed and not member.is_gone:
                member.steps = max(member.steps, self._channel.steps(member.pid))
        for member in gone:
            if member.process is None and member.ending is None and psutil.pid_exists(member.pid):
                continue  # Out of our sight, which is not the same as gone.
            member.gone_at = time.time()
            member.ending = member.ending or Ending(time.time(), seen=False)

    @property
    def last_to_fail(self) -> Member | None:
        """For a failure outside any job, such as a script that never got as far as joining."""
        failed = [member for member in self.members.values() if member.ending and member.ending.error]
        return max(failed, key=lambda member: member.started, default=None)

    def is_latecomer(self, member: Member, job: Job) -> bool:
        """Whether it is one of the job's own ranks, started only after another had failed."""
        sibling = next((rank for rank in job.ranks if rank.ppid == member.ppid and rank is not member), None)
        if sibling is None:
            return False
        if job.world_size is None:
            return sibling.is_worker and member.started - sibling.started < _SIBLING_SECONDS
        return len(self._children[member.ppid]) <= job.world_size

    def family_size(self, member: Member) -> int:
        """How many ranks were started beside this one, counting those stopped before they could report."""
        return max(len(self._children[member.ppid]), member.children + 1)

    def _member(self, event: Event) -> Member:
        pid, member = event["pid"], self.members.get(event["pid"])
        if member is None or (member.is_gone and event.get("started", 0) > member.started):
            member = Member(pid, self._adopt(pid))
            # A parent that only reports on its children may never load torch.
            if event["event"] not in ("reaped", "overrode", "hook-error"):
                self.members[pid] = member
        for name in _COPIED:
            if event.get(name) is not None:
                setattr(member, name, event[name])
        if "ppid" in event:
            self._children[member.ppid].add(pid)
        return member

    def _on_loaded(self, member: Member, event: Event) -> None:
        member.starting_env = member.env

    def _on_rank(self, member: Member, event: Event) -> None:
        """Its fields are all that it has to say."""

    def _on_launching(self, member: Member, event: Event) -> None:
        size = event["nodes"] * event["ranks_per_node"]
        job = Job(("launcher", member.pid), event["time"], size, launcher=member, nodes=event["nodes"])
        job.max_restarts = event["max_restarts"]
        self.jobs.append(job)

    def _on_store_opening(self, member: Member, event: Event) -> None:
        call = StoreCall(str(event["host"]), int(event["port"]), event["serves"], event["time"], event["frames"])
        member.stores = [*member.stores[-7:], call]

    def _on_store_open(self, member: Member, event: Event) -> None:
        for call in member.stores[-1:]:
            call.is_open, call.port = True, int(event["port"])

    def _on_store_error(self, member: Member, event: Event) -> None:
        for call in member.stores[-1:]:
            call.error = member.caught = event["error"]

    def _on_joining(self, member: Member, event: Event) -> None:
        member.rank, member.backend = event["rank"], event["backend"]
        member.joining_since, member.joined_at = event["time"], None
        if name := member.env.get("NCCL_DEBUG_FILE"):
            name = name.replace("%p", str(member.pid)).replace("%h", socket.gethostname().partition(".")[0])
            self.new_log_files.append(LogFile(Path(member.cwd, name)))
        method = event["method"].partition("?")[0]
        if method == "env://":
            place: object = member.env.get("MASTER_PORT")
        else:
            place = [call.port for call in member.stores[-1:]] if method == "store" else method
        self._enlist(member, (str(place), event["world_size"]), event["world_size"], event["time"])

    def _on_initialised(self, member: Member, event: Event) -> None:
        member.rank, member.backend, member.caught = event["rank"], event["backend"], ""
        job = self._job_of(member)
        if job is not None and job.world_size is None:  # MPI tells a rank its place only now.
            self._enlist(member, (event["backend"], event["world_size"]), event["world_size"], event["time"])
        member.joining_since, member.initialised_at = None, event["time"]

    def _on_joined(self, member: Member, event: Event) -> None:
        member.joined_at = event["time"]

    def _on_join_error(self, member: Member, event: Event) -> None:
        member.joining_since, member.caught = None, event["error"]

    def _on_group_error(self, member: Member, event: Event) -> None:
        member.caught = event["error"]

    def _on_computing(self, member: Member, event: Event) -> None:
        member.computing_since = member.computing_since or event["time"]
        member.steps = max(member.steps, int(event["how"] == "step"))
        if event["device"] not in member.devices:
            member.devices.append(event["device"])
        if self._job_of(member) is None:
            member.rank = 0
            self.jobs.append(Job(None, event["time"], ranks=[member]))

    def _on_saved(self, member: Member, event: Event) -> None:
        member.saved = event["path"] or ""

    def _on_exited(self, member: Member, event: Event) -> None:
        member.ending = Ending(event["time"], event["code"], event["error"])
        member.steps = max(member.steps, event["steps"])
        member.is_worker = event["worker"]

    def _on_failed(self, member: Member, event: Event) -> None:
        self._on_exited(member, event)
        opened_own_store = any(call.error for call in member.stores)
        under_launcher = any(job.launcher and job.launcher.pid == member.ppid for job in self.jobs)
        if self._job_of(member) is None and (member.is_worker or opened_own_store) and not under_launcher:
            self._enlist_early_failure(member, event["time"])

    def _enlist_early_failure(self, member: Member, now: float) -> None:
        """A worker that fails before it could join is a job's failure, unless it only served one that runs."""
        if not any(job.ranks and not job.is_over and job.failed_at is None for job in self.jobs):
            self.jobs.append(Job(None, now, None, ranks=[member]))

    def _on_reaped(self, parent: Member, event: Event) -> None:
        child = self.members.get(event["child"])
        if event["asked"]:
            self._children[parent.pid].add(event["child"])
        if child is None or (child.ending and child.ending.seen and child.ending.code is not None):
            return
        code, when = event["code"], child.ending.time if child.ending else event["time"]
        chosen = event["asked"] or (child.ending is not None and child.ending.seen)
        child.ending = Ending(when, code, "" if chosen else _describe_exit(code))

    def _on_redirected(self, member: Member, event: Event) -> None:
        label = "" if event["local_rank"] is None else f"[default{event['local_rank']}]:"  # As `torchrun --tee` has it.
        self.new_log_files.append(LogFile(Path(member.cwd, event["path"]), event["offset"], label))

    def _on_overrode(self, member: Member, event: Event) -> None:
        self.overridden.add(event["setting"])

    def _on_hook_error(self, member: Member, event: Event) -> None:
        self.hook_errors = [*self.hook_errors[:9], f"{event['where']}: {event['error']}"]

    def _job_of(self, member: Member) -> Job | None:
        return next((job for job in reversed(self.jobs) if member in job.members), None)

    def _enlist(self, member: Member, key: tuple[object, ...], world_size: int | None, now: float) -> None:
        previous = self._job_of(member)
        if previous is not None and member in previous.ranks:
            previous.ranks.remove(member)
            if not previous.members:
                self.jobs.remove(previous)
        job = self._launched_job(member, world_size, now) or self._job_with_room(member, key)
        if job is None:
            job = Job(key, now, world_size)
            self.jobs.append(job)
        job.ranks.append(member)

    def _launched_job(self, member: Member, world_size: int | None, now: float) -> Job | None:
        job = next((job for job in reversed(self.jobs) if job.launcher and job.launcher.pid == member.ppid), None)
        if job is None or (job.nodes == 1 and job.world_size != world_size):
            return None
        if any(rank.rank == member.rank or (rank.ending and rank.ending.time < member.started) for rank in job.ranks):
            job.is_superseded = True
            restart = int(member.env.get("TORCHELASTIC_RESTART_COUNT", 0))
            job = Job(job.key, now, None, [], job.launcher, job.nodes, restart, job.max_restarts)
            self.jobs.append(job)
        job.world_size = world_size
        return job

    def _job_with_room(self, member: Member, key: tuple[object, ...]) -> Job | None:
        def has_room(job: Job) -> bool:
            ended_earlier = any(rank.ending and rank.ending.time < member.started for rank in job.ranks)
            is_vacant = job.key == key and all(rank.rank != member.rank for rank in job.ranks)
            return is_vacant and (not ended_earlier or self.is_latecomer(member, job))

        def is_kin(job: Job) -> bool:
            return any(member.ppid in (rank.ppid, rank.pid) or rank.ppid == member.pid for rank in job.ranks)

        return max(filter(has_room, reversed(self.jobs)), key=is_kin, default=None)


def _describe_exit(code: int) -> str:
    try:
        return f"killed by {signal.Signals(-code).name}"
    except ValueError:
        return f"exit code {code}"
