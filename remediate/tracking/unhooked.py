"""Notices training processes that the hook did not get into, and programs that take a job out of our reach."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator

import psutil

from ..command.known_launchers import BY_PROGRAM
from ..command.launchers import program_name
from ..hook._ddp_watch_hook.events import Event
from ..model.answer import Answer
from ..model.observations import RemoteProgramSeen, UnhookedPythonSeen
from ..process.tree import executable, name_of, runs_torch
from ..state.run import RunState


def find_unhooked(processes: Iterable[psutil.Process], state: RunState) -> Iterator[Event]:
    for process in processes:
        if process.pid in state.processes or process.pid in state.unhooked:
            continue
        with contextlib.suppress(psutil.Error, OSError, IndexError):
            launcher = BY_PROGRAM.get(program_name(name_of(process)))
            if launcher is not None and launcher.wrapper_hint is not None:
                if launcher.name != state.remote_program:
                    yield RemoteProgramSeen(name=launcher.name)
            elif _is_new_python(process, state) and runs_torch(process) is Answer.YES:
                yield UnhookedPythonSeen(pid=process.pid, python=_interpreter(process))


def _is_new_python(process: psutil.Process, state: RunState) -> bool:
    """Whether it is a Python, and no fork of a hooked one. Such a fork is silent until it has news."""
    if "python" not in executable(process).lower():
        return False
    parent = process.parent() if os.name == "posix" else None
    return parent is None or parent.pid in state.unhooked or parent.cmdline() != process.cmdline()


def _interpreter(process: psutil.Process) -> str:
    """Returns the path as it was called, since the resolved path of a virtual environment's Python leads out of it."""
    if os.name == "nt":  # There the environment's python.exe is a stub, and this process's parent.
        parent = process.parent()
        is_stub = parent is not None and os.path.isfile(os.path.join(executable(parent), "..", "..", "pyvenv.cfg"))
        return executable(parent) if parent is not None and is_stub else executable(process)
    return shutil.which(process.cmdline()[0], path=process.environ().get("PATH")) or executable(process)
