"""The job's stdout and stderr, as the watcher sees them on any system."""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from pathlib import Path

STDOUT, STDERR = 1, 2
RELAY_TIMEOUT = 2.0


def fill_closed_streams() -> None:
    """Otherwise the next file that we open would take the number, and be given the job's output."""
    for descriptor in (0, STDOUT, STDERR):
        try:
            os.fstat(descriptor)
        except OSError:
            os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)


def relay_command(module: str, *arguments: object) -> list[str]:
    """Imported from this folder, a relay loads none of the rest of ddp-watch."""
    start = f"import sys; sys.path.append(sys.argv[1]); from process.{module} import main; main(*sys.argv[2:])"
    # On Windows, a virtual environment's python.exe only starts the real one.
    python = getattr(sys, "_base_executable", sys.executable) if os.name == "nt" else sys.executable
    return [python, "-I", "-S", "-c", start, *map(str, [Path(__file__).parents[1], *arguments])]


class Streams(ABC):
    """Give the job `stdout` (None for our own), `stderr` and `variables`; call `started` once it has them."""

    stdout: int | None = None
    stderr: int
    variables: Mapping[str, str] = {}
    _log_only: int

    def add_to_log(self, data: bytes) -> None:
        with open(self._log_only, "wb", closefd=False) as pipe:
            pipe.write(data)

    def started(self) -> None:
        for descriptor in {self.stdout, self.stderr}:
            if descriptor is not None:
                os.close(descriptor)

    @abstractmethod
    def flush(self) -> None:
        """Waits briefly until all that the job has written is in the log."""

    @abstractmethod
    def claim_line(self) -> bool:
        """Whether a message of ours must first end a line that the job left open on stderr."""

    @abstractmethod
    def switch_log(self, log: Path) -> None: ...

    def group_signals(self) -> list[int]:
        """The signals seen, since the last call, to have reached our whole process group."""
        return []

    def resize(self) -> None:  # noqa: B027
        """Gives the job's terminals, where it has its own, the size of ours."""

    def close(self) -> None:
        os.close(self._log_only)
        self._finish()

    @abstractmethod
    def _finish(self) -> None: ...


if sys.platform == "win32":

    def open_streams(log: Path, watched_signals: Collection[int]) -> Streams:
        from .windows.streams import WindowsStreams

        return WindowsStreams(log)

else:

    def open_streams(log: Path, watched_signals: Collection[int]) -> Streams:
        from .posix_streams import PosixStreams

        return PosixStreams(log, watched_signals)
