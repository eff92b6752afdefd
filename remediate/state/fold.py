"""Folds events into the state: the watcher's own observations, and the actions that the policy took."""

from dataclasses import replace
from functools import singledispatch

from ..hook._ddp_watch_hook.events import Event, ProcessEvent
from ..model import actions, observations
from ..model.findings import FailurePoint, Occasion
from .handlers import count_steps
from .jobs import MAX_SAMPLES, Failure
from .processes import Ending, EndingKind, Life
from .reports import fold_report
from .results import summarise_finished
from .run import Deferral, OpenAttempt, RunState
from .views import note_slow_ranks

_MAX_FORGETTABLE = 1000
_MAX_DIAGNOSED = 8

# Until a rank has measured its own pace, the watcher's rougher samples of its steps stand in.
_STEPS_FOR_A_PACE, _SAMPLING_MARGIN = 10, 1.5


def fold(state: RunState, event: Event) -> None:
    """Brings the state up to date with one event."""
    if isinstance(event, ProcessEvent):
        fold_report(state, event)
        return
    if isinstance(event, actions.Action):
        state.attempt.done.add(type(event))
    if isinstance(event, actions.AboutFailure) and (failure := state.failure_of(event.job)):
        failure.done.add(type(event))
        is_told = isinstance(event, actions.TellBlocker | actions.TellDeferredFix)
        failure.was_told |= is_told and state.exit is None and not state.is_batch_file_paused
    if isinstance(event, actions.Request):
        state.request = event
    elif isinstance(event, observations.Reply):
        state.request = None
    _apply(event, state)


@singledispatch
def _apply(event: Event, state: RunState) -> None:
    """Most actions only need to be remembered as done."""


@_apply.register
def _tick(event: observations.Tick, state: RunState) -> None:
    state.table.claim_failed_siblings(state.processes.values(), event.time)
    for job in state.table.jobs:
        if job.has_new_pace:
            job.has_new_pace = False
            note_slow_ranks(state, job, event.time)
    if state.has_departures:  # Once for all who have gone since the last tick, since a sweep can end hundreds.
        state.has_departures = False
        summarise_finished(state, event.time)
        if len(state.processes) > _MAX_FORGETTABLE:
            _forget_old_processes(state)


@_apply.register
def _command_exited(event: observations.CommandExited, state: RunState) -> None:
    state.exit = event


@_apply.register
def _signal_received(event: observations.SignalReceived, state: RunState) -> None:
    state.signals.append(event)


@_apply.register
def _resumed(event: observations.Resumed, state: RunState) -> None:
    state.resumed_at = event.time


@_apply.register
def _process_gone(event: observations.ProcessGone, state: RunState) -> None:
    process = state.processes.get(event.pid)
    if process is None or process.is_gone:
        return
    if process.ending is None:
        process.end(Ending(event.time, EndingKind.STOPPED if process.life is Life.STOPPING else EndingKind.UNSEEN))
    process.life, process.gone_at = Life.GONE, event.time
    state.has_departures = True


def _forget_old_processes(state: RunState) -> None:
    """Keeps the state small. Over a week, spawned DataLoader workers come and go by the hundred thousand."""
    needed = {process for job in state.table.jobs for process in job.processes}
    past = [pid for pid, process in state.processes.items() if process.is_gone and process not in needed]
    for pid in past[: -_MAX_FORGETTABLE // 2]:
        del state.processes[pid]
        state.table.children.pop(pid, None)


@_apply.register
def _steps_counted(event: observations.StepsCounted, state: RunState) -> None:
    process = state.processes.get(event.pid)
    if process is not None and process.work is not None:
        count_steps(process, event.steps, event.time)
        process.work.step_seconds = event.step_seconds
        if process.pace is None and event.step_seconds and event.steps >= _STEPS_FOR_A_PACE:
            process.best_step_seconds = min(process.best_step_seconds, _SAMPLING_MARGIN * event.step_seconds)
        process.longest_pause = max(process.longest_pause, event.longest_pause)


@_apply.register
def _output_seen(event: observations.OutputSeen, state: RunState) -> None:
    state.output_at = event.time


@_apply.register
def _unhooked_python_seen(event: observations.UnhookedPythonSeen, state: RunState) -> None:
    if event.pid not in state.processes:
        state.unhooked[event.pid] = event.python


@_apply.register
def _remote_program_seen(event: observations.RemoteProgramSeen, state: RunState) -> None:
    state.remote_program = event.name


@_apply.register
def _batch_file_seen(event: observations.BatchFileSeen, state: RunState) -> None:
    state.is_batch_file_paused = event.is_paused


@_apply.register
def _events_lost(event: observations.EventsLost, state: RunState) -> None:
    state.lost_events = state.lost_events or event.reason


@_apply.register
def _tell(event: actions.Tell, state: RunState) -> None:
    state.attempt.topics.add(event.topic)


@_apply.register
def _warn(event: actions.Warn, state: RunState) -> None:
    _tell(event, state)
    state.attempt.warnings.append(event.text)
    if isinstance(event, actions.WarnOfCondition):
        state.attempt.conditions.append(event.text)


@_apply.register
def _tell_stall(event: actions.TellStall, state: RunState) -> None:
    _tell(event, state)
    if job := state.table.find(event.job):
        job.stalled_since = event.since or event.time


@_apply.register
def _tell_stall_ended(event: actions.TellStallEnded, state: RunState) -> None:
    if job := state.table.find(event.job):
        job.stalled_since = None


@_apply.register
def _peer_ranks_seen(event: observations.PeerRanksSeen, state: RunState) -> None:
    if job := state.table.find(event.job):
        job.views_elsewhere.update({view.rank: view for view in event.views})
        job.has_new_pace = True


@_apply.register
def _probe_join(event: actions.ProbeJoin, state: RunState) -> None:
    if job := state.table.find(event.job):
        job.probed_at, job.probe = event.time, None


@_apply.register
def _join_probed(event: observations.JoinProbed, state: RunState) -> None:
    if job := state.table.find(event.job):
        job.probe = event


@_apply.register
def _stacks_sampled(event: observations.StacksSampled, state: RunState) -> None:
    if job := state.table.find(event.job):
        job.samples = [*job.samples, event][-MAX_SAMPLES:]


@_apply.register
def _parents_probed(event: observations.ParentsProbed, state: RunState) -> None:
    if job := state.table.find(event.job):
        job.parents = event


@_apply.register
def _files_checked(event: observations.FilesChecked, state: RunState) -> None:
    state.output.checked = event


@_apply.register
def _fallback_sought(event: observations.FallbackSought, state: RunState) -> None:
    state.output.fallback = event.found


@_apply.register
def _checkpoints_checked(event: observations.CheckpointsChecked, state: RunState) -> None:
    state.resume.checked = event


@_apply.register
def _skip_checkpoint(event: actions.SkipCheckpoint, state: RunState) -> None:
    if failure := state.attempt.failure:
        failure.findings = replace(failure.findings, fix=event.fix)


@_apply.register
def _keep_progress(event: actions.KeepProgress, state: RunState) -> None:
    state.resume.changes_kept = state.saves.changes
    state.attempt.topics.add(event.topic)


@_apply.register
def _requeued(event: observations.Requeued, state: RunState) -> None:
    if event.allocation is None:
        state.requeued = event
    else:
        state.allocation = event.allocation


@_apply.register
def _resume(event: actions.Resume, state: RunState) -> None:
    _set_life(state, event.pids, Life.RUNNING)


@_apply.register
def _monitor_peers(event: actions.MonitorPeers, state: RunState) -> None:
    state.peers.monitored, state.peers.failed_node, state.peers.shared_address = event, None, None


@_apply.register
def _address_shared(event: observations.AddressShared, state: RunState) -> None:
    state.peers.shared_address = event


@_apply.register
def _peer_failed(event: observations.PeerFailed, state: RunState) -> None:
    state.peers.failed_node = event.node


@_apply.register
def _suspend(event: actions.Suspend, state: RunState) -> None:
    _set_life(state, event.pids, Life.SUSPENDED)


@_apply.register
def _stop_processes(event: actions.StopProcesses, state: RunState) -> None:
    _set_life(state, event.pids, Life.STOPPING)


@_apply.register
def _stop_job(event: actions.StopJob, state: RunState) -> None:
    _set_life(state, event.pids, Life.STOPPING)
    stopped = [state.processes[pid] for pid in event.pids]
    job = state.table.add_stopped(stopped, event.time) if event.job is None else state.table.find(event.job)
    if job is not None:
        job.stop, job.culprit = event, state.processes[event.culprit]


@_apply.register
def _clear_leftovers(event: actions.ClearLeftovers, state: RunState) -> None:
    _set_life(state, list(state.processes), Life.STOPPING)


def _set_life(state: RunState, pids: list[int], life: Life) -> None:
    for pid in pids:
        if not state.processes[pid].is_gone:
            state.processes[pid].life = life


@_apply.register
def _stop_command(event: actions.StopCommand, state: RunState) -> None:
    state.command_stop = event


@_apply.register
def _leftovers_cleared(event: observations.LeftoversCleared, state: RunState) -> None:
    state.survivors = event.survivors


@_apply.register
def _driver_seen(event: observations.DriverSeen, state: RunState) -> None:
    state.attempt.driver = event


@_apply.register
def _log_diagnosed(event: observations.LogDiagnosed, state: RunState) -> None:
    state.attempt.log_diagnosis = event.diagnosis


@_apply.register
def _investigated(event: observations.Investigated, state: RunState) -> None:
    job, earlier = state.table.find(event.job), state.failure_of(event.job)
    failure = Failure(job, event.occasion, event.findings, *state.place_in_logs(job))
    if earlier is not None:
        failure.deferred_fix, failure.was_told = earlier.deferred_fix, earlier.was_told
    if job is None:
        state.failure_without_job = failure
    else:
        job.failure = failure
    if event.occasion is Occasion.COMMAND_EXITED:
        state.attempt.failure = failure
    if failure.log == state.log:
        state.diagnosed = [*state.diagnosed, event][-_MAX_DIAGNOSED:]


@_apply.register
def _failure_shared(event: observations.FailureShared, state: RunState) -> None:
    state.peers.shared = event
    if state.attempt.failure and event.findings:
        state.attempt.failure.findings = event.findings


@_apply.register
def _votes_counted(event: observations.VotesCounted, state: RunState) -> None:
    state.peers.votes = event


@_apply.register
def _fixes_tried(event: observations.FixesTried, state: RunState) -> None:
    if state.attempt.failure:
        state.attempt.failure.findings = event.findings


@_apply.register
def _defer_fix(event: actions.DeferFix, state: RunState) -> None:
    failure, earlier = state.failure_of(event.job), state.deferrals.get(event.names[0])
    if failure is not None:
        failure.deferred_fix = event.fix
        kept = [fix for fix in earlier.fixes if fix.id != event.fix.id] if earlier else []
        state.deferrals[event.names[0]] = Deferral(event.names, [*kept, event.fix], failure)


@_apply.register
def _close_log(event: actions.CloseLog, state: RunState) -> None:
    state.log, state.diagnosed = state.attempt.number + 1, []


@_apply.register
def _begin_attempt(event: actions.BeginAttempt, state: RunState) -> None:
    attempt, failed, rerun = state.attempt, state.table.find(event.failed), state.table.find(event.job)
    assert failed is not None and failed.failure is not None and failed.failure.deferred_fix is not None
    state.close_attempt(event.exit_code, failed.failure.findings.diagnosis)
    state.table.jobs.remove(failed)  # The two are runs of one job.
    earlier = frozenset(job.id for job in state.table.jobs if job is not rerun)
    launch = attempt.launch.with_fix(failed.failure.deferred_fix)
    state.weights.clear()
    state.attempt = OpenAttempt(attempt.number + 1, launch, failed.failure_point(event.time), earlier, rerun)


@_apply.register
def _prepare_relaunch(event: actions.PrepareRelaunch, state: RunState) -> None:
    state.relaunch = event


@_apply.register
def _relaunch(event: actions.Relaunch, state: RunState) -> None:
    assert state.exit is not None and state.attempt.failure is not None
    state.close_attempt(state.exit.code, state.attempt.failure.findings.diagnosis)


@_apply.register
def _finish(event: actions.Finish, state: RunState) -> None:
    assert state.exit is not None
    state.close_attempt(state.exit.code, event.diagnosis)


def failure_point(state: RunState, now: float) -> FailurePoint:
    """Returns how far the open attempt had come when it failed."""
    job = state.attempt.failure.job if state.attempt.failure else None
    saved_since = state.output.working_since if state.output.has_saved else None
    point = job.failure_point(now) if job else FailurePoint()
    progress = state.relaunch.progress if state.relaunch else state.earlier
    return replace(point, saved_since=state.attempt.previous_failure.saved_since or saved_since, progress=progress)
