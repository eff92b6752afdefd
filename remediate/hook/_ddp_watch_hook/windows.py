"""What the hook asks of Windows itself: who started this process, where its stderr leads, and an event to wait on."""

from __future__ import annotations

import sys

assert sys.platform == "win32"

import ctypes
import functools
import msvcrt
import os
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPVOID

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

_QUERY_LIMITED_INFORMATION = 0x1000
_FILE_NAME_INFO = 2
_FOR_EVER = 0xFFFFFFFF
_MAX_STUBS = 3


def _function(library: str, name: str, result: Any, *parameters: Any) -> Any:
    """A prototype of our own, since those of `ctypes.windll` are shared with the job."""
    return ctypes.WINFUNCTYPE(result, *parameters)((name, ctypes.WinDLL(library)))


def _describe(pid: int) -> tuple[str, int]:
    """A process's program, and its parent."""
    process = _function("kernel32", "OpenProcess", HANDLE, DWORD, BOOL, DWORD)(_QUERY_LIMITED_INFORMATION, False, pid)
    if not process:
        return "", 0
    path, basics = ctypes.create_unicode_buffer(32768), (ctypes.c_size_t * 6)()
    ask_path = _function("kernel32", "QueryFullProcessImageNameW", BOOL, HANDLE, DWORD, LPVOID, LPVOID)
    ask_path(process, 0, path, ctypes.byref(DWORD(len(path))))
    ask_basics = _function("ntdll", "NtQueryInformationProcess", DWORD, HANDLE, DWORD, LPVOID, DWORD, LPVOID)
    ask_basics(process, 0, basics, ctypes.sizeof(basics), None)
    _function("kernel32", "CloseHandle", BOOL, HANDLE)(process)
    return path.value, basics[5]


def _is_same_file(one: str, other: str) -> bool:
    try:
        return os.path.samefile(one, other)
    except (OSError, ValueError):
        return False


@functools.lru_cache(maxsize=None)
def ancestry() -> tuple[int, list[int]]:
    """The process that asked for this one, and the stubs between the two.

    A virtual environment's python.exe, py.exe and a script's own .exe each start the next as a child, and wait for it.
    """
    own, parent = _describe(os.getpid())
    script = "".join(getattr(sys, "argv", [])[:1])
    known = [sys.executable, script if script.lower().endswith(".exe") else script + ".exe"]
    stubs: list[int] = []
    while len(stubs) < _MAX_STUBS:
        program, grandparent = _describe(parent)
        is_stub = os.path.basename(program).lower() == "py.exe" or any(_is_same_file(program, stub) for stub in known)
        if not is_stub or _is_same_file(program, own):
            break
        stubs.append(parent)
        parent = grandparent
    return parent or os.getppid(), stubs


def write_unicode_to(pipe: str) -> None:
    """Makes stderr carry UTF-8 while it is this pipe, which ends in a console, where Python would show any character.

    Other programs write to the same pipe in the console's code page. So the UTF-8 goes between the control characters
    Shift Out and Shift In, which the relay removes.
    """
    ask = _function("kernel32", "GetFileInformationByHandleEx", BOOL, HANDLE, DWORD, LPVOID, DWORD)

    def is_the_pipe() -> bool:
        answer = ctypes.create_string_buffer(1024)
        ask(msvcrt.get_osfhandle(2), _FILE_NAME_INFO, answer, len(answer))
        return pipe.encode("utf-16-le") in answer.raw

    def write_marked(data: Any) -> Any:
        content = memoryview(data).tobytes()
        if content.isascii() or not is_the_pipe():  # The job may have redirected its stderr since it started.
            return write(data)
        write(b"\x0e" + content + b"\x0f")
        return len(content)

    if is_the_pipe():
        stderr: Any = sys.stderr
        stderr.reconfigure(encoding="utf-8", errors="backslashreplace")
        write = stderr.buffer.write
        stderr.buffer.write = write_marked


def make_event(name: str) -> Callable[[], bool] | None:
    """Returns the function that waits for the event's next setting."""
    event = _function("kernel32", "CreateEventW", HANDLE, LPVOID, BOOL, BOOL, LPCWSTR)(None, False, False, name)
    wait = _function("kernel32", "WaitForSingleObject", DWORD, HANDLE, DWORD)
    return (lambda: bool(wait(event, _FOR_EVER) == 0)) if event else None
