"""Decides whether an attempt failed, and why, from the hook's reports and the log together."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.signatures.causes import AFTERMATH, CAUSES

from .jobs import Job, Member
from .options import Options

# What a rank says when a peer has left, which is no failure if that peer had finished.
_ECHOES = (*AFTERMATH, "none")
_BLOCK = 1 << 20
_WINDOWS_CRASHES = 0xC0000000


def failed_job(jobs: Sequence[Job], exit_code: int | None) -> Job | None:
    """The first job that failed by its own reports, else the one that a failed command ended in."""
    reported = next((job for job in jobs if job.failed_at is not None), None)
    if reported is not None or not exit_code or not jobs:
        return reported
    endings = [member.ending for member in jobs[-1].members]
    ended_well = all(ending is not None and ending.code == 0 for ending in endings)
    return None if ended_well and jobs[-1].computed else jobs[-1]


def failed_unseen(log: Path, options: Options) -> bool:
    """For a command that exited 0 with no word from the hook: only a sure fault of set-up counts."""
    try:
        diagnosis = _analyse(log, b"", 0, (), options.rules)
    except Exception:
        return False
    return CAUSES[diagnosis.cause].at_startup and diagnosis.confidence == "high"


def is_echo(job: Job, diagnosis: Diagnosis) -> bool:
    return job.was_abandoned and diagnosis.cause in _ECHOES


def diagnose_attempt(
    log: Path, job: Job | None, exit_code: int | None, command: Sequence[str], rules: Sequence[Path]
) -> Diagnosis:
    """For an attempt that is known to have failed."""
    if job is not None and job.verdict is not None:
        return job.verdict.diagnosis
    culprit = job.first_failure if job else None
    own_code = culprit.ending.code if culprit and culprit.ending else None
    code = own_code if own_code is not None and not 0 <= own_code < _WINDOWS_CRASHES else exit_code or 1
    try:
        diagnosis = _analyse(log, b"", code, command, rules)
        if culprit is not None and diagnosis.cause in (*_ECHOES, "user-error"):
            diagnosis = _from_hook(culprit, diagnosis, code, command, rules)
    except Exception as error:  # The job's exit code matters more than our analysis.
        return Diagnosis("unknown", "low", f"The log could not be analysed: {error}")
    if culprit is None:
        return diagnosis
    rank = culprit.rank if diagnosis.rank is None else diagnosis.rank
    host = next((member.host for member in job.ranks if member.rank == rank), None) if job else None
    return replace(diagnosis, rank=rank, host=host or diagnosis.host)


def behind_a_lost_bind(diagnosis: Diagnosis, members: Iterable[Member], rules: Sequence[Path]) -> Diagnosis:
    """The log blames the network, where only the hook saw that the master could not listen."""
    found = next(((member, bind) for member in members if (bind := member.lost_bind)), None)
    if found is None or diagnosis.cause not in ("master-unreachable", "unknown"):
        return diagnosis
    with contextlib.suppress(Exception):
        reported = _of_exception(found[1].error, 1, (), rules)
        if reported.cause in ("port-in-use", "port-denied"):
            return replace(reported, host=found[0].host)
    return diagnosis


def _from_hook(
    culprit: Member, logged: Diagnosis, code: int, command: Sequence[str], rules: Sequence[Path]
) -> Diagnosis:
    """The log may show only a consequence, or go to a file that we do not see; the hook saw the first exception."""
    never_started = culprit.joined_at is None and not culprit.computed
    raised = culprit.ending.error if culprit.ending else ""
    error = raised if ": " in raised else culprit.caught if never_started and logged.cause != "user-error" else ""
    if not error:
        return logged
    reported = _of_exception(error, code, command, rules)
    if reported.cause in (*_ECHOES, logged.cause) and logged.cause != "unknown":
        return logged
    return reported


def _of_exception(error: str, code: int, command: Sequence[str], rules: Sequence[Path]) -> Diagnosis:
    reported = _analyse(None, f"Traceback (most recent call last):\n{error}\n".encode(), code, command, rules)
    return replace(reported, evidence=tuple(replace(item, line=0) for item in reported.evidence))


def _analyse(log: Path | None, text: bytes, code: int, command: Sequence[str], rules: Sequence[Path]) -> Diagnosis:
    from ddp_watch.analyzer.stream import Analyzer  # Late, so that a healthy run never loads the rules.

    analyzer = Analyzer(rules)
    if log is not None and log.is_file():
        with log.open("rb") as file:
            while block := file.read(_BLOCK):
                analyzer.feed(block)
    analyzer.feed(text)
    return analyzer.finish(exit_code=code, command=command)
