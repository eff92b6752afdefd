"""Joins the logs' results into jobs, and prints or writes what was asked for about those."""

import contextlib
import json
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import click

from ddp_watch.batch.jobs.accounting import Accounting
from ddp_watch.batch.jobs.assembling import runs_of
from ddp_watch.batch.jobs.job import Job
from ddp_watch.batch.jobs.joining import JobCollector
from ddp_watch.batch.page.writing import Page
from ddp_watch.batch.summary.period import Period
from ddp_watch.batch.summary.text import render_summary
from ddp_watch.batch.summary.totals import Totals
from ddp_watch.batch.work import LogResult


@contextlib.contextmanager
def scratch_database() -> Iterator[sqlite3.Connection]:
    """Opens a database that SQLite moves to a temporary file once it is large, and removes when it is closed."""
    try:
        with contextlib.closing(sqlite3.connect("")) as connection:
            yield connection
    except sqlite3.OperationalError as error:
        raise click.ClickException(f"cannot keep the results in a temporary file: {error}; set TMPDIR") from None


class Answers:
    """Give it the accounting and every log's result, then call `count`, then ask for the summary and the page."""

    def __init__(
        self, scratch: sqlite3.Connection, period: Period | None, rules: Sequence[Path], has_page: bool
    ) -> None:
        self.accounting = Accounting(scratch)
        self._collector = JobCollector(scratch, self.accounting)
        self._totals, self._rules = Totals(period, rules), rules
        self._page = Page() if has_page else None

    def add(self, result: LogResult) -> None:
        self._collector.add(result)

    def count(self, print_job: Callable[[str], None] | None, print_log: Callable[[str], None] | None) -> None:
        """Counts the jobs, and prints as JSON those in the period, or their logs."""
        paths: set[str] = set()
        for job in filter(self._totals.add, self._jobs()):
            if print_job:
                print_job(json.dumps(job.to_dict()))
            if print_log:
                paths.update(job.files)
            if self._page:
                self._page.add(job)
        self._totals.has_accounting = self.accounting.was_given
        for record in self.accounting.records_without_log():
            self._totals.add_record(record)
        if print_log:
            for result in self._collector.results():
                if result.path in paths:
                    print_log(result.as_json())

    def summary(self) -> str:
        return render_summary(self._totals)

    def page(self) -> str:
        assert self._page, "it was made without a page"
        return self._page.render(self._totals)

    def _jobs(self) -> Iterator[Job]:
        for id, members, records in self._collector.jobs():
            for record in records:
                self.accounting.note_log(record)
            yield from runs_of(id, members, records, self._rules)
