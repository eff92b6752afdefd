"""What the handlers of the hook's reports share. Each registers for its event with `apply_report`."""

from functools import singledispatch

from ..hook._ddp_watch_hook import events
from .processes import TrackedProcess
from .run import RunState


@singledispatch
def apply_report(event: events.ProcessEvent, process: TrackedProcess, state: RunState) -> None:
    """A redirection matters only to those who read the log."""


def count_steps(process: TrackedProcess, steps: int, now: float) -> None:
    if process.work is not None and steps > process.work.steps:
        process.work.steps, process.work.stepped_at = steps, now
