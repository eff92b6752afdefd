"""Folds the hook's reports of the files and checkpoints that a job reads and writes."""

from ..hook._ddp_watch_hook import events
from .handlers import apply_report, count_steps
from .processes import TrackedProcess
from .run import RunState, WrittenFile

_MAX_FILES = 1000
# These count even from a process that never loads torch.
FILE_EVENTS = (
    events.FileRead,
    events.FileWritten,
    events.WorkPutAside,
    events.Saved,
    events.SaveBegun,
    events.CompanionWritten,
    events.TrainingBegun,
    events.SaveEnded,
    events.SaveMoved,
    events.SavesSettled,
    events.CheckpointRead,
    events.FirstWeights,
)


@apply_report.register
def _saved(event: events.Saved, process: TrackedProcess, state: RunState) -> None:
    if state.output.checkpoint is None:
        state.output.checkpoint = event.path


@apply_report.register
def _file_written(event: events.FileWritten, process: TrackedProcess, state: RunState) -> None:
    files = state.output.files
    files.pop(event.path, None)
    files[event.path] = WrittenFile(event.time, event.after_work, process)
    if len(files) > _MAX_FILES:  # Any one of them is enough to block a relaunch.
        del files[next(iter(files))]


@apply_report.register
def _work_put_aside(event: events.WorkPutAside, process: TrackedProcess, state: RunState) -> None:
    state.output.backup = event.path


@apply_report.register
def _file_read(event: events.FileRead, process: TrackedProcess, state: RunState) -> None:
    state.resume.newest_read = max(state.resume.newest_read, event.modified)


@apply_report.register
def _save_begun(event: events.SaveBegun, process: TrackedProcess, state: RunState) -> None:
    count_steps(process, event.steps, event.received)
    job = state.table.job_of(process)
    if job is not None:
        state.saves.begin(event, job.id, process.rank, event.steps)
    elif (job := state.principal_job) and not job.is_over and event.is_forked:  # A child saves for its parent.
        state.saves.begin(event, job.id, None, job.steps)


@apply_report.register
def _companion_written(event: events.CompanionWritten, process: TrackedProcess, state: RunState) -> None:
    state.saves.add_companion(event)


@apply_report.register
def _training_begun(event: events.TrainingBegun, process: TrackedProcess, state: RunState) -> None:
    if event.number == 1:
        state.resume.trainings.clear()  # Those were another script's.
    state.resume.trainings[event.number] = event.steps


@apply_report.register
def _save_ended(event: events.SaveEnded, process: TrackedProcess, state: RunState) -> None:
    state.saves.end(event)


@apply_report.register
def _save_moved(event: events.SaveMoved, process: TrackedProcess, state: RunState) -> None:
    state.saves.move(event)


@apply_report.register
def _saves_settled(event: events.SavesSettled, process: TrackedProcess, state: RunState) -> None:
    state.saves.settle(event.pid)


@apply_report.register
def _checkpoint_read(event: events.CheckpointRead, process: TrackedProcess, state: RunState) -> None:
    state.resume.read.add(event.path)


@apply_report.register
def _first_weights(event: events.FirstWeights, process: TrackedProcess, state: RunState) -> None:
    state.resume.first_weights.add(event.digest)


@apply_report.register
def _started_afresh(event: events.StartedAfresh, process: TrackedProcess, state: RunState) -> None:
    state.resume.afresh = state.resume.afresh or event
