"""Collects the logs' results, and joins them into jobs. The results wait on disk, so that memory stays small."""

import json
import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import IO, Any

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.batch.jobs.accounting import Accounting, Record
from ddp_watch.batch.jobs.assembling import allocation_of, assemble
from ddp_watch.batch.jobs.job import Job, Part, timestamp
from ddp_watch.batch.jobs.names import Name, read_name
from ddp_watch.batch.work import LogResult

# A scheduler uses its ids again, and so does another cluster.
_MAX_GAP_SECONDS = 7 * 86_400


@dataclass(slots=True)
class _Log:
    """`ids` holds the id that each of its runs gives. `offset` is where its result waits."""

    path: str
    uid: int | None
    offset: int
    ids: tuple[str | None, ...]
    span: tuple[float, float] | None


class JobCollector:
    def __init__(self, spool: IO[bytes], accounting: Accounting, rules: Sequence[Path]) -> None:
        self._spool, self._accounting, self._rules = spool, accounting, rules
        self._logs: list[_Log] = []
        self._used: set[int] = set()

    def add(self, result: LogResult) -> None:
        runs = json.loads(result.runs or "[{}]")
        times = [time for run in runs for name in ("start", "end") if (time := timestamp(run.get(name)))]
        span = (min(times), max(times)) if times else None
        self._logs.append(
            _Log(result.path, result.uid, self._spool.tell(), tuple(run.get("job") for run in runs), span)
        )
        self._spool.write(f"{result.diagnosis}\n{result.runs or '[{}]'}\n".encode())

    def results(self) -> Iterator[LogResult]:
        """Yields the logs' results again, in the order in which they were added."""
        return map(self._result, self._logs)

    def jobs(self) -> Iterator[Job]:
        """Yields the jobs in the order of their first files."""
        for (job, _), members in self._by_job().items():
            for same in _same_time(members):
                yield from self._runs(job, same)

    def records_without_log(self) -> Iterator[Record]:
        """Yields the records that `jobs` has not used."""
        return (one for records in self._accounting.records.values() for one in records if id(one) not in self._used)

    def _result(self, log: _Log) -> LogResult:
        self._spool.seek(log.offset)
        diagnosis, runs = (self._spool.readline().decode().rstrip("\n") for _ in range(2))
        return LogResult(log.path, diagnosis, runs, log.uid)

    def _name(self, log: _Log) -> Name:
        # A task of an array can have the array's own number, so only the accounting tells it from a job's rank.
        def is_known(number: str) -> bool:
            is_task = f"{number}_" in log.path
            return number in self._accounting.records or (
                not is_task and (number in log.ids or self._accounting.job_of(number) is not None)
            )

        return read_name(log.path, is_known)

    def _by_job(self) -> dict[tuple[str, str], list[tuple[_Log, list[int]]]]:
        """Returns each job's logs, each with the indices of the runs that are the job's."""
        siblings: dict[str, list[tuple[_Log, Name]]] = defaultdict(list)
        names = [self._name(log) for log in self._logs]
        # Ranks and nodes count from 0 or 1, and the settings of a sweep seldom do.
        numbers = {(name.series, name.number) for name in names if name.series}
        for log, name in zip(self._logs, names, strict=True):
            is_numbered = any({(name.series, first), (name.series, first + 1)} <= numbers for first in (0, 1))
            siblings[name.series if name.series and is_numbered else name.stem].append((log, name))
        jobs: dict[tuple[str, str], list[tuple[_Log, list[int]]]] = defaultdict(list)
        for stem, named in siblings.items():
            certain = next((name.job for _, name in named if name.is_certain), None)
            stated = next((log.ids[-1] for log, _ in named if log.ids[-1]), None)
            first = named[0][1]
            if first.job and stated and first.job.startswith(f"{stated}_"):
                stated = first.job
            if job := certain or stated:
                key = self._accounting.job_of(job) or job, ""
            else:
                key = (first.job, first.place or ".") if first.job else (stem if named[1:] else named[0][0].path, stem)
            for log, _ in named:
                runs = defaultdict(list)
                for index, own in enumerate(log.ids):
                    is_another_job = own and own != log.ids[-1] and not certain
                    runs[(self._accounting.job_of(own) or own, "") if own and is_another_job else key].append(index)
                for of_job, indices in runs.items():
                    jobs[of_job].append((log, indices))
        return jobs

    def _runs(self, job: str, members: list[tuple[_Log, list[int]]]) -> Iterator[Job]:
        """Pairs the runs of the files, and the records, from the last one back."""
        records = self._accounting.records.get(job, [])
        files = []
        for log, indices in members:
            parts = _parts(self._result(log))
            files.append((self._name(log), [parts[index] for index in indices]))
        count = max(len(parts) for _, parts in files)
        previous_end = None
        for back in range(count, 0, -1):
            named = [(name, parts[-back]) for name, parts in files if back <= len(parts)]
            record = _record_of(records, back, count, previous_end)
            self._used.update(id(one) for one in records[-back:])
            nodes = allocation_of([part.facts.get("node_list") for _, part in named], record)
            known = set(nodes)
            parts = [replace(part, name_host=name.host_among(known) if named[1:] else None) for name, part in named]
            made = assemble(job, count - back + 1 if count > 1 else None, parts, record, nodes, self._rules)
            previous_end = made.end
            yield made


def _record_of(records: Sequence[Record], back: int, runs: int, previous_end: float | None) -> Record | None:
    """Returns the record of the run that is `back` from the end. Runs that share one get only their own time."""
    if not records:
        return None
    if back > len(records):
        return replace(records[0], start=None, end=None, seconds=None, state="")
    record = records[-back]
    is_shared = back == len(records) < runs
    if is_shared and previous_end and record.start and record.end and record.start < previous_end < record.end:
        return replace(record, start=previous_end, seconds=record.end - previous_end)
    return record


def _same_time(members: list[tuple[_Log, list[int]]]) -> list[list[tuple[_Log, list[int]]]]:
    """Parts the logs of one id where their own times lie far apart. Those without a time go with the latest."""
    starts, latest = [], 0.0
    for first, last in sorted(log.span for log, _ in members if log.span):
        if first > latest + _MAX_GAP_SECONDS:
            starts.append(first)
        latest = max(latest, last)
    groups = defaultdict(list)
    for log, indices in members:
        # A file's own folder tells more than the missing time.
        beside = (one.span for one, _ in members if one.span and os.path.dirname(one.path) == os.path.dirname(log.path))
        span = log.span or (next(beside, None) if starts[1:] else None)
        groups[sum(start <= span[0] for start in starts) if span else len(starts)].append((log, indices))
    return [groups[number] for number in sorted(groups)]


def _parts(result: LogResult) -> list[Part]:
    row, runs = json.loads(result.diagnosis), json.loads(result.runs or "[{}]")
    modified, writer = timestamp(row["modified"]), _user_name(result.uid)
    own: list[Any] = [run.pop("diagnosis", row) for run in runs]
    return [
        Part(result.path, Diagnosis.from_dict(fields), facts, modified, writer)
        for fields, facts in zip(own, runs, strict=True)
    ]


@cache
def _user_name(uid: int | None) -> str | None:
    """Returns who owns a file. Our own files and root's are most often copies, which say nothing about the job."""
    if not uid or sys.platform == "win32" or uid == os.getuid():
        return None
    import pwd

    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return None
