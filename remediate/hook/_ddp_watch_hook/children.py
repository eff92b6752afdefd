"""Reports a child that ended badly, which a killed child cannot do and a careless parent never does."""

from __future__ import annotations

from . import channel, events, progress
from .patching import Call, wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType


def patch_subprocess(subprocess: ModuleType) -> None:
    wrap(subprocess.Popen, "_execute_child", after=_on_started, names=())
    if hasattr(subprocess.Popen, "_handle_exitstatus"):
        wrap(subprocess.Popen, "send_signal", before=_on_signal_sent, names=("self", "number"))
        wrap(subprocess.Popen, "_handle_exitstatus", after=_on_status, names=("self",))
    else:  # Windows.
        _wrap_all(subprocess.Popen, stopping=("terminate", "kill"), reaping=("poll", "wait"))


def patch_multiprocessing(popen_fork: ModuleType) -> None:
    wrap(popen_fork.Popen, "_send_signal", before=_on_signal_sent, names=("self", "number"))
    wrap(popen_fork.Popen, "poll", after=_on_status, names=("self",))


def patch_served_children(popen_forkserver: ModuleType) -> None:
    wrap(popen_forkserver.Popen, "poll", after=_on_status, names=("self",))


def patch_fork_server(forkserver: ModuleType) -> None:
    wrap(forkserver, "main", before=lambda call: channel.become_fork_server(), names=())
    wrap(forkserver, "_serve_one", before=lambda call: progress.reset(), names=())


def patch_multiprocessing_on_windows(popen_spawn_win32: ModuleType) -> None:
    _wrap_all(popen_spawn_win32.Popen, stopping=("terminate", "kill"), reaping=("wait",))


def _wrap_all(popen: type, stopping: tuple[str, ...], reaping: tuple[str, ...]) -> None:
    for name in stopping:
        wrap(popen, name, before=_on_signal_sent, names=("self",))
    for name in reaping:
        wrap(popen, name, after=_on_status, names=("self",))


def _on_started(call: Call) -> None:
    progress.state.children += 1  # Lightning's rank 0 starts the other ranks itself.


def _on_signal_sent(call: Call) -> None:
    call.get("self")._ddp_watch_signalled = True


def _on_status(call: Call) -> None:
    child = call.get("self")
    if child.returncode and not hasattr(child, "_ddp_watch_reaped"):
        child._ddp_watch_reaped = True
        was_signalled = hasattr(child, "_ddp_watch_signalled")
        channel.emit(events.ChildReaped(child=child.pid, code=child.returncode, was_signalled=was_signalled))
