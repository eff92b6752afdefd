"""Asks ranks where they stand."""

import contextlib
import re
import sys
import time
from collections.abc import Mapping

import psutil

from ..model.observations import StacksSampled
from ..process.tree import ask_for_stack
from .channel import Channel

_FRAME = re.compile(r'File "(.+)", line (\d+) in ')
_ANSWER_SECONDS = 1.0


def sample_stacks(job: int, ranks: Mapping[int, psutil.Process], channel: Channel) -> StacksSampled:
    """`ranks` must be those that have offered to answer."""
    for pid, process in ranks.items():
        channel.take_stack(pid)
        with contextlib.suppress(psutil.Error):
            ask_for_stack(process)
    texts = dict.fromkeys(ranks, "")
    deadline = time.monotonic() + _ANSWER_SECONDS
    while texts and time.monotonic() < deadline:
        time.sleep(0.1)
        before = dict(texts)
        texts = {pid: f"{text}\n{channel.take_stack(pid)}".strip() for pid, text in texts.items()}
        if all(texts.values()) and texts == before:
            break
    stacks = {pid: tuple((file, int(line)) for file, line in _FRAME.findall(text)) for pid, text in texts.items()}
    written = {pid: _megabytes_written(process) for pid, process in ranks.items()}
    return StacksSampled(job=job, stacks=stacks, megabytes_written=written)


def _megabytes_written(process: psutil.Process) -> int:
    """Returns a coarse count, since our own stack dumps are writes too."""
    with contextlib.suppress(psutil.Error, AttributeError):
        if sys.platform == "linux":
            return process.io_counters().write_chars >> 20
        if sys.platform == "win32":
            return process.io_counters().write_bytes >> 20
    return 0
