"""Follows one start of the command, from launch until it and its ranks have ended."""

import contextlib
import os
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from ddp_watch.analyzer.diagnosis import Diagnosis

from . import shim
from .channel import VARIABLE, Channel
from .cluster.lookout import Lookout
from .cluster.site import Site, find_site
from .cluster.spread import carrying, spreading_call
from .fix import Launch
from .jobs import Job
from .launchers import program_name
from .listener import Listener
from .log_files import LogFiles
from .options import Options
from .probes.job import is_partial, is_whole
from .process import tree
from .process.execution import Execution
from .process.signals import Signals
from .roster import Roster
from .stalls.joining import JoinWatch
from .stalls.proof import PATIENCE_SECONDS
from .stalls.spread import SpreadWatch
from .stalls.stranded import StrandedRanks, stop_members
from .stalls.training import TrainingWatch
from .unhooked import Unhooked

_BUSY_TICK, _QUIET_TICK = 0.05, 0.5
_BUSY_SECONDS = 30.0  # After any report, since failures cluster around start-up.
_TREE_SECONDS = 15.0


class Monitor(contextlib.AbstractContextManager["Monitor"]):
    def __init__(
        self, launch: Launch, attempt: int, log: Path, options: Options, signals: Signals, listener: Listener
    ) -> None:
        self._options, self._signals, self._listener = options, signals, listener
        self._launch, self._attempt, self.log = launch, attempt, log
        env = self._env = launch.environment(os.environ)
        self.spreading = spreading_call(launch.command, env)
        self.channel = Channel(options.home if self.spreading else None)
        self._log_files = LogFiles(options.log)
        self.launched = time.time()
        try:
            self.execution = self._start(launch, self.channel.environment(env))
        except BaseException:
            self.channel.close()
            raise
        self.roster = Roster(self.channel, self.execution.tree.adopt)
        self.unhooked = Unhooked(self.roster.members)
        self.fault: Exception | None = None
        self._next_refresh = time.monotonic() + 0.5
        self._stranded = StrandedRanks(self.channel)
        self._training = TrainingWatch(self.channel, self._note)
        self._joining = JoinWatch(
            self.execution.tree, lambda job: is_whole(job, self.roster, launch.command, env), self._note
        )
        self._spread = SpreadWatch(self.roster)
        self.lookout = Lookout(self.site_of, self._stranded)

    def site_of(self, job: Job | None) -> Site | None:
        if self.spreading or not self._options.meet_timeout:
            return None
        return find_site(job, self.roster, self._launch.command, self._attempt, self._options.meet_at)

    @property
    def stop_diagnosis(self) -> Diagnosis | None:
        """Where we stopped the whole command for a reason that its log does not hold."""
        return self._spread.diagnosis

    def _start(self, launch: Launch, env: dict[str, str]) -> Execution:
        settings, command = launch.hook_settings, list(launch.command)
        self.channel.publish(settings)
        if self.spreading:
            command, env = carrying(launch, self.spreading, env, self._options.hang_timeout)
        if settings.get("shim"):
            folder = self.channel.folder / "bin"
            with contextlib.suppress(OSError):
                shim.install(folder, env.get("PATH", os.defpath))
                env["PATH"] = os.pathsep.join([str(folder), env.get("PATH", os.defpath)])
                if program_name(command[0]).startswith("python"):
                    command[:1] = shim.through_shim(folder, command[0])
        return Execution(
            command,
            env,
            marker=VARIABLE,
            limits=settings.get("limits", {}),
            log=self.log,
            watched_signals=self._signals.watched,
            on_exit=self._signals.wake,
        )

    def __exit__(self, *_: object) -> None:
        stop_members([member for member in self.roster.members.values() if member.is_suspended])
        self.lookout.close()
        self._log_files.close()
        self.execution.streams.close()
        self.channel.close()

    def speak(self) -> Listener:
        """The listener, once the job's output so far is out and its last line is ended."""
        if self.execution.streams.claim_line():
            self._listener.end_line()
        return self._listener

    def _note(self, text: str) -> None:
        self.speak().note(text)

    def flush_log(self) -> None:
        self._log_files.catch_up()
        self.execution.streams.flush()

    def switch_log(self, log: Path) -> None:
        self.flush_log()
        self.execution.streams.switch_log(log)
        self.log = log

    def follow(self, on_tick: Callable[[], None]) -> int:
        """Returns the command's exit code, negative for a signal."""
        while True:
            with contextlib.suppress(psutil.Error, OSError):
                self._signals.forward(self.execution)
            exit_code = self.execution.exit_code
            self._observe(on_tick if exit_code is None else None)
            if exit_code is not None and not self._ranks_are_stopping():
                self.flush_log()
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
            self.roster.update(is_last=on_tick is None)
            for job in self.roster.jobs[-2:]:
                job.is_partial = is_partial(job, self._launch.command, self._env)
            self._log_files.follow(self.roster.new_log_files, self.execution.streams.add_to_log)
            self.roster.new_log_files.clear()
            if time.monotonic() > self._next_refresh:
                self.unhooked.inspect(self.execution.tree.refresh())
                age = time.time() - self.launched
                self._next_refresh = time.monotonic() + min(max(age / 10, 0.5), _TREE_SECONDS)
            if on_tick is not None and self._signals.stop_request is None:
                self._check_for_stalls()
                on_tick()
        except Exception as error:  # From here on we only pass signals and output along.
            self.fault = error

    def _check_for_stalls(self) -> None:
        # The job stood still with us, and gets its full time again.
        if time.time() - self._signals.resumed_at < max(PATIENCE_SECONDS, self._options.hang_timeout or 0):
            return
        if not self.spreading:
            for job in self.roster.jobs:
                if not job.is_over and not job.is_superseded:
                    self._check_for_stall(job)
        elif reason := self._spread.reason_to_stop(self._options.hang_timeout, self._silent_for()):
            self._note(f"stopping the job: {reason}")
            self._spread.has_stopped = True
            self.execution.terminate()  # It alone can reach its ranks, so it is never killed.

    def _check_for_stall(self, job: Job) -> None:
        if job.failed_at is not None and not job.was_abandoned:
            self._stranded.check(job)
            return
        timeout, silent_for = self._options.hang_timeout, self._silent_for()
        job.verdict = (
            self._joining.check(job, timeout, silent_for)
            or self._training.check(job, timeout, silent_for)
            or self.lookout.check(job)
        )
        if job.verdict is not None:
            self._note(f"stopping the job: {job.verdict.diagnosis.summary}")
            stop_members(job.members)

    def _silent_for(self) -> float:
        try:
            return time.time() - self.log.stat().st_mtime if self.log.is_file() else 0.0
        except OSError:
            return 0.0
