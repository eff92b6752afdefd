"""Stores triage's results in SQLite. docs/bulk-triage.md describes the tables."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from sqlite_utils import Database

from ddp_watch.analyzer.redact import redact
from ddp_watch.batch.inputs import LogInput, is_url
from ddp_watch.batch.work import Outcome
from ddp_watch.store.database import Schema, connect, writing

_PLAIN = {"cause": str, "confidence": str, "signature": str, "summary": str, "rank": int, "host": str, "modified": str}
_NESTED = ("evidence", "advice", "details", "consequences", "harmless")
_ORDER = (
    "cause", "confidence", "signature", "summary", "evidence", "advice", "rank", "host", "details", "consequences",
    "harmless", "modified",
)  # fmt: skip


def _create_tables(db: Database) -> None:
    db.table("inputs").create({"path": str, "stamp": str, "rules": str, "binaries": int, "problems": str}, pk="path")
    columns = {"id": int, "input": str, "member": str, **_PLAIN, **dict.fromkeys(_NESTED, str)}
    db.table("logs").create(columns, pk="id", foreign_keys=[("input", "inputs", "path")])
    for column in ("input", "cause", "host"):
        db.table("logs").create_index([column])


def _add_runs(db: Database) -> None:
    db.conn.execute("ALTER TABLE logs ADD COLUMN runs TEXT")


SCHEMA = Schema(0x44445754, [_create_tables, _add_runs])


def _key(log: LogInput) -> str:
    """Returns an input's key in the database.

    SQLite cannot hold the lone surrogates that stand for a file name's undecodable bytes.
    """
    return (redact(log.location) if is_url(log.location) else log.location).encode(errors="backslashreplace").decode()


class Results:
    def __init__(self, db: Database, rules: str) -> None:
        self._db, self._rules = db, rules

    def unchanged(self, logs: Sequence[LogInput]) -> set[LogInput]:
        stamps = dict(self._db.execute("SELECT path, stamp FROM inputs WHERE rules = ?", [self._rules]))
        return {log for log in logs if log.stamp is not None and stamps.get(_key(log)) == log.stamp}

    def load(self, log: LogInput) -> Outcome:
        run, key = self._db.conn.execute, [_key(log)]
        binaries, problems = run("SELECT binaries, problems FROM inputs WHERE path = ?", key).fetchone()
        outcome = Outcome(problems=json.loads(problems), binaries=binaries)
        select = f"SELECT member, runs, {', '.join(_ORDER)} FROM logs WHERE input = ? ORDER BY id"
        for member, runs, *values in run(select, key):
            row = {
                name: json.loads(value) if name in _NESTED else value
                for name, value in zip(_ORDER, values, strict=True)
            }
            outcome.logs.append((member, json.dumps(row), runs))
        return outcome

    def save(self, logs: Sequence[LogInput], outcomes: Sequence[Outcome]) -> None:
        """Stores one batch in a transaction of its own, so that an interrupted run keeps what it had done."""
        run = self._db.conn.execute
        columns = ("input", "member", "runs", *_ORDER)
        insert = f"INSERT INTO logs ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
        with writing(self._db):
            for log, outcome in zip(logs, outcomes, strict=True):
                key, stamp = _key(log), log.stamp if outcome.is_final else None
                state = [key, stamp, self._rules, outcome.binaries, json.dumps(outcome.problems)]
                run("INSERT OR REPLACE INTO inputs VALUES (?, ?, ?, ?, ?)", state)
                run("DELETE FROM logs WHERE input = ?", [key])
                for member, text, runs in outcome.logs:
                    row = json.loads(text)
                    values = [json.dumps(row[name]) if name in _NESTED else row[name] for name in _ORDER]
                    run(insert, [key, member.encode(errors="backslashreplace").decode(), runs, *values])


@contextlib.contextmanager
def open_results(path: Path, rules: str) -> Iterator[Results]:
    with connect(path, SCHEMA) as db:
        yield Results(db, rules)
