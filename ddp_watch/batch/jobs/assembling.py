"""Makes jobs of their logs and their accounting records. A record is believed before the logs."""

import json
import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.analyzer.fingerprints import fingerprint_of, owner_of
from ddp_watch.batch.jobs import hostlists
from ddp_watch.batch.jobs.accounting import Record
from ddp_watch.batch.jobs.job import Job, Part, timestamp
from ddp_watch.batch.jobs.joining import Member
from ddp_watch.batch.jobs.names import Name
from ddp_watch.batch.jobs.root_cause import diagnose_job
from ddp_watch.batch.jobs.silence import with_silence
from ddp_watch.signatures import causes

# Stamps that lie closer are those of the failure alone, and a stamp that lies further back is not of this job.
_MIN_SECONDS, _MAX_SECONDS = 60, 90 * 86_400


def runs_of(id: str, members: Sequence[Member], records: Sequence[Record], rules: Sequence[Path]) -> Iterator[Job]:
    """Yields a job's runs. Those of its files, and its records, are paired from the last one back."""
    files = [(member.name, _parts(member)) for member in members]
    count = max(len(records), *(len(parts) for _, parts in files))
    runs: dict[int, list[tuple[Name, Part]]] = defaultdict(list)
    for name, parts in files:
        for back, part in enumerate(reversed(parts), 1):
            runs[_run_of(part, records) if len(parts) == 1 else back].append((name, part))
    previous_end = None
    for back in range(count, 0, -1):
        named, record = runs[back], _record_of(records, back, count, previous_end)
        listed = next(filter(None, (part.facts.get("node_list") for _, part in named)), "")
        nodes = (record.nodes if record else []) or hostlists.expand(listed)
        known = set(nodes)
        parts = [part._replace(name_host=name.host_among(known) if named[1:] else None) for name, part in named]
        job = _assemble(id, count - back + 1 if count > 1 else None, parts, record, nodes, rules)
        previous_end = job.end
        yield job if parts else replace(job, files=[member.result.path for member in members])


def _run_of(part: Part, records: Sequence[Record]) -> int:
    """Returns the run, counted from the last, of a file that was not split. Only one run may have written to it."""
    if part.diagnosis.cause == causes.NONE or len(records) < 2:
        return 1
    latest_first = list(enumerate(reversed(records), 1))
    if time := timestamp(part.facts.get("failed_at") or part.facts.get("end")):
        for back, record in latest_first:
            if record.start and record.start <= time <= (record.end or time) + _MIN_SECONDS:
                return back
    return next((back for back, record in latest_first if record.state not in ("COMPLETED", "RUNNING", "PENDING")), 1)


def _parts(member: Member) -> list[Part]:
    result = member.result
    row, runs = json.loads(result.diagnosis), json.loads(result.runs or "[{}]")
    modified, writer = timestamp(row["modified"]), _user_name(result.uid)
    own = [runs[index] for index in member.runs]
    return [Part(result.path, Diagnosis.from_dict(run.pop("diagnosis", row)), run, modified, writer) for run in own]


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


def _record_of(records: Sequence[Record], back: int, runs: int, previous_end: float | None) -> Record | None:
    """Returns the record of the run that is `back` from the end. Runs that share one get only their own time."""
    if not records:
        return None
    if back > len(records):
        return records[0]._replace(start=None, end=None, seconds=None, state="")
    record = records[-back]
    is_shared = back == len(records) < runs
    if is_shared and previous_end and record.start and record.end and record.start < previous_end < record.end:
        return record._replace(start=previous_end, seconds=record.end - previous_end)
    return record


def _assemble(
    id: str, run: int | None, parts: Sequence[Part], record: Record | None, nodes: list[str], rules: Sequence[Path]
) -> Job:
    """`nodes` is the whole allocation, or empty if nothing lists it."""
    diagnosis, source = diagnose_job(parts, record, nodes, rules)
    start, end, seconds = _times(parts, record)
    if start and end:
        diagnosis = with_silence(diagnosis, parts, start, end)
    gpus = record.gpus if record else None
    if gpus is None:
        gpus = max((part.facts["gpus"] for part in parts if "gpus" in part.facts), default=None)
    users = [
        record.user if record else None,
        *(part.facts.get("user") for part in parts),
        *(part.writer for part in parts),
    ]
    signers = (hostlists.short_name(host) for part in parts for host in part.facts.get("hosts", ()))
    named = {part.name_host for part in parts if part.name_host}
    # One name alone may be a setting that looks like a host, such as `a100`.
    seen = {*signers, diagnosis.host, *(named if len(named) > 1 else ())}
    has_cause = diagnosis.cause != causes.NONE
    return Job(
        id=id,
        run=run,
        files=[part.path for part in parts],
        file=source.path if source else None,
        diagnosis=diagnosis,
        fingerprint=fingerprint_of(diagnosis) if has_cause else None,
        owner=owner_of(diagnosis, rules) if has_cause else None,
        user=next(filter(None, users), None),
        nodes=nodes or sorted(filter(None, seen)),
        gpus=gpus,
        gpu_hours=None if gpus is None or seconds is None else gpus * seconds / 3600,
        start=start,
        end=end,
        time=end or start or max((part.modified for part in parts if part.modified), default=None),
        state=(record.state or None) if record else None,
    )


def _times(parts: Sequence[Part], record: Record | None) -> tuple[float | None, float | None, float | None]:
    """Returns the start, the end and the seconds between them."""
    start = min(filter(None, (timestamp(part.facts.get("start")) for part in parts)), default=None)
    end = max(filter(None, (timestamp(part.facts.get("end")) for part in parts)), default=None)
    if start and end and not 0 <= end - start <= _MAX_SECONDS:
        start = None
    if record:
        start, end = record.start or start, record.end or end
        if record.seconds is not None:
            return start, end, record.seconds
    return start, end, end - start if start and end and end - start >= _MIN_SECONDS else None
