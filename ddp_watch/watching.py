"""A watched run as the user asks for it, from the command line or from Python."""

import json
import os
import time
from collections.abc import Sequence

from ddp_watch.analyzer.redact import hide_secrets_of
from ddp_watch.narration import Narrator
from ddp_watch.remediate.process.signals import Signals
from ddp_watch.remediate.report import Report
from ddp_watch.remediate.supervisor import supervise
from ddp_watch.remediate.verify import NOTHING_SEEN
from ddp_watch.settings import Settings, check_writable
from ddp_watch.store.memory import recall, run_key


def watch(command: Sequence[str], settings: Settings) -> Report:
    if settings.report is not None:
        check_writable(settings.report, "the report")
    hide_secrets_of(command, os.environ)
    narrator = Narrator(quiet=settings.quiet)
    started, key = time.time(), run_key(command)
    remembered = [] if settings.no_fix else recall(settings.home, key)
    for fix in remembered:
        narrator.note(f"the {fix.cause} fault of an earlier run is still there; starting with {fix.change}")
    signals = Signals()
    with signals.installed():  # Until the report is written, which a late signal must not prevent.
        report = supervise(command, settings, narrator, signals, remembered)
        _write_report(report, settings, narrator)
        _record(report, settings, narrator, command, key, started)
    return report


def _write_report(report: Report, settings: Settings, narrator: Narrator) -> None:
    if settings.report is not None:
        try:
            settings.report.write_text(json.dumps(report.to_dict(), indent=2) + "\n", encoding="utf-8")
        except OSError as error:
            narrator.note(f"cannot write the report to {settings.report}: {error.strerror}")


def _record(
    report: Report, settings: Settings, narrator: Narrator, command: Sequence[str], key: str, started: float
) -> None:
    # A command that ran well and showed no rank is not worth a row, nor the time that the database takes to load.
    if report.outcome != "ok" or report.verification.evidence != NOTHING_SEEN:
        try:
            from ddp_watch.store.history import record

            record(settings.home, report, command, key, started)
        except Exception as error:  # The job's exit code matters more than our history.
            if not settings.quiet:
                narrator.note(f"this run is not in the history: {error}")
