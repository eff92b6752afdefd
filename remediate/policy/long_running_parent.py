"""A job that fails under a command that keeps running, such as a web UI or a sweep.

The command is left alone. A fix is deferred to its next run of the same script.
"""

import os

from ..command.script import shown_path
from ..model import actions
from ..model.actions import Action
from ..model.findings import Occasion
from ..state.jobs import Failure, Job, JobKind
from ..state.run import RunState
from .failures import is_certain_setup_fault, is_commands_own_doing, may_overrule_exit_zero, tell_blocker, tell_failure
from .relaunch import Blocker, BlockerKind, find_blocker

_TRACEBACK_SECONDS = 1.0  # For the parent to print what its child raised.
_KEEPS_RUNNING_SECONDS = 5.0
_LOADING_SECONDS = 60.0


def poll_failed_jobs(state: RunState, now: float) -> Action | None:
    """Returns the next step for the jobs that have failed while their command runs on."""
    if state.remote_launcher is not None:
        return None
    if state.is_batch_file_paused and not any(job.failure and job.failure.was_told for job in state.jobs):
        return _explain_at_pause(state, state.failed_job, now)
    failed = (job for job in state.table.jobs if job.failed_at is not None and job.is_over)
    return next(filter(None, (_poll(state, job, now) for job in failed)), None)


def _poll(state: RunState, job: Job, now: float) -> Action | None:
    failure = job.failure
    if failure is not None and failure.was_told:
        return begin_attempt(state, job)
    is_starting = _has_gone_on(state, job)
    if failure is None:
        if not is_starting and job.seconds_over(now) <= _TRACEBACK_SECONDS:
            return None
        return actions.Investigate(job=job.id, occasion=Occasion.JOB_ENDED, why="a job has failed; the command runs on")
    fix, blocker = failure.findings.fix, find_blocker(state, failure, now)
    if failure.is_secondary or (job.kind is JobKind.EARLY_FAILURE and fix is None and is_commands_own_doing(failure)):
        return None
    if blocker is None and fix is not None and failure.deferred_fix is None:
        why = "the command may start its job again at any moment"
        return actions.DeferFix(job=job.id, fix=fix.deferred(), names=_script_names(job), why=why)
    root = state.root_process
    # From a slow disk, one rank can fail while another is still loading torch.
    wait = _LOADING_SECONDS if state.unhooked and not job.is_complete else _KEEPS_RUNNING_SECONDS
    keeps_running = job.seconds_over(now) > wait and (root is None or root.ending is None)
    if not is_starting and not keeps_running:
        return None
    if blocker is not None and not is_starting and failure.occasion is Occasion.JOB_ENDED:
        return actions.Investigate(job=job.id, occasion=Occasion.REPORT_DUE, why="the log may say more by now")
    return _report(state, job, failure, blocker)


def _has_gone_on(state: RunState, job: Job) -> bool:
    """Whether the command has started something else since the job failed, or has begun to train by itself."""
    failed_at = job.failed_at or 0.0
    parents = {process.ppid for process in job.processes}
    if any(other.since > failed_at and other.main_process.pid in parents for other in state.table.jobs):
        return True
    later = (process for process in reversed(state.processes.values()) if process.started > failed_at)
    return any(process not in job.processes and not state.table.is_late_rank(process, job) for process in later)


def _script_names(job: Job) -> list[str]:
    """Returns the words by which a command line can name the job's script, the script's path first."""
    program = (job.ranks[0] if job.ranks else job.main_process).program
    words = [*program.command, *(job.launcher.rendezvous.program if job.launcher and job.launcher.rendezvous else ())]
    option = next((n for n, word in enumerate(program.command[:-1]) if word in ("-m", "-c")), None)
    names = [os.path.normpath(os.path.join(program.cwd, word)) for word in words if word.endswith(".py")][:1]
    if job.ranks and program.argv and program.argv[0] != "-c":
        names = [os.path.normpath(os.path.join(program.cwd, program.argv[0]))]
    if option is not None and (job.ranks or not names):
        names.append(program.command[option + 1])
    return names or [program.command[-1]]


def _report(state: RunState, job: Job, failure: Failure, blocker: Blocker | None) -> Action | None:
    diagnosis = failure.findings.diagnosis
    if telling := tell_failure(state, failure, diagnosis):
        return telling
    if failure.deferred_fix is None:
        return tell_blocker(state, failure, diagnosis, blocker or Blocker(BlockerKind.NO_FIX, ""))
    if state.log == state.attempt.number:
        return actions.CloseLog(why="what follows may belong to the next attempt")
    return actions.TellDeferredFix(
        job=job.id,
        fix=failure.deferred_fix,
        script=str(shown_path(_script_names(job)[0], state.start.cwd))[:200],
        has_web_ui=failure.findings.has_web_ui,
        why="only the command can start the job again",
    )


def begin_attempt(state: RunState, failed: Job) -> Action | None:
    """Counts a later job as the next attempt only if it has the same command, and a fix was waiting for it."""
    failure, first = failed.failure, failed.first_failure
    if failure is None or failure.deferred_fix is None or not failure.was_told:
        return None
    rerun = next((job for job in state.table.jobs if job.id > failed.id and job.has_same_command(failed)), None)
    if rerun is None:
        return None
    if state.log == state.attempt.number:
        return actions.CloseLog(why="what follows belongs to the next attempt")
    code = (first.ending.code if first and first.ending else None) or 1
    return actions.BeginAttempt(failed=failed.id, job=rerun.id, exit_code=code, why="the job has been started again")


def _explain_at_pause(state: RunState, job: Job | None, now: float) -> Action | None:
    """A batch file at its `pause` has ended but for a key press, so the diagnosis is due now."""
    attempt, job_id = state.attempt, job.id if job else None
    if job is None:
        if attempt.log_diagnosis is None:
            return actions.DiagnoseLog(why="the batch file has paused, and the hook did not see its job")
        if not is_certain_setup_fault(attempt.log_diagnosis):
            return None
    failure = state.failure_of(job_id)
    if failure is None or failure.occasion is not Occasion.BATCH_FILE_PAUSED:
        return actions.Investigate(job=job_id, occasion=Occasion.BATCH_FILE_PAUSED, why="the batch file has paused")
    if failure.is_secondary:
        return None
    diagnosis, blocker = failure.findings.diagnosis, find_blocker(state, failure, now)
    if blocker is None and (job is None or not may_overrule_exit_zero(state, job) or is_commands_own_doing(failure)):
        blocker = Blocker(BlockerKind.NOT_SEEN, "")  # After the key it exits 0, and that will stand.
    if telling := tell_failure(state, failure, diagnosis):
        return telling
    if blocker is not None:
        return tell_blocker(state, failure, diagnosis, blocker)
    if "press-a-key" in attempt.topics:
        return None
    text = "there is a fix; press a key to let the batch file end"
    return actions.Tell(topic="press-a-key", text=text, why="it must exit first")
