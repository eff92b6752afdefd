"""The webhook deliveries that were accepted, kept in SQLite until well after they are dealt with."""

from collections.abc import Callable
from dataclasses import astuple, dataclass
from pathlib import Path

from sqlite_utils import Database

from ddp_watch.bot.events import IssueTask
from ddp_watch.store.database import Schema, connect

_DAY = 86400
_GIVE_UP_SECONDS = 3 * _DAY
_KEEP_SECONDS = 30 * _DAY


def _create(db: Database) -> None:
    db.conn.execute(
        """CREATE TABLE deliveries (
            id TEXT PRIMARY KEY, repository TEXT NOT NULL, number INTEGER NOT NULL,
            deleted_id INTEGER, deleted_login TEXT NOT NULL,
            received REAL NOT NULL, tries INTEGER NOT NULL, due REAL, outcome TEXT)"""
    )
    db.conn.execute("CREATE INDEX deliveries_due ON deliveries (due)")


_SCHEMA = Schema(int.from_bytes(b"ddpB", "big"), [_create])


@dataclass(frozen=True)
class Delivery:
    """One webhook delivery, and how often it has been tried."""

    id: str
    task: IssueTask
    received: float
    tries: int


class Inbox:
    """The queue of deliveries.

    A delivery is waiting for as long as it has a `due` time. After a restart, every waiting delivery is due at once.
    """

    def __init__(self, path: Path, now: Callable[[], float]) -> None:
        self._path, self._now = path, now
        self._run("UPDATE deliveries SET due = 0 WHERE due IS NOT NULL")

    def accept(self, delivery_id: str, task: IssueTask) -> None:
        """Queues a delivery. One that is sent again is queued again, which is how a maintainer asks for another try."""
        values = (delivery_id, *astuple(task), self._now())
        self._run("INSERT OR REPLACE INTO deliveries VALUES (?, ?, ?, ?, ?, ?, 0, 0, NULL)", *values)

    def next_due(self) -> Delivery | None:
        columns = "id, repository, number, deleted_id, deleted_login, received, tries"
        with connect(self._path, _SCHEMA) as db:
            query = (
                f"SELECT {columns} FROM deliveries WHERE due <= ? ORDER BY deleted_id IS NULL, due, received LIMIT 1"
            )
            row = db.conn.execute(query, (self._now(),)).fetchone()
        return Delivery(row[0], IssueTask(*row[1:5]), *row[5:]) if row else None

    def finish(self, delivery: Delivery, outcome: str) -> None:
        self._run("UPDATE deliveries SET due = NULL, outcome = ? WHERE id = ?", outcome, delivery.id)
        self._run("DELETE FROM deliveries WHERE due IS NULL AND received < ?", self._now() - _KEEP_SECONDS)

    def postpone(self, delivery: Delivery, problem: str) -> None:
        """Sets a later time for a delivery that failed, or gives it up after ten tries and three days."""
        gives_up = delivery.tries >= 10 and self._now() - delivery.received > _GIVE_UP_SECONDS
        due = None if gives_up else self._now() + min(3600, 5 * 2**delivery.tries)
        self._run(
            "UPDATE deliveries SET due = ?, tries = tries + 1, outcome = ? WHERE id = ?", due, problem, delivery.id
        )

    def _run(self, statement: str, *values: object) -> None:
        with connect(self._path, _SCHEMA) as db:
            db.conn.execute(statement, values)
