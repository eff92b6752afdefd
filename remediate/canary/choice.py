"""Lets the canary choose among several fixes."""

import os
from collections.abc import Callable
from dataclasses import replace

from ddp_watch.analyzer.diagnosis import Evidence

from ..decision import Decision
from ..fix import Launch
from ..probes.job import JobFacts
from .trial import Trial, run_trial

_TESTABLE = ("wrong-interface", "no-interface", "bad-hostname", "address-family", "p2p-failure")
_MOST_RANKS_ON_GLOO = 2
_CAPTURE_FINDINGS = {
    "passed": "a bare all-reduce can be captured here, so the fault is in what the program captures",
    "failed": "even a bare all-reduce cannot be captured with this torch, NCCL and driver",
}


def try_first(
    decision: Decision, launch: Launch, note: Callable[[str], None], is_cancelled: Callable[[], bool]
) -> Decision:
    """The narrowest candidate that passes. Where none does, or the canary cannot run, the list stays in its order.

    A canary that would pass without any fix passes with the first, so it needs no run of its own.
    """
    job, cause = decision.job, decision.diagnosis.cause
    trial = _like(job) if job else None
    if job is None or trial is None:
        return decision
    # The script's own assignments are part of the fault.
    env = {**launch.environment(os.environ), **job.env}
    if cause == "cuda-graph" and trial.backend == "nccl":
        finding = _CAPTURE_FINDINGS.get(run_trial(replace(trial, capture=True), env, is_cancelled).status)
        evidence = (*decision.diagnosis.evidence[:1], Evidence(0, finding or ""), *decision.diagnosis.evidence[1:])
        return replace(decision, diagnosis=replace(decision.diagnosis, evidence=evidence)) if finding else decision
    candidates = [fix for fix in decision.candidates if fix.env]
    if cause not in _TESTABLE or len(candidates) < 2 or decision.approved_fix != candidates[0]:
        return decision
    for fix in candidates:
        result = run_trial(trial, Launch((), (fix,)).environment(env), is_cancelled)
        if result.status == "passed":
            return replace(decision, fix=fix)
        if result.status == "not-run":
            break
        note(f"a trial all-reduce {result.status} with {fix.change}")
    return decision


def _like(job: JobFacts) -> Trial | None:
    """The job's own backend and kind of device."""
    if job.python is None or job.world_size is None or job.backend is None:
        return None
    if "nccl" in job.backend:
        return Trial(job.python, "nccl", "cuda", job.world_size)
    if job.backend != "gloo":
        return None
    return Trial(job.python, "gloo", "cuda" if job.is_on_gpu else "cpu", min(job.world_size, _MOST_RANKS_ON_GLOO))
