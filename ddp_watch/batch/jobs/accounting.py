"""Reads Slurm's accounting records, as `sacct -P` prints them."""

import re
import sqlite3
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import click

from ddp_watch.analyzer.reading.decoding import Transcoder, UnreadableLogError
from ddp_watch.analyzer.reading.unpacking import read_log
from ddp_watch.batch.jobs import hostlists

COMMAND = "sacct -a -D -P -S now-2weeks -o JobID,JobIDRaw,User,NodeList,AllocTRES,Start,End,State,ExitCode"
_ID = re.compile(r"(\d+(?:_\d+)?)(?:\+\d+)?(\.[\w+]+)?", re.ASCII)
_ELAPSED = re.compile(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)(?:\.\d+)?")
_NO_TIME = ("", "Unknown", "None")


class Record(NamedTuple):
    """One allocation. A job that was requeued has several. None stands for what the file does not say."""

    job: str
    user: str | None
    node_list: str
    gpus: int | None
    start: float | None
    end: float | None
    seconds: float | None
    state: str
    exit_code: str
    failed_node: str | None

    @property
    def nodes(self) -> list[str]:
        return hostlists.expand(self.node_list)


_COLUMNS = ", ".join(f'"{name}"' for name in Record._fields)


class Accounting:
    """The records by job id. An array's task has the id `4711_3`. They wait in SQLite, since there can be millions."""

    def __init__(self, scratch: sqlite3.Connection) -> None:
        self._db = scratch
        self.was_given = False
        self._db.executescript(f"""
            CREATE TABLE records ({_COLUMNS}, raw_id, since, has_log, PRIMARY KEY (job, since));
            CREATE INDEX by_raw_id ON records (raw_id);
        """)

    def job_of(self, number: str) -> str | None:
        """Returns the id under which a job is recorded. An array's task also has a plain number of its own."""
        found = self._db.execute("SELECT job FROM records WHERE job = :n OR raw_id = :n", {"n": number}).fetchone()
        return found[0] if found else None

    def records_of(self, job: str) -> list[Record]:
        """Returns a job's records in the order of their starts."""
        query = f"SELECT {_COLUMNS} FROM records WHERE job = ? ORDER BY since"
        return [Record(*row) for row in self._db.execute(query, [job])] if job.isascii() else []

    def note_log(self, record: Record) -> None:
        self._db.execute("UPDATE records SET has_log = 1 WHERE job = ? AND since = ?", [record.job, record.start or 0])

    def records_without_log(self) -> Iterator[Record]:
        return (Record(*row) for row in self._db.execute(f"SELECT {_COLUMNS} FROM records WHERE NOT has_log"))

    def read(self, path: Path, report_problem: Callable[[str], None]) -> None:
        """Adds a file's records. Raises `click.ClickException` if it is not the output of `sacct -P`."""
        lines = ((number, line) for number, line in enumerate(_lines(path), 1) if line)
        header = next(lines, (0, ""))[1]
        columns = header.lower().split("|")
        if len(columns) < 2 or not {"jobid", "jobidraw"} & set(columns):
            raise click.ClickException(
                f"{path} does not begin with sacct's headings, with JobID among them and | between them. "
                f"Make it with: {COMMAND}"
            )
        self.was_given = True
        bad = []
        for number, line in lines:
            try:
                if line != header:
                    self._add(_fields(columns, line))
            except (ValueError, OverflowError, OSError) as error:
                bad.append(f"line {number}: {error}")
        if bad:
            report_problem(f"{path}: {bad[0]}" + (f", and {len(bad) - 1} more lines were left out" if bad[1:] else ""))

    def _add(self, fields: dict[str, str]) -> None:
        name = fields.get("jobid") or fields.get("jobidraw", "")
        if "_[" in name:
            return  # These are an array's tasks that never started.
        if not (match := _ID.fullmatch(name)):
            raise ValueError(f"{name[:40]!r} is not a job's id")
        if match[2]:
            # The job's own state is only FAILED when the kernel has killed one of its steps.
            earlier = self.records_of(match[1]) if fields.get("state") == "OUT_OF_MEMORY" else []
            if earlier and earlier[-1].state == "FAILED":
                change = "UPDATE records SET state = 'OUT_OF_MEMORY' WHERE job = ? AND since = ?"
                self._db.execute(change, [match[1], earlier[-1].start or 0])
            return
        record = _record(match[1], fields)
        if "+" in name and not name.endswith("+0") and (earlier := self.records_of(record.job)):
            record = _with_component(earlier[-1], record)
        values = [*record, fields.get("jobidraw"), record.start or 0]
        self._db.execute(f"INSERT OR REPLACE INTO records VALUES ({'?, ' * len(values)}0)", values)


def _lines(path: Path) -> Iterator[str]:
    transcoder, rest = Transcoder(), b""
    try:
        with path.open("rb") as source:
            for chunk in read_log(source, str(path)):
                *lines, rest = (rest + transcoder.convert(chunk)).split(b"\n")
                yield from (line.decode("utf-8-sig", "replace").strip() for line in lines)
    except OSError as error:
        raise click.ClickException(f"{path}: {error.strerror}") from None
    except UnreadableLogError as error:
        raise click.ClickException(str(error)) from None
    yield from map(str.strip, (rest + transcoder.held_back()).decode("utf-8-sig", "replace").split("\n"))


def _fields(columns: list[str], line: str) -> dict[str, str]:
    values = line.split("|")
    # sacct does not quote a | in a field of free text.
    free = next((columns.index(name) for name in ("jobname", "submitline", "comment") if name in columns), None)
    if free is not None and len(values) > len(columns):
        del values[free + 1 : free + 1 + len(values) - len(columns)]
    if len(values) != len(columns):
        raise ValueError(f"it has {len(values)} columns, and the headings have {len(columns)}")
    return dict(zip(columns, map(str.strip, values), strict=True))


def _record(job: str, fields: dict[str, str]) -> Record:
    start, end, seconds = _time(fields.get("start", "")), _time(fields.get("end", "")), _seconds(fields)
    if seconds is None and start and end:
        seconds = end - start
    node_list = fields.get("nodelist", "")
    return Record(
        job,
        fields.get("user") or None,
        "" if node_list.startswith("None") else node_list,
        _gpus(fields),
        start,
        end,
        seconds,
        fields.get("state", "").partition(" ")[0].rstrip("+"),
        fields.get("exitcode", ""),
        next(iter(hostlists.expand(fields.get("failednode", ""))), None),
    )


def _with_component(job: Record, component: Record) -> Record:
    """Adds one component of a heterogeneous job to the others."""
    gpus = None if job.gpus is None or component.gpus is None else job.gpus + component.gpus
    return job._replace(gpus=gpus, node_list=f"{job.node_list},{component.node_list}")


def _time(text: str) -> float | None:
    if text in _NO_TIME:
        return None
    try:
        return float(text) if text.isdecimal() else datetime.fromisoformat(text).timestamp()
    except ValueError:
        raise ValueError(f"{text[:40]!r} is not a time; run sacct without SLURM_TIME_FORMAT") from None


def _seconds(fields: dict[str, str]) -> float | None:
    if fields.get("elapsedraw", "").isdecimal():
        return float(fields["elapsedraw"])
    if not (match := _ELAPSED.fullmatch(fields.get("elapsed", ""))):
        return None
    days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def _gpus(fields: dict[str, str]) -> int | None:
    resources = fields.get("alloctres") or fields.get("reqtres")
    if resources:
        # A GPU is listed once by its type, and once more in the total if the site records that.
        counts = re.findall(r"gres/gpu=(\d+)", resources) or re.findall(r"gres/gpu:[^=,]+=(\d+)", resources)
        return sum(map(int, counts))
    counts = re.findall(r"gpu(?::[^:,]+)?:(\d+)", fields.get("allocgres", ""))
    return sum(map(int, counts)) if counts else None
