"""Joins the logs' results into jobs, and prints or writes what was asked for about those."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO

from ddp_watch.batch.jobs.accounting import Accounting
from ddp_watch.batch.jobs.joining import JobCollector
from ddp_watch.batch.page import Page
from ddp_watch.batch.summary.period import Period
from ddp_watch.batch.summary.text import render_summary
from ddp_watch.batch.summary.totals import Totals
from ddp_watch.batch.work import LogResult


class Answers:
    """Give it every log's result, then call `count`, then ask for the summary and the page."""

    def __init__(
        self, spool: IO[bytes], accounting: Accounting, period: Period | None, rules: Sequence[Path], *, has_page: bool
    ) -> None:
        self._collector = JobCollector(spool, accounting, rules)
        self._totals = Totals(period, rules)
        self._page = Page() if has_page else None

    def add(self, result: LogResult) -> None:
        self._collector.add(result)

    def count(self, print_job: Callable[[str], None] | None, print_log: Callable[[str], None] | None) -> None:
        """Counts the jobs, and prints as JSON those in the period, or their logs."""
        paths: set[str] = set()
        for job in self._collector.jobs():
            if not self._totals.add(job):
                continue
            if print_job:
                print_job(json.dumps(job.to_dict()))
            if print_log:
                paths.update(job.files)
            if self._page:
                self._page.add(job)
        for record in self._collector.records_without_log():
            self._totals.add_record(record)
        for result in self._collector.results() if print_log else ():
            if print_log and result.path in paths:
                print_log(result.as_json())

    def summary(self) -> str:
        return render_summary(self._totals)

    def page(self) -> str:
        assert self._page, "it was made without a page"
        return self._page.render(self._totals)
