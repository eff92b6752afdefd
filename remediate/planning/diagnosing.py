"""Names the cause of a failed attempt, from its log and the hook's reports together."""

import contextlib
import logging
from dataclasses import replace
from pathlib import Path
from textwrap import indent

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.analyzer.stream import Analyzer, with_advice
from ddp_watch.signatures import causes
from ddp_watch.signatures.causes import CAUSES

from ..model.facts import FailedAttempt
from ..model.topology import Topology
from ..probes.memory_kills import count_memory_kills
from .kills import explain_kill

_BLOCK = 1 << 20
_log = logging.getLogger(__name__)


def diagnose_log(
    log: Path, rules: tuple[Path, ...], exit_code: int = 0, command: tuple[str, ...] = (), start: int = 0
) -> Diagnosis:
    """Leaves out the bytes before `start`, but keeps the numbers of the lines."""
    try:
        analyzer = Analyzer(rules)
        if log.is_file():
            with log.open("rb") as file:
                skipped = start if start <= log.stat().st_size else 0  # A long log has its middle cut out.
                while block := file.read(min(_BLOCK, skipped - file.tell())):
                    analyzer.feed(b"\n" * block.count(b"\n"))
                while block := file.read(_BLOCK):
                    analyzer.feed(block)
        return analyzer.finish(exit_code=exit_code, command=command)
    except Exception as error:  # The job's exit code matters more than our analysis.
        _log.debug("the log could not be analysed", exc_info=True)
        return Diagnosis(causes.UNKNOWN, "low", f"The log could not be analysed: {error}")


def diagnose_attempt(attempt: FailedAttempt, log: Path) -> Diagnosis:
    diagnosis = _with_hidden_bind_error(attempt.stop_diagnosis or _from_log_and_hook(attempt, log), attempt)
    if attempt.stop_diagnosis is None:
        diagnosis = _with_collectives(diagnosis, attempt)
    if attempt.job.topology is not Topology.REMOTE and not attempt.is_out_of_reach:
        diagnosis = explain_kill(diagnosis, attempt.memory_kills, count_memory_kills())
    diagnosis = _with_our_change(diagnosis, attempt)
    try:
        if diagnosis is attempt.stop_diagnosis and not diagnosis.advice:
            return with_advice(diagnosis, attempt.launch.command, attempt.options.rules)
        return _with_switches_to_try(diagnosis, attempt)
    except Exception:  # The job's exit code matters more than our advice.
        _log.debug("the rules could not be read", exc_info=True)
        return diagnosis


def _with_collectives(diagnosis: Diagnosis, attempt: FailedAttempt) -> Diagnosis:
    """The ranks that complain of a time-out or of a lost peer are not the ones at fault."""
    if attempt.disagreement is not None and diagnosis.cause in (causes.COLLECTIVE_TIMEOUT, causes.PEER_DIED):
        found = attempt.disagreement
        return replace(found, evidence=(*found.evidence, *diagnosis.evidence), host=attempt.hosts.get(found.rank))
    if attempt.missing is not None and diagnosis.cause == causes.COLLECTIVE_TIMEOUT:
        rank, sentence = attempt.missing
        summary, host = f"A collective timed out. {sentence}", attempt.hosts.get(rank)
        advice = (
            "Find out what held that rank up there. If it was only slow, give init_process_group a longer timeout.",
        )
        return replace(diagnosis, summary=summary, confidence="high", rank=rank, host=host, advice=advice, cures=())
    return diagnosis


def _with_our_change(diagnosis: Diagnosis, attempt: FailedAttempt) -> Diagnosis:
    """An error that nobody can explain, and that is new since our last fix, may be the doing of that fix."""
    fix = attempt.launch.fixes[-1] if attempt.launch.fixes else None
    if diagnosis.cause != causes.UNKNOWN or fix is None or fix.cause == causes.UNKNOWN or not fix.env:
        return diagnosis
    advice = f"This error is new since ddp-watch's fix for {fix.cause} ({fix.change}), which may not work here."
    return replace(diagnosis, advice=(advice, *diagnosis.advice)) if fix.is_cure else diagnosis


def _with_switches_to_try(diagnosis: Diagnosis, attempt: FailedAttempt) -> Diagnosis:
    """A job whose ranks all hang on NCCL gets the cures of a bare NCCL error."""
    all_waited = attempt.only_waited if attempt.stop_diagnosis else attempt.missing is None
    is_on_nccl = "nccl" in (attempt.job.backend or "")
    if diagnosis.cause != causes.COLLECTIVE_TIMEOUT or not (all_waited and is_on_nccl):
        return diagnosis
    bare = Diagnosis(causes.UNKNOWN, "low", "", details={"component": "nccl", "symptom": "hang"})
    cures = with_advice(bare, attempt.launch.command, attempt.options.rules).cures
    return replace(diagnosis, cures=(*diagnosis.cures, *(replace(cure, needs_trial=True) for cure in cures)))


def _from_log_and_hook(attempt: FailedAttempt, log: Path) -> Diagnosis:
    """The log may show only a secondary failure, or go to a file that we do not see. The hook saw the first one."""
    diagnosis = diagnose_log(log, attempt.options.rules, attempt.exit_code, attempt.launch.command, attempt.log_start)
    is_user_error = diagnosis.cause == causes.USER_ERROR
    error = attempt.exception or ("" if is_user_error else attempt.caught)
    rank = attempt.first_rank if attempt.exception else None
    if error and (is_user_error or _names_no_cause(diagnosis)) and (reported := _of_exception(error, attempt, rank)):
        adds_nothing = _names_no_cause(reported) or reported.cause == diagnosis.cause
        if diagnosis.cause == causes.UNKNOWN or not adds_nothing:
            diagnosis = reported
    rank = attempt.first_rank if diagnosis.rank is None else diagnosis.rank
    return replace(diagnosis, rank=rank, host=attempt.hosts.get(rank, diagnosis.host))


def _names_no_cause(diagnosis: Diagnosis) -> bool:
    return CAUSES[diagnosis.cause].is_secondary or diagnosis.cause == causes.NONE


def _with_hidden_bind_error(diagnosis: Diagnosis, attempt: FailedAttempt) -> Diagnosis:
    """The log blames the network, where only the hook saw that the master could not listen."""
    if attempt.bind_error and diagnosis.cause in (causes.MASTER_UNREACHABLE, causes.UNKNOWN):
        reported = _of_exception(attempt.bind_error, attempt)
        if reported is not None and CAUSES[reported.cause].is_bind_failure:
            return replace(reported, host=attempt.bind_host)
    return diagnosis


def _of_exception(error: str, attempt: FailedAttempt, rank: int | None = None) -> Diagnosis | None:
    """Returns None where the analysis fails, as it then has for the log too."""
    with contextlib.suppress(Exception):
        analyzer = Analyzer(attempt.options.rules)
        label = "" if rank is None else f"[rank{rank}]: "  # As torch labels a traceback.
        analyzer.feed(indent(f"Traceback (most recent call last):\n{error}\n", label).encode(errors="replace"))
        reported = analyzer.finish(exit_code=attempt.exit_code, command=attempt.launch.command)
        return replace(reported, evidence=tuple(replace(item, line=0) for item in reported.evidence))
    return None
