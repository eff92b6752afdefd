"""Writes the job's output to a console, and reads what the console shows.

Nothing here guesses an encoding. A hooked Python marks where its UTF-8 begins and ends. All other bytes go to the
console unchanged, and the console reads them in its code page.
"""

import codecs
import contextlib
import ctypes
import os
import re
import sys

assert sys.platform == "win32"

import msvcrt
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPVOID, SHORT

from .api import function

_get_mode = function("GetConsoleMode", BOOL, HANDLE, LPVOID)
_get_screen = function("GetConsoleScreenBufferInfo", BOOL, HANDLE, LPVOID)
_read_screen = function("ReadConsoleOutputCharacterW", BOOL, HANDLE, LPVOID, DWORD, DWORD, LPVOID)
_write = function("WriteConsoleW", BOOL, HANDLE, LPCWSTR, DWORD, LPVOID, LPVOID)

# Shift Out and Shift In. Neither is ever part of a character, in UTF-8 or in a console's code page.
_UTF8_BEGINS, _UTF8_ENDS = b"\x0e", b"\x0f"
_MARK = re.compile(b"([\x0e\x0f])")
_MAX_CHARACTERS = 8192  # In one write; older consoles refuse more.
_ROWS_COMPARED = 5


class _Screen(ctypes.Structure):
    _fields_ = (("width", SHORT), ("height", SHORT), ("column", SHORT), ("row", SHORT), ("rest", SHORT * 7))


def is_console(descriptor: int) -> bool:
    """Returns whether the descriptor is a console. `isatty` would say so of NUL as well."""
    try:
        return bool(_get_mode(msvcrt.get_osfhandle(descriptor), ctypes.byref(DWORD())))
    except OSError:
        return False


def without_marks(data: bytes) -> bytes:
    """Returns the output as the job wrote it, without the marks that the hook put around its UTF-8."""
    return _MARK.sub(b"", data)


class Console:
    """The console behind one of our descriptors."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._handle = msvcrt.get_osfhandle(descriptor)
        self._utf8 = codecs.getincrementaldecoder("utf-8")("replace")
        self._in_utf8 = False

    def write(self, data: bytes) -> None:
        """Shows a block of output. A block may end inside a marked part, or inside a character."""
        for part in _MARK.split(data):
            if part in (_UTF8_BEGINS, _UTF8_ENDS):
                self._in_utf8 = part == _UTF8_BEGINS
            elif self._in_utf8:
                self._write_text(self._utf8.decode(part))
            else:
                self._write_bytes(part)

    def _write_text(self, text: str) -> None:
        for start in range(0, len(text), _MAX_CHARACTERS):
            part = text[start : start + _MAX_CHARACTERS]
            _write(self._handle, part, len(part.encode("utf-16-le")) // 2, ctypes.byref(DWORD()), None)

    def _write_bytes(self, data: bytes) -> None:
        # A console may report characters, not bytes, as written, so the count that it returns is of no use.
        with contextlib.suppress(OSError):
            for start in range(0, len(data), _MAX_CHARACTERS):
                os.write(self._descriptor, data[start : start + _MAX_CHARACTERS])

    def _screen(self) -> _Screen:
        screen = _Screen()
        _get_screen(self._handle, ctypes.byref(screen))
        return screen

    @property
    def is_mid_line(self) -> bool:
        return bool(self._screen().column)

    def snapshot(self) -> tuple[int, int, str]:
        """Returns the cursor's position and the rows above it, which change when any process prints."""
        screen = self._screen()
        first = max(screen.row - _ROWS_COMPARED + 1, 0)
        count = (screen.row - first + 1) * screen.width
        text = ctypes.create_unicode_buffer(count + 1)
        _read_screen(self._handle, text, count, first << 16, ctypes.byref(DWORD()))
        return screen.row, screen.column, text.value
