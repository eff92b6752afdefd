"""Asks ranks where they stand."""

import contextlib
import re
import sys
import time
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

import psutil

from ..model.observations import StacksSampled, Usage
from ..process.tree import ask_for_stack, descendants
from ..state.stacks import Stack
from .channel import Channel

_FRAME = re.compile(r'File "(.+)", line (\d+) in ')
_SIGNAL_WAIT = re.compile("pause|sigsuspend")  # The kernel's functions in which such a process sleeps.
_ANSWER_SECONDS = 1.0
_WORKERS = "of-workers"
_FETCHES = re.compile(r"[/\\]_utils[/\\]fetch\.py")

_Name = TypeVar("_Name", int, str)
Frames = tuple[tuple[str, int], ...]


def sample_stacks(
    job: int, ranks: Mapping[int, psutil.Process], willing: Collection[int], channel: Channel
) -> StacksSampled:
    """Only the `willing` ranks have offered to say where they stand."""
    stacks = _ask({pid: ranks[pid] for pid in willing if pid in ranks and _can_answer(ranks[pid], pid)}, channel)
    usage = {pid: _usage(process, Stack(stacks.get(pid, ()))) for pid, process in ranks.items()}
    waiting = {pid: ranks[pid] for pid, frames in stacks.items() if Stack(frames).waits_for_loader}
    workers = tuple(_ask_workers(waiting, channel)) if sys.platform != "win32" else ()
    return StacksSampled(job=job, stacks=stacks, usage=usage, workers=workers)


def _ask(processes: Mapping[_Name, psutil.Process], channel: Channel) -> dict[_Name, Frames]:
    """Each process answers into the file of its name."""
    for name, process in processes.items():
        channel.take_stack(name)
        with contextlib.suppress(psutil.Error):
            ask_for_stack(process)
    texts, deadline = dict.fromkeys(processes, ""), time.monotonic() + _ANSWER_SECONDS
    while texts and time.monotonic() < deadline:
        time.sleep(0.03)
        before = texts
        texts = {name: f"{text}\n{channel.take_stack(name)}".strip() for name, text in texts.items()}
        if all(texts.values()) and texts == before:
            break
    return {name: tuple((file, int(line)) for file, line in _FRAME.findall(text)) for name, text in texts.items()}


def _ask_workers(ranks: Mapping[int, psutil.Process], channel: Channel) -> Iterator[tuple[int, Frames]]:
    """Yields the stacks of those that are fetching a batch, for as long as there is time."""
    deadline = time.monotonic() + 2 * _ANSWER_SECONDS
    for pid, rank in ranks.items():
        for worker in descendants(rank):
            if time.monotonic() < deadline and _can_answer(worker, _WORKERS):
                frames = _ask({_WORKERS: worker}, channel)[_WORKERS]
                fetch = next((n for n, (file, _) in enumerate(frames) if _FETCHES.search(file)), None)
                if fetch is not None:  # A forked worker's outer frames are its parent's.
                    yield pid, frames[: fetch + 1]


def _can_answer(process: psutil.Process, name: int | str) -> bool:
    """A rank that has closed the hook's descriptor would write its answer into whichever file now has that number."""
    if sys.platform == "win32":
        return True
    try:
        has_file = any(file.path.endswith(f"stack-{name}") for file in process.open_files())
    except psutil.Error:
        return False
    return has_file and not _waits_for_any_signal(process)


def _waits_for_any_signal(process: psutil.Process) -> bool:
    """Our signal would end its `signal.pause()`, and the job would go on as if its own signal had come."""
    with contextlib.suppress(OSError):
        return _SIGNAL_WAIT.search(Path(f"/proc/{process.pid}/wchan").read_text()) is not None
    return False


def _cpu_of_children(process: psutil.Process) -> float:
    """Those that have ended count too, since a rank may run many short programs in turn."""
    own = process.cpu_times()
    seconds: float = own.children_user + own.children_system
    for child in descendants(process):
        with contextlib.suppress(psutil.Error):
            times = child.cpu_times()
            seconds += times.user + times.system + times.children_user + times.children_system
    return seconds


def _usage(process: psutil.Process, stack: Stack) -> Usage:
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
        children = _cpu_of_children(process) if stack.waits_for_program else 0.0
        return Usage(cpu_seconds, process.num_ctx_switches().voluntary, megabytes, children)
    except (psutil.Error, OSError, AttributeError, StopIteration):
        return Usage()
