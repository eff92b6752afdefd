"""Chooses the failure that explains a whole job, from the diagnoses of its files and from its accounting."""

from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum, auto
from pathlib import Path
from typing import NamedTuple

from ddp_watch.analyzer.diagnosis import CONFIDENCES, Diagnosis, Evidence
from ddp_watch.analyzer.fingerprints import NODE_FAILURE
from ddp_watch.analyzer.stream import with_advice
from ddp_watch.batch.jobs.accounting import Record
from ddp_watch.batch.jobs.hostlists import short_name
from ddp_watch.batch.jobs.job import Part, timestamp
from ddp_watch.signatures import causes
from ddp_watch.signatures.causes import CAUSES

_REASONS = {
    "TIMEOUT": "TIME LIMIT", "DEADLINE": "TIME LIMIT", "NODE_FAIL": NODE_FAILURE, "BOOT_FAIL": NODE_FAILURE,
    "PREEMPTED": "PREEMPTION", "REQUEUED": "JOB REQUEUE",
}  # fmt: skip
_SCHEDULERS_RULES = ("slurm.cancelled-for-reason", "slurm.cancelled", "scheduler.ended-job")
_ENDINGS = ("finished", "cut-off", "unclear")
_OUTLIVED_SECONDS = 120
_MAX_LISTED = 8


class _Precedence(IntEnum):
    """The classes of failure, from the likeliest root cause to the least likely."""

    HARDWARE = auto()
    ORIGINAL = auto()
    MAYBE_SECONDARY = auto()
    KILL = auto()
    HANG_OR_GUESS = auto()
    SCHEDULER = auto()
    SECONDARY = auto()


class _Failure(NamedTuple):
    diagnosis: Diagnosis
    part: Part | None  # It is None for the accounting's.


def diagnose_job(
    parts: Sequence[Part], record: Record | None, nodes: Sequence[str], rules: Sequence[Path]
) -> tuple[Diagnosis, Part | None]:
    """Returns the job's diagnosis, and the part that it comes from unless that is the accounting."""
    failures = [_Failure(part.diagnosis, part) for part in parts if part.diagnosis.cause != causes.NONE]
    outlived = [one for one in failures if one.part and _was_outlived(one.part, parts, record)]
    failures = [one for one in failures if one not in outlived]
    if record and (recorded := diagnose_record(record, rules)):
        failures.append(_Failure(recorded, None))
    if not failures:
        return _without_failure(parts, outlived, record)
    root = _choose(failures)
    diagnosis = root.diagnosis
    if host := _host(root, parts, nodes):
        diagnosis = replace(diagnosis, host=host)
        if not root.diagnosis.host and diagnosis.cause == causes.GPU_HARDWARE:
            named = replace(diagnosis, details={**diagnosis.details, "host": host})
            diagnosis = replace(diagnosis, advice=with_advice(named, ["srun"] if record else (), rules).advice)
    followed = [f"{one.part.path} shows {one.diagnosis.cause}." for one in failures if one.part and one is not root]
    return replace(diagnosis, consequences=(*diagnosis.consequences, *followed[:_MAX_LISTED])), root.part


def diagnose_record(record: Record, rules: Sequence[Path]) -> Diagnosis | None:
    """Returns the failure that Slurm's state stands for, under the rule that a log of it would match."""
    nodes, seen = record.nodes, (Evidence(0, f"sacct gives the state {record.state}"),)
    if reason := _REASONS.get(record.state):
        host = (record.failed_node or (nodes[0] if len(nodes) == 1 else None)) if reason == NODE_FAILURE else None
        summary, details = f"Slurm ended the job: {reason}.", {"reason": reason, **({"host": host} if host else {})}
        found = Diagnosis(causes.TERMINATED, "high", summary, "slurm.cancelled-for-reason", host=host, details=details)
    elif record.state == "CANCELLED":
        found = Diagnosis(causes.TERMINATED, "high", "The Slurm job was cancelled.", "slurm.cancelled")
    elif record.state.startswith("OUT_OF_ME"):
        found = Diagnosis(causes.HOST_OOM, "high", "Slurm killed the job for its use of memory.", "kernel.oom-kill")
    elif record.state == "FAILED":
        code = f", with exit code and signal {record.exit_code}" if record.exit_code else ""
        found = Diagnosis(causes.UNKNOWN, "low", f"Slurm says that the job failed{code}. Its logs do not show why.")
    else:
        return None
    return with_advice(replace(found, evidence=seen), ["srun"], rules)


def _was_outlived(failed: Part, parts: Sequence[Part], record: Record | None) -> bool:
    """Returns whether the job finished after an error. Its `.err` alone cannot show that it went on."""
    finished = [part for part in parts if part.diagnosis.details.get("ending") == "finished"]
    if "exit" in failed.diagnosis.details or (record and record.state not in ("COMPLETED", "")):
        return False
    if failed.diagnosis.confidence == "low" and failed.diagnosis.cause not in (causes.UNKNOWN, causes.TERMINATED):
        return bool(finished or (record and record.state == "COMPLETED"))
    failed_at = timestamp(failed.facts.get("failed_at"))
    ends = [timestamp(part.facts.get("end")) or 0 for part in finished]
    return failed_at is not None and max(ends, default=0) > failed_at + _OUTLIVED_SECONDS


def _without_failure(
    parts: Sequence[Part], outlived: Sequence[_Failure], record: Record | None
) -> tuple[Diagnosis, Part | None]:
    notes = [
        f"{one.part.path} has an error ({one.diagnosis.cause}) that the job got past." for one in outlived if one.part
    ]
    healthy = [part for part in parts if part.diagnosis.cause == causes.NONE]
    best = min(healthy, key=lambda one: _ENDINGS.index(one.diagnosis.details.get("ending", "unclear")), default=None)
    if best is None or (record and record.state == "COMPLETED" and best.diagnosis.details.get("ending") != "finished"):
        summary = "The logs show no fatal error, and Slurm says that the job completed."
        return Diagnosis(causes.NONE, "high", summary, details={"ending": "finished"}, harmless=tuple(notes)), None
    return replace(best.diagnosis, harmless=(*best.diagnosis.harmless, *notes)), best


def _choose(failures: Sequence[_Failure]) -> _Failure:
    classes = {id(one): _precedence(one.diagnosis) for one in failures}
    if _Precedence.SCHEDULER in classes.values():
        # A scheduler kills the ranks that are slow to end.
        failures = [one for one in failures if classes[id(one)] != _Precedence.KILL]
    best = min(classes[id(one)] for one in failures)
    rivals = [one for one in failures if classes[id(one)] == best]
    # What a log says is preferred to the accounting, which only knows how the job ended.
    rivals = [one for one in rivals if one.part and not _says_less(one.diagnosis, rivals)] or rivals
    if best != _Precedence.SECONDARY:
        surest = min((one.diagnosis.confidence for one in rivals), key=CONFIDENCES.index)
        rivals = [one for one in rivals if one.diagnosis.confidence == surest]
    return _earliest(rivals) or min(rivals, key=_order_without_times)


def _says_less(diagnosis: Diagnosis, rivals: Sequence[_Failure]) -> bool:
    """Returns whether the accounting has the node that failed, or the reason for a stop, and this diagnosis has not."""
    recorded = next((one.diagnosis for one in rivals if not one.part), None)
    if recorded is None or diagnosis.cause != causes.TERMINATED:
        return False
    return bool(recorded.host and not diagnosis.host) or (
        "reason" in recorded.details.keys() - diagnosis.details.keys()
    )


def _earliest(rivals: Sequence[_Failure]) -> _Failure | None:
    """Returns the first to fail, if every log has a time."""
    timed = []
    for one in rivals:
        if not one.part or not (time := timestamp(one.part.facts.get("failed_at") or one.part.facts.get("end"))):
            return None
        timed.append((time, one))
    return min(timed, key=lambda pair: (pair[0], _order_without_times(pair[1])))[1]


def _order_without_times(failure: _Failure) -> tuple[bool, bool, bool, float]:
    """A lost peer says least, and the first file to fail stopped growing first."""
    cause, modified = failure.diagnosis.cause, failure.part.modified if failure.part else None
    return cause == causes.PEER_DIED, cause == causes.UNKNOWN, failure.part is None, modified or 0


def _precedence(diagnosis: Diagnosis) -> _Precedence:
    cause = CAUSES[diagnosis.cause]
    if is_node_fault(diagnosis):
        return _Precedence.HARDWARE
    if diagnosis.cause == causes.TERMINATED:
        return _Precedence.SCHEDULER if diagnosis.signature in _SCHEDULERS_RULES else _Precedence.SECONDARY
    if diagnosis.signature == "exit.killed":
        return _Precedence.KILL
    if cause.is_secondary and not cause.can_hang:
        return _Precedence.SECONDARY
    if cause.fault_is_elsewhere or diagnosis.confidence == "low":
        return _Precedence.HANG_OR_GUESS
    return _Precedence.MAYBE_SECONDARY if cause.may_be_secondary or cause.is_vague else _Precedence.ORIGINAL


def is_node_fault(diagnosis: Diagnosis) -> bool:
    """Returns whether the failure shows by itself that a node is broken."""
    is_hardware = diagnosis.cause == causes.GPU_HARDWARE and diagnosis.confidence == "high"
    return is_hardware or diagnosis.details.get("reason") == NODE_FAILURE


def _host(root: _Failure, parts: Sequence[Part], nodes: Sequence[str]) -> str | None:
    """Returns the host that failed first. `nodes` is the whole allocation, or empty where that is not known."""
    if root.diagnosis.host:
        return short_name(root.diagnosis.host)
    if len(nodes) == 1:
        return nodes[0]
    if not root.part or root.diagnosis.cause == causes.TERMINATED:
        return None
    # A host's name tells where the error arose only if each node has a file of its own.
    for host_of in (lambda part: part.name_host, _only_signer):
        if len({host_of(part) for part in parts} - {None}) > 1 and (host := host_of(root.part)):
            return host
    return None


def _only_signer(part: Part) -> str | None:
    hosts = set(map(short_name, part.facts.get("hosts", ())))
    return hosts.pop() if len(hosts) == 1 else None
