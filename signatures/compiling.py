"""Compiles a rule's patterns, and keeps them in the cache. Compiling one takes longer than diagnosing a log."""

import contextlib
import functools
import itertools
import sys
from typing import TYPE_CHECKING

import msgspec

from ddp_watch.signatures import cache

if TYPE_CHECKING:
    import regex

_MAX_STORED = 2000
_NEW_PATTERNS = itertools.count(1)


@functools.cache
def compiled(pattern: str) -> "regex.Pattern[str]":
    """Returns the compiled pattern. Unlike those of `re`, it can be given a time limit."""
    # These are slow to import, and many logs match no rule.
    import pickle

    import regex

    name, stored = _stored(regex.__version__)
    with contextlib.suppress(Exception):  # Whatever is wrong with a stored one, it can be compiled again.
        known: regex.Pattern[str] = pickle.loads(stored[pattern])
        return known
    result = regex.compile(pattern)
    if len(stored) >= _MAX_STORED:
        stored.clear()
    stored[pattern] = pickle.dumps(result)
    if next(_NEW_PATTERNS).bit_count() == 1:  # The 1st, 2nd, 4th and so on. Writing each would undo the gain.
        cache.write_entry(name, msgspec.msgpack.encode(stored))
    return result


@functools.cache
def _stored(version: str) -> tuple[str, dict[str, bytes]]:
    """Returns the name of the cache's entry, and the patterns that earlier runs have compiled."""
    name = cache.entry_name("patterns", [f"{version} {sys.version}".encode()])
    with contextlib.suppress(msgspec.DecodeError):
        return name, msgspec.msgpack.decode(cache.read_entry(name) or b"", type=dict[str, bytes])
    return name, {}
