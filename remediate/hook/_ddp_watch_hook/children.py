"""Reports what a parent does with its children: which it signals, which it waits for, and which ended badly.

A killed child cannot report its own end, and a careless parent never looks at it.
"""

from __future__ import annotations

import os
from _thread import get_ident

from . import audit, channel, events, progress
from .patching import Call, wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

_starters: set[tuple[int, int]] = set()  # The threads that have started a child, each with its process.


def patch_subprocess(subprocess: ModuleType) -> None:
    popen = subprocess.Popen
    wrap(popen, "_execute_child", after=_on_subprocess, names=())
    if hasattr(popen, "_handle_exitstatus"):
        wrap(popen, "send_signal", before=_on_signal, names=("self", "sig"))
        wrap(popen, "_handle_exitstatus", after=_on_status, names=("self",))
    else:
        _wrap_on_windows(popen, reaping=("poll", "wait"))
    _wrap_wait(popen, "wait", ("self", "timeout"))
    _wrap_wait(popen, "communicate", ("self", "input", "timeout"))


def patch_multiprocessing(popen_fork: ModuleType) -> None:
    wrap(popen_fork.Popen, "__init__", after=_on_started, names=())
    wrap(popen_fork.Popen, "_send_signal", before=_on_signal, names=("self", "sig"))
    wrap(popen_fork.Popen, "poll", after=_on_status, names=("self",))
    _wrap_wait(popen_fork.Popen, "wait", ("self", "timeout"))


def patch_served_children(popen_forkserver: ModuleType) -> None:
    wrap(popen_forkserver.Popen, "poll", after=_on_status, names=("self",))


def patch_fork_server(forkserver: ModuleType) -> None:
    wrap(forkserver, "main", before=lambda call: channel.become_fork_server(), names=())
    wrap(forkserver, "_serve_one", before=lambda call: progress.reset(), names=())


def patch_multiprocessing_on_windows(popen_spawn_win32: ModuleType) -> None:
    wrap(popen_spawn_win32.Popen, "__init__", after=_on_started, names=())
    _wrap_on_windows(popen_spawn_win32.Popen, reaping=("wait",))
    _wrap_wait(popen_spawn_win32.Popen, "wait", ("self", "timeout"))


def _wrap_on_windows(popen: type, reaping: tuple[str, ...]) -> None:
    for name in ("terminate", "kill"):
        wrap(popen, name, before=_on_signal, names=("self",))
    for name in reaping:
        wrap(popen, name, after=_on_status, names=("self",))


def _wrap_wait(popen: type, name: str, names: tuple[str, ...]) -> None:
    wrap(popen, name, before=_on_wait, after=_after_wait, failed=_after_wait, names=names)


def _on_subprocess(call: Call) -> None:
    progress.state.children += 1  # Lightning's rank 0 starts the other ranks itself.
    _on_started(call)


def _on_started(call: Call) -> None:
    _starters.add((channel.pid(), get_ident()))
    audit.watch_signals()


def _on_signal(call: Call) -> None:
    child = call.get("self")
    # On POSIX the audit event of os.kill says it, where Python has audit events.
    if child.returncode is None and (os.name == "nt" or not audit.IS_AVAILABLE):
        channel.emit(events.SignalSent(target=child.pid))


def _on_wait(call: Call) -> None:
    """Notes a wait in which this process can do nothing else. Another thread could be about to restart a child."""
    child, pid = call.get("self"), channel.pid()
    is_only_starter = {thread for process, thread in list(_starters) if process == pid} == {get_ident()}
    if call.get("timeout") is None and child.returncode is None and is_only_starter:
        channel.overwrite(f"waiting-{pid}", child.pid)
        call.note = True


def _after_wait(call: Call, *_: object) -> None:
    if call.note:
        channel.remove(f"waiting-{channel.pid()}")


def _on_status(call: Call) -> None:
    child = call.get("self")
    if child.returncode and not hasattr(child, "_ddp_watch_reaped"):
        child._ddp_watch_reaped = True
        channel.emit(events.ChildReaped(child=child.pid, code=child.returncode))
