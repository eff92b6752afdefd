"""A job that fails under a command that lives on, such as a web UI: the fix is armed for its next job."""

import time

from .attempts import Attempts
from .decision import decide
from .failure import failed_job, failed_unseen, is_echo
from .fix import Launch
from .jobs import Job
from .monitor import Monitor
from .options import Options

_TRACEBACK_SECONDS = 1.0  # For the parent to print what its child raised.
_LIVES_ON_SECONDS = 5.0
_SLOW_EXIT_SECONDS = 120.0  # A failing command may still upload its metrics.


def tend(attempts: Attempts, monitor: Monitor, options: Options) -> None:
    attempt, roster = attempts.open, monitor.roster
    jobs = attempt.own(roster.jobs)
    job = failed_job(jobs, None)
    if _tend_pause(attempts, monitor, job, options) or job is None or not job.is_over:
        return
    failed_at, over_for = job.failed_at or 0.0, seconds_over(job)
    newcomers = {
        m for m in roster.members.values() if m.started > failed_at and not roster.grouping.is_latecomer(m, job)
    }
    # A parent may also go on to train by itself, as after probing a batch size in a child.
    parents = {member.ppid for member in job.members}
    starters = newcomers | {member for member in roster.members.values() if member.pid in parents}
    successors = [other for other in jobs if other.since > failed_at and other.members and starters >= {*other.members}]
    is_starting = bool(successors or newcomers - set(job.members))
    if attempt.decision is None and (is_starting or over_for > _TRACEBACK_SECONDS):
        _arm(attempts, monitor, job, options)
    if attempt.decision is None or is_echo(job, attempt.decision.diagnosis):
        return
    if job.is_provisional and attempt.decision.fix is None and not successors:
        return  # It may have been only a helper of the training that is still to come.
    root = roster.members.get(monitor.channel.behind(monitor.execution.pid))
    is_ending = root is not None and root.ending is not None
    if not attempt.is_told and (is_starting or (over_for > _LIVES_ON_SECONDS and not is_ending)):
        _tell(attempts, monitor, job, options)
    if successors:
        culprit = job.first_failure
        attempts.close((culprit and culprit.ending and culprit.ending.code) or 1, attempt.decision.diagnosis)
        attempts.begin(_armed_launch(attempts), job, [other for other in roster.jobs if other not in successors])


def _tend_pause(attempts: Attempts, monitor: Monitor, job: Job | None, options: Options) -> bool:
    """A batch file at its `pause` does not live on: it has ended but for a key, and the diagnosis is due."""
    attempt, pause = attempts.open, monitor.execution.pause
    if pause is None or attempt.is_told or (job is None and not monitor.unhooked.python) or not pause.is_waiting():
        return False
    if pause.is_announced:
        return True
    pause.is_announced = True
    monitor.flush_log()
    if job is None and not failed_unseen(attempt.log, options):
        return True
    decision = decide(monitor, job, attempt.log, attempt.launch, options)
    if job is None or not is_echo(job, decision.diagnosis):
        listener = monitor.speak()
        listener.failed(attempt.number, decision.diagnosis)
        if decision.approved_fix is not None:
            listener.note("there is a fix; press a key to let the batch file end")
        else:
            listener.declined(decision.diagnosis, decision.objection or "", attempt.launch.fixed_form(decision.fix))
    return True


def seconds_over(job: Job) -> float:
    return time.time() - max((member.gone_at or time.time() for member in job.members), default=time.time())


def objection_to_restarting(attempts: Attempts, job: Job | None, exit_code: int) -> str | None:
    """A command that lived on was closed by its user, or did other work since."""
    lived_on = attempts.open.is_told and (exit_code == 0 or job is None or seconds_over(job) > _SLOW_EXIT_SECONDS)
    return "the command lived on after its job failed" if lived_on or attempts.open.earlier_jobs else None


def _arm(attempts: Attempts, monitor: Monitor, job: Job, options: Options) -> None:
    attempt = attempts.open
    monitor.flush_log()
    decision = decide(monitor, job, attempt.log, attempt.launch, options)
    fix = decision.approved_fix
    if fix is not None and not (fix.hook or fix.env):
        decision = decision.unless("the command lives on, and starts its jobs by itself")
    attempt.decision = decision
    if decision.approved_fix is not None:
        launch = _armed_launch(attempts)
        monitor.channel.publish({**launch.hook_settings, "armed_env": launch.env_changes})


def _armed_launch(attempts: Attempts) -> Launch:
    launch, decision = attempts.open.launch, attempts.open.decision
    return launch.with_fix(decision.approved_fix.armed()) if decision and decision.approved_fix else launch


def _tell(attempts: Attempts, monitor: Monitor, job: Job, options: Options) -> None:
    attempt = attempts.open
    if attempt.decision is None or attempt.decision.approved_fix is None:
        _arm(attempts, monitor, job, options)  # The log may have more to say by now.
    decision, attempt.is_told = attempt.decision, True
    assert decision is not None
    monitor.switch_log(attempts.next_log())
    listener = monitor.speak()
    listener.failed(attempt.number, decision.diagnosis)
    if decision.approved_fix is not None:
        listener.armed(decision.approved_fix)
    else:
        listener.declined(decision.diagnosis, decision.objection or "", attempt.launch.fixed_form(decision.fix))
