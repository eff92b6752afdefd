"""The decisions and messages about checkpoints: which one counts after a failure, and whether the job has resumed."""

from dataclasses import replace

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.analyzer.shells import shell_line
from ddp_watch.analyzer.wording import counted
from ddp_watch.signatures import causes

from ..command.script import shown_path
from ..model import actions
from ..model.actions import Action, Tell
from ..model.fix import Fix
from ..model.progress import Checkpoint
from ..model.wording import duration
from ..state.jobs import Failure, Job
from ..state.progress import (
    STEPS_BEFORE_LOADING,
    known_checkpoints,
    local_checkpoints,
    progress_after,
    refused_checkpoint,
    repeated_steps,
    resumed_from,
    whole_checkpoints,
)
from ..state.run import RunState
from .resuming import PLACEHOLDER, filled

_FIRST_DELAY, _MAX_DELAY = 2.0, 60.0


def _shown(state: RunState, checkpoint: Checkpoint) -> str:
    return str(shown_path(checkpoint.path, state.start.cwd))


def check_checkpoints(state: RunState, job: Job | None) -> Action | None:
    known = [] if state.has_done(actions.CheckCheckpoints) else known_checkpoints(state, job)
    if not known:
        return None
    program = job.main_process.program if job else None
    return actions.CheckCheckpoints(
        paths=list(dict.fromkeys(path for one in known for path in (one.path, *one.files) if path)),
        is_remote=state.remote_launcher is not None,
        script=[program.cwd, program.argv[0]] if program and program.argv else [],
        why="a checkpoint may have been deleted or cut short since it was saved",
    )


def skip_refused(state: RunState, failure: Failure) -> Action | None:
    refused, others = refused_checkpoint(state, failure), whole_checkpoints(state, failure.job)
    if refused is None or not others or state.has_done(actions.SkipCheckpoint):
        return None
    change = f"a restart without {_shown(state, refused)}"
    fix = Fix(
        f"retry:{len(state.attempt.launch.fixes)}:earlier", causes.BAD_CHECKPOINT, "retry", change, remedy="retry"
    )
    return actions.SkipCheckpoint(fix=fix, why="the job could not load the checkpoint, and there is one before it")


def with_delay(state: RunState, failure: Failure, fix: Fix, now: float) -> Fix:
    """A job that gets further is restarted at once, and so, once, is one that has trained. After that it waits."""
    progress = progress_after(state, failure.job, now)
    if fix.risk != "retry" or progress.target is None or state.has_done(actions.SkipCheckpoint):
        return fix
    has_trained = failure.job is not None and failure.job.steps > STEPS_BEFORE_LOADING
    waits = max(progress.fruitless_attempts - (1 if has_trained else 0), 0)
    delay = min(_FIRST_DELAY * 2 ** min(waits - 1, 16), _MAX_DELAY) if waits else 0.0
    return replace(fix, delay=delay, change=f"a restart after {delay:g} s" if delay else "a restart")


def tell_checkpoint(state: RunState, failure: Failure, now: float, *, is_last: bool) -> Action | None:
    """Names the latest whole checkpoint. If this attempt `is_last`, it also says how to resume by hand."""
    if "checkpoint" in state.attempt.topics:
        return None
    progress = progress_after(state, failure.job, now)
    target, refused = progress.target, refused_checkpoint(state, failure)
    later = [one for one in local_checkpoints(state, failure.job) if target is None or one.key > target.key]
    lines = [
        f"{_shown(state, one)} {'could not be loaded' if one == refused else 'was not completed'}, and is left as it is"
        for one in later[-2:]
        if one.path and (one == refused or not one.is_whole)
    ]
    if target is not None:
        time = duration(max(progress.reached.seconds - target.position.seconds, 0))
        steps = progress.reached.steps - target.position.steps
        if not progress.are_steps_counted:
            lost = f"about {time} came"
        else:
            lost = f"about {counted(steps, 'step')} and {time} came" if steps > 0 else "no step was seen"
        lines.append(f"the latest whole checkpoint is {_shown(state, target)}; {lost} after it")
        if is_last:
            lines += _how_to_resume(state, target)
    return Tell(topic="checkpoint", text="\n".join(lines), why="the user can go on from it") if lines else None


def _how_to_resume(state: RunState, target: Checkpoint) -> list[str]:
    path, checked = _shown(state, target), state.resume.checked
    option = checked.resume_option if checked else None
    given = () if state.resume.afresh else state.options.resume_args
    arguments = given or ((option, PLACEHOLDER) if option else ())
    job = state.attempt.failure.job if state.attempt.failure else None
    if arguments and job is not None and job.main_process.program.command:
        # Under a shell script, it is the launcher's own command that takes the arguments.
        command = (job.launcher or job.main_process).program.command
        is_ours = (job.launcher or job.main_process) is state.root_process
        words = (
            *(state.attempt.launch.command if is_ours else command),
            *filled(arguments, replace(target, path=path)),
        )
        lines = [f"to resume from it: {shell_line(words, {})}"]
    elif target.keyword:
        lines = [f"to resume from it, give the trainer {target.keyword}={path!r}"]
    else:
        lines = ["to resume from it, give that path to the script's own option for resuming"]
    if target.framework and not state.options.resumable:
        lines.append("with --resumable, ddp-watch resumes such a job by itself")
    elif not given and (state.resume.afresh or not state.options.resumable):
        lines.append(f"to have ddp-watch do that, add --resume-args '{option or '--OPTION'} {PLACEHOLDER}'")
    return lines


def stop_fresh_start(state: RunState) -> Action | None:
    """The hook holds such a process back from its save or deletion, so that there is time to stop the job."""
    event, target = state.resume.afresh, state.earlier.target
    if event is None or target is None or state.has_done(actions.StopJob) or state.command_stop is not None:
        return None
    summary = f"The job started afresh instead of resuming from {_shown(state, target)}: {event.evidence}."
    advice = "The script must load that checkpoint before it trains. It was stopped before it could overwrite anything."
    diagnosis = Diagnosis(causes.USER_ERROR, "high", summary, advice=(advice,))
    announcement, why = f"stopping the job: {summary}", "it would overwrite or delete the checkpoints of this run"
    if state.remote_launcher is not None:
        return actions.StopCommand(announcement=announcement, diagnosis=diagnosis, why=why)
    culprit = state.processes[event.pid]
    job = state.table.job_holding(culprit)
    pids = {process.pid for process in (culprit, *(job.processes if job else ())) if not process.is_gone}
    return actions.StopJob(
        job=job.id if job else None,
        pids=sorted(pids),
        announcement=announcement,
        diagnosis=diagnosis,
        culprit=culprit.pid,
        only_waited=False,
        why=why,
    )


def tell_resumed(state: RunState, job: Job | None) -> Action | None:
    """To open a checkpoint is not yet to have loaded it, so this waits until the job trains."""
    checkpoint, earlier = resumed_from(state), state.earlier
    if checkpoint is None or job is None or "resumed" in state.attempt.topics:
        return None
    has_moved_on = job.id in state.saves.first or (job.is_over and job.failed_at is None)
    steps = job.steps - repeated_steps(state, job)
    if steps <= STEPS_BEFORE_LOADING and not has_moved_on and job.main_process.host is None:
        return None
    if not job.has_computed:
        return None
    if earlier.are_steps_counted:
        lost = counted(max(earlier.reached.steps - checkpoint.position.steps, 0), "step")
    else:
        lost = duration(max(earlier.reached.seconds - checkpoint.position.seconds, 0))
    text = f"resumed from {_shown(state, checkpoint)}; about {lost} lost"
    return Tell(topic="resumed", text=text, why="the job read that checkpoint, and has gone on to train")
