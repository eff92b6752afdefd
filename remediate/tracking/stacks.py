"""Asks ranks where they stand."""

import contextlib
import re
import sys
import time
from collections.abc import Collection, Mapping

import psutil

from ..model.observations import StacksSampled, Usage
from ..process.tree import ask_for_stack
from .channel import Channel

_FRAME = re.compile(r'File "(.+)", line (\d+) in ')
_ANSWER_SECONDS = 1.0


def sample_stacks(
    job: int, ranks: Mapping[int, psutil.Process], willing: Collection[int], channel: Channel
) -> StacksSampled:
    """Only the `willing` ranks have offered to say where they stand."""
    texts = {pid: "" for pid in ranks if pid in willing and _can_answer(ranks[pid])}
    for pid in texts:
        channel.take_stack(pid)
        with contextlib.suppress(psutil.Error):
            ask_for_stack(ranks[pid])
    deadline = time.monotonic() + _ANSWER_SECONDS
    while texts and time.monotonic() < deadline:
        time.sleep(0.1)
        before = dict(texts)
        texts = {pid: f"{text}\n{channel.take_stack(pid)}".strip() for pid, text in texts.items()}
        if all(texts.values()) and texts == before:
            break
    stacks = {pid: tuple((file, int(line)) for file, line in _FRAME.findall(text)) for pid, text in texts.items()}
    return StacksSampled(job=job, stacks=stacks, usage={pid: _usage(process) for pid, process in ranks.items()})


def _can_answer(process: psutil.Process) -> bool:
    """A rank that has closed the hook's descriptor would write its answer into whichever file now has that number."""
    if sys.platform == "win32":
        return True
    try:
        return any(file.path.endswith(f"stack-{process.pid}") for file in process.open_files())
    except psutil.Error:
        return False


def _usage(process: psutil.Process) -> Usage:
    try:
        times = process.cpu_times()
        cpu_seconds, megabytes = times.user + times.system, 0
        if sys.platform == "linux":
            main = next(thread for thread in process.threads() if thread.id == process.pid)
            counters = process.io_counters()
            cpu_seconds, megabytes = (
                main.user_time + main.system_time,
                (counters.read_chars + counters.write_chars) >> 20,
            )
        elif sys.platform == "win32":
            megabytes = process.io_counters().write_bytes >> 20
        return Usage(cpu_seconds, process.num_ctx_switches().voluntary, megabytes)
    except (psutil.Error, OSError, AttributeError, StopIteration):
        return Usage()
