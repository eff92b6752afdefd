"""The forms in which triage prints its rows."""

import csv
import json
import sys
from typing import Any

import click

from ddp_watch.analyzer.diagnosis import Diagnosis, Evidence
from ddp_watch.batch.summary import Summary
from ddp_watch.render_diagnosis import printable, render_diagnosis

Row = dict[str, Any]

_MAX_IN_FULL = 10
_COLUMNS = ("path", "cause", "confidence", "signature", "summary", "rank", "host", "modified", "evidence", "advice")


def echo(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    click.echo(text.encode(encoding, "replace").decode(encoding))


class JsonLines:
    def add(self, row: Row) -> None:
        print(json.dumps(row))

    def finish(self, summary: Summary) -> None:
        sys.stdout.flush()


class Csv:
    def __init__(self) -> None:
        self._writer = csv.writer(self, lineterminator="")
        self._writer.writerow(_COLUMNS)

    def write(self, line: str) -> None:
        echo(line)

    def add(self, row: Row) -> None:
        evidence = " | ".join(f"{item['line']}: {item['text']}" for item in row["evidence"])
        cells = {**row, "evidence": evidence, "advice": " | ".join(row["advice"])}
        self._writer.writerow(_as_text("" if cells[name] is None else str(cells[name])) for name in _COLUMNS)

    def finish(self, summary: Summary) -> None: ...


def _as_text(cell: str) -> str:
    """Returns a cell that a spreadsheet will show as text, even if it starts like a formula."""
    if cell.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{printable(cell)}"
    return printable(cell)


class Text:
    """Prints a few logs in full, and only a summary of many."""

    def __init__(self, *, each: bool) -> None:
        self._each = each
        self._held: list[Row] = []

    def add(self, row: Row) -> None:
        if self._each:
            echo(_in_full(row) + "\n")
        elif len(self._held) < _MAX_IN_FULL:
            self._held.append(row)

    def finish(self, summary: Summary) -> None:
        are_few = summary.total <= _MAX_IN_FULL
        if are_few and self._held:
            echo("\n\n".join(map(_in_full, self._held)))
            if summary.total > 1:
                echo("")
        if summary.total > 1:
            echo(summary.render())


def _in_full(row: Row) -> str:
    fields = {name: value for name, value in row.items() if name not in ("path", "modified")}
    evidence = tuple(
        Evidence(item["line"], f"({item['file']}) {item['text']}" if "file" in item else item["text"])
        for item in row["evidence"]
    )
    return render_diagnosis(row["path"], Diagnosis(**{**fields, "evidence": evidence}))
