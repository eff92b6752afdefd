"""Reads JSON of any size in bounded memory, also if it is cut off, damaged or mixed with plain text.

The `json` module parses each value that is small and whole. Any other is returned unread, to be iterated once, before
the value after it. It ends early where the text does, or where the text stops being JSON.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

WINDOW = 256 * 1024
_MAX_DEPTH = 40
_DECODER = json.JSONDecoder()
_SPACE = re.compile(r"[ \t\r\n]*")
# A comma may be left over from a damaged array.
_DOCUMENT = re.compile(r'[\s,]{0,999}(?=(?:\[\s*){0,4}\{\s*"|\[\]\s)')
_STRING_PIECE = re.compile(r'(?:[^"\\\n]+|\\u[0-9a-fA-F]{4}|\\["\\/bfnrt]){0,4096}')


class PlainText(str):
    """Lines between the documents that are not JSON."""


class CutString(str):
    """The start of a string whose end is missing."""


class _Unread:
    def __init__(self, parts: Iterator[Any]) -> None:
        self.parts = parts


class LongArray(_Unread):
    def __iter__(self) -> Iterator[Any]:
        return self.parts


class LongObject(_Unread):
    def items(self) -> Iterator[tuple[str, Any]]:
        return self.parts


class LongString(_Unread):
    """A string in pieces. If its end is missing, the last piece is a `CutString`."""

    def ends(self, limit: int) -> str:
        """Returns the string, without its middle if more than `limit` characters stand on each side of that."""
        start = end = piece = ""
        for piece in self.parts:
            if len(start) < limit:
                start += piece
            else:
                end = (end + piece)[-limit:]
        return CutString(start + end) if isinstance(piece, CutString) else start + end


ARRAYS = (list, LongArray)
OBJECTS = (dict, LongObject)


def read_documents(texts: Iterable[str]) -> Iterator[Any]:
    """Yields each object or array of objects in the text, and `PlainText` for what stands between them."""
    return _Scanner(iter(texts)).documents()


def _finish(value: Any) -> None:
    if isinstance(value, _Unread):
        for _ in value.parts:
            pass


class _Scanner:
    def __init__(self, texts: Iterator[str]) -> None:
        self._texts = texts
        self._text = ""
        self._at = 0
        self._is_broken = False

    def documents(self) -> Iterator[Any]:
        plain: list[str] = []
        size = 0
        while self._fill():
            start = _DOCUMENT.match(self._text, self._at)
            if plain and (start or size > WINDOW):
                yield PlainText("".join(plain))
                plain, size = [], 0
            if start:
                self._at, self._is_broken = start.end(), False
                yield (value := self._value(0))
                _finish(value)
            elif (line := self._line()).strip() or plain:
                plain.append(line)
                size += len(line)
        if plain:
            yield PlainText("".join(plain))

    def _fill(self) -> bool:
        """Reads ahead by a window, and returns whether any text is left."""
        while len(self._text) - self._at < WINDOW and (more := next(self._texts, None)) is not None:
            self._text, self._at = self._text[self._at :] + more, 0
        return self._at < len(self._text)

    def _line(self) -> str:
        """Returns the rest of the line, or as much of a long one as ends with an object."""
        start, limit = self._at, min(self._at + WINDOW, len(self._text))
        end = self._text.find("\n", start, limit) + 1
        if not end and limit - start == WINDOW:
            end = self._text.rfind("}", start, limit) + 1
        self._at = end or limit
        return self._text[start : self._at]

    def _peek(self) -> str:
        """Returns the next character that is not a space, or an empty string at the end or after damage."""
        while not self._is_broken and self._fill():
            if (character := self._text[self._at]) not in " \t\r\n":
                return character
            self._at = _end_of(_SPACE, self._text, self._at)
        return ""

    def _take(self, character: str) -> bool:
        found = self._peek() == character
        self._at += found
        return found

    def _value(self, depth: int) -> Any:
        first = self._peek()
        try:
            if first:
                value, self._at = _DECODER.raw_decode(self._text, self._at)
                # A number at the very end may lack digits.
                return None if first.isdigit() and not self._fill() else value
        except (ValueError, RecursionError):
            if depth < _MAX_DEPTH and first in '{["':
                self._at += 1
                if first == '"':
                    return LongString(self._pieces())
                return LongObject(self._members(depth + 1)) if first == "{" else LongArray(self._items(depth + 1))
        self._is_broken = True
        return None

    def _items(self, depth: int) -> Iterator[Any]:
        while self._peek() not in ("]", ""):
            yield (value := self._value(depth))
            _finish(value)
            if not self._take(","):
                break
        self._is_broken = not self._take("]")

    def _members(self, depth: int) -> Iterator[tuple[str, Any]]:
        while self._peek() == '"':
            key = self._value(depth)
            _finish(key)
            if not isinstance(key, str) or not self._take(":"):
                break
            yield key, (value := self._value(depth))
            _finish(value)
            if not self._take(","):
                break
        self._is_broken = not self._take("}")

    def _pieces(self) -> Iterator[str]:
        while self._fill() and (end := _end_of(_STRING_PIECE, self._text, self._at)) > self._at:
            piece, self._at = self._text[self._at : end], end
            yield json.loads(f'"{piece}"', strict=False)
        if self._text.startswith('"', self._at):
            self._at += 1
        else:
            self._is_broken = True
            yield CutString()


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start
