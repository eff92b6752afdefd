"""`ddp-watch triage`: diagnose saved logs."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ddp_watch.analyzer.diagnosing.catalog import load_catalog
from ddp_watch.analyzer.reading.unpacking import MAX_EXPANSION
from ddp_watch.batch import outputs
from ddp_watch.batch.executors import usable_cores
from ddp_watch.batch.inputs import LogInput, Selection, find_logs, join_dumps, join_ranks
from ddp_watch.batch.summary.period import Period
from ddp_watch.batch.triage import run_triage
from ddp_watch.batch.work import LogResult, Outcome, TriageSettings, results_of
from ddp_watch.cli.common import explaining_rule_errors, selection_options, warn
from ddp_watch.private_files import write_private
from ddp_watch.settings import check_writable, load_settings

if TYPE_CHECKING:
    from ddp_watch.batch.answers import Answers

_FILE = click.Path(dir_okay=False, path_type=Path)


def _period(_context: click.Context, _option: click.Parameter, text: str | None) -> Period | None:
    try:
        return None if text is None else Period.since(text, time.time())
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON per log.")
@click.option("--csv", "as_csv", is_flag=True, help="Print one row of CSV per log.")
@click.option("--each", is_flag=True, help="Print every diagnosis, also of more than 10 logs.")
@click.option("--by-job", is_flag=True, help="Print one line of JSON per job. With --csv or --each, in that form.")
@click.option("--sacct", type=_FILE, multiple=True, help="Take users, nodes, GPUs and times from `sacct -P` output.")
@click.option(
    "--since",
    "period",
    metavar="WHEN",
    callback=_period,
    help="Keep the jobs since 7d or a date, and mark what is new.",
)
@click.option("--html", type=_FILE, help="Also write the summary as a page, with every job.")
@click.option("--db", type=_FILE, help="Keep the results in SQLite, and read only what has changed.")
@selection_options
@click.option(
    "--join-ranks", "joins_ranks", is_flag=True, help="Diagnose the ranks of a torchrun log folder as one job."
)
@click.option("-j", "--jobs", type=click.IntRange(1), metavar="N", help="Worker processes.  [default: every core]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
@click.option(
    "--max-expansion",
    type=click.IntRange(1),
    metavar="N",
    default=MAX_EXPANSION,
    help=f"Refuse an input that unpacks to over 256 MB and N times its size.  [default: {MAX_EXPANSION}]",
)
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
def triage(
    paths: tuple[str, ...],
    as_json: bool,
    as_csv: bool,
    each: bool,
    by_job: bool,
    sacct: tuple[Path, ...],
    period: Period | None,
    html: Path | None,
    db: Path | None,
    include: tuple[str, ...],
    exclude: tuple[str, ...],
    joins_ranks: bool,
    jobs: int | None,
    scheduler: str | None,
    max_expansion: int,
) -> int:
    """Name the root cause in each log; of many logs, say what to do first.

    A PATH is a file (plain or compressed), a tar or zip archive, a folder, an fsspec URL, or - for standard input.
    Exits 0 when every input was read, whatever the logs show, and 1 when one was not.

    \b
      ddp-watch triage slurm-4711.out
      ddp-watch triage --sacct jobs.txt --since 7d --html week.html logs/
    """
    if as_json and as_csv:
        raise click.UsageError("give either --json or --csv")
    if html is not None:
        if html.exists() and any(os.path.exists(one) and html.samefile(one) for one in (*paths, *sacct, db or "")):
            raise click.UsageError(f"--html would write over {html}, which is an input")
        check_writable(html, "the page")
    is_text = not (as_json or as_csv or (by_job and not each))
    by_job = by_job or (is_text and bool(sacct) and not each)  # A log's own diagnosis lacks the accounting.
    asks_about_jobs = bool(by_job or sacct or period or html)
    with_runs = asks_about_jobs or is_text or db is not None
    settings = TriageSettings(load_settings().rules, Selection(include, exclude), max_expansion, with_runs)
    with explaining_rule_errors():
        load_catalog(settings.rules)  # Once, before any worker is forked.
    reading = _Reading()
    found = find_logs(paths, settings.selection, reading.problems.append)
    own_files = {str(file.absolute()) for file in (html, db, *sacct) if file}
    logs = [log for log in dict.fromkeys(join_ranks(found) if joins_ranks else found) if log.location not in own_files]
    logs = join_dumps(logs)
    has_bar = not ((not is_text or each) and sys.stdout.isatty())
    with contextlib.ExitStack() as stack:
        start_answers = partial(_answers, stack, sacct, period, settings.rules, reading.problems, html is not None)
        answers = start_answers() if asks_about_jobs else None
        columns = outputs.JOB_COLUMNS if by_job else outputs.LOG_COLUMNS
        text = outputs.Text(each=each)
        output = text if is_text else outputs.Csv(columns) if as_csv else outputs.JsonLines()
        cores = jobs or usable_cores()
        outcomes = run_triage(logs, settings, database=db, cores=cores, scheduler=scheduler, bar=has_bar)
        first = None
        for result in reading.results(stack.enter_context(contextlib.closing(outcomes))):
            if is_text and first and not answers:  # A second log calls for a summary.
                answers = start_answers()
                answers.add(first)
            first = first or result
            if answers:
                answers.add(result)
            if not (by_job or period):
                output.add(result.as_json())
        if answers:
            answers.count(output.add if by_job else None, output.add if period and not by_job else None)
    output.finish()
    if answers and is_text and reading.logs > (0 if sacct or period else 1):
        outputs.echo(("\n" if text.has_printed else "") + answers.summary())
    if answers and html is not None:
        try:
            write_private(html, answers.page())
        except OSError as error:
            reading.problems.append(f"cannot write the page to {html}: {error.strerror}")
    return reading.conclude()


def _answers(
    stack: contextlib.ExitStack,
    sacct: Sequence[Path],
    period: Period | None,
    rules: Sequence[Path],
    problems: list[str],
    has_page: bool,
) -> "Answers":
    from ddp_watch.batch.answers import Answers, scratch_database  # It is slow to import, and one log has no summary.

    answers = Answers(stack.enter_context(scratch_database()), period, rules, has_page)
    for path in sacct:
        answers.accounting.read(path, problems.append)
    return answers


class _Reading:
    """Counts the logs that were read, and notes the inputs that were not."""

    def __init__(self) -> None:
        self.problems: list[str] = []
        self.logs = self._binaries = 0

    def results(self, outcomes: Iterator[tuple[LogInput, Outcome]]) -> Iterator[LogResult]:
        for log, outcome in outcomes:
            self.problems += outcome.problems
            self.logs += len(outcome.logs)
            # Checkpoints lie beside logs, so one that the user did not name is no failure.
            if log.named and outcome.binaries and not outcome.logs:
                self.problems.append(f"{'standard input' if log.path == '-' else log.path}: a binary file, not a log")
            else:
                self._binaries += outcome.binaries
            yield from results_of(log, outcome)

    def conclude(self) -> int:
        """Prints the problems, and returns the exit code."""
        for problem in self.problems:
            warn(problem)
        if self._binaries:
            warn(f"skipped {self._binaries} binary {'file' if self._binaries == 1 else 'files'}")
        if not self.logs and not self.problems:
            warn("found no logs")
        return int(bool(self.problems))
