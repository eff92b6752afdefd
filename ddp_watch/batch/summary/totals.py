"""Counts the jobs of a period, by group, by user and by node."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ddp_watch.batch.jobs.accounting import Record
from ddp_watch.batch.jobs.job import Job
from ddp_watch.batch.jobs.root_cause import diagnose_record
from ddp_watch.batch.summary.groups import Group
from ddp_watch.batch.summary.nodes import Nodes
from ddp_watch.batch.summary.period import Period

_GROWTH, _MIN_MORE = 1.5, 2


@dataclass
class Tally:
    """`gpu_hours` are those of the `costed` failed jobs whose cost is known. A deliberate stop is no failure."""

    jobs: int = 0
    failed: int = 0
    stopped: int = 0
    costed: int = 0
    gpu_hours: float = 0

    def add(self, job: Job) -> None:
        self.jobs += 1
        self.failed += job.has_failed
        self.stopped += job.was_stopped
        if job.has_failed and job.gpu_hours is not None:
            self.costed += 1
            self.gpu_hours += job.gpu_hours


class Totals:
    def __init__(self, period: Period | None, rules: Sequence[Path]) -> None:
        self.period, self._rules = period, rules
        self.all = Tally()
        self.nodes = Nodes()
        self.first: float | None = None
        self.last: float | None = None
        self.has_accounting = False
        self.without_log = self.outside = self.jobs_before = 0
        self._users: dict[str, Tally] = defaultdict(Tally)
        self._groups: dict[str, Group] = {}
        self._before: Counter[str | None] = Counter()

    def add(self, job: Job) -> bool:
        """Counts a job, and returns whether it lies in the period."""
        if self.period and job.time and not self.period.holds(job.time):
            self.outside += 1
            if self.period.follows(job.time):
                self.jobs_before += 1
                self._before[job.fingerprint] += 1
            return False
        self.all.add(job)
        if job.user:
            self._users[job.user].add(job)
        if job.time:
            self.first, self.last = min(self.first or job.time, job.time), max(self.last or job.time, job.time)
        if job.fingerprint:
            if job.fingerprint not in self._groups:
                self._groups[job.fingerprint] = Group(job, self._rules)
            self._groups[job.fingerprint].add(job)
        self.nodes.add_job(job.nodes, job.start, ended_well=not job.fingerprint and job.state in (None, "COMPLETED"))
        if job.owner == "cluster":
            self.nodes.add_fault(job.name, job.time, job.diagnosis, job.nodes)
        return True

    def add_record(self, record: Record) -> None:
        """Counts for the nodes a job whose log was not given."""
        time, nodes = record.end or record.start, record.nodes
        if nodes and (not self.period or self.period.holds(time)):
            self.without_log += 1
            self.nodes.add_job(nodes, record.start, ended_well=record.state == "COMPLETED")
            if record.state in ("NODE_FAIL", "BOOT_FAIL") and (diagnosis := diagnose_record(record, self._rules)):
                self.nodes.add_fault(record.job, time, diagnosis, nodes)

    @property
    def groups(self) -> list[Group]:
        """The costliest first, then the most frequent, and the deliberate stops last."""
        return sorted(self._groups.values(), key=lambda one: (one.owner == "nobody", -one.gpu_hours, -one.count))

    @property
    def users(self) -> list[tuple[str, Tally]]:
        """Those with a failed job, the costliest first."""
        failing = [(name, tally) for name, tally in self._users.items() if tally.failed]
        return sorted(failing, key=lambda pair: (-pair[1].gpu_hours, -pair[1].failed, pair[0]))

    def count_before(self, group: Group) -> int:
        return self._before[group.fingerprint]

    def trend(self, group: Group) -> Literal["new", "growing"] | None:
        """Nothing is marked if the period before has no job, since its logs may only be missing."""
        if not self.jobs_before:
            return None
        if not (before := self.count_before(group)):
            return "new"
        return "growing" if group.count >= max(_GROWTH * before, before + _MIN_MORE) else None
