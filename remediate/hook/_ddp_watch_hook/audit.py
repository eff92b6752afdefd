"""Reports the files that a process uses and the signals that it sends, from Python's audit events.

Auditing replaces no function, so the job cannot tell. Python 3.7 has no audit events.
"""

from __future__ import annotations

import os
import sys

from . import channel, events, frameworks, paths, progress, resuming, saving
from .patching import safely

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

IS_AVAILABLE = hasattr(sys, "addaudithook")
_MAX_FILES = 200
_WRITING = os.O_WRONLY | os.O_RDWR
_ENDING_SIGNALS = (1, 2, 3, 6, 9, 15)  # HUP, INT, QUIT, ABRT, KILL and TERM, on every POSIX system.
_KILLERS = ("kill", "pkill", "killall", "taskkill", "taskkill.exe")

_handlers: dict[str, Callable[..., None]] = {}
_reported: set[tuple[str, bool]] = set()


class _Reads:
    """A job that is to resume reports each file that it reads, if that is newer than any it has read so far."""

    newest = 0.0


def _on_event(event: str, args: tuple[Any, ...]) -> None:
    if event in _handlers:
        safely(_handlers[event], *args)


def _listen(handlers: dict[str, Callable[..., None]]) -> None:
    if not _handlers and IS_AVAILABLE:
        sys.addaudithook(_on_event)
    _handlers.update(handlers)


def watch_files(torch: object) -> None:
    _listen({"open": _on_open, "os.rename": _on_rename, "sqlite3.connect": _report_file, "shutil.rmtree": _on_rmtree})
    _listen({"shutil.copyfile": _on_copy, "os.remove": _on_remove})
    if resuming.plan:
        _listen({"subprocess.Popen": _on_popen, "os.system": _on_command})


def watch_signals() -> None:
    """Called when the process first starts a child."""
    if "os.kill" not in _handlers:
        _listen({"os.kill": _on_kill, "os.killpg": _on_killpg, "subprocess.Popen": _on_popen, "os.system": _on_command})


def _on_open(path: Any, mode: Any, flags: int) -> None:
    if isinstance(path, int):
        return
    if flags & _WRITING:
        saving.note_opened(os.path.abspath(os.fsdecode(path)))
        _report_file(path)
    elif resuming.may_be_loading():
        resuming.note_read(os.fsdecode(path))
        _report_read(path)


def _report_read(path: Any) -> None:
    if not paths.may_hold_work(os.fsdecode(path)) or not os.path.isfile(path):
        return
    modified = os.path.getmtime(path)
    if _Reads.newest < modified < channel.STARTED:
        _Reads.newest = modified
        channel.emit(events.FileRead(path=os.fsdecode(path), modified=modified))


def _on_rename(source: Any, target: Any, *_: Any) -> None:
    source, target = os.path.abspath(os.fsdecode(source)), os.path.abspath(os.fsdecode(target))
    saving.note_renamed(source, target)
    _report_file(target)
    if not progress.has_begun_work() and not _is_stamped(source, target) and _is_earlier_work(source):
        channel.emit(events.WorkPutAside(path=target))


def _is_stamped(source: str, target: str) -> bool:
    """Whether the new name adds a date and a time, so that a second run would choose another."""
    return paths.count_digits(target) - paths.count_digits(source) >= paths.STAMP_DIGITS


def _is_earlier_work(path: str) -> bool:
    """Unpacking or copying can give a new file an old time of writing, so this goes by its last change of status."""
    if not paths.may_hold_work(os.path.join(path, "")) or path.startswith(channel.FOLDER):
        return False
    if not os.path.isdir(path):
        return paths.is_named_as_checkpoint(path) and os.path.isfile(path) and os.stat(path).st_ctime < channel.STARTED
    return paths.oldest_change(path) < channel.STARTED


def _on_copy(source: Any, target: Any) -> None:
    saving.note_copied(os.path.abspath(os.fsdecode(source)), os.path.abspath(os.fsdecode(target)))


def _on_remove(path: Any, folder: int | None = -1) -> None:
    if folder in (None, -1):
        saving.note_removed(os.path.abspath(os.fsdecode(path)))
        resuming.check_deletion(os.fsdecode(path))


def _on_rmtree(path: Any, *_: Any) -> None:
    resuming.check_deletion(os.fsdecode(path))
    frameworks.note_rotation(os.path.abspath(os.fsdecode(path)))


def _report_file(path: Any) -> None:
    if isinstance(path, int):
        return
    name = os.fsdecode(path)
    if name.startswith(channel.FOLDER):
        return
    name = os.path.abspath(name)
    after_work = progress.has_begun_work()
    if not paths.may_hold_work(name, after_work):
        return
    # The files from before the work began must not use up the room for those after.
    is_full = len(_reported) >= (2 * _MAX_FILES if after_work else _MAX_FILES)
    if (name, after_work) not in _reported and not is_full:
        _reported.add((name, after_work))
        channel.emit(events.FileWritten(path=name, after_work=after_work))


def _on_kill(pid: int, number: int) -> None:
    # On Windows every number ends the process, but for the two that stand for Ctrl-C and Ctrl-Break.
    if pid != channel.pid() and (number in _ENDING_SIGNALS or os.name == "nt"):
        channel.emit(events.SignalSent(target=pid if pid > 0 else None))


def _on_killpg(group: int, number: int) -> None:
    _on_kill(0, number)


def _on_popen(executable: Any, arguments: Any, *_: Any) -> None:
    _on_command(arguments if isinstance(arguments, (str, bytes)) else " ".join(map(str, arguments)))


def _on_command(line: Any) -> None:
    words = os.fsdecode(line).replace(";", " ").split()
    if resuming.plan and words[:1] == ["rm"]:
        for word in words[1:]:
            resuming.check_deletion(word.rstrip("*") or os.curdir)
    if any(os.path.basename(word) in _KILLERS for word in words[:8]):
        pids = [int(word) for word in words if word.isdecimal()]
        for target in pids or [0]:
            _on_kill(target, 15)
