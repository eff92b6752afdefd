"""The job's stdout and stderr: a terminal where ours is one, a pipe otherwise, each read by the relay.

The terminals are for output only. The job keeps our stdin, process group and controlling terminal, so the kernel itself
delivers Ctrl-C, Ctrl-Z and keyboard input.
"""

import contextlib
import os
import select
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Collection
from pathlib import Path

from . import relay

_STDOUT, _STDERR = 1, 2
_PATIENCE_SECONDS = 2.0


def _is_open(descriptor: int) -> bool:
    try:
        os.fstat(descriptor)
    except OSError:
        return False
    return True


def _share_destination() -> bool:
    """One channel then serves both streams, which keeps their order exact."""
    return os.name == "posix" and _is_open(_STDOUT) and _is_open(_STDERR) and os.path.sameopenfile(_STDOUT, _STDERR)


class Streams:
    """`stdout` and `stderr` are the descriptors to give the job; call `started` once it has them."""

    def __init__(self) -> None:
        self._routes: dict[int, int] = {}
        self.stderr = self._open(_STDERR)
        self.stdout = self.stderr if _share_destination() else self._open(_STDOUT)
        self._nowhere = os.open(os.devnull, os.O_WRONLY)
        source, self._log_only = os.pipe()
        self._routes[source] = self._nowhere

    def add_to_log(self, data: bytes) -> None:
        with open(self._log_only, "wb", closefd=False) as pipe:
            pipe.write(data)

    def _open(self, target: int) -> int:
        source, sink = self._channel(target)
        self._routes[source] = target
        return sink

    def _channel(self, target: int) -> tuple[int, int]:
        return os.pipe()

    def started(self) -> None:
        for descriptor in {self.stdout, self.stderr}:
            os.close(descriptor)

    def flush(self) -> None:
        """Waits briefly until all that the job has written is in the log."""

    def claim_line(self) -> bool:
        """Whether a message of ours must first end a line that the job left open on stderr."""
        return False

    def switch_log(self, log: Path) -> None:
        raise NotImplementedError

    def group_signals(self) -> list[int]:
        """The signals seen, since the last call, to have reached our whole process group."""
        return []

    def resize(self) -> None:
        """Gives the job's terminals the size of ours."""

    def close(self) -> None:
        os.close(self._log_only)
        self._finish()
        os.close(self._nowhere)

    def _finish(self) -> None:
        raise NotImplementedError


class _RelayedStreams(Streams):
    def __init__(self, log: Path, watched: Collection[int]) -> None:
        self._terminals: dict[int, int] = {}
        super().__init__()
        self.resize()
        self._control, theirs = socket.socketpair()
        self._unanswered = 0
        self._witness, witness_sink = os.pipe()
        os.set_blocking(self._witness, False)
        arguments = [log, theirs.fileno(), witness_sink, " ".join(str(int(number)) for number in watched)]
        arguments += [f"{source}>{target}" for source, target in self._routes.items()]
        # The relay unblocks them once it can survive them.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, watched)
        try:
            self._relay = subprocess.Popen(
                [sys.executable, "-I", "-S", relay.__file__, *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno(), witness_sink, self._nowhere, *self._routes],
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            theirs.close()
            for descriptor in {witness_sink, *self._routes} - set(self._terminals):
                os.close(descriptor)

    def _channel(self, target: int) -> tuple[int, int]:
        if not os.isatty(target):
            return os.pipe()
        import termios

        source, sink = os.openpty()
        modes = termios.tcgetattr(sink)
        modes[1] &= ~termios.OPOST  # The real terminal translates line ends; twice would change the bytes.
        termios.tcsetattr(sink, termios.TCSANOW, modes)
        self._terminals[source] = target
        return source, sink

    def _order(self, order: bytes, patience: float | None = _PATIENCE_SECONDS) -> bytes:
        answers = b""
        with contextlib.suppress(OSError):
            self._control.sendall(order + b"\0")
            self._unanswered += 1
            while self._unanswered and select.select([self._control], [], [], patience)[0]:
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
            return list(os.read(self._witness, 4096))
        except BlockingIOError:
            return []

    def resize(self) -> None:
        import fcntl
        import termios

        for source, target in self._terminals.items():
            with contextlib.suppress(OSError):
                fcntl.ioctl(source, termios.TIOCSWINSZ, fcntl.ioctl(target, termios.TIOCGWINSZ, bytes(8)))

    def _finish(self) -> None:
        self._order(b"finish", patience=None)  # A slow reader, such as a pager, gets every byte.
        self._control.close()
        self._relay.wait()
        for descriptor in (self._witness, *self._terminals):
            os.close(descriptor)


class _ThreadedStreams(Streams):
    """For Windows, which can neither select on a pipe nor pass one by number."""

    def __init__(self, log: Path) -> None:
        super().__init__()
        self._log = relay.Log(str(log))
        self._threads = [threading.Thread(target=self._copy, args=route, daemon=True) for route in self._routes.items()]
        for thread in self._threads:
            thread.start()

    def _copy(self, source: int, target: int) -> None:
        while relay.copy_block(source, target, self._log):
            pass
        os.close(source)

    def flush(self) -> None:
        for thread in self._threads:
            thread.join(0.1)

    def switch_log(self, log: Path) -> None:
        self._log = relay.Log(str(log))

    def _finish(self) -> None:
        for thread in self._threads:
            thread.join(_PATIENCE_SECONDS)


def open_streams(log: Path, watched_signals: Collection[int]) -> Streams:
    return _RelayedStreams(log, watched_signals) if os.name == "posix" else _ThreadedStreams(log)
