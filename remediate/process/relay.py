"""Copies the job's output to where it was meant to go, and into the attempt's log.

This file runs as a process of its own, so that the job trains on when the watcher is killed, and nothing that the
watcher does can hold up the job's output. It imports little, to start quickly.
"""

import os
import select
import signal
import sys

assert sys.platform != "win32"

from .log_writer import LogWriter

_BLOCK = 1 << 18
_DRAIN_BLOCKS = 256  # More than a pipe or terminal holds; a process that never stops writing must not hold us.


def copy_block(source: int, target: int, log: LogWriter | None) -> bytes:
    """Returns what was copied, or nothing once either side has closed."""
    try:
        data = os.read(source, _BLOCK)
    except OSError:  # A terminal reports its end as an error.
        return b""
    if log is not None:
        log.write(data)
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(target, rest) :]
        except BlockingIOError:
            select.select([], [target], [])
        except BrokenPipeError:
            return b""  # The caller closes the source, so the job meets the broken pipe as it would have.
        except OSError:
            break  # A closed terminal or a full disk; the log still gets it.
    return data


class _Relay:
    def __init__(self, log_path: str, routes: dict[int, int]) -> None:
        self._log = LogWriter(log_path)
        self._routes = routes
        self._mid_line = False

    def serve(self, control: int) -> None:
        """Takes the watcher's orders while there is one, and copies until the job has closed its output."""
        controls = [control]
        while controls or self._routes:
            for ready in select.select([*self._routes, *controls], [], [])[0]:
                if ready != control:
                    self._copy(ready)
                elif not self._take_orders(control):
                    controls = []
                    break
                else:
                    break  # Draining has made the rest of this selection stale.
        self._log.flush()

    def _copy(self, source: int) -> None:
        data = copy_block(source, self._routes[source], self._log)
        if not data:
            del self._routes[source]
            os.close(source)
        elif self._routes[source] == 2:
            self._mid_line = not data.endswith(b"\n")

    def _take_orders(self, control: int) -> bool:
        try:
            orders = os.read(control, 1 << 16).split(b"\0")[:-1]
            for order in orders:
                self._drain()
                if order == b"finish":
                    self._hand_over()
                elif order.startswith(b"log "):
                    self._log.switch_to(os.fsdecode(order[4:]))
                if order != b"line":
                    self._log.flush()
                os.write(control, b"m" if self._mid_line else b"n")
                self._mid_line = self._mid_line and order != b"line"
        except OSError:
            return False
        return bool(orders)

    def _drain(self) -> None:
        for _ in range(_DRAIN_BLOCKS):
            ready = select.select(list(self._routes), [], [], 0)[0]
            if not ready:
                return
            for source in ready:
                self._copy(source)

    def _hand_over(self) -> None:
        """What the job left running in the background keeps its output, through a plain `cat`."""
        for source, target in self._routes.items():
            wiring: list[tuple[object, ...]] = [
                (os.POSIX_SPAWN_DUP2, source, 0),
                (os.POSIX_SPAWN_DUP2, target, 1),
                (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
            ]
            try:
                os.posix_spawnp("cat", ["cat"], os.environ, file_actions=wiring)
            except OSError:
                if os.fork() == 0:
                    while copy_block(source, target, None):
                        pass
                    os._exit(0)
        self._routes.clear()


def _lowered(descriptor: int) -> int:
    """`select` takes only low numbers, and a program that calls `ddp_watch.run` may hold thousands of files."""
    copy = os.dup(descriptor)
    os.close(descriptor)
    return copy


def _serve(log_path: str, control: int, signal_pipe: int, watched: list[int], routes: dict[int, int]) -> None:
    control, signal_pipe = _lowered(control), _lowered(signal_pipe)
    routes = {_lowered(source): target for source, target in routes.items()}
    # A signal that arrives here was sent to the whole group, so the job has it too. The watcher needs to know.
    os.set_blocking(signal_pipe, False)
    signal.set_wakeup_fd(signal_pipe, warn_on_full_buffer=False)
    for number in watched:
        signal.signal(number, lambda *_: None)
    sys.unraisablehook = lambda _: None  # Nobody reads the signal_pipe once the watcher is gone.
    signal.pthread_sigmask(signal.SIG_UNBLOCK, watched)
    _Relay(log_path, routes).serve(control)


def main(log_path: str, control: str, signal_pipe: str, signals: str, *routes: str) -> None:
    _serve(
        log_path,
        int(control),
        int(signal_pipe),
        [int(number) for number in signals.split()],
        {int(route.split(">")[0]): int(route.split(">")[1]) for route in routes},
    )
