"""Opens the database, and brings its schema up to date."""

import contextlib
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path

import click
from sqlite_utils import Database

from ddp_watch.store import FILE_NAME, SCHEMA_VERSION

_LOCK_SECONDS = 15


class StoreError(click.ClickException):
    """The database cannot be used. It is left as it is."""


def _create_tables(db: Database) -> None:
    place = {"host": str, "folder": str, "command": str}
    run = {"started": str, "seconds": float, "outcome": str, "exit_code": int, "verification": str, "device": str}
    db.table("runs").create({"id": int, **place, **run}, pk="id")
    attempt = {"command": str, "exit_code": int, "cause": str, "diagnosis": str, "fixes": str, "log": str}
    db.table("attempts").create(
        {"run_id": int, "number": int, **attempt}, pk=("run_id", "number"), foreign_keys=[("run_id", "runs", "id")]
    )
    fix = {"run_key": str, "cause": str, "change": str, "verified": str, "fix": str}
    db.table("fixes").create({"id": int, **place, **fix}, pk="id")
    db.table("fixes").create_index(["run_key", "cause"], unique=True)


# Step N takes the schema from version N to N + 1. A released step is never edited.
MIGRATIONS: list[Callable[[Database], None]] = [_create_tables]
assert len(MIGRATIONS) == SCHEMA_VERSION


@contextlib.contextmanager
def transaction(home: Path) -> Iterator[Database]:
    """Takes the write lock first, so that watchers queue instead of failing halfway."""
    path = home / FILE_NAME
    try:
        home.mkdir(0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(0o600)
        # No write-ahead log: home folders on clusters are network file systems, where it is unsafe.
        with contextlib.closing(sqlite3.connect(path, timeout=_LOCK_SECONDS, isolation_level=None)) as connection:
            db = Database(connection, execute_plugins=False)
            connection.execute("BEGIN IMMEDIATE")
            _migrate(db, path)
            yield db
            connection.execute("COMMIT")
    except (sqlite3.Error, OSError) as error:
        raise StoreError(f"{path}: {error}") from None


def _migrate(db: Database, path: Path) -> None:
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > len(MIGRATIONS):
        raise StoreError(f"{path} was written by a newer ddp-watch (schema {version}); upgrade to use it")
    for number, step in enumerate(MIGRATIONS[version:], version + 1):
        step(db)
        db.conn.execute(f"PRAGMA user_version = {number}")
