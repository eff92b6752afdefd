"""Finds the logs that a user's paths and URLs stand for."""

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from fnmatch import fnmatch
from itertools import groupby
from typing import Any

from ddp_watch.analyzer.reading.decoding import UnreadableLogError
from ddp_watch.analyzer.reading.dumps import is_dump, split_name
from ddp_watch.analyzer.reading.unpacking import read_head
from ddp_watch.analyzer.redact import redact
from ddp_watch.extras import how_to_install

STANDARD_INPUT = "-"
_URL = re.compile(r"[a-z][a-z0-9+]+(://|::)")
_ARCHIVE = re.compile(r"(?i)\.(zip|t[gx]z|tbz2?|tar(\.\w+)?)$")
# A watched run's journals and debug log repeat the failure that is in the log beside them.
_OWN_RECORD = re.compile(r"(?:attempt-\d+\.journal|\d{8}-\d{6}-\w+[/\\]debug\.log)$")
_RANK_FILE = re.compile(r"(.*[/\\]attempt_\d+)[/\\](\d+)[/\\](?:stdout\.log|stderr\.log|error\.json)")


@dataclass(frozen=True, slots=True)
class LogInput:
    """One input to diagnose.

    `path` is what to show, and `location` what to open. `stamp` changes with the content, and is None where that is
    unknown. `named` is false for a file that was only found in a folder. `parts` are the files of one job's ranks.
    `identity` stays with a local file when it is renamed, and `uid` is its owner.
    """

    path: str
    location: str
    named: bool = True
    size: int = 0
    modified: float | None = None
    stamp: str | None = None
    parts: tuple["LogInput", ...] = ()
    identity: str | None = None
    uid: int | None = None


@dataclass(frozen=True)
class Selection:
    """Chooses files by glob. A glob matches a file's name, or the end of its path below the folder or archive."""

    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    def admits(self, relative: str) -> bool:
        parts = [part for part in re.split(r"[/\\]", relative) if part not in ("", ".", "..")]
        leading = ["/".join(parts[: end + 1]) for end in range(len(parts))]
        if any(part.startswith(".") for part in parts) or any(_matches(path, self.exclude) for path in leading):
            return False
        if not self.include:
            return not _OWN_RECORD.search(relative)
        return _matches("/".join(parts), self.include) or _ARCHIVE.search(relative) is not None


def _matches(path: str, globs: tuple[str, ...]) -> bool:
    return any(fnmatch(path, glob) or fnmatch(path, f"*/{glob.removeprefix('**/')}") for glob in globs)


def is_url(path: str) -> bool:
    return _URL.match(path) is not None and not os.path.exists(path)


def find_logs(paths: Iterable[str], selection: Selection, report_problem: Callable[[str], None]) -> Iterator[LogInput]:
    """Yields each path in the order given, and a folder's files sorted by name, without hidden ones."""
    for path in dict.fromkeys(paths):
        if path == STANDARD_INPUT:
            yield LogInput(path, path)
        elif is_url(path):
            yield from _find_remote(path, selection, report_problem)
        elif os.path.isdir(path):
            yield from _walk(path, selection, report_problem)
        else:
            yield from _local(path, True, report_problem)


def _walk(root: str, selection: Selection, report_problem: Callable[[str], None]) -> Iterator[LogInput]:
    excluding = replace(selection, include=())
    for folder, folders, files in os.walk(
        root, onerror=lambda error: report_problem(f"{error.filename}: {error.strerror}")
    ):
        below, shown = folder[len(root) :], os.path.normpath(folder)
        folders[:] = sorted(name for name in folders if excluding.admits(f"{below}/{name}"))
        for name in sorted(files):
            if selection.admits(f"{below}/{name}"):
                yield from _local(name if shown == "." else os.path.join(shown, name), False, report_problem)


def _local(path: str, named: bool, report_problem: Callable[[str], None]) -> Iterator[LogInput]:
    try:
        status = os.stat(path)
    except OSError as error:
        report_problem(f"{path}: {error.strerror}")
        return
    if stat.S_ISREG(status.st_mode):
        stamp = f"{status.st_size}:{status.st_mtime_ns}"
        identity = f"{status.st_dev}:{status.st_ino}"
        location = os.path.abspath(path)
        yield LogInput(path, location, named, status.st_size, status.st_mtime, stamp, (), identity, status.st_uid)
    elif named:  # A pipe or a device would block, unless the user meant it.
        yield LogInput(path, path)


def _find_remote(url: str, selection: Selection, report_problem: Callable[[str], None]) -> Iterator[LogInput]:
    try:
        from fsspec.core import url_to_fs

        system, root = url_to_fs(url)
        named = system.isfile(root)
        found = {root: system.info(root)} if named else system.find(root, detail=True)
        if not found and not system.exists(root):
            raise FileNotFoundError("no such file or folder")
    except Exception as error:  # Each file system has errors of its own.
        lacks_fsspec = isinstance(error, ImportError) and str(error.name).startswith("fsspec")
        hint = f"; URLs need: {how_to_install('dask')}" if lacks_fsspec else ""
        report_problem(redact(f"{url}: {error}{hint}"))
        return
    first, separator, inner = url.partition("::")
    folder = first if first.endswith("/") else f"{first}/"
    for name, info in sorted(found.items()):
        below = name[len(root) :].lstrip("/")
        if named or selection.admits(below):
            location = url if named else f"{folder}{below}{separator}{inner}"
            modified, version = _time_of(info), info.get("ETag") or info.get("etag")
            stamp = f"{info.get('size')}:{version or modified}" if version or modified else None
            yield LogInput(redact(location), location, named, info.get("size") or 0, modified, stamp)


def _time_of(info: dict[str, Any]) -> float | None:
    for value in map(info.get, ("mtime", "LastModified", "last_modified")):
        if isinstance(value, datetime | float | int):
            return value.timestamp() if isinstance(value, datetime) else value
    return None


def rank_of(path: str) -> str | None:
    match = _RANK_FILE.fullmatch(path)
    return match[2] if match else None


def join_ranks(logs: Iterable[LogInput]) -> Iterator[LogInput]:
    """Makes one input of the files under each `attempt_N` folder of torchrun's."""

    def attempt(path: str) -> str | None:
        return match[1] if (match := _RANK_FILE.fullmatch(path)) else None

    for location, group in groupby(logs, lambda log: attempt(log.location)):
        files = list(group)
        if location is None:
            yield from files
            continue
        yield _joined(files, attempt(files[0].path) or location, location)


def join_dumps(logs: Iterable[LogInput]) -> list[LogInput]:
    """Makes one input of the flight recorder's dumps whose names differ only in the rank."""
    groups: dict[LogInput | str, list[LogInput]] = {}
    for log in logs:
        name = split_name(log.location)
        groups.setdefault(name[0] if name and _holds_dump(log) else log, []).append(log)
    return [
        _joined(files, (split_name(files[0].path) or (key,))[0], key)
        if isinstance(key, str) and files[1:]
        else files[0]
        for key, files in groups.items()
    ]


def _holds_dump(log: LogInput) -> bool:
    if log.identity is None:  # A look into a remote file is slow, and a pipe can be read only once.
        return is_url(log.location) and "trace_rank_" in log.location
    try:
        with open(log.location, "rb") as source:
            return is_dump(read_head(source, log.path))
    except (OSError, UnreadableLogError):
        return False  # It is reported when it is read.


def _joined(files: list[LogInput], path: str, location: str) -> LogInput:
    parts = tuple(sorted(files, key=lambda log: log.modified or 0))  # The first to fail stopped writing first.
    stamps = [part.stamp or "" for part in parts]
    size, stamp = sum(part.size for part in parts), ",".join(stamps) if all(stamps) else None
    return LogInput(path, location, False, size, parts[-1].modified, stamp, parts, uid=parts[0].uid)
