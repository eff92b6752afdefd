"""One start of the command."""

import shutil
import subprocess
import sys
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

import psutil

from .limits import raised
from .pause import PauseWatch
from .script_group import ScriptGroup
from .streams import open_streams
from .tree import ProcessTree

_CREATE_SUSPENDED = 0x4
_Started = tuple[subprocess.Popen[bytes], ProcessTree]


class CannotStart(Exception):
    """The command is missing or not executable. `exit_code` is the one that a shell would give."""

    def __init__(self, message: str, exit_code: int) -> None:
        super().__init__(message)
        self.exit_code = exit_code


class Execution:
    def __init__(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        *,
        marker: str,
        limits: Mapping[str, int],
        log: Path,
        watched_signals: Collection[int],
        on_exit: Callable[[], None],
    ) -> None:
        self.streams = open_streams(log, watched_signals)
        self._group: ScriptGroup | None = None
        try:
            with raised(limits):
                self._process, self.tree = self._start(command, {**env, **self.streams.variables}, marker)
        except OSError as error:
            self.streams.started()
            self.close()
            raise _explain(command[0], error) from None
        self.streams.started()
        self.pid = self._process.pid
        self.pause = PauseWatch(self.tree) if sys.platform == "win32" else None
        self._waiter = threading.Thread(target=self._await_exit, args=(on_exit,), daemon=True)
        self._waiter.start()

    if sys.platform == "win32":

        def _start(self, command: Sequence[str], env: Mapping[str, str], marker: str) -> _Started:
            from .windows.job_object import JobObject
            from .windows.programs import command_line

            line, env = command_line(command, env)
            # Suspended, it cannot start anything before it is in the Job Object.
            process = self._spawn(line, env, creationflags=_CREATE_SUSPENDED)
            try:
                return process, ProcessTree(process.pid, (marker, env[marker]), JobObject(process.pid).pids)
            finally:
                psutil.Process(process.pid).resume()

    else:

        def _start(self, command: Sequence[str], env: Mapping[str, str], marker: str) -> _Started:
            self._group = ScriptGroup() if ScriptGroup.is_needed(command) else None
            process = self._spawn(command, env, prepare=self._group.create_in_child if self._group else None)
            tree = ProcessTree(process.pid, (marker, env[marker]))
            if self._group is not None:
                self._group.pass_signals_to(tree)
            return process, tree

    def _spawn(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        creationflags: int = 0,
        prepare: Callable[[], None] | None = None,
    ) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            command,
            env=env,
            stdout=self.streams.stdout,
            stderr=self.streams.stderr,
            close_fds=False,  # Descriptors that we were given, as by `<(...)` or make, are meant for the job.
            creationflags=creationflags,
            preexec_fn=prepare,
        )

    def _await_exit(self, on_exit: Callable[[], None]) -> None:
        self._process.wait()
        on_exit()

    @property
    def exit_code(self) -> int | None:
        """Negative for a signal (never on Windows), and None while the command runs."""
        return self._process.returncode

    def close(self) -> None:
        if self._group is not None:
            self._group.close()
        self.streams.close()

    def terminate(self) -> None:
        self._process.terminate()

    def wait(self, seconds: float) -> int | None:
        self._waiter.join(seconds)
        return self.exit_code


def _explain(program: str, error: OSError) -> CannotStart:
    hint = f"; try: ddp-watch -- python {program}" if program.endswith(".py") else ""
    if isinstance(error, FileNotFoundError):
        reason = "its interpreter was not found" if shutil.which(program) else "no such command"
        return CannotStart(f"{program}: {reason}{hint}", 127)
    return CannotStart(f"{program}: cannot run it ({error.strerror}){hint}", 126)
