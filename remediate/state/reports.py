"""Folds the hook's reports into what is known of each process."""

from ..hook._ddp_watch_hook import events
from ..model.answer import Answer
from ..model.topology import Rendezvous
from .file_reports import FILE_EVENTS
from .handlers import apply_report, count_steps
from .processes import FIRST_STEPS, Ending, EndingKind, JoinStage, Signal, StoreCall, StoreStage, TrackedProcess, Work
from .run import RunState

_MAX_STORES = 8
_SLOWED_DOWN = 1.4
# Any Python can send these. One that only reports on its children may never load torch.
_FROM_ANY_PROCESS = (events.ChildReaped, events.SignalSent, events.SettingApplied, events.HookFailed, *FILE_EVENTS)
# A healthy job sends these for as long as it runs.
_ROUTINE = (events.Heartbeat, events.CollectivesCounted, events.Pace, events.NoProgress, events.ProgressResumed)
# For how long a signal explains an ending. A job may save for a while; a signal to a group may have missed it.
_SIGNAL_SECONDS, _GROUP_SIGNAL_SECONDS = 120.0, 5.0


def fold_report(state: RunState, event: events.ProcessEvent) -> None:
    state.report_at = event.received
    if not isinstance(event, _ROUTINE):
        state.news_at = event.received
    state.stubs.pop(event.pid, None)  # A stub's pid, in use again.
    process = state.processes.get(event.pid)
    if process is None or (
        process.is_gone and isinstance(event, events.ProgramEvent) and event.started > process.started
    ):
        process = TrackedProcess(event.pid, event.host, event.is_visible)
        if not isinstance(event, _FROM_ANY_PROCESS):
            state.processes[event.pid] = process
            state.unhooked.pop(event.pid, None)  # It was only slow to import torch.
    process.heard_at = event.received
    if isinstance(event, events.ParentEvent) and event.ppid is not None:
        process.ppid = event.ppid
        state.table.children[event.ppid].add(event.pid)
        state.stubs.update(dict.fromkeys(event.stubs, event.pid))
    if isinstance(event, events.ProgramEvent):
        program, process.started = process.program, event.started
        program.argv, program.cwd, program.env = event.argv, event.cwd, event.env
        program.python, program.torch_file, program.is_forked = event.python, event.torch_file, event.is_forked
        parent = state.processes.get(process.ppid) if event.is_forked else None
        program.command = parent.program.command if parent and parent.program.command else event.command
    apply_report(event, process, state)


def _reach(process: TrackedProcess, stage: JoinStage, now: float) -> None:
    process.membership.stage, process.membership.since = stage, now


@apply_report.register
def _heartbeat(event: events.Heartbeat, process: TrackedProcess, state: RunState) -> None:
    process.active_at = event.received


@apply_report.register
def _collectives_counted(event: events.CollectivesCounted, process: TrackedProcess, state: RunState) -> None:
    process.collectives, process.active_at = event, event.received
    job = state.table.job_of(process)
    counts = {rank: rank.collectives for rank in (job.ranks if job else ()) if rank.collectives}
    lowest = min((count.number for count in counts.values()), default=0)
    for rank, count in counts.items():
        # Without the flight recorder, a rank is known to wait only if it has begun a collective that another has not.
        rank.awaits_collective = count.number > lowest if count.has_unfinished is None else count.has_unfinished


@apply_report.register
def _no_progress(event: events.NoProgress, process: TrackedProcess, state: RunState) -> None:
    count_steps(process, event.steps, event.received - event.seconds)
    process.no_progress = event


@apply_report.register
def _progress_resumed(event: events.ProgressResumed, process: TrackedProcess, state: RunState) -> None:
    wait, process.no_progress = process.no_progress, None
    if wait is not None:
        process.last_wait, process.active_at = (wait, event.time), event.received
        if wait.steps > FIRST_STEPS:
            process.longest_pause = max(process.longest_pause, event.time - wait.time + wait.seconds)


@apply_report.register
def _group_left(event: events.GroupLeft, process: TrackedProcess, state: RunState) -> None:
    count_steps(process, event.steps, event.received)
    process.left = event


@apply_report.register
def _pace(event: events.Pace, process: TrackedProcess, state: RunState) -> None:
    count_steps(process, event.steps, event.received)
    process.pace, process.best_step_seconds = event, min(process.best_step_seconds, event.step_seconds)
    if job := state.table.job_of(process):
        if job.slowed_at is None and event.step_seconds > _SLOWED_DOWN * process.best_step_seconds:
            job.slowed_at = event.received
        job.has_new_pace = True


@apply_report.register(events.WeightsNotFinite)
@apply_report.register(events.WeightsUnchanged)
def _weights(
    event: events.WeightsNotFinite | events.WeightsUnchanged, process: TrackedProcess, state: RunState
) -> None:
    state.weights.setdefault(type(event), event)


@apply_report.register
def _torch_loaded(event: events.TorchLoaded, process: TrackedProcess, state: RunState) -> None:
    process.program.starting_env = event.env


@apply_report.register
def _became_rank(event: events.BecameRank, process: TrackedProcess, state: RunState) -> None:
    program = process.program
    program.starting_env, program.children = event.starting_env, event.children
    program.packages, program.answers_for_stack = event.packages, event.answers_for_stack


@apply_report.register
def _launching(event: events.Launching, process: TrackedProcess, state: RunState) -> None:
    state.table.close_launches(process, event.time)
    sizes = event.min_nodes, event.max_nodes, event.ranks_per_node
    process.rendezvous = Rendezvous(
        event.backend, event.endpoint, event.run_id, *sizes, event.node_rank, tuple(event.program)
    )
    if process.host is None:  # Under srun, the ranks of all nodes' launchers form one job.
        state.table.add_launcher(process, event.max_nodes * event.ranks_per_node, event.max_restarts, event.time)


@apply_report.register
def _rendezvous_started(event: events.RendezvousStarted, process: TrackedProcess, state: RunState) -> None:
    if process.rendezvous is not None and process.rendezvous.max_nodes > 1:
        _reach(process, JoinStage.JOINING, event.time)


@apply_report.register
def _rendezvous_completed(event: events.RendezvousCompleted, process: TrackedProcess, state: RunState) -> None:
    _reach(process, JoinStage.NOT_STARTED, event.time)  # A launcher joins no group.
    process.nodes_met = event.nodes


@apply_report.register
def _store_opening(event: events.StoreOpening, process: TrackedProcess, state: RunState) -> None:
    call = StoreCall(event.address, event.port, event.serves, event.time, event.frames)
    process.stores = [*process.stores, call][-_MAX_STORES:]
    process.program.frames = event.frames
    if event.world_size is not None and event.world_size > 0 and process.rendezvous is None:
        state.table.enter_store(process, call.port, event.world_size, event.time)


@apply_report.register
def _store_opened(event: events.StoreOpened, process: TrackedProcess, state: RunState) -> None:
    if process.stores:
        process.stores[-1].stage, process.stores[-1].port = StoreStage.OPEN, event.port
    state.table.leave_store(process)


@apply_report.register
def _store_failed(event: events.StoreFailed, process: TrackedProcess, state: RunState) -> None:
    if process.stores:
        process.stores[-1].stage, process.stores[-1].error = StoreStage.FAILED, event.error
    process.membership.error = event.error
    state.table.leave_store(process)


@apply_report.register
def _joining(event: events.Joining, process: TrackedProcess, state: RunState) -> None:
    membership = process.membership
    membership.rank, membership.backend, membership.built_backends = event.rank, event.backend, event.built_backends
    process.program.env, process.program.frames = event.env, event.frames
    _reach(process, JoinStage.JOINING, event.time)
    process.left = process.no_progress = process.last_wait = None
    if event.method is None:
        place = f"store {process.stores[-1].port}" if process.stores else "store"
    else:
        place = event.method.partition("?")[0]
    if place.startswith("file://"):
        state.output.stores.add(place.removeprefix("file://"))
    if place == "env://":
        place = f"port {event.env.get('MASTER_PORT')}"
    state.table.add_rank(process, place, event.world_size, event.time)


@apply_report.register
def _group_initialised(event: events.GroupInitialised, process: TrackedProcess, state: RunState) -> None:
    membership = process.membership
    membership.rank, membership.backend, membership.error = event.rank, event.backend, ""
    membership.cpu_backend = event.cpu_backend
    job = state.table.job_of(process)
    if job is not None and job.world_size is None:  # MPI tells a rank its place only now.
        state.table.add_rank(process, event.backend, event.world_size, event.time)
    _reach(process, JoinStage.INITIALISED, event.time)


@apply_report.register
def _joined(event: events.Joined, process: TrackedProcess, state: RunState) -> None:
    _reach(process, JoinStage.JOINED, event.time)
    process.working_since = process.working_since or event.time
    state.output.working_since = state.output.working_since or event.time


@apply_report.register
def _join_failed(event: events.JoinFailed, process: TrackedProcess, state: RunState) -> None:
    _reach(process, JoinStage.FAILED, event.time)
    process.membership.error = event.error


@apply_report.register
def _subgroup_failed(event: events.SubgroupFailed, process: TrackedProcess, state: RunState) -> None:
    process.membership.error = event.error
    process.program.env, process.program.frames = event.env, event.frames


@apply_report.register
def _computing(event: events.Computing, process: TrackedProcess, state: RunState) -> None:
    work = process.work = process.work or Work(event.time, event.received)
    process.working_since = process.working_since or event.time
    state.output.working_since = state.output.working_since or event.time
    state.output.computing_since = state.output.computing_since or event.time
    work.gpu, work.is_gpu_build = event.gpu or work.gpu, event.is_gpu_build
    if event.device not in work.devices:
        work.devices.append(event.device)
    if event.is_step:
        count_steps(process, 1, event.received)
    if state.table.job_of(process) is None:
        process.membership.rank = 0
        state.table.add_single(process, event.time)


@apply_report.register
def _gradient_exchange(event: events.GradientExchange, process: TrackedProcess, state: RunState) -> None:
    if process.work is not None:
        process.work.exchanges_gradients = Answer.of(event.seen)


@apply_report.register
def _capturing(event: events.Capturing, process: TrackedProcess, state: RunState) -> None:
    process.capture = event


@apply_report.register
def _lock_awaited(event: events.LockAwaited, process: TrackedProcess, state: RunState) -> None:
    process.lock = event


@apply_report.register
def _lock_wait_ended(event: events.LockWaitEnded, process: TrackedProcess, state: RunState) -> None:
    process.lock = None


@apply_report.register
def _signal_sent(event: events.SignalSent, sender: TrackedProcess, state: RunState) -> None:
    if event.target is None:
        targets, seconds = [one for one in state.processes.values() if one.host == sender.host], _GROUP_SIGNAL_SECONDS
    else:
        pid = state.stubs.get(event.target, event.target)
        state.table.children[sender.pid].add(pid)  # It may not have lived long enough to report.
        targets, seconds = [state.processes[pid]] if pid in state.processes else [], _SIGNAL_SECONDS
    for target in targets:
        if target.ending is None:
            since = target.signal.time if target.signal and event.time <= target.signal.until else event.time
            target.signal = Signal(since, event.time + seconds)


@apply_report.register
def _exited(event: events.Exited, process: TrackedProcess, state: RunState) -> None:
    kind = EndingKind.RAISED if event.raised else EndingKind.CHOSEN
    process.end(Ending(event.time, kind, event.code, event.exception))
    process.program.is_worker, process.is_in_step = event.is_worker, event.is_in_step
    count_steps(process, event.steps, event.received)
    if event.code == 0 and not event.raised:
        state.saves.settle(event.pid)
    failed_in_own_store = any(call.stage is StoreStage.FAILED for call in process.stores)
    if not event.raised or state.table.job_of(process) is not None:
        return
    program = process.program
    if event.is_worker or failed_in_own_store:
        state.table.add_early_failure(process, event.time)
    elif not (program.is_forked or process.ppid in state.processes or process.pid in state.table.children):
        if program.argv[:1] == ["-c"]:  # That is how scripts test whether something can be imported.
            return
        state.failed_scripts.append(process)


@apply_report.register
def _child_reaped(event: events.ChildReaped, parent: TrackedProcess, state: RunState) -> None:
    child = state.processes.get(state.stubs.get(event.child, event.child))
    if child is None:
        return
    ending = child.ending or Ending(event.time, EndingKind.UNSEEN)
    if ending.kind is EndingKind.STOPPED or (ending.was_reported and ending.code is not None):
        return
    child.end(
        Ending(ending.time, ending.kind if ending.was_reported else EndingKind.CRASHED, event.code, ending.exception)
    )


@apply_report.register
def _setting_applied(event: events.SettingApplied, process: TrackedProcess, state: RunState) -> None:
    state.applied_settings.add(event.setting)


@apply_report.register
def _hook_failed(event: events.HookFailed, process: TrackedProcess, state: RunState) -> None:
    state.hook_error = state.hook_error or f"{event.where}: {event.error}"
