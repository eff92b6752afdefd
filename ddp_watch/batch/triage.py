"""Runs a triage: diagnoses what the database does not hold yet, and yields the results in the order of the inputs."""

import contextlib
import itertools
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ddp_watch.batch import executors
from ddp_watch.batch.inputs import LogInput, is_url
from ddp_watch.batch.work import Outcome, TriageSettings, fingerprint

if TYPE_CHECKING:
    from ddp_watch.batch.results import Results

_BYTES_PER_FILE = 1 << 20  # Roughly what a file costs besides its length, for the progress bar.
_BAR_FROM_BYTES = 200 << 20


def run_triage(
    logs: Sequence[LogInput],
    settings: TriageSettings,
    *,
    database: Path | None,
    cores: int,
    scheduler: str | None,
    bar: bool,
) -> Generator[tuple[LogInput, Outcome], None, None]:
    with contextlib.ExitStack() as stack:
        stored: Results | None = None
        if database is not None:
            from ddp_watch.batch.results import open_results

            stored = stack.enter_context(open_results(database, fingerprint(settings)))
        known = stored.unchanged(logs) if stored else set()
        wanted = [log for log in logs if log not in known]
        # A pipe can be read only by this process.
        pipes = [log for log in wanted if log.modified is None and not is_url(log.location)]
        batches = executors.make_batches([log for log in wanted if log not in pipes] if pipes else wanted)
        executor = (
            executors.on_dask(batches, settings, scheduler)
            if scheduler
            else executors.on_cores(batches, settings, cores)
        )
        alone = [[pipe] for pipe in pipes]
        results = itertools.chain(stack.enter_context(executor), executors.in_this_process(alone, settings))
        advance = stack.enter_context(_progress(sum(map(_weight, wanted)) if bar else 0))
        done: dict[LogInput, Outcome] = {}
        for log in logs:
            while log not in known and log not in done:
                batch, outcomes = next(results)
                done.update(zip(batch, outcomes, strict=True))
                if stored:
                    stored.save(batch, outcomes)
                advance(sum(map(_weight, batch)))
            yield log, stored.load(log) if stored and log in known else done.pop(log)


def _weight(log: LogInput) -> int:
    return log.size + _BYTES_PER_FILE


@contextlib.contextmanager
def _progress(total: int) -> Iterator[Callable[[int], None]]:
    if total < _BAR_FROM_BYTES or not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task("Reading logs", total=total)
        yield lambda amount: progress.advance(task, amount)
