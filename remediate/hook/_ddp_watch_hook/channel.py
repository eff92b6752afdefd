"""The private folder shared with the watcher: reports go out through it, settings come in."""

from __future__ import annotations

import os
import sys
import time

TYPE_CHECKING = False  # Importing typing would slow the start of every interpreter.
if TYPE_CHECKING:
    from typing import Any

FORMAT = 1
FOLDER = os.environ.get("DDP_WATCH_CHANNEL", "")
STARTED = time.time()
STARTING_ENV = dict(os.environ)
# Set where the watcher is on another host. The folder is then on a shared file system, or not there at all.
CARRIED_SETTINGS = os.environ.get("DDP_WATCH_CARRIED")
_next_shared_beat = 0.0
# multiprocessing's fork server, and the process on whose behalf it starts children.
_fork_servers: dict[int, int] = {}
_BINARY = getattr(os, "O_BINARY", 0)


def emit(event: str, **fields: object) -> None:
    try:
        import json

        line = json.dumps(dict(fields, v=FORMAT, event=event, pid=os.getpid(), time=time.time()), default=str)
    except Exception:
        return  # The interpreter is shutting down.
    # Only POSIX appends atomically, so on Windows each process has a file of its own.
    name = "events.jsonl" if os.name == "posix" else f"events-{os.getpid()}.jsonl"
    if CARRIED_SETTINGS and sys.platform != "win32":  # Nor are appends from several hosts.
        name = f"events-{STARTING_ENV.get('SLURMD_NODENAME') or os.uname()[1]}.jsonl"
    append(name, line + "\n")


def append(name: str, text: str) -> None:
    _write(name, text, os.O_APPEND)


def become_fork_server() -> None:
    _fork_servers[os.getpid()] = os.getppid()


def parentage() -> dict[str, object]:
    """`stubs` are the pids by which a parent may know this process, on Windows."""
    if sys.platform == "win32":
        from .windows import ancestry

        return dict(zip(("ppid", "stubs"), ancestry()))
    if os.getpid() in _fork_servers:
        return {}  # It may load torch, but is no sibling of the ranks that it starts.
    return {"ppid": _fork_servers.get(os.getppid(), os.getppid())}


def beat(steps: int) -> None:
    """Overwrites one small file, so that a long run does not grow the channel."""
    global _next_shared_beat
    if not CARRIED_SETTINGS:
        _write(f"steps-{os.getpid()}", f"{steps:20d}", 0)
    elif time.monotonic() > _next_shared_beat:
        # A step may have to wait for the file server, so only rank 0 does this, and only for --hang-timeout.
        pause = settings().get("beat_seconds") if os.environ.get("RANK", "0") == "0" else None
        _next_shared_beat = time.monotonic() + (pause or float("inf"))
        if pause:
            emit("stepped")


def settings() -> dict[str, Any]:
    """Read anew at each call, because the watcher arms fixes while the command lives on."""
    try:
        if CARRIED_SETTINGS:
            import json

            return dict(json.loads(CARRIED_SETTINGS))
        with open(os.path.join(FOLDER, "settings.json"), encoding="utf-8") as file:
            import json

            return dict(json.load(file))
    except (OSError, ValueError):
        return {}


def _write(name: str, text: str, flags: int) -> None:
    try:
        descriptor = os.open(os.path.join(FOLDER, name), os.O_WRONLY | os.O_CREAT | _BINARY | flags, 0o600)
        try:
            os.write(descriptor, text.encode(errors="replace"))
        finally:
            os.close(descriptor)
    except OSError:
        pass  # The watcher is gone, or the disk is full.
