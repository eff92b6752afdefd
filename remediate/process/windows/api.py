"""The few calls of kernel32 that the standard library does not offer."""

import ctypes
import sys
from typing import Any

assert sys.platform == "win32"

import msvcrt
import os
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPVOID

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)  # Our own copy, so that nobody else's prototypes change.

_READ_AND_WRITE, _SHARE_ALL, _OPEN_EXISTING = 0xC0000000, 7, 3
_EVENT_MODIFY_STATE = 2


def function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.WINFUNCTYPE(result, *parameters, use_last_error=True)((name, _kernel32))


close_handle = function("CloseHandle", BOOL, HANDLE)
_create_file = function("CreateFileW", HANDLE, LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE)
_open_event = function("OpenEventW", HANDLE, DWORD, BOOL, LPCWSTR)
_set_event = function("SetEvent", BOOL, HANDLE)


def open_shared(path: str, _flags: int) -> int:
    """Opens a file so that other processes can remove it while we hold it. Use it as the `opener` of `open`."""
    handle = _create_file(path, _READ_AND_WRITE, _SHARE_ALL, None, _OPEN_EXISTING, 0, None)
    if handle == HANDLE(-1).value:
        raise ctypes.WinError(ctypes.get_last_error())
    return msvcrt.open_osfhandle(handle, os.O_NOINHERIT)


def is_same_object(one: int, other: int) -> bool:
    """Returns whether two descriptors lead to the same object. `sameopenfile` would say so of any two pipes."""
    try:
        compare = ctypes.WinDLL("kernelbase").CompareObjectHandles
        return bool(compare(HANDLE(msvcrt.get_osfhandle(one)), HANDLE(msvcrt.get_osfhandle(other))))
    except (OSError, AttributeError):  # A descriptor is closed, or this is older than Windows 10.
        return False


def set_event(name: str) -> None:
    if event := _open_event(_EVENT_MODIFY_STATE, False, name):
        _set_event(event)
        close_handle(event)
