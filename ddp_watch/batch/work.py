"""Diagnoses inputs. This is all that runs in a worker, whether a local process or Dask's."""

import contextlib
import hashlib
import itertools
import json
import sys
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

from ddp_watch.analyzer import stream
from ddp_watch.analyzer.diagnosing.catalog import load_catalog
from ddp_watch.analyzer.reading.decoding import BinaryLogError, UnreadableLogError
from ddp_watch.analyzer.reading.dumps import is_dump, read_dump, split_name
from ddp_watch.analyzer.reading.unpacking import READ_BYTES, Entry, ExpansionError, read_entries, read_log
from ddp_watch.analyzer.redact import redact
from ddp_watch.analyzer.stages import Stages, run_alone, run_together
from ddp_watch.analyzer.stream import Analyzer, finish_in_stages, with_advice
from ddp_watch.batch.inputs import STANDARD_INPUT, LogInput, Selection, is_url, rank_of
from ddp_watch.signatures import loader

# Dumps and runs are imported where they are needed, which one log's start-up need not wait for.
if TYPE_CHECKING:
    from ddp_watch.analyzer.diagnosing.recordings import Recording

_LOGS_TOGETHER = 50


@dataclass(frozen=True)
class TriageSettings:
    """All that a diagnosis depends on besides the log. `with_runs` also asks for what joining logs into jobs needs."""

    rules: tuple[Path, ...]
    selection: Selection
    max_expansion: float
    with_runs: bool = True


@cache
def fingerprint(settings: TriageSettings) -> str:
    """Returns a hash that changes with the rules, the analyzer's code, or a setting."""
    digest = hashlib.sha256(repr((settings.selection, settings.max_expansion)).encode())
    for folder in (Path(loader.__file__).parent, Path(stream.__file__).parent, *settings.rules):
        for file in sorted([*folder.rglob("*.toml"), *folder.rglob("*.py")]):
            digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


@dataclass(slots=True)
class Outcome:
    """The result for one input.

    Each of `logs` is a member's name, its diagnosis and its runs. Both are JSON, which takes little memory.
    `is_final` is false where reading the input again might succeed.
    """

    logs: list[tuple[str, str, str | None]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    binaries: int = 0
    is_final: bool = True


class LogResult(NamedTuple):
    """One log's diagnosis and runs, as JSON. A run holds the fields of `JobFacts`, and of several, its `diagnosis`."""

    path: str
    diagnosis: str
    runs: str | None
    uid: int | None

    def as_json(self) -> str:
        """Returns the line that `triage --json` prints."""
        return f'{{"path": {json.dumps(self.path)}, {self.diagnosis[1:]}'


def results_of(log: LogInput, outcome: Outcome) -> Iterator[LogResult]:
    for member, diagnosis, runs in outcome.logs:
        yield LogResult(f"{log.path}::{member}" if member else log.path, diagnosis, runs, None if member else log.uid)


def diagnose_batch(logs: Sequence[LogInput], settings: TriageSettings) -> list[Outcome]:
    load_catalog(settings.rules)  # A bad rule file must end the run, and not be reported as one log's problem.
    _keep_freed_memory()
    outcomes = [Outcome() for _ in logs]
    work = [_diagnose(log, settings, outcome) for log, outcome in zip(logs, outcomes, strict=True)]
    for start in range(0, len(work), _LOGS_TOGETHER):
        run_together(work[start : start + _LOGS_TOGETHER])
    return outcomes


@cache
def _keep_freed_memory() -> None:
    """Frees one large block. glibc then reuses the buffers of one log for the next, instead of mapping new pages."""
    bytes(8 << 20)


def _diagnose(log: LogInput, settings: TriageSettings, outcome: Outcome) -> Stages[None]:
    try:
        if log.parts and rank_of(log.parts[0].location) is not None:
            diagnosis, runs = _diagnose_ranks(log, settings)
            outcome.logs.append(("", _as_json(diagnosis, log.modified), runs))
        else:
            yield from _diagnose_entries(log, settings, outcome)
    except UnreadableLogError as error:
        outcome.problems.append(str(error))
    except Exception as error:  # One input, whatever is wrong with it or its file system, must not end the rest.
        outcome.problems.append(redact(f"{log.path}: {getattr(error, 'strerror', None) or repr(error)}"))
        outcome.is_final = False


@contextlib.contextmanager
def _open(log: LogInput) -> Iterator[BinaryIO]:
    if log.location == STANDARD_INPUT:
        yield sys.stdin.buffer
    elif is_url(log.location):
        from fsspec.core import url_to_fs

        system, path = url_to_fs(log.location)
        with system.open(path, "rb") as remote:
            yield remote
    else:
        with open(log.location, "rb") as local:
            yield local


def _entries(log: LogInput, settings: TriageSettings) -> Iterator[tuple[str, Entry]]:
    """Yields each with the name to show in a message."""
    for part in log.parts or (log,):
        with _open(part) as source:
            name = "standard input" if part.path == STANDARD_INPUT else part.path
            for entry in read_entries(source, name, settings.max_expansion):
                if not entry.member or settings.selection.admits(entry.member):
                    yield f"{name}::{entry.member}" if entry.member else name, entry


def _diagnose_entries(log: LogInput, settings: TriageSettings, outcome: Outcome) -> Stages[None]:
    recordings: dict[str, list[Recording]] = {}
    for name, entry in _entries(log, settings):
        try:
            first = next(entry.chunks, b"")
            chunks = itertools.chain([first], entry.chunks)
            if is_dump(first):
                from ddp_watch.analyzer.diagnosing.recordings import recording_of

                recording = recording_of(read_dump(chunks, name), (split_name(name) or ("", 0))[1], name)
                recordings.setdefault((split_name(entry.member) or (entry.member,))[0], []).append(recording)
            else:
                modified = entry.modified or log.modified
                stages = _analyse(chunks, settings, modified)
                # A long log, or an archive that is held open, could take much memory while it waits for the others.
                is_small = len(first) < READ_BYTES and not entry.member and not log.parts
                fields, runs = (yield from stages) if is_small else run_alone(stages)
                outcome.logs.append((entry.member, _as_json(fields, modified), runs))
        except ExpansionError:
            raise
        except BinaryLogError:
            outcome.binaries += 1
        except UnreadableLogError as error:
            outcome.problems.append(str(error))
    for member, ranks in recordings.items():
        from ddp_watch.analyzer.diagnosing.recordings import diagnose_recordings

        diagnosis = with_advice(diagnose_recordings(sorted(ranks, key=lambda one: one.rank)), (), settings.rules)
        outcome.logs.append((member, _as_json(diagnosis.to_dict(), log.modified), None))


def _analyse(
    chunks: Iterable[bytes], settings: TriageSettings, modified: float | None
) -> Stages[tuple[dict[str, Any], str | None]]:
    """Returns a log's diagnosis, and its runs as JSON if they are asked for."""
    if not settings.with_runs:
        analyzer = Analyzer(settings.rules)
        for chunk in chunks:
            analyzer.feed(chunk)
        yield
        diagnosis = yield from finish_in_stages(analyzer)
        yield
        return diagnosis.to_dict(), None
    from ddp_watch.analyzer.splitting import diagnose_runs

    written = _time(modified) or datetime.now(timezone.utc)
    diagnosis, runs = yield from diagnose_runs(chunks, settings.rules, written.replace(tzinfo=None))
    listed = [{**run.facts, "diagnosis": run.diagnosis.to_dict()} if runs[1:] else run.facts for run in runs]
    return diagnosis.to_dict(), json.dumps(listed)


def _diagnose_ranks(log: LogInput, settings: TriageSettings) -> tuple[dict[str, Any], str | None]:
    """Reads the ranks' files as one log, labelled as `torchrun --tee` would. Evidence names its own file."""
    first_lines: list[int] = []

    def chunks() -> Iterator[bytes]:
        line = 1
        for part in log.parts:
            first_lines.append(line)
            label = f"\n[default{rank_of(part.location)}]:".encode()
            yield label[1:]
            with _open(part) as source:
                for chunk in read_log(source, part.path):
                    line += chunk.count(b"\n")
                    yield chunk.replace(b"\n", label)
            line += 1
            yield b"\n"

    diagnosis, runs = run_alone(_analyse(chunks(), settings, log.modified))
    for item in diagnosis["evidence"]:
        index = max(bisect_right(first_lines, item["line"]) - 1, 0)
        item.update(line=item["line"] - first_lines[index] + 1, file=log.parts[index].location[len(log.location) + 1 :])
    return diagnosis, runs


def _time(modified: float | None) -> datetime | None:
    with contextlib.suppress(OverflowError, ValueError, OSError):
        return None if modified is None else datetime.fromtimestamp(modified, timezone.utc)
    return None


def _as_json(diagnosis: dict[str, Any], modified: float | None) -> str:
    when = _time(modified)
    return json.dumps({**diagnosis, "modified": when and when.isoformat("T", "seconds")})
