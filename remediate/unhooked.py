"""Notices training processes that the hook did not get into, and programs that carry a job out of our reach."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Mapping

import psutil

from ddp_watch.analyzer.shells import shell_line

from .jobs import Member
from .launchers import OUT_OF_REACH, program_name
from .process.tree import executable, name_of, runs_torch


class Unhooked:
    def __init__(self, members: Mapping[int, Member]) -> None:
        self._members = members
        self._suspects: dict[int, str] = {}
        self.remote_program: str | None = None

    def inspect(self, processes: Iterable[psutil.Process]) -> None:
        for process in processes:
            if process.pid in self._members or process.pid in self._suspects:
                continue
            with contextlib.suppress(psutil.Error, OSError, IndexError):
                if program_name(name_of(process)) in OUT_OF_REACH:
                    self.remote_program = program_name(name_of(process))
                elif "python" in executable(process).lower() and not self._is_fork(process) and runs_torch(process):
                    self._suspects[process.pid] = _interpreter(process)

    def _is_fork(self, process: psutil.Process) -> bool:
        """A forked worker has the hook, but says nothing until it has something to report."""
        parent = process.parent() if os.name == "posix" else None
        return parent is not None and parent.pid not in self._suspects and parent.cmdline() == process.cmdline()

    @property
    def python(self) -> str | None:
        """The interpreter of the latest such process. One that was only slow to import torch has reported by now."""
        return next((path for pid, path in reversed(self._suspects.items()) if pid not in self._members), None)


def _interpreter(process: psutil.Process) -> str:
    """As it was called, since the resolved path of a virtual environment's Python leads out of it."""
    if os.name == "nt":  # There the environment's python.exe is a stub, and this process's parent.
        parent = process.parent()
        is_stub = parent is not None and os.path.isfile(os.path.join(executable(parent), "..", "..", "pyvenv.cfg"))
        return executable(parent) if parent is not None and is_stub else executable(process)
    return shutil.which(process.cmdline()[0], path=process.environ().get("PATH")) or executable(process)


def install_hint(python: str | None) -> str:
    command = shell_line(["ddp-watch", "hook", "install", "--python", python or "PATH"], {})
    return f"the start-up hook did not load; to let it in, run: {command}"
