"""Splits a saved log into its runs, each with its own diagnosis and with what it says about its job."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.analyzer.parsing.job_facts import JobFacts, read_job_facts
from ddp_watch.analyzer.reading.decoding import Transcoder
from ddp_watch.analyzer.reading.excerpts import Excerpt
from ddp_watch.analyzer.stages import Stages
from ddp_watch.analyzer.stream import Analyzer, finish_in_stages

_MAX_HELD_BYTES = 16 << 20
_MAX_RUNS = 200


class Run(NamedTuple):
    first_line: int
    diagnosis: Diagnosis
    facts: JobFacts


def diagnose_runs(
    chunks: Iterable[bytes], rule_folders: Sequence[Path], modified: datetime
) -> Stages[tuple[Diagnosis, list[Run]]]:
    """Returns the diagnosis of the log, and its runs in their order. `modified` dates stamps that have no year."""
    analyzer, held, size = Analyzer(rule_folders), [], 0
    for chunk in chunks:
        analyzer.feed(chunk)
        size += len(chunk)
        if size <= _MAX_HELD_BYTES:
            held.append(chunk)
    yield
    diagnosis = yield from finish_in_stages(analyzer)
    yield
    found = [(analyzer.excerpts(), 1, diagnosis)]
    if "runs" in diagnosis.details:
        found = list(_last_to_first(analyzer, held if size <= _MAX_HELD_BYTES else None, rule_folders))[::-1]
    return diagnosis, [
        Run(line, own, read_job_facts(excerpts, [item.text for item in own.evidence], modified))
        for excerpts, line, own in found
    ]


def _last_to_first(
    analyzer: Analyzer, held: list[bytes] | None, rule_folders: Sequence[Path]
) -> Iterator[tuple[list[Excerpt], int, Diagnosis]]:
    """Yields the runs. Excerpts keep only the last repeats of a line, so the log is read anew up to each run's end."""
    transcoder = Transcoder()
    text = b"".join(map(transcoder.convert, held or ())) + transcoder.held_back()
    lines_left = text.count(b"\n") + 1
    before = None
    for _ in range(_MAX_RUNS):
        if held and before:
            text = text.rsplit(b"\n", lines_left - before + 1)[0] + b"\n"
            lines_left = before
            analyzer = Analyzer(rule_folders)
            analyzer.feed(text)
        run = analyzer.last_run(before)
        yield run
        if (before := run[1]) <= 1:
            return
