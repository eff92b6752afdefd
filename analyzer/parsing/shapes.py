"""Remembers what was worked out about a line, for the next one of the same shape.

A line's shape is the line with a 0 for each digit. Steps, ranks and reruns repeat a few shapes over and over.
"""

import re
from collections.abc import Callable, Sequence
from typing import AnyStr, Generic, TypeVar

_Value = TypeVar("_Value")
_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_BYTES_PER_ENTRY = 400
VARYING = "0123456789 █▏▎▍▌▋▊▉".encode()  # The digits, their padding, and the filling of a progress bar.


def shape_of(text: str) -> bytes:
    return text.encode().translate(_TO_ZERO)


class Memo(dict[AnyStr, _Value], Generic[AnyStr, _Value]):
    """Computes each value once. Unlike `lru_cache`, it is bounded in bytes, since a line can be of any length."""

    def __init__(self, compute: Callable[[AnyStr], _Value], megabytes: int = 1) -> None:
        self._compute: Callable[[AnyStr], _Value] = compute
        self._bytes, self._max_bytes = 0, megabytes << 20

    def __missing__(self, key: AnyStr) -> _Value:
        if self._bytes > self._max_bytes:
            self.clear()
            self._bytes = 0
        self._bytes += len(key) + _BYTES_PER_ENTRY
        value = self[key] = self._compute(key)
        return value


def by_shape(pattern: re.Pattern[str], words: Sequence[str]) -> Callable[[str], bool]:
    """Returns a test of whether a line holds the pattern, which must not tell one digit from another.

    Every match must hold one of the `words`, in lower case and with a 0 for each digit. They are quicker to look for.
    """

    def holds(shape: bytes) -> bool:
        text = shape.decode()
        return any(map(text.lower().__contains__, words)) and pattern.search(text) is not None

    answers = Memo(holds)
    return lambda text: answers[shape_of(text)]
