"""Loads the built-in rules and the user's own, from the cache if their files have been read before."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from ddp_watch.signatures import cache
from ddp_watch.signatures.records import RuleSet

BUILT_IN = Path(__file__).with_name("rules")


def load_rules(extra_folders: Sequence[Path] = ()) -> RuleSet:
    """Returns the built-in rules and those in the folders. Raises `RuleError` for a bad rule file.

    A rule in a later folder replaces the one with its id, and a later folder's shared advice comes first.
    """
    name = _entry_name(extra_folders)
    if name and (stored := cache.read_entry(name)):
        with contextlib.suppress(msgspec.DecodeError):
            return msgspec.json.decode(stored, type=RuleSet)
    from ddp_watch.signatures.rule_files import read_folders  # It imports pydantic, which takes longer than all else.

    rules = read_folders(BUILT_IN, extra_folders)
    if name and name == _entry_name(extra_folders):  # A file may have been edited meanwhile.
        cache.write_entry(name, msgspec.json.encode(rules))
    return rules


def _entry_name(extra_folders: Sequence[Path]) -> str | None:
    """Returns None if a file or a folder cannot be read, so that `read_folders` says which."""
    try:
        return cache.entry_name("rules", _inputs(extra_folders))
    except OSError:
        return None


def _inputs(extra_folders: Sequence[Path]) -> Iterator[bytes]:
    """Yields all that the rules depend on: Python's version, the code that reads them, and their files."""
    yield sys.version.encode()
    yield from (path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    for folder in (BUILT_IN, *extra_folders):
        if not folder.is_dir():
            raise NotADirectoryError(folder)
        paths = sorted(folder.rglob("*.toml"))
        yield b"%d files" % len(paths)
        yield from (path.read_bytes() for path in paths)
