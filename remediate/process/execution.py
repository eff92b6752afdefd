"""One start of the command."""

import os
import shutil
import subprocess
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from .limits import raised
from .streams import open_streams
from .tree import ProcessTree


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
        # Windows finds `.bat` and `.cmd` files only by their full name.
        program = shutil.which(command[0]) or command[0] if os.name == "nt" else command[0]
        try:
            with raised(limits):
                self._process = subprocess.Popen(
                    [program, *command[1:]],
                    env=env,
                    stdout=self.streams.stdout,
                    stderr=self.streams.stderr,
                    close_fds=False,  # Descriptors that we were given, as by `<(...)` or make, are meant for the job.
                )
        except OSError as error:
            self.streams.started()
            self.streams.close()
            raise _explain(command[0], error) from None
        self.streams.started()
        self.pid = self._process.pid
        self.tree = ProcessTree(self.pid, (marker, env[marker]))
        self._waiter = threading.Thread(target=self._await_exit, args=(on_exit,), daemon=True)
        self._waiter.start()

    def _await_exit(self, on_exit: Callable[[], None]) -> None:
        self._process.wait()
        on_exit()

    @property
    def exit_code(self) -> int | None:
        """Negative for a signal, and None while the command runs."""
        return self._process.returncode

    def wait(self, seconds: float) -> int | None:
        self._waiter.join(seconds)
        return self.exit_code


def _explain(program: str, error: OSError) -> CannotStart:
    hint = f"; try: ddp-watch -- python {program}" if program.endswith(".py") else ""
    if isinstance(error, FileNotFoundError):
        reason = "its interpreter was not found" if shutil.which(program) else "no such command"
        return CannotStart(f"{program}: {reason}{hint}", 127)
    return CannotStart(f"{program}: cannot run it ({error.strerror}){hint}", 126)
