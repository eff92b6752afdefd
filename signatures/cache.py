"""Keeps what is slow to build in the user's cache folder. Whatever goes wrong there costs only time."""

import contextlib
import hashlib
import os
import sys
import zlib
from collections.abc import Iterable
from pathlib import Path

import platformdirs

MAX_ENTRIES = 40
_CHECKSUM_BYTES = 4
_OWNER_ONLY = 0o700


def entry_name(kind: str, inputs: Iterable[bytes]) -> str:
    """Returns the name of the entry that is built from these inputs. It changes whenever one of them does."""
    digest = hashlib.sha256()
    for part in inputs:
        digest.update(b"%d:%b" % (len(part), part))
    return f"{kind}-{digest.hexdigest()[:32]}"


def read_entry(name: str) -> bytes | None:
    """Returns an entry, or None if it is missing or damaged, or if someone else could have written it."""
    try:
        folder = _folder()
        stored = (folder / name).read_bytes() if _is_private(folder) else b""
    except (OSError, RuntimeError):  # The second is for a user without a home folder.
        return None
    content = stored[_CHECKSUM_BYTES:]
    return content if stored[:_CHECKSUM_BYTES] == _checksum(name, content) else None


def write_entry(name: str, content: bytes) -> None:
    """Stores an entry if that is possible, and removes the oldest ones. A reader never sees half of one."""
    with contextlib.suppress(OSError, RuntimeError):
        folder = _folder()
        if _is_borrowed(folder):
            return
        folder.mkdir(_OWNER_ONLY, parents=True, exist_ok=True)
        if not _is_private(folder):
            return
        unfinished = folder / f"{name}.{os.urandom(8).hex()}"
        try:
            unfinished.write_bytes(_checksum(name, content) + content)
            unfinished.replace(folder / name)
        finally:
            unfinished.unlink(missing_ok=True)
        for old in sorted(folder.iterdir(), key=os.path.getmtime)[:-MAX_ENTRIES]:
            old.unlink()


def _folder() -> Path:
    folder = platformdirs.user_cache_path("ddp-watch", appauthor=False) / "rules"
    if not folder.is_absolute():
        raise RuntimeError("the user has no home folder")
    return folder


def _checksum(name: str, content: bytes) -> bytes:
    return zlib.crc32(content, zlib.crc32(name.encode())).to_bytes(_CHECKSUM_BYTES, "big")


def _is_private(folder: Path) -> bool:
    """Returns whether only this user can write there. That matters because rules can set a job's variables."""
    status = folder.stat()
    return sys.platform == "win32" or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)


def _is_borrowed(folder: Path) -> bool:
    """Returns whether root would write into another user's home, as under sudo, and so lock that user out."""
    if sys.platform == "win32" or os.geteuid() != 0:
        return False
    return next(path for path in (folder, *folder.parents) if path.exists()).stat().st_uid != 0
