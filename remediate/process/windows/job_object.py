"""A Job Object, which lists a command's processes even after their parents have gone.

It serves only as a list. No process ends when it is closed, or when ddp-watch dies.
"""

import ctypes
import sys
import weakref

assert sys.platform == "win32"

from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPVOID

from .api import close_handle, function

_create = function("CreateJobObjectW", HANDLE, LPVOID, LPCWSTR)
_assign = function("AssignProcessToJobObject", BOOL, HANDLE, HANDLE)
_query = function("QueryInformationJobObject", BOOL, HANDLE, ctypes.c_int, LPVOID, DWORD, LPVOID)
_configure = function("SetInformationJobObject", BOOL, HANDLE, ctypes.c_int, LPVOID, DWORD)
_open_process = function("OpenProcess", HANDLE, DWORD, BOOL, DWORD)

_PROCESS_LIST, _EXTENDED_LIMITS = 3, 9
_BREAKAWAY_OK = 0x800
_SET_QUOTA_AND_TERMINATE = 0x101  # The rights that assigning a process takes.
_MAX_PROCESSES = 4096


class _BasicLimits(ctypes.Structure):
    _fields_ = (
        ("times", ctypes.c_int64 * 2),
        ("flags", DWORD),
        ("working_set", ctypes.c_size_t * 2),
        ("processes", DWORD),
        ("affinity", ctypes.c_size_t),
        ("classes", DWORD * 2),
    )


class _Limits(ctypes.Structure):
    _fields_ = (("basic", _BasicLimits), ("io", ctypes.c_uint64 * 6), ("memory", ctypes.c_size_t * 4))


class _ProcessList(ctypes.Structure):
    _fields_ = (("assigned", DWORD), ("listed", DWORD), ("pids", ctypes.c_size_t * _MAX_PROCESSES))


class JobObject:
    """Holds `pid` and all that it starts from now on. Where Windows refuses, it stays empty."""

    def __init__(self, pid: int) -> None:
        self._handle = _create(None, None)
        if not self._handle:
            return
        weakref.finalize(self, close_handle, self._handle)
        limits = _Limits()
        limits.basic.flags = _BREAKAWAY_OK  # Without it, starting a process outside the Job Object would fail.
        _configure(self._handle, _EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits))
        if process := _open_process(_SET_QUOTA_AND_TERMINATE, False, pid):
            _assign(self._handle, process)
            close_handle(process)

    def pids(self) -> list[int]:
        found = _ProcessList()
        if self._handle:  # A null handle would name the job that we ourselves are in.
            _query(self._handle, _PROCESS_LIST, ctypes.byref(found), ctypes.sizeof(found), None)
        return list(found.pids[: found.listed])
