"""Looks at what a failed command has written."""

import contextlib
import os
import time
from collections import deque
from collections.abc import Collection
from pathlib import Path

from ..hook._ddp_watch_hook.paths import is_scratch_folder, may_hold_work
from ..model.actions import CheckFiles
from ..model.observations import FilesChecked, FileState
from ..process.clock import Clock

_SEARCH_SECONDS = 5.0
_HEAD_BYTES = 4096
_MAX_LISTED = 2000  # A larger folder is a data set. Its files are looked at only if one was added.


def check_files(request: CheckFiles, stores: Collection[str], home: Path, clock: Clock) -> FilesChecked:
    states = {path: _state_of(path, clock) for path in request.paths}
    reported = {path: state for path, state in states.items() if state is not None}
    named = (os.path.join(cwd, word.rpartition("=")[2]) for cwd, words in request.commands for word in ("", *words))
    folders = deque(dict.fromkeys(os.path.realpath(path) for path in named if os.path.isdir(path)))
    seen, deadline = {os.path.realpath(home), os.sep}, time.monotonic() + _SEARCH_SECONDS
    while folders and time.monotonic() < deadline:
        folder = folders.popleft()
        if folder in seen:
            continue
        seen.add(folder)
        files = _list(folder, folders, request.since, clock)
        found = next(
            (path for path in files if path not in stores and _is_new_binary(path, request.since, clock)), None
        )
        if found is not None:
            return FilesChecked(reported=reported, found=found, search_is_complete=False)
    return FilesChecked(reported=reported, found=None, search_is_complete=not folders)


def _list(folder: str, folders: deque[str], since: float, clock: Clock) -> list[str]:
    """Returns the folder's files that are worth a look, and adds its subfolders to `folders`."""
    files = []
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir(follow_symlinks=False):
                files.append(entry.path)
            elif not entry.name.startswith(".") and not is_scratch_folder(entry.name):
                folders.append(entry.path)
        if len(files) > _MAX_LISTED and clock.at(os.stat(folder).st_mtime) < since:
            return []
    return [path for path in files if may_hold_work(path)]


def _is_new_binary(path: str, since: float, clock: Clock) -> bool:
    """Text is left out, since it is mostly the output of this or another job, and the hook sees Python write it."""
    state = _state_of(path, clock, since)
    return state is not None and state.is_binary


def _state_of(path: str, clock: Clock, since: float = 0.0) -> FileState | None:
    try:
        status = os.stat(path)
        if not status.st_size or clock.at(status.st_mtime) < since or not os.path.isfile(path):
            return None
        with open(path, "rb") as file:
            return FileState(clock.at(status.st_mtime), b"\0" in file.read(_HEAD_BYTES))
    except OSError:
        return None
