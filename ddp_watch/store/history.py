"""Writes and reads runs, and the fixes that they verified."""

import contextlib
import json
import os
import socket
import time
from collections.abc import Iterator, Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from sqlite_utils import Database

from ddp_watch.analyzer.redact import redact_arguments
from ddp_watch.remediate.model.report import Report
from ddp_watch.settings import current_folder
from ddp_watch.store import FILE_NAME, SCHEMA_VERSION
from ddp_watch.store.database import Schema, connect, writing
from ddp_watch.store.memory import is_memorable, serialise

Row = dict[str, Any]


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


SCHEMA = Schema(0x44445748, [_create_tables])
assert len(SCHEMA.migrations) == SCHEMA_VERSION


@contextlib.contextmanager
def transaction(home: Path) -> Iterator[Database]:
    home.mkdir(0o700, parents=True, exist_ok=True)
    with connect(home / FILE_NAME, SCHEMA) as db, writing(db):
        yield db


def _stamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="seconds")


def _storable(path: str) -> str:
    """SQLite cannot hold the lone surrogates that stand for a name's undecodable bytes."""
    return os.fsencode(path).decode(errors="replace")


def record(home: Path, report: Report, command: Sequence[str], key: str, started: float) -> None:
    folder = _storable(str(current_folder()))
    place = {"host": socket.gethostname(), "folder": folder, "command": json.dumps(redact_arguments(command))}
    run = {
        "started": _stamp(started),
        "seconds": round(time.time() - started, 1),
        "outcome": report.outcome,
        "exit_code": report.exit_code,
        "verification": report.verification.status,
        "device": report.verification.device,
    }
    with transaction(home) as db:
        run_id = db.table("runs").insert({**place, **run}).last_pk
        for number, attempt in enumerate(report.to_dict()["attempts"], 1):
            texts = {name: json.dumps(attempt[name]) for name in ("command", "fixes", "diagnosis")}
            texts["log"] = attempt["log"] and _storable(attempt["log"])
            db.table("attempts").insert({"run_id": run_id, "number": number, **attempt, **texts})
        _update_fixes(db, report, key, place)


def _update_fixes(db: Database, report: Report, key: str, place: Row) -> None:
    fixes, first = db.table("fixes"), report.attempts[0]
    if any(fix.cause == first.cause for fix in first.fixes):  # It was remembered, and no longer helps.
        fixes.delete_where("run_key = ? AND cause = ?", [key, first.cause])
    if report.verification.status != "verified":
        return
    # Of several fixes for one cause, it was the last that worked.
    for fix in {fix.cause: fix for fix in report.attempts[-1].fixes}.values():
        if is_memorable(fix) and fix not in first.fixes:
            fixes.delete_where("run_key = ? AND cause = ?", [key, fix.cause])
            stored = {"cause": fix.cause, "change": fix.change, "fix": serialise(fix), "verified": _stamp(time.time())}
            fixes.insert({**place, "run_key": key, **stored})


def _decoded(row: Row, *names: str) -> Row:
    return {**row, **{name: json.loads(row[name]) for name in names}}


def recent_runs(home: Path, limit: int) -> list[Row]:
    """The latest, oldest first, each with its attempts."""
    if not (home / FILE_NAME).exists():
        return []
    with transaction(home) as db:
        runs = [_decoded(row, "command") for row in db.table("runs").rows_where(order_by="id DESC", limit=limit)]
        for run in runs:
            columns = "command, fixes, exit_code, cause, log, diagnosis"
            rows = db.table("attempts").rows_where("run_id = ?", [run["id"]], "number", columns)
            run["attempts"] = [_decoded(row, "command", "fixes", "diagnosis") for row in rows]
    return runs[::-1]


def remembered_fixes(home: Path) -> list[Row]:
    if not (home / FILE_NAME).exists():
        return []
    with transaction(home) as db:
        rows = db.table("fixes").rows_where(order_by="id", select="id, host, folder, command, cause, change, verified")
        return [_decoded(row, "command") for row in rows]


def forget_fixes(home: Path, ids: Sequence[int]) -> None:
    with transaction(home) as db:
        for fix_id in ids:
            db.table("fixes").delete_where("id = ?", [fix_id])
