"""A thread in each rank of a group, which sees what no optimizer hook does: waits, and work that is no step.

Where ranks run on other hosts, rank 0's steps are reported this way too, so that no step waits for a file server.
"""

from __future__ import annotations

import _thread
import atexit
import os
import sys
from time import monotonic, sleep

from . import channel, events, progress, recorder
from .pace import PaceMeter
from .patching import safely
from .waiting import WaitWatcher

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_IDLE_SECONDS = 1.0
_SAMPLE_SECONDS = 0.125
_MAX_SHARE_OF_TIME = 0.001  # With many groups, a look at the flight recorder takes longer.
_GOLDEN_RATIO = 0.618034


def start(*, has_peers: bool) -> None:
    """Without peers, only --hang-timeout needs the thread. With them, torch has started threads of its own anyway."""
    state, beat_seconds = progress.state, channel.settings().get("beat_seconds")
    state.has_peers |= has_peers
    if channel.EXPORTED_SETTINGS and os.environ.get("RANK", "0") != "0":
        beat_seconds = None
    if state.has_thread or not (has_peers or beat_seconds):
        return
    state.has_thread = True
    # A thread that returns from torch's native code while Python shuts down aborts the process.
    reading = _thread.allocate_lock()
    atexit.register(_stop, reading, channel.pid())
    # Unknown to `threading`, so a script that joins every thread still ends.
    _thread.start_new_thread(safely, (_watch, beat_seconds, reading))


def _stop(reading: _thread.LockType, pid: int) -> None:
    if pid == channel.pid():  # A fork has the lock as it was, and no thread.
        reading.acquire(timeout=1)


def _watch(beat_seconds: float | None, reading: _thread.LockType) -> None:
    waits, pace, beats = WaitWatcher(), PaceMeter(), _Heartbeats(beat_seconds)
    looks, cost = 0, 0.0
    while True:
        looks += 1
        # Uneven pauses keep the looks from falling on the same part of every step.
        pause = _SAMPLE_SECONDS * (0.5 + looks * _GOLDEN_RATIO % 1) if pace.is_measuring() else _IDLE_SECONDS
        sleep(max(min(pause, beat_seconds or pause), min(cost / _MAX_SHARE_OF_TIME, _IDLE_SECONDS)))
        with reading:
            started = monotonic()
            counts = recorder.counts()
            cost += (monotonic() - started - cost) / 8
            if progress.state.has_peers:
                pace.look(recorder.has_unfinished(counts))
                waits.look(counts)
            beats.look(counts)


class _Heartbeats:
    """Reports, for --hang-timeout, a compiled or hand-written step, an evaluation, or a collective."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds, self._due = seconds, 0.0
        self._counters: list[int] | None = None
        self._sequence: tuple[int | None, bool | None] | None = None

    def look(self, counts: list[tuple[bytes, bytes]]) -> None:
        if self._seconds is None or monotonic() < self._due:
            return
        self._due = monotonic() + self._seconds
        counters, number = _counters(), recorder.sequence_number() if progress.state.uses_nccl else None
        sequence = number, recorder.has_unfinished(counts)
        if number is not None and sequence != self._sequence:
            channel.emit(events.CollectivesCounted(number=number, has_unfinished=sequence[1]))
        elif self._counters not in (None, counters):
            channel.emit(events.Heartbeat())
        self._counters, self._sequence = counters, sequence


def _counters() -> list[int]:
    """Reads only numbers that are kept on the host, so it neither creates a GPU context nor waits for one."""
    counters = [progress.state.steps if channel.EXPORTED_SETTINGS else 0, progress.state.replays]
    if progress.state.has_peers and not progress.state.uses_nccl:  # NCCL's count has an event of its own.
        counters.append(recorder.sequence_number() or 0)
    for kind in ("cuda", "xpu"):
        module: Any = vars(sys.modules["torch"]).get(kind)
        if hasattr(module, "memory_stats") and module.is_initialized():
            gpus = range(module.device_count())
            counters += [module.memory_stats(gpu).get("allocation.all.allocated", 0) for gpu in gpus]
    return counters
