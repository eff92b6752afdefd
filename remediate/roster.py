"""Folds the hook's reports into what is known of each process."""

import signal
import socket
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from ddp_watch.analyzer.follow import LogFile

from .channel import Channel, Event
from .grouping import Grouping
from .jobs import Capture, Ending, Job, Member, Rendezvous, StoreCall
from .probes.script import shown_path
from .process import tree

_MOST_BYSTANDERS = 1000
_COPIED = (
    *("ppid", "started", "children", "argv", "cwd", "python", "torch_file"),
    *("env", "starting_env", "frames", "built", "answers_for_stack"),
    *("gpu", "is_gpu_build", "packages"),
)


class Roster:
    def __init__(self, channel: Channel, adopt: Callable[[int], psutil.Process | None]) -> None:
        self._channel, self._adopt = channel, adopt
        self.grouping = Grouping()
        self.members: dict[int, Member] = {}
        self.jobs = self.grouping.jobs
        self.overridden: set[str] = set()
        self.hook_errors: list[str] = []
        self.new_log_files: list[LogFile] = []
        self.last_event_at = time.time()

    def update(self, *, is_last: bool = False) -> None:
        # Looked at first, so that the last reports of those who have gone are already there to read.
        gone = [member for member in self.members.values() if not member.is_gone and not tree.is_alive(member.process)]
        for event in self._channel.read(is_last=is_last):
            self.last_event_at = time.time()
            handler = getattr(self, "_on_" + str(event["event"]).replace("-", "_"), None)
            if handler is not None:
                handler(self._member(event), event)
        for member in self.members.values():
            if member.computed and not member.is_gone and member.host is None:
                member.steps = max(member.steps, self._channel.steps(member.pid))
        for member in gone:
            if member.process is None and member.ending is None and (member.host or psutil.pid_exists(member.pid)):
                continue  # Out of our sight, which is not the same as gone.
            member.gone_at = time.time()
            member.ending = member.ending or Ending(time.time(), seen=False)
        self.grouping.claim_failed_siblings(self.members.values())
        if gone and len(self.members) > _MOST_BYSTANDERS:
            self._forget_bystanders()

    def _forget_bystanders(self) -> None:
        """Over a week, spawned DataLoader workers come and go by the hundred thousand."""
        needed = {member for job in self.jobs for member in job.members}
        past = [pid for pid, member in self.members.items() if member.is_gone and member not in needed]
        for pid in past[: -_MOST_BYSTANDERS // 2]:
            del self.members[pid]

    @property
    def last_to_fail(self) -> Member | None:
        """For a failure outside any job, such as a script that never got as far as joining."""
        failed = [member for member in self.members.values() if member.ending and member.ending.error]
        return max(failed, key=lambda member: member.started, default=None)

    def _member(self, event: Event) -> Member:
        pid, member = event["pid"], self.members.get(event["pid"])
        if member is None or (member.is_gone and event.get("started", 0) > member.started):
            member = Member(pid, None if "node" in event else self._adopt(pid), event.get("node"))
            # A parent that only reports on its children may never load torch.
            if event["event"] not in ("reaped", "overrode", "hook-error"):
                self.members[pid] = member
        for name in _COPIED:
            if event.get(name) is not None:
                setattr(member, name, event[name])
        if "ppid" in event:
            self.grouping.children[member.ppid].add(pid)
        return member

    def _on_loaded(self, member: Member, event: Event) -> None:
        member.starting_env = member.env

    def _on_rank(self, member: Member, event: Event) -> None:
        """Its fields are all that it has to say."""

    def _on_launching(self, member: Member, event: Event) -> None:
        rank = None if event["node_rank"] is None else int(event["node_rank"])
        sizes = event["least_nodes"], event["nodes"], event["ranks_per_node"]
        member.rendezvous = Rendezvous(
            event["rendezvous"], event["endpoint"], event["run_id"], *sizes, rank, tuple(event["program"])
        )
        if member.host is not None:
            return  # The ranks of all nodes' launchers form one job.
        size = event["nodes"] * event["ranks_per_node"]
        job = Job(("launcher", member.pid), event["time"], size, launcher=member, nodes=event["nodes"])
        job.max_restarts = event["max_restarts"]
        self.jobs.append(job)

    def _on_meeting(self, member: Member, event: Event) -> None:
        if member.rendezvous is not None and member.rendezvous.most_nodes > 1:
            member.joining_since = event["time"]

    def _on_met(self, member: Member, event: Event) -> None:
        member.joining_since, member.nodes_met = None, event["nodes"]

    def _on_store_opening(self, member: Member, event: Event) -> None:
        call = StoreCall(str(event["host"]), int(event["port"]), event["serves"], event["time"], event["frames"])
        member.stores = [*member.stores[-7:], call]
        if (event["world_size"] or 0) > 0 and member.rendezvous is None:
            self.grouping.enlist_at_store(member, call.port, event["world_size"], event["time"])

    def _on_store_open(self, member: Member, event: Event) -> None:
        for call in member.stores[-1:]:
            call.is_open, call.port = True, int(event["port"])
        self.grouping.release_from_store(member)

    def _on_store_error(self, member: Member, event: Event) -> None:
        for call in member.stores[-1:]:
            call.error = member.caught = event["error"]
        self.grouping.release_from_store(member)

    def _on_joining(self, member: Member, event: Event) -> None:
        member.rank, member.backend = event["rank"], event["backend"]
        member.joining_since, member.joined_at = event["time"], None
        if member.host is None and (name := member.env.get("NCCL_DEBUG_FILE")):
            name = name.replace("%p", str(member.pid)).replace("%h", socket.gethostname().partition(".")[0])
            self.new_log_files.append(LogFile(Path(member.cwd, name)))
        method = event["method"].partition("?")[0]
        if method == "env://":
            place: object = member.env.get("MASTER_PORT")
        else:
            place = [call.port for call in member.stores[-1:]] if method == "store" else method
        self.grouping.enlist(member, (str(place), event["world_size"]), event["world_size"], event["time"])

    def _on_initialised(self, member: Member, event: Event) -> None:
        member.rank, member.backend, member.caught = event["rank"], event["backend"], ""
        job = self.grouping.job_of(member)
        if job is not None and job.world_size is None:  # MPI tells a rank its place only now.
            self.grouping.enlist(member, (event["backend"], event["world_size"]), event["world_size"], event["time"])
        member.joining_since, member.initialised_at = None, event["time"]

    def _on_joined(self, member: Member, event: Event) -> None:
        member.joined_at = event["time"]
        member.first_joined_at = member.first_joined_at or event["time"]

    def _on_join_error(self, member: Member, event: Event) -> None:
        member.joining_since, member.caught = None, event["error"]

    def _on_group_error(self, member: Member, event: Event) -> None:
        member.caught = event["error"]

    def _on_computing(self, member: Member, event: Event) -> None:
        member.computing_since = member.computing_since or event["time"]
        member.steps = max(member.steps, int(event["how"] == "step"))
        if event["device"] not in member.devices:
            member.devices.append(event["device"])
        if self.grouping.job_of(member) is None:
            member.rank = 0
            self.grouping.enlist_alone(member, event["time"])

    def _on_exchange(self, member: Member, event: Event) -> None:
        member.exchanges = event["seen"]

    def _on_capturing(self, member: Member, event: Event) -> None:
        site = next((str(shown_path(site)) for site in event["sites"]), None)
        member.capture = Capture(site, tuple(event["callers"]))

    def _on_saved(self, member: Member, event: Event) -> None:
        member.saved = event["path"] or ""

    def _on_exited(self, member: Member, event: Event) -> None:
        member.ending = Ending(event["time"], event["code"], event["error"])
        member.steps = max(member.steps, event["steps"])
        member.is_worker = event["worker"]

    def _on_failed(self, member: Member, event: Event) -> None:
        self._on_exited(member, event)
        opened_own_store = any(call.error for call in member.stores)
        if self.grouping.job_of(member) is None and (member.is_worker or opened_own_store):
            self.grouping.enlist_early_failure(member, event["time"])

    def _on_reaped(self, parent: Member, event: Event) -> None:
        child = self.members.get(event["child"])
        if event["asked"]:
            self.grouping.children[parent.pid].add(event["child"])
        if child is None or (child.ending and child.ending.seen and child.ending.code is not None):
            return
        code, when = event["code"], child.ending.time if child.ending else event["time"]
        chosen = event["asked"] or (child.ending is not None and child.ending.seen)
        child.ending = Ending(when, code, "" if chosen else _describe_exit(code))

    def _on_redirected(self, member: Member, event: Event) -> None:
        if member.host is not None:
            return  # The path means another file here, or none.
        label = "" if event["local_rank"] is None else f"[default{event['local_rank']}]:"  # As `torchrun --tee` has it.
        self.new_log_files.append(LogFile(Path(member.cwd, event["path"]), event["offset"], label))

    def _on_overrode(self, member: Member, event: Event) -> None:
        self.overridden.add(event["setting"])

    def _on_hook_error(self, member: Member, event: Event) -> None:
        self.hook_errors = [*self.hook_errors[:9], f"{event['where']}: {event['error']}"]


def _describe_exit(code: int) -> str:
    try:
        return f"killed by {signal.Signals(-code).name}"
    except ValueError:
        return f"exit code {code}"
