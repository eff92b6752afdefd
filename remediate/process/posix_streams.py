"""The job's stdout and stderr: a terminal where ours is one, a pipe otherwise, each read by the relay.

The terminals are for output only. The job keeps our stdin, process group and controlling terminal, so the kernel itself
delivers Ctrl-C, Ctrl-Z and keyboard input.
"""

import contextlib
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Collection
from pathlib import Path

assert sys.platform != "win32"

import fcntl
import termios

from .streams import RELAY_TIMEOUT, STDERR, STDOUT, Streams, relay_command


class PosixStreams(Streams):
    def __init__(self, log: Path, watched: Collection[int]) -> None:
        self._terminals: dict[int, int] = {}
        self._routes: dict[int, int] = {}
        self.stderr = self._open(STDERR)
        # One channel for one destination keeps the order of the two streams exact.
        self.stdout = self.stderr if os.path.sameopenfile(STDOUT, STDERR) else self._open(STDOUT)
        self._nowhere = os.open(os.devnull, os.O_WRONLY)
        source, self._log_only = os.pipe()
        self._routes[source] = self._nowhere
        self.resize()
        self._control, theirs = socket.socketpair()
        self._unanswered = 0
        self._signal_pipe, signal_pipe_sink = os.pipe()
        os.set_blocking(self._signal_pipe, False)
        arguments = [log, theirs.fileno(), signal_pipe_sink, " ".join(str(int(number)) for number in watched)]
        arguments += [f"{source}>{target}" for source, target in self._routes.items()]
        # The relay unblocks them once it can survive them.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, watched)
        try:
            self._relay = subprocess.Popen(
                relay_command("relay", *arguments),
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno(), signal_pipe_sink, self._nowhere, *self._routes],
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            theirs.close()
            for descriptor in {signal_pipe_sink, *self._routes} - set(self._terminals):
                os.close(descriptor)

    def _open(self, target: int) -> int:
        source, sink = self._channel(target)
        self._routes[source] = target
        return sink

    def _channel(self, target: int) -> tuple[int, int]:
        if not os.isatty(target):
            return os.pipe()
        source, sink = os.openpty()
        modes = termios.tcgetattr(sink)
        modes[1] &= ~termios.OPOST  # The real terminal translates line ends; twice would change the bytes.
        termios.tcsetattr(sink, termios.TCSANOW, modes)
        self._terminals[source] = target
        return source, sink

    def _order(self, order: bytes, timeout: float | None = RELAY_TIMEOUT) -> bytes:
        answers = b""
        with contextlib.suppress(OSError):
            self._control.sendall(order + b"\0")
            self._unanswered += 1
            self._control.settimeout(timeout)
            while self._unanswered:
                answers = self._control.recv(self._unanswered)
                self._unanswered = self._unanswered - len(answers) if answers else 0
        return answers[-1:]

    def flush(self) -> None:
        self._order(b"flush")

    def claim_line(self) -> bool:
        return self._order(b"line") == b"m"

    def switch_log(self, log: Path) -> None:
        self._order(b"log " + os.fsencode(log))

    def group_signals(self) -> list[int]:
        try:
            return list(os.read(self._signal_pipe, 4096))
        except BlockingIOError:
            return []

    def resize(self) -> None:
        for source, target in self._terminals.items():
            with contextlib.suppress(OSError):
                fcntl.ioctl(source, termios.TIOCSWINSZ, fcntl.ioctl(target, termios.TIOCGWINSZ, bytes(8)))

    def _finish(self) -> None:
        self._order(b"finish", timeout=None)  # A slow reader, such as a pager, gets every byte.
        self._control.close()
        self._relay.wait()
        for descriptor in (self._signal_pipe, self._nowhere, *self._terminals):
            os.close(descriptor)
