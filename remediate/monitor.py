"""Follows one start of the command, from launch until it and its ranks have ended."""

import contextlib
import os
import time
from collections.abc import Callable
from pathlib import Path

from .channel import VARIABLE, Channel
from .fix import Launch
from .process import tree
from .process.execution import Execution
from .process.signals import Signals
from .roster import Roster
from .stranded import stop_members, stop_stranded_ranks

_BUSY_TICK, _QUIET_TICK = 0.05, 0.5
_BUSY_SECONDS = 30.0  # After any report, since failures cluster around start-up.
_TREE_SECONDS = 15.0


class Monitor(contextlib.AbstractContextManager["Monitor"]):
    def __init__(self, launch: Launch, log: Path, signals: Signals) -> None:
        self._signals = signals
        self.channel = Channel()
        self.channel.publish(launch.hook_settings)
        self.launched = time.time()
        try:
            self.execution = Execution(
                launch.command,
                self.channel.environment(launch.environment(os.environ)),
                marker=VARIABLE,
                log=log,
                watched_signals=signals.watched,
                on_exit=signals.wake,
            )
        except BaseException:
            self.channel.close()
            raise
        self.roster = Roster(self.channel, self.execution.tree.adopt)
        self.fault: Exception | None = None
        self._next_refresh = time.monotonic() + 1

    def __exit__(self, *_: object) -> None:
        stop_members([member for member in self.roster.members.values() if member.is_suspended])
        self.execution.streams.close()
        self.channel.close()

    def follow(self, on_tick: Callable[[], None]) -> int:
        """Returns the command's exit code, negative for a signal."""
        while True:
            self._signals.forward(self.execution)
            exit_code = self.execution.exit_code
            self._observe(on_tick if exit_code is None else None)
            if exit_code is not None and not self._ranks_are_stopping():
                self.execution.streams.flush()
                return exit_code
            is_busy = time.time() - self.roster.last_event_at < _BUSY_SECONDS
            self._signals.sleep(_BUSY_TICK if is_busy else _QUIET_TICK)

    def _ranks_are_stopping(self) -> bool:
        """After a signal, ranks may outlive their launcher while they save."""
        ranks = [member for job in self.roster.jobs for member in job.members if not member.is_suspended]
        return self._signals.stop_request is not None and any(tree.is_alive(rank.process) for rank in ranks)

    def _observe(self, on_tick: Callable[[], None] | None) -> None:
        if self.fault is not None:
            return
        try:
            self.roster.update()
            if time.monotonic() > self._next_refresh:
                self.execution.tree.refresh()
                age = time.time() - self.launched
                self._next_refresh = time.monotonic() + min(age, _TREE_SECONDS)
            if on_tick is not None and self._signals.stop_request is None:
                for job in self.roster.jobs:
                    stop_stranded_ranks(job)
                on_tick()
        except Exception as error:  # From here on we only pass signals and output along.
            self.fault = error
