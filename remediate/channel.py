"""The watcher's end of the private folder through which it talks with the hook."""

import contextlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

VARIABLE = "DDP_WATCH_CHANNEL"
HOOK_FOLDER = Path(__file__).resolve().with_name("hook")
_FORMAT = 1
_REPLACE_TRIES = 20

Event = dict[str, Any]


class Channel:
    """Where no folder can be made, the job runs unobserved."""

    def __init__(self) -> None:
        try:
            self.folder = Path(tempfile.mkdtemp(prefix="ddp-watch-"))
        except OSError:
            self.folder = Path(os.devnull, os.urandom(8).hex())
        self._offsets: dict[str, int] = {}
        self._behind: dict[int, int] = {}

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        path = os.pathsep.join(filter(None, [str(HOOK_FOLDER), base.get("PYTHONPATH")]))
        return {**base, VARIABLE: str(self.folder), "DDP_WATCH_HOOK": str(HOOK_FOLDER), "PYTHONPATH": path}

    def publish(self, settings: Mapping[str, Any]) -> None:
        if settings:
            draft = self.folder / "settings.draft"
            with contextlib.suppress(OSError):
                draft.write_text(json.dumps(settings), encoding="utf-8")
                _replace(draft, self.folder / "settings.json")

    def read(self) -> list[Event]:
        """The reports that have come since the last call."""
        names = ["events.jsonl"] if os.name == "posix" else self._grown_files()
        events = [event for name in names for line in self._new_lines(name) if (event := _parse(line))]
        events.sort(key=lambda event: event["time"])
        for event in events:
            self._behind.pop(event["pid"], None)  # A stub's pid, in use again.
            self._behind.update(dict.fromkeys(event.get("stubs", ()), event["pid"]))
            if "child" in event:
                event["child"] = self.behind(event["child"])
        return events

    def behind(self, pid: int) -> int:
        """On Windows, the process that was started is often a stub, and the Python that reports is its child."""
        return self._behind.get(pid, pid)

    def _grown_files(self) -> list[str]:
        """Every DataLoader worker leaves a file, so there can be thousands. Windows lists them with their sizes."""
        try:
            files = [file for file in os.scandir(self.folder) if file.name.startswith("events-")]
            return [file.name for file in files if file.stat().st_size > self._offsets.get(file.name, 0)]
        except OSError:
            return []

    def _new_lines(self, name: str) -> list[bytes]:
        try:
            with open(self.folder / name, "rb") as file:
                file.seek(self._offsets.get(name, 0))
                complete, newline, _ = file.read().rpartition(b"\n")
        except OSError:
            return []
        self._offsets[name] = self._offsets.get(name, 0) + len(complete) + len(newline)
        return complete.splitlines()

    def steps(self, pid: int) -> int:
        try:
            return int((self.folder / f"steps-{pid}").read_bytes())
        except (OSError, ValueError):
            return 0

    def take_stack(self, pid: int) -> str:
        """What the rank has dumped since the last call."""
        return b"\n".join(self._new_lines(f"stack-{pid}")).decode(errors="replace")

    def close(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def _replace(draft: Path, target: Path) -> None:
    """Windows refuses while a rank is reading the old file."""
    for _ in range(_REPLACE_TRIES):
        with contextlib.suppress(PermissionError):
            draft.replace(target)
            return
        time.sleep(0.01)


def _parse(line: bytes) -> Event | None:
    try:
        event = json.loads(line)
    except ValueError:
        return None
    usable = isinstance(event, dict) and event.get("v") == _FORMAT and {"event", "pid", "time"} <= event.keys()
    return event if usable else None
