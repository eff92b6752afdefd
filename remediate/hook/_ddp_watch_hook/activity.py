"""Tells the watcher, for --hang-timeout, of work that no optimizer hook sees.

That is a compiled or hand-written step, an evaluation, or the replay of a CUDA graph. Where ranks run on other hosts,
the steps are reported this way too, so that no step waits for a file server.
"""

from __future__ import annotations

import _thread
import os
import sys
from time import sleep

from . import channel, events, progress
from .patching import safely


def start() -> None:
    pause = channel.settings().get("beat_seconds")
    if pause and (not channel.EXPORTED_SETTINGS or os.environ.get("RANK", "0") == "0"):
        # Unknown to `threading`, so a script that joins every thread still ends.
        _thread.start_new_thread(safely, (_report, pause))


def _report(pause: float) -> None:
    last = _counters()
    while True:
        sleep(pause)
        earlier, last = last, _counters()
        if last != earlier:
            channel.emit(events.Heartbeat())


def _counters() -> list[int]:
    """Reads only numbers that are kept on the host, so it neither creates a GPU context nor waits for one."""
    cuda = sys.modules["torch"].cuda
    gpus = range(cuda.device_count()) if cuda.is_initialized() else ()
    allocations = [cuda.memory_stats(gpu).get("allocation.all.allocated", 0) for gpu in gpus]
    return [progress.state.steps if channel.EXPORTED_SETTINGS else 0, progress.state.replays, *allocations]
