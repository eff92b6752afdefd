"""Runs the policy again on a journal, with no process and no waiting."""

from collections.abc import Iterable

from ..hook._ddp_watch_hook.events import Event
from ..model.actions import Action, Finish, Relaunch
from ..model.observations import CommandStarted, Tick
from ..state.fold import fold
from ..state.run import RunState
from .decide import decide


class Replay:
    """Takes the evidence from recorded events, and the decisions from today's policy.

    Where the policy asks what the recorded run never asked, no reply comes, and it decides nothing further.
    """

    def __init__(self, start: CommandStarted) -> None:
        self.state = RunState(start)
        self.now = start.time
        self.actions: list[Action] = []

    def feed(self, event: Event) -> None:
        if isinstance(event, Action) or self.state.has_done(Finish) or self.state.has_done(Relaunch):
            return
        fold(self.state, event)
        if isinstance(event, Tick):
            self.now = event.time
            if action := decide(self.state, self.now):
                action.time = self.now
                self.actions.append(action)
                fold(self.state, action)


def replay(events: Iterable[Event]) -> Replay | None:
    """Returns None for a journal that has lost its first entry, without which nothing can be decided."""
    remaining = iter(events)
    start = next(remaining, None)
    if not isinstance(start, CommandStarted):
        return None
    run = Replay(start)
    for event in remaining:
        run.feed(event)
    return run
