"""Opens a database of ours, and brings its schema up to date."""

import contextlib
import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import click
from sqlite_utils import Database

_LOCK_SECONDS = 15


class StoreError(click.ClickException):
    """The database cannot be used. It is left as it is."""


@dataclass(frozen=True)
class Schema:
    """Migration N takes the schema from version N to N + 1. A released one is never edited."""

    application_id: int
    migrations: list[Callable[[Database], None]]


@contextlib.contextmanager
def connect(path: Path, schema: Schema) -> Iterator[Database]:
    try:
        if not path.exists():
            path.touch(0o600)
        # No write-ahead log: home folders on clusters are network file systems, where it is unsafe.
        with contextlib.closing(sqlite3.connect(path, timeout=_LOCK_SECONDS, isolation_level=None)) as connection:
            db = Database(connection, execute_plugins=False)
            with writing(db):
                _migrate(db, path, schema)
            yield db
    except sqlite3.Error as error:
        raise StoreError(f"{path}: {error}") from None
    except (FileNotFoundError, PermissionError, NotADirectoryError) as error:
        raise StoreError(f"{path}: {error.strerror}") from None


@contextlib.contextmanager
def writing(db: Database) -> Iterator[None]:
    """Takes the write lock first, so that writers queue instead of failing halfway. An error leaves nothing written."""
    db.conn.execute("BEGIN IMMEDIATE")
    try:
        yield
    except BaseException:
        db.conn.rollback()
        raise
    db.conn.execute("COMMIT")


def _migrate(db: Database, path: Path, schema: Schema) -> None:
    version, owner = (db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("user_version", "application_id"))
    if owner != schema.application_id and (owner or version or db.table_names()):
        raise StoreError(f"{path} is a database of something else")
    if version > len(schema.migrations):
        raise StoreError(f"{path} was written by a newer ddp-watch (schema {version}); upgrade to use it")
    for number, step in enumerate(schema.migrations[version:], version + 1):
        step(db)
        db.conn.execute(f"PRAGMA application_id = {schema.application_id}")
        db.conn.execute(f"PRAGMA user_version = {number}")
