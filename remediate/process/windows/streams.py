"""The job's stdout and stderr on Windows: pipes, read by the relay.

A stdout that is a console stays one. On a pipe, Python would hold its output back, and would raise at the first
character that the code page lacks. Python's stderr does neither, and that is where failures are reported.
"""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

assert sys.platform == "win32"

import _winapi
import msvcrt
from multiprocessing.connection import Pipe

from ..streams import RELAY_TIMEOUT, STDERR, STDOUT, Streams, relay_command
from .api import is_same_object
from .console import is_console
from .relay import LOG_ONLY

_PIPE_BYTES = 1 << 18
_READ_ATTRIBUTES = 0x80


class WindowsStreams(Streams):
    def __init__(self, log: Path) -> None:
        self._routes: dict[int, int] = {}
        self.stderr, name = self._open(STDERR)
        if is_console(STDERR):
            self.variables = {"DDP_WATCH_CONSOLE": name}
        if not is_console(STDOUT):
            self.stdout = self.stderr if is_same_object(STDOUT, STDERR) else self._open(STDOUT)[0]
        self._log_only = self._open(LOG_ONLY)[0]
        self._control, theirs = Pipe()
        self._unanswered = 0
        try:
            self._relay = _start_relay(log, theirs.fileno(), self._routes)
        finally:
            theirs.close()
            for handle in self._routes:
                _winapi.CloseHandle(handle)

    def _open(self, target: int) -> tuple[int, str]:
        """Opens a pipe to the relay, and returns its writing end and its name.

        It is a named pipe, because only those can be waited on together. We take its only instance at once.
        """
        name = f"ddp-watch-{os.urandom(12).hex()}"
        path = rf"\\.\pipe\{name}"
        mode = _winapi.PIPE_ACCESS_INBOUND | _winapi.FILE_FLAG_OVERLAPPED | _winapi.FILE_FLAG_FIRST_PIPE_INSTANCE
        source = _winapi.CreateNamedPipe(path, mode, _winapi.PIPE_WAIT, 1, 0, _PIPE_BYTES, 0, _winapi.NULL)
        self._routes[source] = target
        access = _winapi.GENERIC_WRITE | _READ_ATTRIBUTES
        sink = _winapi.CreateFile(path, access, 0, _winapi.NULL, _winapi.OPEN_EXISTING, 0, _winapi.NULL)
        return msvcrt.open_osfhandle(sink, os.O_WRONLY | os.O_NOINHERIT), name

    def _request(self, request: str, timeout: float | None = RELAY_TIMEOUT) -> bool:
        """Sends a request to the relay, and returns whether the job has left a line open on stderr."""
        is_mid_line = False
        with contextlib.suppress(OSError, EOFError):
            self._control.send(request)
            self._unanswered += 1
            while self._unanswered and self._control.poll(timeout):
                is_mid_line = self._control.recv()
                self._unanswered -= 1
        return is_mid_line

    def flush(self) -> None:
        self._request("flush")

    def claim_line(self) -> bool:
        return self._request("line")

    def switch_log(self, log: Path) -> None:
        self._request(f"log {log}")

    def _finish(self) -> None:
        self._request("finish", timeout=None)  # A slow reader, such as a pager, gets every byte.
        self._control.close()
        # The relay stays for as long as something that the job left running can still print.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._relay.wait(0.2)


def _start_relay(log: Path, control: int, routes: dict[int, int]) -> subprocess.Popen[bytes]:
    handles = [control, *routes]
    for handle in handles:
        os.set_handle_inheritable(handle, True)
    return subprocess.Popen(
        relay_command("windows.relay", log, control, *(f"{source}>{target}" for source, target in routes.items())),
        stdin=subprocess.DEVNULL,
        startupinfo=subprocess.STARTUPINFO(lpAttributeList={"handle_list": handles}),
        creationflags=subprocess.CREATE_NEW_PROCESS_GROUP,  # It ignores Ctrl-C from its first instruction.
    )
