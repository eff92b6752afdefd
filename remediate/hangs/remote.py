"""Notices, from their reports alone, that the ranks which srun or mpirun started wait for one that has failed.

Waits are timed from when a report arrived, because the other hosts' clocks may differ from ours.
"""

from dataclasses import replace

from ddp_watch.analyzer.diagnosis import Diagnosis, Evidence
from ddp_watch.signatures import causes

from ..hook._ddp_watch_hook.variables import scheduler_of
from ..model.actions import Action, StopCommand
from ..state.processes import TrackedProcess
from ..state.run import RunState
from .proof import SLOW_STORE_TIMEOUT, STORE_TIMEOUT, port_does_not_answer


def check_remote_ranks(state: RunState, now: float) -> Action | None:
    if state.command_stop is not None:
        return None
    silent_for, timeout = now - max(state.output_at, state.report_at), state.options.hang_timeout
    if timeout is not None and silent_for > timeout:
        diagnosis = _timed_out(state, silent_for)
        return _stop(diagnosis.summary, diagnosis, "--hang-timeout has passed")
    processes = state.processes.values()
    if any(process.has_computed for process in processes):
        return None
    failure = next((process for process in processes if _is_final_failure(state, process)), None)
    for waiter in (process for process in processes if process.waiting_since is not None):
        waited, bind = now - waiter.heard_at, waiter.lost_bind
        if bind and "already in use" in bind.error and waited > SLOW_STORE_TIMEOUT:
            diagnosis = replace(port_does_not_answer(bind, waited), host=waiter.host)
            return _stop(diagnosis.summary, diagnosis, "the master could not bind its port, and gets no answer there")
        if failure and waited > STORE_TIMEOUT and _waits_for_every_task(state, waiter):
            reason = f"{failure.host} has failed, and {waiter.host} would wait for it in vain"
            return _stop(reason, None, "a task has failed, and nothing will start it again")
    return None


def _stop(reason: str, diagnosis: Diagnosis | None, why: str) -> Action:
    return StopCommand(announcement=f"stopping the job: {reason}", diagnosis=diagnosis, why=why)


def _is_final_failure(state: RunState, process: TrackedProcess) -> bool:
    """Whether a task's own process has failed. One that a task started, the task may start again."""
    is_elastic = process.rendezvous is not None and process.rendezvous.is_elastic
    is_task = process.ppid not in state.processes
    is_in_job = process.rendezvous is not None or process.rank is not None or bool(process.stores)
    if not (is_task and is_in_job and not is_elastic and process.ending and process.ending.is_error):
        return False
    # A script that has gone on to something else has dealt with it.
    return not any(other.ppid == process.ppid and process.ended_before(other) for other in state.processes.values())


def _waits_for_every_task(state: RunState, process: TrackedProcess) -> bool:
    """One srun can also start jobs that have nothing to do with each other."""
    launcher = process if process.rendezvous else state.processes.get(process.ppid)
    job = state.table.job_of(process)
    size = launcher.rendezvous.max_nodes if launcher and launcher.rendezvous else job.world_size if job else 1
    scheduler = scheduler_of(process.program.env)
    return size != 1 and (scheduler is None or process.program.env[scheduler.size] == str(size))


def _timed_out(state: RunState, seconds: float) -> Diagnosis:
    has_joined = any(job.working_since for job in state.table.jobs)
    return Diagnosis(
        causes.COLLECTIVE_TIMEOUT if has_joined else causes.RANKS_MISSING,
        "medium",
        f"The job showed no step and printed nothing for {seconds:.0f} s.",
        "stall.silence",
        (Evidence(0, "the silence passed --hang-timeout"),),
        ("With a watcher on each node, ddp-watch also names the rank that is stuck.",),
    )
