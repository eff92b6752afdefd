"""How each of a command's jobs has ended."""

from ddp_watch.signatures import causes

from ..model.answer import Answer
from ..model.report import JobResult
from .jobs import Job, JobKind
from .processes import EndingKind, TrackedProcess
from .run import RunState

_REAP_SECONDS = 5.0  # By then, a parent has said how its vanished child ended, if it ever will.


def ended_well(state: RunState, rank: TrackedProcess) -> Answer:
    ending = rank.ending
    if ending is None or ending.kind is EndingKind.STOPPED:
        return Answer.UNKNOWN
    if ending.kind is EndingKind.UNSEEN:
        is_command = rank is state.root_process and state.exit is not None and state.exit.code == 0
        return Answer.YES if is_command or _served_a_driver(state, rank) else Answer.UNKNOWN
    return Answer.of(not ending.is_error and not _exit_code_is_error(rank))


def _served_a_driver(state: RunState, rank: TrackedProcess) -> bool:
    """Whether it is a library's own worker, which Ray or Dask kills when done, and their driver has not failed."""
    argv = rank.program.argv
    drivers = [one for one in state.processes.values() if one.started < rank.started and one.rank is None]
    is_worker = bool(argv) and "-packages" in argv[0] and rank.has_computed
    return is_worker and any(driver.ending is None or driver.ending.code == 0 for driver in drivers)


def _driver_of(state: RunState, job: Job) -> TrackedProcess | None:
    """Returns the program for which a library's pool of workers runs the job, where only one can be meant."""
    worker = job.main_process
    script = worker.program.argv[:1]
    if not any("-packages" in path and path.endswith("worker.py") for path in script):
        return None
    running = (one for one in state.processes.values() if one.started < worker.started and not one.ended_before(worker))
    drivers = [one for one in running if one.rank is None and one.program.argv[:1] != script]
    return drivers[0] if len(drivers) == 1 else None


def _exit_code_is_error(rank: TrackedProcess) -> bool:
    """Programs give errors the codes from 1 to 255. RVC ends a good run with 2333333."""
    ending = rank.ending
    return ending is not None and ending.kind is EndingKind.CHOSEN and ending.code is not None and 0 < ending.code < 256


def error_code(job: Job) -> int | None:
    """Returns the code with which a rank chose to exit, if that is an error's."""
    return next((rank.ending.code for rank in job.ranks if rank.ending and _exit_code_is_error(rank)), None)


def result_of(state: RunState, job: Job) -> JobResult:
    main, failure = _driver_of(state, job) or job.main_process, job.failure
    command = tuple(main.program.command)
    # The ranks of the user's own launcher are no job alone, and a fork has only its parent's command.
    parent = state.processes.get(main.ppid) if main.program.is_forked else None
    is_own_command = job.launcher is not None or main.program.is_forked or job.world_size == 1
    is_root = state.root_process is not None and state.root_process.pid in (main.pid, (parent or main).pid)
    rerun_in = main.program.cwd if is_own_command and not is_root else None
    if failure is not None and not failure.is_secondary:
        diagnosis = failure.findings.diagnosis
        return JobResult(command, "failed", diagnosis.cause, diagnosis.summary, rerun_in)
    if failure is not None:
        is_ended = any(rank.ending and rank.ending.kind is EndingKind.TERMINATED for rank in job.ranks)
        return JobResult(command, "interrupted" if is_ended else "ok")
    if not state.is_interrupted and (code := error_code(job)):
        return JobResult(command, "failed", causes.UNKNOWN, f"It ended with exit code {code}.", rerun_in)
    is_finished = all(
        ended_well(state, process) is Answer.YES and process.ending and process.ending.kind is not EndingKind.TERMINATED
        for process in job.processes
    )
    return JobResult(command, "ok" if is_finished else "interrupted")


def _is_job(state: RunState, job: Job) -> bool:
    """Whether the user would count it. The table also holds a launcher's earlier tries, and parts of other jobs."""
    others = [rank for other in state.table.jobs if other is not job for rank in other.ranks]
    if job.kind is JobKind.EARLY_FAILURE:
        is_helper = job.failure is not None and not causes.CAUSES[job.failure.findings.diagnosis.cause].at_startup
        return not is_helper and all(
            rank.ppid != job.ranks[0].ppid or job.ranks[0].ended_before(rank) for rank in others
        )
    if job.launcher is not None and not job.ranks:  # Its workers may each have been a job of their own.
        return all(rank.ppid != job.launcher.pid for rank in others)
    return not job.is_superseded


def _entries(state: RunState, including: Job | None) -> list[tuple[float, JobResult]]:
    entries = list(state.finished.results)
    entries += [
        (job.started, result_of(state, job)) for job in state.table.jobs if job is including or _is_job(state, job)
    ]
    # A driver only raises its workers' error again.
    drivers = [_driver_of(state, job) for job in state.table.jobs if job.failed_at is not None]
    scripts = [one for one in state.failed_scripts if state.table.job_of(one) is None and one not in drivers]
    entries += [(script.started, _script_result(state, script, is_last=script is scripts[-1])) for script in scripts]
    return sorted(entries, key=lambda entry: entry[0])


def _script_result(state: RunState, script: TrackedProcess, *, is_last: bool) -> JobResult:
    program, failure = script.program, state.failure_without_job
    cause, summary = (
        causes.UNKNOWN,
        f"It raised {script.ending.exception.partition(chr(10))[0] if script.ending else ''}",
    )
    if is_last and failure is not None:
        cause, summary = failure.findings.diagnosis.cause, failure.findings.diagnosis.summary
    return JobResult(
        tuple(program.command), "failed", cause, summary, None if script is state.root_process else program.cwd
    )


def job_results(state: RunState, including: Job | None = None) -> tuple[JobResult, ...]:
    """Returns the results in the order in which the jobs started. The job `including` counts in any case."""
    return tuple(result for _, result in _entries(state, including))


def job_starts(state: RunState) -> list[float]:
    return [started for started, _ in _entries(state, None)]


def summarise_finished(state: RunState, now: float) -> None:
    """Shrinks each settled job to its result, once a later one that stands at least as well is settled too."""
    needed = [state.attempt.rerun, *(deferral.failure.job for deferral in state.deferrals.values())]
    settled = [job for job in state.table.jobs if _is_settled(job, now)]
    for position, job in enumerate(settled):
        if job not in needed and any(later.standing >= job.standing for later in settled[position + 1 :]):
            if _is_job(state, job):
                state.finished.results.append((job.started, result_of(state, job)))
            state.finished.any_worked |= job.working_since is not None
            state.table.jobs.remove(job)


def _is_settled(job: Job, now: float) -> bool:
    """Whether nothing more will be learnt or said of it."""
    if not job.is_over or job.is_superseded:
        return False
    if job.failed_at is not None:
        return job.failure is not None and (job.failure.was_told or job.failure.is_secondary)
    is_known = job.is_complete and all(rank.ending and rank.ending.was_reported for rank in job.ranks)
    return is_known or job.seconds_over(now) > _REAP_SECONDS
