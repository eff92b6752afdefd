"""The forms in which triage prints a log or a job."""

import csv
import json
import sys
from collections.abc import Sequence
from typing import Any

import click

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.render_diagnosis import printable, render_diagnosis

Row = dict[str, Any]

_DIAGNOSIS = ("cause", "confidence", "signature", "summary", "rank", "host")
LOG_COLUMNS = ("path", *_DIAGNOSIS, "modified", "evidence", "advice")
JOB_COLUMNS = (
    *("job", "run", "files", "user", "nodes", "gpus", "gpu_hours", "start", "end", "time", "state", "fingerprint"),
    *("owner", *_DIAGNOSIS, "evidence", "advice"),
)
MAX_IN_FULL = 10


def echo(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    click.echo(text.encode(encoding, "replace").decode(encoding))


class JsonLines:
    def add(self, line: str) -> None:
        sys.stdout.write(f"{line}\n")

    def finish(self) -> None:
        sys.stdout.flush()


class Csv:
    def __init__(self, columns: Sequence[str]) -> None:
        self._columns = columns
        self._writer = csv.writer(self, lineterminator="")
        self._writer.writerow(columns)

    def write(self, line: str) -> None:
        echo(line)

    def add(self, line: str) -> None:
        row = json.loads(line)
        row["evidence"] = [f"{item['line']}: {item['text']}" for item in row["evidence"]]
        self._writer.writerow(_as_text(row[name]) for name in self._columns)

    def finish(self) -> None: ...


def _as_text(value: object) -> str:
    """Returns a cell that a spreadsheet will show as text, even if it starts like a formula."""
    cell = " | ".join(value) if isinstance(value, list) else "" if value is None else str(value)
    if cell.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{printable(cell)}"
    return printable(cell)


class Text:
    """Prints each diagnosis in full, or only those of a few logs."""

    def __init__(self, *, each: bool) -> None:
        self._each = each
        self._held: list[str] = []
        self.has_printed = False

    def add(self, line: str) -> None:
        if self._each:
            self._print(line)
        elif len(self._held) <= MAX_IN_FULL:
            self._held.append(line)

    def finish(self) -> None:
        for line in self._held if len(self._held) <= MAX_IN_FULL else ():
            self._print(line)

    def _print(self, line: str) -> None:
        row = json.loads(line)
        for item in row["evidence"]:
            if "file" in item:
                item["text"] = f"({item['file']}) {item['text']}"
        name = row.get("path") or f"job {row['job']}" + (f", run {row['run']}" if row["run"] else "")
        echo(("\n" if self.has_printed else "") + render_diagnosis(name, Diagnosis.from_dict(row)))
        self.has_printed = True
