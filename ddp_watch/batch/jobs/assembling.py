"""Makes a job of its parts and its accounting record. The record is believed before the logs."""

from collections.abc import Sequence
from pathlib import Path

from ddp_watch.analyzer.fingerprints import fingerprint_of, owner_of
from ddp_watch.batch.jobs import hostlists
from ddp_watch.batch.jobs.accounting import Record
from ddp_watch.batch.jobs.job import Job, Part, timestamp
from ddp_watch.batch.jobs.root_cause import diagnose_job
from ddp_watch.signatures import causes

# Stamps that lie closer are those of the failure alone, and a stamp that lies further back is not of this job.
_MIN_SECONDS, _MAX_SECONDS = 60, 90 * 86_400


def allocation_of(node_lists: Sequence[str | None], record: Record | None) -> list[str]:
    """Returns all of a job's nodes, or none if nothing lists them."""
    return (record.nodes if record else []) or hostlists.expand(next(filter(None, node_lists), ""))


def assemble(
    id: str, run: int | None, parts: Sequence[Part], record: Record | None, nodes: list[str], rules: Sequence[Path]
) -> Job:
    diagnosis, source = diagnose_job(parts, record, nodes, rules)
    start, end, seconds = _times(parts, record)
    gpus = record.gpus if record else None
    if gpus is None:
        gpus = max((part.facts["gpus"] for part in parts if "gpus" in part.facts), default=None)
    users = [record.user if record else None, *(part.facts.get("user") for part in parts), parts[0].writer]
    signers = (hostlists.short_name(host) for part in parts for host in part.facts.get("hosts", ()))
    seen = {*signers, diagnosis.host, *(part.name_host for part in parts if _has_several_named(parts))}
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


def _has_several_named(parts: Sequence[Part]) -> bool:
    """One file's name may hold a setting that looks like a host, such as `a100`."""
    first = next((part.name_host for part in parts if part.name_host), None)
    return any(part.name_host not in (None, first) for part in parts)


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
