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
from .console import Console, is_console

LOG_ONLY = 0  # As a target.
_STDOUT, _STDERR = 1, 2
_DRAIN_BLOCKS = 16  # Each takes all that a pipe holds; a process that never stops writing must not hold us.
_GLANCE_SECONDS = 1.0


class _Route:
    def __init__(self, handle: int, target: int) -> None:
        self._handle, self.target = handle, target
        self._console = Console(target) if target != LOG_ONLY and is_console(target) else None

    def fileno(self) -> int:
        return self._handle

    def read(self) -> bytes:
        """What is waiting. Raises OSError once the job has closed its end."""
        waiting = _winapi.PeekNamedPipe(self._handle)[0]
        if not isinstance(waiting, int) or not waiting:
            return b""
        reading, _ = _winapi.ReadFile(self._handle, waiting, True)
        reading.GetOverlappedResult(True)
        return bytes(reading.getbuffer() or b"")

    def write(self, data: bytes) -> None:
        """Raises OSError once our reader has gone. A full disk is no reason to stop; the log still gets it all."""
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
        self._last_glance: object = None

    def _use_log(self, path: str) -> None:
        self._log, self._log_path = Log(path, opener=open_shared), path

    def serve(self, control: "PipeConnection[bool, str]") -> None:
        """Obeys the watcher while there is one, and copies until the job has closed its output."""
        while not control.closed or self._routes:
            sources: list[Any] = [*self._routes, *[control] * (not control.closed)]
            ready = wait(sources, _GLANCE_SECONDS if self._screen else None)
            if control in ready:
                self._obey(control)
            elif not self._copy() and not ready:
                self._glance()

    def _copy(self) -> bool:
        has_copied = False
        for route in list(self._routes):
            try:
                if data := route.read():
                    has_copied = True
                    self._log.write(data)
                    route.write(data)
                    self._mid_line = not data.endswith(b"\n") if route.target == _STDERR else self._mid_line
            except OSError:
                self._routes.remove(route)
                route.close()  # Where our reader has gone, the job meets the broken pipe as it would have.
        return has_copied

    def _glance(self) -> None:
        """The log's age is the job's silence, and a job that prints straight to the console is not silent."""
        if self._screen is not None and (glance := self._screen.glance()) != self._last_glance:
            self._last_glance = glance
            with contextlib.suppress(OSError):
                os.utime(self._log_path)

    def _obey(self, control: "PipeConnection[bool, str]") -> None:
        try:
            order = control.recv()
            for _ in range(_DRAIN_BLOCKS):
                if not self._copy():
                    break
            if order == "finish" or order.startswith("log "):
                self._log.close()
                self._use_log(os.devnull if order == "finish" else order[4:])
                self._screen = None if order == "finish" else self._screen
            control.send(Console(_STDERR).is_mid_line if is_console(_STDERR) else self._mid_line)
            self._mid_line = self._mid_line and order != "line"
        except (OSError, EOFError):
            control.close()


def main(log_path: str, control: str, *routes: str) -> None:
    for number in (signal.SIGINT, signal.SIGBREAK):  # The job's last words come after these.
        signal.signal(number, signal.SIG_IGN)
    for descriptor in (_STDOUT, _STDERR):
        with contextlib.suppress(OSError):
            msvcrt.setmode(descriptor, os.O_BINARY)
    pairs = [route.split(">") for route in routes]
    relay = _Relay(log_path, [_Route(int(handle), int(target)) for handle, target in pairs])
    relay.serve(PipeConnection(int(control)))
