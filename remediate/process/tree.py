"""Every process that one command started, also those that left its process group or lost their parent."""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import psutil

from ..model.answer import Answer

_TERM_SECONDS = 5.0
_KILL_SECONDS = 30.0  # A rank inside a GPU driver call can take this long to go.


def find(pid: int) -> psutil.Process | None:
    try:
        return psutil.Process(pid)
    except (psutil.Error, ValueError):
        return None


def is_alive(process: psutil.Process | None) -> bool:
    try:
        if process is None or not process.is_running():
            return False
        # A zombie's other threads may still hold its ports and GPU memory. Windows has none, and is slow to ask.
        return os.name == "nt" or process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.Error:
        return False


def descendants(process: psutil.Process) -> list[psutil.Process]:
    try:
        return process.children(recursive=True)
    except psutil.Error:
        return []


def ancestors(process: psutil.Process) -> list[psutil.Process]:
    """Returns the nearest first. psutil's `parents` stops at the lowest pid in sight, which need not be init's."""
    line = [process]
    with contextlib.suppress(psutil.Error):
        while (parent := psutil.Process(line[-1].ppid())) not in line:
            if parent.create_time() > line[-1].create_time():  # The parent is gone, and its pid in use again.
                break
            line.append(parent)
    return line[1:]


def executable(process: psutil.Process) -> str:
    try:
        return process.exe()
    except OSError:  # Wine does not answer that call.
        return "".join(process.cmdline()[:1])


def name_of(process: psutil.Process) -> str:
    return os.path.basename(executable(process)) if os.name == "nt" else process.name()


def runs_torch(process: psutil.Process) -> Answer:
    try:
        if sys.platform == "linux":  # psutil would also add up the memory, which stalls a large process.
            return Answer.of(b"libtorch" in Path(f"/proc/{process.pid}/maps").read_bytes())
        if sys.platform == "win32":
            return Answer.of(any("torch_" in os.path.basename(region.path) for region in process.memory_maps()))
    except (psutil.Error, OSError):
        pass
    return Answer.UNKNOWN


def ask_for_stack(process: psutil.Process) -> None:
    """The hook's `stack.py` answers."""
    if sys.platform == "win32":
        from .windows.api import set_event

        set_event(f"ddp-watch-stack-{process.pid}")
    else:
        process.send_signal(signal.SIGURG)


def stop(processes: Iterable[psutil.Process], *, politely: bool = True) -> list[psutil.Process]:
    """Ends them, and returns any that would not go."""
    left = list(processes)
    rounds = [(psutil.Process.kill, _KILL_SECONDS)]
    if politely:
        rounds.insert(0, (psutil.Process.terminate, _TERM_SECONDS))
    for send, seconds in rounds:
        for process in left:
            with contextlib.suppress(psutil.Error):
                send(process)
                process.resume()  # A suspended process cannot act on a signal.
        deadline = time.monotonic() + seconds
        while (left := [process for process in left if is_alive(process)]) and time.monotonic() < deadline:
            time.sleep(0.02)
    return left


class ProcessTree:
    """`marker` is a variable, and its value, that only this command's processes inherit.

    `listed` gives the pids that the system itself counts as the command's, where it keeps such a list.
    """

    def __init__(self, root_pid: int, marker: tuple[str, str], listed: Callable[[], list[int]] = list) -> None:
        self._listed = listed
        root = find(root_pid)
        self._known = {root} if root else set()
        self._marker = marker

    def refresh(self) -> list[psutil.Process]:
        """Notes descendants while their parents live, since a process may clear its environment."""
        known = {*self._known, *filter(None, map(find, self._listed()))}
        alive = {process for process in known if is_alive(process)}
        found: set[psutil.Process] = set()
        for process in sorted(alive, key=lambda process: process.pid):
            if process not in found:
                found.update([process, *descendants(process)])
        self._known = found
        return sorted(filter(is_alive, found), key=lambda process: process.pid)

    def members(self) -> list[psutil.Process]:
        """Searches the whole process table, for orphans."""
        self._known.update(process for process in psutil.process_iter() if self._is_marked(process))
        return self.refresh()

    def holds(self, process: psutil.Process) -> bool:
        if process in self._known or process.pid in self._listed():
            return True
        try:
            return self._is_marked(process) or not self._known.isdisjoint(ancestors(process))
        except psutil.Error:
            return False

    def adopt(self, pid: int) -> psutil.Process | None:
        """The process that reported under this pid, if it is ours. From a container, the number means another."""
        process = find(pid)
        if process is None or not self.holds(process):
            return None
        self._known.add(process)
        return process

    def _is_marked(self, process: psutil.Process) -> bool:
        name, value = self._marker
        try:
            return process.pid != os.getpid() and process.environ().get(name) == value
        except (psutil.Error, OSError):
            return False

    def clear(self) -> list[psutil.Process]:
        """Ends every member, and whatever they start as they go. Returns any that would not go."""
        for politely in (True, False, False):
            members = self.members()
            if not members or stop(members, politely=politely):
                break
        return self.refresh()
