"""The loop: run, diagnose, fix, relaunch, verify."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ddp_watch.analyzer.diagnosis import Diagnosis

from . import safety
from .decision import Decision, decide
from .failure import failed_job, is_echo
from .fix import Launch
from .jobs import Job
from .listener import Listener
from .logs import RunLogs
from .monitor import Monitor
from .options import Options
from .process.execution import CannotStart
from .process.signals import Signals
from .process.stdin import InputWatch
from .report import Attempt, Outcome, Report, Verification
from .verify import FailurePoint, is_settled, principal_job, verify


def supervise(command: Sequence[str], options: Options, listener: Listener) -> Report:
    signals = Signals()
    with signals.installed():
        report = _Supervisor(tuple(command), options, listener, signals).run()
        listener.finished(report)
    return report


@dataclass
class _OpenAttempt:
    number: int
    launch: Launch
    log: Path
    is_announced: bool = False


class _Supervisor:
    def __init__(self, command: tuple[str, ...], options: Options, listener: Listener, signals: Signals) -> None:
        self._options, self._listener, self._signals = options, listener, signals
        self._launch = Launch(command)
        self._logs = RunLogs(options.home)
        self._input = InputWatch()
        self._attempts: list[Attempt] = []
        self._failure_point = FailurePoint()

    def run(self) -> Report:
        while True:
            number = len(self._attempts) + 1
            attempt = _OpenAttempt(number, self._launch, self._logs.create(number))
            try:
                monitor = Monitor(self._launch, attempt.log, self._signals)
            except CannotStart as error:
                self._listener.note(str(error))
                self._record(attempt, error.exit_code, Diagnosis("unknown", "high", str(error)))
                return self._report("failed", error.exit_code, verify(None, self._failure_point))
            with monitor:
                report = self._see_through(attempt, monitor)
            if report is not None:
                return report
            self._input.rewind()

    def _see_through(self, attempt: _OpenAttempt, monitor: Monitor) -> Report | None:
        """Returns nothing where the command is to be launched again."""
        code = monitor.follow(lambda: self._on_tick(attempt, monitor))
        if monitor.fault is not None:
            self._speak(monitor).note(f"stopped observing the job after an error of its own: {monitor.fault!r}")
        jobs = monitor.roster.jobs if monitor.fault is None else []
        if self._signals.stop_request is not None or -code in self._signals.received:
            self._record(attempt, code, None)
            return self._report("interrupted", code, verify(principal_job(jobs), self._failure_point))
        job = failed_job(jobs, code)
        if code == 0 and job is None:
            return self._succeed(attempt, monitor, jobs)
        ended = time.time()
        decision = decide(attempt.log, job, monitor.roster, code, attempt.launch, attempt.number, self._options)
        if code == 0 and job is not None and is_echo(job, decision.diagnosis):
            return self._succeed(attempt, monitor, jobs)
        stakes = safety.weigh(job, jobs, launched=monitor.launched, ended=ended, consumed_input=self._input.consumed)
        decision = decision.unless(safety.objection_to_relaunching(stakes, self._options))
        return self._fail(attempt, monitor, job, code, decision)

    def _on_tick(self, attempt: _OpenAttempt, monitor: Monitor) -> None:
        self._input.sample()
        job = principal_job(monitor.roster.jobs)
        if not attempt.is_announced and job is not None and job.failed_at is None and is_settled(job):
            self._announce(attempt, monitor, verify(job, self._failure_point))

    def _announce(self, attempt: _OpenAttempt, monitor: Monitor, verification: Verification) -> None:
        if verification.status == "verified" and not attempt.is_announced:
            attempt.is_announced = True
            self._speak(monitor).verified(verification)

    def _speak(self, monitor: Monitor) -> Listener:
        if monitor.execution.streams.claim_line():
            self._listener.end_line()
        return self._listener

    def _succeed(self, attempt: _OpenAttempt, monitor: Monitor, jobs: Sequence[Job]) -> Report:
        verification = verify(principal_job(jobs), self._failure_point)
        self._announce(attempt, monitor, verification)
        self._record(attempt, 0, None)
        permanent = self._launch.permanent_form(monitor.roster.overridden)
        return self._report("ok" if attempt.number == 1 else "recovered", 0, verification, permanent)

    def _fail(
        self, attempt: _OpenAttempt, monitor: Monitor, job: Job | None, code: int, decision: Decision
    ) -> Report | None:
        # A command that never came near torch is none of our business, and nor is what it left running.
        is_ours = bool(monitor.roster.members) or decision.diagnosis.cause != "unknown"
        if is_ours and (survivors := monitor.execution.tree.clear()):
            decision = decision.unless(f"process {survivors[0].pid} of the failed attempt would not end")
        decision = decision.unless("ddp-watch was sent a signal" if self._signals.received else None)
        self._record(attempt, code, decision.diagnosis)
        listener = self._speak(monitor)
        listener.failed(attempt.number, decision.diagnosis)
        if decision.approved_fix is not None:
            listener.relaunching(decision.approved_fix)
            self._launch = self._launch.with_fix(decision.approved_fix)
            self._failure_point = FailurePoint.of(job)
            return None
        fixed_form = self._launch.with_fix(decision.fix).permanent_form() if decision.fix else ()
        listener.declined(decision.diagnosis, decision.objection or "", fixed_form)
        judged = job or principal_job(monitor.roster.jobs)
        verification = verify(judged, self._failure_point, has_failed=job is not None or (is_ours and not judged))
        outcome: Outcome = "failed" if self._signals.stop_request is None else "interrupted"
        return self._report(outcome, code or 1, verification, fixed_form)

    def _record(self, attempt: _OpenAttempt, code: int, diagnosis: Diagnosis | None) -> None:
        log = None if attempt.log == Path(os.devnull) else str(attempt.log)
        self._attempts.append(Attempt(attempt.launch.command, attempt.launch.fixes, _as_shell(code), log, diagnosis))

    def _report(
        self, outcome: Outcome, code: int, verification: Verification, permanent: tuple[str, ...] = ()
    ) -> Report:
        return Report(outcome, _as_shell(code), tuple(self._attempts), verification, permanent)


def _as_shell(code: int) -> int:
    return 128 - code if code < 0 else code
