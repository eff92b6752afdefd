"""Failures with the same fingerprint."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ddp_watch.analyzer.diagnosing.catalog import load_catalog
from ddp_watch.analyzer.fingerprints import has_rule, last_error
from ddp_watch.analyzer.stream import with_advice
from ddp_watch.batch.jobs.job import Job
from ddp_watch.signatures.causes import CAUSES
from ddp_watch.signatures.templates import fill


class Group:
    """`gpu_hours` is the sum over the `costed` jobs whose cost is known. `example` names the costliest job's file."""

    def __init__(self, job: Job, rules: Sequence[Path]) -> None:
        self.fingerprint, self.cause, self.owner = job.fingerprint, job.diagnosis.cause, job.owner
        self.count = self.costed = 0
        self.gpu_hours = 0.0
        self.users: Counter[str] = Counter()
        self.hosts: Counter[str] = Counter()
        self.first: float | None = None
        self.last: float | None = None
        self.example = ""
        self._example_hours = -1.0
        self._rules, self._diagnosis = rules, job.diagnosis
        self._shared = _values(job)
        self._shares_fix = True

    def add(self, job: Job) -> None:
        self.count += 1
        if job.gpu_hours is not None:
            self.costed += 1
            self.gpu_hours += job.gpu_hours
        if job.user:
            self.users[job.user] += 1
        if job.diagnosis.host:
            self.hosts[job.diagnosis.host] += 1
        if job.time:
            self.first, self.last = min(self.first or job.time, job.time), max(self.last or job.time, job.time)
        if (job.gpu_hours or 0) > self._example_hours:
            self.example, self._example_hours = job.file or job.files[0], job.gpu_hours or 0
        self._shared = dict(self._shared.items() & _values(job).items())
        self._shares_fix = self._shares_fix and job.diagnosis.advice[:1] == self._diagnosis.advice[:1]

    @property
    def title(self) -> str:
        """What happened, with only the values that all the jobs share."""
        if not has_rule(self._diagnosis):
            where = f" (at {self._shared['location']})" if "location" in self._shared else ""
            own = self._diagnosis.summary if self.count == 1 else last_error(self._diagnosis)
            return self._shared["exception"] + where if "exception" in self._shared else own
        rule = load_catalog(tuple(self._rules)).rules.get(self._diagnosis.signature or "")
        return (fill(rule.summary, self._shared) if rule else self._diagnosis.summary) or CAUSES[self.cause].meaning

    @property
    def fix(self) -> str:
        """The first advice, written with only the values that all the jobs share."""
        if self._shares_fix and self._diagnosis.advice:
            return self._diagnosis.advice[0]
        return with_advice(replace(self._diagnosis, details=self._shared), (), self._rules).advice[0]


def _values(job: Job) -> dict[str, str]:
    host = job.diagnosis.host
    return {**job.diagnosis.details, **({"host": host} if host else {})}
