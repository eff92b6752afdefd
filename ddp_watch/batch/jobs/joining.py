"""Collects the logs' results, and finds which belong to one job. They wait in SQLite, so that memory stays flat."""

import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from ddp_watch.batch.jobs.accounting import Accounting, Record
from ddp_watch.batch.jobs.job import timestamp
from ddp_watch.batch.jobs.names import Name, read_name
from ddp_watch.batch.work import LogResult

# A scheduler uses its ids again, and so does another cluster.
_MAX_GAP_SECONDS = 7 * 86_400
_MAX_RECORD_GAP_SECONDS = 30 * 86_400
# Names are stored as JSON, because SQLite cannot hold the undecodable bytes that one may have.
_TABLES = """
    CREATE TABLE logs (id INTEGER PRIMARY KEY, stem, series, number, head, diagnosis, runs);
    CREATE TABLE members (job, log, runs, PRIMARY KEY (job, log));
"""
# Ranks and nodes count from 0 or 1, and the settings of a sweep seldom do.
_JOIN_SERIES = """
    UPDATE logs SET stem = series WHERE series IN (
        SELECT series FROM logs WHERE number <= 2 GROUP BY series HAVING count(DISTINCT number) > 1 AND sum(number = 1)
    )
"""
_MEMBERS = """
    SELECT job, log, runs FROM members JOIN (SELECT job, min(log) AS first FROM members GROUP BY job) USING (job)
    ORDER BY first, job, log
"""


class Member(NamedTuple):
    """One log of a job, with the indices of the runs in it that are the job's."""

    result: LogResult
    name: Name
    runs: list[int]
    span: Sequence[float] | None


class _Head(NamedTuple):
    """What joining needs of a log: `ids` has the id that each run gives, and `span` its first and last time."""

    path: str
    uid: int | None
    ids: list[str | None]
    span: Sequence[float] | None
    name: Name

    @classmethod
    def from_json(cls, text: str) -> "_Head":
        path, uid, ids, span, name = json.loads(text)
        return cls(path, uid, ids, span, Name(*name))


class JobCollector:
    def __init__(self, scratch: sqlite3.Connection, accounting: Accounting) -> None:
        self._db, self._accounting = scratch, accounting
        self._db.executescript(_TABLES)

    def add(self, result: LogResult) -> None:
        runs = json.loads(result.runs or "[{}]")
        times = [time for run in runs for edge in ("start", "end") if (time := timestamp(run.get(edge)))]
        ids = [run.get("job") for run in runs]
        name = read_name(result.path, lambda number: self._is_id(number, result.path, ids))
        head = _Head(result.path, result.uid, ids, (min(times), max(times)) if times else None, name)
        row = json.dumps(name.stem), name.series and json.dumps(name.series), name.number, json.dumps(head)
        self._db.execute("INSERT INTO logs VALUES (NULL, ?, ?, ?, ?, ?, ?)", (*row, result.diagnosis, result.runs))

    def results(self) -> Iterator[LogResult]:
        """Yields the logs' results again, in the order in which they were added."""
        for text, diagnosis, runs in self._db.execute("SELECT head, diagnosis, runs FROM logs ORDER BY id"):
            head = _Head.from_json(text)
            yield LogResult(head.path, diagnosis, runs, head.uid)

    def jobs(self) -> Iterator[tuple[str, list[Member], list[Record]]]:
        """Yields each job's id, logs and records, in the order of their first files. Call it once."""
        self._db.execute(_JOIN_SERIES)
        for stem, rows in groupby(self._db.execute("SELECT stem, id, head FROM logs ORDER BY stem, id"), itemgetter(0)):
            siblings = {log: _Head.from_json(head) for _, log, head in rows}
            self._db.executemany("INSERT INTO members VALUES (?, ?, ?)", self._assign(json.loads(stem), siblings))
        for key, rows in groupby(self._db.execute(_MEMBERS), itemgetter(0)):
            job = json.loads(key)[0]
            records = self._accounting.records_of(job)
            namesakes = _at_the_same_time([self._member(log, runs) for _, log, runs in rows])
            for members in namesakes:
                # A log's dates can be wrong, so they only choose among jobs with the same id.
                near = [record for record in records if _is_of_that_time(record, members)]
                yield job, members, near if near or namesakes[1:] else records

    def _is_id(self, number: str, path: str, stated: Sequence[str | None]) -> bool:
        recorded = self._accounting.job_of(number)
        if f"{number}_" in path:  # An array's last task has the array's own number, which is then not the whole id.
            return recorded == number
        return recorded is not None or number in stated

    def _assign(self, stem: str, siblings: dict[int, _Head]) -> Iterator[tuple[str, int, str]]:
        """Yields the rows of `members` for files that are certainly of one job. A key is an id and where it holds."""
        heads = list(siblings.values())
        first = heads[0].name
        certain = next((head.name.job for head in heads if head.name.is_certain), None)
        stated = next((head.ids[-1] for head in heads if head.ids[-1]), None)
        if first.job and stated and first.job.startswith(f"{stated}_"):
            stated = first.job
        if job := certain or stated:
            key = self._key(job)
        else:
            key = (first.job, first.place or ".") if first.job else (stem if heads[1:] else heads[0].path, stem)
        for log, head in siblings.items():
            runs = defaultdict(list)
            for index, own in enumerate(head.ids):
                is_another_job = not certain and stated in (other.ids[-1] for other in heads) and own != stated
                runs[self._key(own) if own and is_another_job else key].append(index)
            yield from ((json.dumps(of_job), log, json.dumps(indices)) for of_job, indices in runs.items())

    def _key(self, job: str) -> tuple[str, str]:
        return self._accounting.job_of(job) or job, ""

    def _member(self, log: int, indices: str) -> Member:
        text, diagnosis, runs = self._db.execute(
            "SELECT head, diagnosis, runs FROM logs WHERE id = ?", [log]
        ).fetchone()
        head = _Head.from_json(text)
        return Member(LogResult(head.path, diagnosis, runs, head.uid), head.name, json.loads(indices), head.span)


def _is_of_that_time(record: Record, members: Sequence[Member]) -> bool:
    """Returns whether a record can be of these logs, and not of another job that had the same id."""
    spans = [member.span for member in members if member.span]
    if not spans or not record.start or not record.end:
        return True
    return any(
        record.start - _MAX_RECORD_GAP_SECONDS < last and first < record.end + _MAX_RECORD_GAP_SECONDS
        for first, last in spans
    )


def _at_the_same_time(members: list[Member]) -> list[list[Member]]:
    """Parts the logs of one id where their own times lie far apart.

    A log without a time goes with another in its folder, or else with the latest.
    """
    starts, latest = [], 0.0
    for first, last in sorted(tuple(member.span) for member in members if member.span):
        if first > latest + _MAX_GAP_SECONDS:
            starts.append(first)
        latest = max(latest, last)
    by_folder = {os.path.dirname(member.result.path): member.span for member in members if member.span}
    groups = defaultdict(list)
    for member in members:
        span = member.span or by_folder.get(os.path.dirname(member.result.path))
        groups[sum(start <= span[0] for start in starts) if span else len(starts)].append(member)
    return [groups[number] for number in sorted(groups)]
