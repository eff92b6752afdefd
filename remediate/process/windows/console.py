"""The console, which takes text where a pipe or a file takes bytes."""

import codecs
import contextlib
import ctypes
import sys

assert sys.platform == "win32"

import msvcrt
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPVOID, SHORT, UINT

from .api import function

_get_mode = function("GetConsoleMode", BOOL, HANDLE, LPVOID)
_get_screen = function("GetConsoleScreenBufferInfo", BOOL, HANDLE, LPVOID)
_get_code_page = function("GetConsoleOutputCP", UINT)
_read_screen = function("ReadConsoleOutputCharacterW", BOOL, HANDLE, LPVOID, DWORD, DWORD, LPVOID)
_write = function("WriteConsoleW", BOOL, HANDLE, LPCWSTR, DWORD, LPVOID, LPVOID)

_MOST_CHARACTERS = 8192  # In one write; older consoles refuse more.
_ROWS_COMPARED = 5


class _Screen(ctypes.Structure):
    _fields_ = (("width", SHORT), ("height", SHORT), ("column", SHORT), ("row", SHORT), ("rest", SHORT * 7))


def is_console(descriptor: int) -> bool:
    """`isatty` is true of NUL as well."""
    try:
        return bool(_get_mode(msvcrt.get_osfhandle(descriptor), ctypes.byref(DWORD())))
    except OSError:
        return False


class Console:
    def __init__(self, descriptor: int) -> None:
        self._handle = msvcrt.get_osfhandle(descriptor)
        self._unfinished = b""

    def write(self, data: bytes) -> None:
        """Hooked Pythons send UTF-8. Other programs use the console's code page, as they would without us."""
        data, self._unfinished = self._unfinished + data, b""
        text = "".join(map(self._decode, data.splitlines(keepends=True)))
        for start in range(0, len(text), _MOST_CHARACTERS):
            part = text[start : start + _MOST_CHARACTERS]
            _write(self._handle, part, len(part.encode("utf-16-le")) // 2, ctypes.byref(DWORD()), None)

    def _decode(self, line: bytes) -> str:
        for encoding, errors in (("utf-8", "strict"), (f"cp{_get_code_page()}", "replace")):
            with contextlib.suppress(UnicodeError, LookupError):
                decoder = codecs.getincrementaldecoder(encoding)(errors)
                text = decoder.decode(line)
                self._unfinished = decoder.getstate()[0]
                return text
        return line.decode("ascii", "replace")

    def _screen(self) -> _Screen:
        screen = _Screen()
        _get_screen(self._handle, ctypes.byref(screen))
        return screen

    @property
    def is_mid_line(self) -> bool:
        return bool(self._screen().column)

    def glance(self) -> tuple[int, int, str]:
        """The cursor and the rows above it, which change when anybody prints."""
        screen = self._screen()
        first = max(screen.row - _ROWS_COMPARED + 1, 0)
        count = (screen.row - first + 1) * screen.width
        text = ctypes.create_unicode_buffer(count + 1)
        _read_screen(self._handle, text, count, first << 16, ctypes.byref(DWORD()))
        return screen.row, screen.column, text.value
