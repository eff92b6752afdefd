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
SETTINGS_VARIABLE = "DDP_WATCH_CARRIED"
PIDS_PER_HOST = 1 << 32
_SHARED_READ_SECONDS = 1.0
HOOK_FOLDER = Path(__file__).resolve().with_name("hook")
_FORMAT = 1
_REPLACE_TRIES = 20

Event = dict[str, Any]


class Channel:
    """Where no folder can be made, the job runs unobserved. For ranks on other hosts, it is made in `shared`."""

    def __init__(self, shared: Path | None = None) -> None:
        self.is_shared = shared is not None
        self._hosts: dict[str, int] = {}
        self._next_read = 0.0
        try:
            if shared is not None:
                shared.mkdir(0o700, parents=True, exist_ok=True)
            self.folder = Path(tempfile.mkdtemp(prefix="ddp-watch-", dir=shared))
        except OSError:
            self.folder = Path(os.devnull, os.urandom(8).hex())
        self._offsets: dict[str, int] = {}
        self._behind: dict[int, int] = {}

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        path = os.pathsep.join(filter(None, [str(HOOK_FOLDER), base.get("PYTHONPATH")]))
        base = {name: value for name, value in base.items() if name != SETTINGS_VARIABLE}  # An outer watcher's.
        return {**base, VARIABLE: str(self.folder), "DDP_WATCH_HOOK": str(HOOK_FOLDER), "PYTHONPATH": path}

    def publish(self, settings: Mapping[str, Any]) -> None:
        if settings:
            draft = self.folder / "settings.draft"
            with contextlib.suppress(OSError):
                draft.write_text(json.dumps(settings), encoding="utf-8")
                _replace(draft, self.folder / "settings.json")

    def read(self, *, is_last: bool = False) -> list[Event]:
        """The reports that have come since the last call."""
        if self.is_shared:
            return self._from_every_host() if is_last or time.monotonic() > self._next_read else []
        names = ["events.jsonl"] if os.name == "posix" else self._grown_files()
        events = [event for name in names for line in self._new_lines(name) if (event := _parse(line))]
        events.sort(key=lambda event: event["time"])
        for event in events:
            self._behind.pop(event["pid"], None)  # A stub's pid, in use again.
            self._behind.update(dict.fromkeys(event.get("stubs", ()), event["pid"]))
            if "child" in event:
                event["child"] = self.behind(event["child"])
        return events

    def _from_every_host(self) -> list[Event]:
        """Each host's pids are moved to a range of its own. The files are opened, since NFS caches their sizes."""
        events, started = [], time.monotonic()
        for file in self.folder.glob("events-*.jsonl"):
            host = file.stem.partition("-")[2]
            base = self._hosts.setdefault(host, len(self._hosts) + 1) * PIDS_PER_HOST
            for event in filter(None, map(_parse, self._new_lines(file.name))):
                events.append(
                    event | {"node": host} | {k: base + event[k] for k in ("pid", "ppid", "child") if k in event}
                )
        self._next_read = time.monotonic() + max(_SHARED_READ_SECONDS, 10 * (time.monotonic() - started))
        return sorted(events, key=lambda event: event["time"])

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
