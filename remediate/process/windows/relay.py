"""Copies the job's output to where it was meant to go, and into the attempt's log.

It runs as a process of its own, so that the job trains on when the watcher is killed.
"""

import contextlib
import errno
import os
import signal
import sys
from typing import Any

assert sys.platform == "win32"

import _winapi
import msvcrt
from multiprocessing.connection import PipeConnection, wait

from ..log import Log
from .api import open_shared
from .console import Console, is_console, without_marks

LOG_ONLY = 0  # The target of a route whose data is logged but not shown.
_STDOUT, _STDERR = 1, 2
_DRAIN_BLOCKS = 16  # Each takes all that a pipe holds; a process that never stops writing must not hold us.
_SCREEN_POLL_SECONDS = 1.0


class _Route:
    """One pipe from the job, and the descriptor that its data is copied to."""

    def __init__(self, handle: int, target: int) -> None:
        self._handle, self.target = handle, target
        self._console = Console(target) if target != LOG_ONLY and is_console(target) else None

    def fileno(self) -> int:
        return self._handle

    def read(self) -> bytes:
        """Returns the data that is waiting. Raises OSError once the job has closed its end."""
        waiting = _winapi.PeekNamedPipe(self._handle)[0]
        if not isinstance(waiting, int) or not waiting:
            return b""
        reading, _ = _winapi.ReadFile(self._handle, waiting, True)
        reading.GetOverlappedResult(True)
        return bytes(reading.getbuffer() or b"")

    def unmarked(self, data: bytes) -> bytes:
        """Returns the data as the job wrote it. The hook adds its marks only on a pipe that leads to a console."""
        return data if self._console is None else without_marks(data)

    def write(self, data: bytes) -> None:
        """Copies the data to the target. Raises OSError once our reader has gone, but not when a disk is full."""
        if self._console is not None:
            self._console.write(data)
            return
        rest = memoryview(b"" if self.target == LOG_ONLY else data)
        try:
            while rest:
                rest = rest[os.write(self.target, rest) :]
        except OSError as error:
            if error.errno in (errno.EPIPE, errno.EINVAL):  # The C library has both for a closed pipe.
                raise

    def close(self) -> None:
        _winapi.CloseHandle(self._handle)


class _Relay:
    def __init__(self, log_path: str, routes: list[_Route]) -> None:
        self._routes = routes
        self._use_log(log_path)
        self._mid_line = False
        self._screen = Console(_STDOUT) if is_console(_STDOUT) else None
        self._last_snapshot: object = None

    def _use_log(self, path: str) -> None:
        self._log, self._log_path = Log(path, opener=open_shared), path

    def serve(self, control: "PipeConnection[bool, str]") -> None:
        """Answers the watcher's requests while it lives, and copies until the job has closed its output."""
        while not control.closed or self._routes:
            sources: list[Any] = [*self._routes]
            if not control.closed:
                sources.append(control)
            ready = wait(sources, _SCREEN_POLL_SECONDS if self._screen else None)
            if control in ready:
                self._answer(control)
            elif not self._copy() and not ready:
                self._note_console_output()

    def _copy(self) -> bool:
        has_copied = False
        for route in list(self._routes):
            try:
                if data := route.read():
                    has_copied = True
                    written = route.unmarked(data)
                    self._log.write(written)
                    route.write(data)
                    if written and route.target == _STDERR:
                        self._mid_line = not written.endswith(b"\n")
            except OSError:
                self._routes.remove(route)
                route.close()  # If our reader has gone, the job now gets the broken pipe that it would get without us.
        return has_copied

    def _note_console_output(self) -> None:
        """Touches the log when the screen has changed.

        The watcher takes the log's age as the time since the job last printed, and stdout goes straight to the console.
        """
        if self._screen is not None and (snapshot := self._screen.snapshot()) != self._last_snapshot:
            self._last_snapshot = snapshot
            with contextlib.suppress(OSError):
                os.utime(self._log_path)

    def _answer(self, control: "PipeConnection[bool, str]") -> None:
        try:
            request = control.recv()
            for _ in range(_DRAIN_BLOCKS):
                if not self._copy():
                    break
            if request == "finish":
                self._log.close()
                self._use_log(os.devnull)
                self._screen = None
            elif request.startswith("log "):
                self._log.close()
                self._use_log(request.removeprefix("log "))
            control.send(Console(_STDERR).is_mid_line if is_console(_STDERR) else self._mid_line)
            if request == "line":
                self._mid_line = False
        except (OSError, EOFError):
            control.close()


def main(log_path: str, control: str, *routes: str) -> None:
    for number in (signal.SIGINT, signal.SIGBREAK):  # The job may still print after these signals.
        signal.signal(number, signal.SIG_IGN)
    for descriptor in (_STDOUT, _STDERR):
        with contextlib.suppress(OSError):
            msvcrt.setmode(descriptor, os.O_BINARY)
    pairs = [route.split(">") for route in routes]
    relay = _Relay(log_path, [_Route(int(handle), int(target)) for handle, target in pairs])
    relay.serve(PipeConnection(int(control)))
