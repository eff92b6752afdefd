"""The private folder shared with the watcher: reports go out through it, settings come in."""

from __future__ import annotations

import os
import time

TYPE_CHECKING = False  # Importing typing would slow the start of every interpreter.
if TYPE_CHECKING:
    from typing import Any

FORMAT = 1
FOLDER = os.environ.get("DDP_WATCH_CHANNEL", "")
STARTED = time.time()
STARTING_ENV = dict(os.environ)


def emit(event: str, **fields: object) -> None:
    try:
        import json

        line = json.dumps(dict(fields, v=FORMAT, event=event, pid=os.getpid(), time=time.time()), default=str)
    except Exception:
        return  # The interpreter is shutting down.
    # Only POSIX appends atomically, so on Windows each process has a file of its own.
    name = "events.jsonl" if os.name == "posix" else f"events-{os.getpid()}.jsonl"
    _write(name, line + "\n", os.O_APPEND)


def beat(steps: int) -> None:
    """Overwrites one small file, so that a long run does not grow the channel."""
    _write(f"steps-{os.getpid()}", f"{steps:20d}", 0)


def settings() -> dict[str, Any]:
    """Read anew at each call, because the watcher arms fixes while the command lives on."""
    try:
        with open(os.path.join(FOLDER, "settings.json"), encoding="utf-8") as file:
            import json

            return dict(json.load(file))
    except (OSError, ValueError):
        return {}


def _write(name: str, text: str, flags: int) -> None:
    try:
        descriptor = os.open(os.path.join(FOLDER, name), os.O_WRONLY | os.O_CREAT | flags, 0o600)
        try:
            os.write(descriptor, text.encode())
        finally:
            os.close(descriptor)
    except OSError:
        pass  # The watcher is gone, or the disk is full.
