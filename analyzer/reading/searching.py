"""Searches bytes with StringZilla, which is many times as fast as Python. Not every system has a wheel of it."""

from collections.abc import Callable

_Search = Callable[[bytes, bytes, int, int], int]

count: _Search
find: _Search
rfind: _Search
try:
    import stringzilla

    count, find, rfind = stringzilla.count, stringzilla.find, stringzilla.rfind
except ImportError:
    count, find, rfind = bytes.count, bytes.find, bytes.rfind
