"""Looks at what a failed command has written."""

import contextlib
import os
import re
import time
from collections import deque
from collections.abc import Collection, Iterator
from pathlib import Path

from ..hook._ddp_watch_hook.paths import STAMP_DIGITS, count_digits, is_scratch_folder, may_hold_work, oldest_change
from ..model.actions import CheckFiles, LookForFallback
from ..model.observations import FILE_TIME_STEP, FallbackSought, FilesChecked, FileState
from ..process.clock import Clock

_SEARCH_SECONDS = 5.0
_GLANCE_SECONDS = 0.5  # For what lies near the top, so that a large folder does not delay a cure.
_HEAD_BYTES, _TAIL_BYTES = 4096, 64 << 10
_BACKUP = re.compile(r"(?i)[._-](bak|backup|old|prev|previous)(\.\w+)?$")
_WEIGHTS = re.compile(r"\.(pth?|ckpt|safetensors|bin|pkl|npz)\b")
_ERROR = re.compile(rb"Traceback|Error|Killed|Segmentation fault|ddp-watch: ")
_MAX_LISTED = 2000  # A larger folder is a data set. Its files are looked at only if one was added.


def check_files(request: CheckFiles, stores: Collection[str], home: Path, clock: Clock) -> FilesChecked:
    states = {path: _state_of(path, clock) for path in request.paths}
    reported = {path: state for path, state in states.items() if state is not None}
    since, started = request.since, request.started
    search = _Search(request.commands, home, started or since or 0.0, clock)
    # Without the hook, `since` is the start, and it is not known when the work began.
    set_up_until = clock.now() if since is None or since == started else since
    for path in search.paths(_GLANCE_SECONDS if since is None else _SEARCH_SECONDS):
        if started is not None and _is_new_backup(path, started, set_up_until, clock):
            return FilesChecked(reported=reported, found=None, search_is_complete=False, backup=path)
        if since is not None and path not in stores and may_hold_work(path) and _is_new_binary(path, since, clock):
            return FilesChecked(reported=reported, found=path, search_is_complete=False)
    return FilesChecked(reported=reported, found=None, search_is_complete=search.is_complete or since is None)


def find_fallback(request: LookForFallback, home: Path, clock: Clock) -> FallbackSought:
    search = _Search(request.commands, home, request.since, clock)
    files = (path for path in search.paths(_GLANCE_SECONDS) if path not in request.own_files)
    new = (path for path in files if may_hold_work(path) and _state_of(path, clock, request.since))
    return FallbackSought(found=next((path for path in new if not _is_copy_of_output(path)), None))


class _Search:
    """A walk through the files and folders under each command's working folder, and the folders that it names."""

    def __init__(self, commands: list[tuple[str, list[str]]], home: Path, since: float, clock: Clock) -> None:
        named = (os.path.join(cwd, word.rpartition("=")[2]) for cwd, words in commands for word in ("", *words))
        self._folders = deque(dict.fromkeys(os.path.realpath(path) for path in named if os.path.isdir(path)))
        self._seen, self._since, self._clock = {os.path.realpath(home), os.sep}, since, clock

    @property
    def is_complete(self) -> bool:
        return not self._folders

    def paths(self, seconds: float) -> Iterator[str]:
        deadline = time.monotonic() + seconds
        while self._folders and time.monotonic() < deadline:
            folder = self._folders.popleft()
            if folder not in self._seen:
                self._seen.add(folder)
                yield folder
                yield from self._list(folder)

    def _list(self, folder: str) -> list[str]:
        files = []
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    files.append(entry.path)
                elif not entry.name.startswith(".") and not is_scratch_folder(entry.name):
                    self._folders.append(entry.path)
            if len(files) > _MAX_LISTED and self._clock.at(os.stat(folder).st_mtime) < self._since:
                return []
        return files


def _is_new_backup(path: str, started: float, set_up_until: float, clock: Clock) -> bool:
    """On POSIX, a rename changes the time of the last change of status, and leaves that of the last write."""
    name = os.path.basename(path)
    is_named_as_backup = _BACKUP.search(name) is not None
    # A download can have such times too, so a single file counts only by its name.
    if "log" in name.lower() or not (os.path.isdir(path) or (is_named_as_backup and _WEIGHTS.search(name))):
        return False
    try:
        status, parent = os.stat(path), os.stat(os.path.dirname(path))
    except OSError:
        return False
    if not clock.at(status.st_mtime) < started < clock.at(status.st_ctime) + FILE_TIME_STEP:
        return False
    if is_named_as_backup:
        return True
    # Unlike chmod, a rename also changes the folder above. A new copy holds nothing from before the start.
    is_renamed = status.st_mtime < status.st_ctime < parent.st_ctime + FILE_TIME_STEP
    # Once the job works, it is the user who tidies up. A name with the time in it is a new one in each run.
    may_repeat = clock.at(status.st_ctime) < set_up_until and count_digits(name) < STAMP_DIGITS
    return is_renamed and may_repeat and clock.at(oldest_change(path)) < started


def _is_copy_of_output(path: str) -> bool:
    """Whether it ends with the job's error, as what `tee` writes does. A file that cannot be read proves nothing."""
    try:
        with open(path, "rb") as file:
            file.seek(max(os.path.getsize(path) - _TAIL_BYTES, 0))
            return _ERROR.search(file.read(_TAIL_BYTES)) is not None
    except OSError:
        return True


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
