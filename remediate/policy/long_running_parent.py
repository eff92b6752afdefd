"""A job that fails under a command that keeps running, such as a web UI. Its fix is deferred to the next job."""

from ..model import actions
from ..model.actions import Action
from ..model.findings import Occasion
from ..state.jobs import Job, JobKind
from ..state.processes import TrackedProcess
from ..state.run import AttemptStage, Failure, RunState
from .failures import is_certain_setup_fault, is_secondary, tell_blocker, tell_failure
from .relaunch import find_blocker

_TRACEBACK_SECONDS = 1.0  # For the parent to print what its child raised.
_KEEPS_RUNNING_SECONDS = 5.0


def poll_failed_job(state: RunState, now: float) -> Action | None:
    """Returns the next step for a job that has failed while its command runs on."""
    if state.remote_launcher is not None:
        return None
    job = state.failed_job
    if state.is_batch_file_paused and state.attempt.stage is AttemptStage.RUNNING:
        return _explain_at_pause(state, job, now)
    if job is None or not job.is_over:
        return None
    new_processes = _started_since_failure(state, job)
    next_jobs = _next_jobs(state, job, new_processes)
    is_starting = bool(next_jobs or new_processes)
    failure = state.attempt.failure
    if failure is None or failure.job is not job:
        if not is_starting and job.seconds_over(now) <= _TRACEBACK_SECONDS:
            return None
        return actions.Investigate(job=job.id, occasion=Occasion.JOB_ENDED, why="a job has failed; the command runs on")
    if is_secondary(failure):
        return None
    root = state.root_process
    keeps_running = job.seconds_over(now) > _KEEPS_RUNNING_SECONDS and (root is None or root.ending is None)
    # A worker that failed early may have been only a helper of the training that is still to come.
    may_be_helper = job.kind is JobKind.EARLY_FAILURE and failure.findings.fix is None and not next_jobs
    is_due = (is_starting or keeps_running) and not may_be_helper
    return _defer_and_report(state, failure, now, is_due=is_due) or _begin_attempt(job, next_jobs)


def _started_since_failure(state: RunState, job: Job) -> set[TrackedProcess]:
    later = (process for process in state.processes.values() if process.started > (job.failed_at or 0.0))
    return {process for process in later if process not in job.processes and not state.table.is_late_rank(process, job)}


def _next_jobs(state: RunState, job: Job, new_processes: set[TrackedProcess]) -> list[Job]:
    # A parent may also go on to train by itself, as after probing a batch size in a child.
    parents = {state.processes[process.ppid] for process in job.processes if process.ppid in state.processes}
    later = (other for other in state.jobs if other.since > (job.failed_at or 0.0))
    return [other for other in later if new_processes | parents >= set(other.processes)]


def _defer_and_report(state: RunState, failure: Failure, now: float, *, is_due: bool) -> Action | None:
    attempt, fix, diagnosis = state.attempt, failure.findings.fix, failure.findings.diagnosis
    blocker = find_blocker(state, failure, now)
    if blocker is None and fix is not None and attempt.deferred_fix is None:
        return actions.DeferFix(fix=fix.deferred(), why="the command may start its job again at any moment")
    if not is_due or attempt.stage is AttemptStage.REPORTED:
        return None
    if blocker is not None and failure.job is not None and failure.occasion is Occasion.JOB_ENDED:
        return actions.Investigate(job=failure.job.id, occasion=Occasion.REPORT_DUE, why="the log may say more by now")
    telling = tell_failure(state, diagnosis)
    if telling is None and attempt.deferred_fix is not None and not state.has_done(actions.TellDeferredFix):
        telling = actions.TellDeferredFix(fix=attempt.deferred_fix, why="only the user can start the job again")
    elif telling is None and attempt.deferred_fix is None and blocker is not None:
        telling = tell_blocker(state, failure, diagnosis, blocker)
    return telling or actions.CloseLog(why="what follows belongs to the next attempt")


def _begin_attempt(failed: Job, next_jobs: list[Job]) -> Action | None:
    if not next_jobs:
        return None
    first = failed.first_failure
    code = first.ending.code if first and first.ending else None
    return actions.BeginAttempt(jobs=[job.id for job in next_jobs], exit_code=code or 1, why="a new job has started")


def _explain_at_pause(state: RunState, job: Job | None, now: float) -> Action | None:
    """A batch file at its `pause` has ended but for a key press, so the diagnosis is due now."""
    attempt = state.attempt
    if job is None:
        if attempt.log_diagnosis is None:
            return actions.DiagnoseLog(why="the batch file has paused, and the hook did not see its job")
        if not is_certain_setup_fault(attempt.log_diagnosis):
            return None
    failure = attempt.failure
    if failure is None or failure.occasion is not Occasion.BATCH_FILE_PAUSED:
        job_id = job.id if job else None
        return actions.Investigate(job=job_id, occasion=Occasion.BATCH_FILE_PAUSED, why="the batch file has paused")
    if is_secondary(failure):
        return None
    diagnosis = failure.findings.diagnosis
    if blocker := find_blocker(state, failure, now):
        return tell_failure(state, diagnosis) or tell_blocker(state, failure, diagnosis, blocker)
    if "press-a-key" in attempt.topics:
        return None
    text = "there is a fix; press a key to let the batch file end"
    return tell_failure(state, diagnosis) or actions.Tell(topic="press-a-key", text=text, why="it must exit first")
