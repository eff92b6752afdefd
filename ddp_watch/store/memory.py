"""Remembered fixes. Read with plain sqlite3, because this stands between the user and the start of every job."""

import contextlib
import hashlib
import json
import socket
import sqlite3
from collections.abc import Sequence
from pathlib import Path

from ddp_watch.remediate.model.fix import Fix
from ddp_watch.settings import current_folder
from ddp_watch.store import FILE_NAME, SCHEMA_VERSION

_LOCK_SECONDS = 2
_STORED = ("id", "cause", "change", "env", "hook", "edits", "conditions")


def run_key(command: Sequence[str]) -> str:
    """The same for the same command in the same folder on the same host. A digest, since arguments hold secrets."""
    return hashlib.sha256(json.dumps([socket.gethostname(), str(current_folder()), *command]).encode()).hexdigest()


def is_memorable(fix: Fix) -> bool:
    return fix.risk == "safe" and bool(fix.conditions)


def serialise(fix: Fix) -> str:
    """Without its command, which may hold secrets; the hook makes the same change."""
    return json.dumps({name: getattr(fix, name) for name in _STORED})


def recall(home: Path, key: str) -> list[Fix]:
    """The fixes whose fault a probe still finds. A database that cannot be read has none."""
    with contextlib.suppress(Exception):
        uri = f"{(home / FILE_NAME).absolute().as_uri()}?mode=ro"
        with contextlib.closing(sqlite3.connect(uri, uri=True, timeout=_LOCK_SECONDS)) as connection:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            rows = connection.execute("SELECT fix FROM fixes WHERE run_key = ? ORDER BY id", [key]).fetchall()
        if rows and version <= SCHEMA_VERSION:
            from ddp_watch.remediate.probes.conditions import still_hold

            fixes = [Fix(risk="safe", **json.loads(text)) for (text,) in rows]
            return [fix for fix in fixes if still_hold(fix.conditions)]
    return []
