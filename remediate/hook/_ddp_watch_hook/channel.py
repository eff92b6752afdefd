"""The private folder shared with the watcher: reports go out through it, settings come in."""

from __future__ import annotations

import errno
import os
import sys
import time

from . import events, variables

TYPE_CHECKING = False  # Importing typing would slow the start of every interpreter.
if TYPE_CHECKING:
    from typing import Any

    from .settings import HookSettings

FOLDER = os.environ.get(variables.CHANNEL, "")
STARTED = time.time()
STARTING_ENV = dict(os.environ)
# Set where the watcher is on another host. The folder is then on a shared file system, or not there at all.
EXPORTED_SETTINGS = os.environ.get(variables.EXPORTED_SETTINGS)
_next_shared_beat = 0.0
# multiprocessing's fork server, and the process on whose behalf it starts children.
_fork_servers: dict[int, int] = {}
_BINARY = getattr(os, "O_BINARY", 0)


def emit(event: events.ProcessEvent) -> None:
    """Sends a report. If it cannot be written, the watcher is told that its picture of the job is incomplete."""
    try:
        import json

        fields = dict(vars(event), event=type(event).__name__, pid=os.getpid(), time=time.time())
        line = json.dumps(fields, default=str)
    except Exception:
        return  # The interpreter is shutting down.
    # Only POSIX appends atomically, so on Windows each process has a file of its own.
    name = "events.jsonl" if os.name == "posix" else f"events-{os.getpid()}.jsonl"
    if EXPORTED_SETTINGS and sys.platform != "win32":  # Nor are appends from several hosts.
        name = f"events-{STARTING_ENV.get('SLURMD_NODENAME') or os.uname()[1]}.jsonl"
    if not append(name, line + "\n"):
        _admit_loss()


def _admit_loss() -> None:
    """Removing a file needs neither disk space nor a descriptor."""
    try:  # noqa: SIM105
        os.unlink(os.path.join(FOLDER, "intact"))
    except OSError:
        pass


def append(name: str, text: str) -> bool:
    return _write(name, text, os.O_APPEND)


def become_fork_server() -> None:
    _fork_servers[os.getpid()] = os.getppid()


def parentage() -> dict[str, Any]:
    """Returns the fields of a `ParentEvent`."""
    if sys.platform == "win32":
        from .windows import ancestry

        return dict(zip(("ppid", "stubs"), ancestry()))
    if os.getpid() in _fork_servers:
        return {"ppid": None, "stubs": []}  # It may load torch, but is no sibling of the ranks that it starts.
    return {"ppid": _fork_servers.get(os.getppid(), os.getppid()), "stubs": []}


def beat(steps: int) -> None:
    """Overwrites one small file, so that a long run does not grow the channel."""
    global _next_shared_beat
    if not EXPORTED_SETTINGS:
        _write(f"steps-{os.getpid()}", f"{steps:20d}", 0)
    elif time.monotonic() > _next_shared_beat:
        # A step may have to wait for the file server, so only rank 0 does this, and only for --hang-timeout.
        pause = settings().get("beat_seconds") if os.environ.get("RANK", "0") == "0" else None
        _next_shared_beat = time.monotonic() + (pause or float("inf"))
        if pause:
            emit(events.Heartbeat())


def settings() -> HookSettings:
    """Reads the settings anew, because the watcher can add a fix while the command is running."""
    try:
        text = EXPORTED_SETTINGS
        if not text:
            with open(os.path.join(FOLDER, "settings.json"), encoding="utf-8") as file:
                text = file.read()
        import json

        found: HookSettings = json.loads(text)
    except (OSError, ValueError):
        return {}
    return found


def _write(name: str, text: str, flags: int) -> bool:
    data = text.encode(errors="replace")
    try:
        descriptor = _open(os.path.join(FOLDER, name), os.O_WRONLY | os.O_CREAT | _BINARY | flags)
        try:
            return os.write(descriptor, data) == len(data)
        finally:
            os.close(descriptor)
    except OSError:
        return False  # The watcher is gone, or the disk is full.


def _open(path: str, flags: int) -> int:
    """Opens the file even when the job has used up its descriptors, which is one of the faults to report."""
    try:
        return os.open(path, flags, 0o600)
    except OSError as error:
        resource: Any = sys.modules.get("resource")  # Importing it now would need a descriptor too.
        if error.errno != errno.EMFILE or resource is None:
            raise
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if soft == hard:
            raise
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft + 1, hard))
    try:
        return os.open(path, flags, 0o600)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
