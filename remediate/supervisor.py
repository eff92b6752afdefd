"""The loop: run, diagnose, fix, relaunch, verify."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ddp_watch.analyzer.diagnosis import Diagnosis

from . import living_parent, nesting, safety
from .announcing import announce, lacks_gpu
from .attempts import Attempts
from .canary.choice import try_first
from .cluster.slurm import under_slurm
from .decision import Decision, decide
from .failure import failed_job, failed_unseen, is_echo
from .fix import Fix, Launch
from .jobs import Job
from .listener import Listener
from .logs import RunLogs
from .monitor import Monitor
from .options import Options
from .process.execution import CannotStart
from .process.signals import Signals
from .process.stdin import InputWatch
from .process.streams import fill_closed_streams
from .report import Outcome, Report, Verification
from .scrutiny import why_not_on_gpu
from .unhooked import install_hint
from .verify import NOTHING_SEEN, is_settled, principal_job, verify


def supervise(
    command: Sequence[str], options: Options, listener: Listener, signals: Signals, remembered: Sequence[Fix] = ()
) -> Report:
    """`signals` must be installed."""
    fill_closed_streams()
    nesting.tell_outer_watcher()
    report = _Supervisor(Launch(tuple(command), tuple(remembered), len(remembered)), options, listener, signals).run()
    listener.finished(report)
    return report


class _Supervisor:
    def __init__(self, launch: Launch, options: Options, listener: Listener, signals: Signals) -> None:
        self._options, self._listener, self._signals = options, listener, signals
        self._attempts = Attempts(launch, RunLogs(options))
        self._input = InputWatch()

    def run(self) -> Report:
        while True:
            attempt = self._attempts.open
            try:
                monitor = Monitor(
                    attempt.launch, attempt.number, attempt.log, self._options, self._signals, self._listener
                )
            except CannotStart as error:
                self._listener.note(str(error))
                self._attempts.close(error.exit_code, Diagnosis("unknown", "high", str(error)))
                return self._attempts.report("failed", error.exit_code, verify(None, attempt.point))
            with monitor:
                code = monitor.follow(partial(self._on_tick, monitor))
                try:
                    report = self._conclude(monitor, code)
                except Exception as error:  # The job's exit code matters more than our verdict.
                    report = self._give_up(monitor, code, error)
            if report is not None:
                return report
            if self._signals.stop_request is not None:  # It came while the failed attempt was cleared away.
                return self._attempts.report("interrupted", code or 1, verify(None, attempt.point, has_failed=True))
            self._input.rewind()

    def _give_up(self, monitor: Monitor, code: int, error: Exception) -> Report:
        summary = f"ddp-watch could not judge this attempt, after an error of its own: {error!r}"
        monitor.speak().note(summary)
        self._attempts.close(code, Diagnosis("unknown", "low", summary) if code else None)
        outcome: Outcome = "failed" if code else "ok" if self._attempts.open.number == 1 else "recovered"
        verification = Verification("unverified", "unknown", (summary,))
        return self._attempts.report(outcome, code or int(self._options.require_gpu), verification)

    def _conclude(self, monitor: Monitor, code: int) -> Report | None:
        """Returns nothing where the command is to be launched again."""
        ended, attempt = time.time(), self._attempts.open
        if monitor.fault is not None:
            monitor.speak().note(f"stopped observing the job after an error of its own: {monitor.fault!r}")
        jobs = attempt.own(monitor.roster.jobs) if monitor.fault is None else []
        if self._signals.stop_request is not None or -code in self._signals.received:
            return self._interrupted(code, jobs)
        job = failed_job(jobs, code)
        is_nested = nesting.has_inner_watcher(monitor.channel, attempt.launch.command)
        is_unseen = monitor.unhooked.python is not None and not is_nested
        if code == 0 and job is None and not (is_unseen and failed_unseen(attempt.log, self._options)):
            return self._succeed(monitor, jobs, is_unseen=is_unseen)
        decision = attempt.decision if attempt.is_told and code == 0 else None
        decision = decision or decide(monitor, job, attempt.log, attempt.launch, self._options)
        if code == 0 and job is not None and is_echo(job, decision.diagnosis):
            return self._succeed(monitor, jobs)
        stakes = safety.weigh(
            job, monitor.roster.jobs, launched=monitor.launched, ended=ended, consumed_input=self._input.consumed
        )
        objection = nesting.OBJECTION if is_nested else living_parent.objection_to_restarting(self._attempts, job, code)
        return self._fail(
            monitor, job, code, decision, objection or safety.objection_to_relaunching(stakes, self._options)
        )

    def _on_tick(self, monitor: Monitor) -> None:
        self._input.sample()
        if not monitor.spreading:
            living_parent.tend(self._attempts, monitor, self._options)
        attempt = self._attempts.open
        job = principal_job(attempt.own(monitor.roster.jobs))
        if job is not None and job.ranks and job.failed_at is None and is_settled(job):
            announce(attempt, monitor, job, self._options)

    def _interrupted(self, code: int, jobs: Sequence[Job]) -> Report:
        attempt, job = self._attempts.open, principal_job(jobs)
        diagnosis = attempt.decision.diagnosis if attempt.decision and attempt.is_told else None
        self._attempts.close(code, diagnosis)
        # What the signal did to the ranks says nothing about the job.
        verification = verify(job, attempt.point, has_failed=diagnosis is not None, was_stopped=True)
        return self._attempts.report("interrupted", code or int(lacks_gpu(verification, self._options)), verification)

    def _succeed(self, monitor: Monitor, jobs: Sequence[Job], *, is_unseen: bool = False) -> Report:
        attempt = self._attempts.open
        verification = announce(attempt, monitor, principal_job(jobs), self._options)
        if verification.evidence[:1] == NOTHING_SEEN and is_unseen:
            verification = replace(verification, evidence=(install_hint(monitor.unhooked.python),))
            if attempt.number == 1:
                monitor.speak().unverified(verification)
        self._attempts.close(0, None)
        permanent = attempt.launch.permanent_form(monitor.roster.overridden)
        if lacks_gpu(verification, self._options):
            monitor.speak().note(f"--require-gpu is not met: {why_not_on_gpu(verification)}")
            return self._attempts.report("failed", 1, verification, permanent)
        return self._attempts.report("ok" if attempt.number == 1 else "recovered", 0, verification, permanent)

    def _fail(
        self, monitor: Monitor, job: Job | None, code: int, decision: Decision, objection: str | None
    ) -> Report | None:
        attempt = self._attempts.open
        # A command that never came near torch is none of our business, and nor is what it left running.
        is_ours = bool(monitor.roster.members or monitor.unhooked.python) or decision.diagnosis.cause != "unknown"
        if not is_ours:
            decision = replace(decision, diagnosis=replace(decision.diagnosis, advice=()))
        elif survivors := monitor.execution.tree.clear():
            objection = objection or f"process {survivors[0].pid} of the failed attempt would not end"
        decision = under_slurm(decision, attempt.launch.command, attempt.log)
        decision = self._with_other_nodes(monitor, job, decision, objection)
        decision = try_first(decision, attempt.launch, monitor.speak().note, lambda: bool(self._signals.received))
        decision = decision.unless("ddp-watch was sent a signal" if self._signals.received else None)
        self._attempts.close(code, decision.diagnosis)
        listener, fix = monitor.speak(), decision.approved_fix
        listener.failed(attempt.number, decision.diagnosis)
        fixed_form = attempt.launch.fixed_form(decision.fix)
        if fix is None:
            listener.declined(decision.diagnosis, decision.objection or "", fixed_form)
        elif self._relaunch(fix, job, decision.trained):
            return None
        judged = job or principal_job(monitor.roster.jobs)
        verification = verify(judged, attempt.point, has_failed=job is not None or (is_ours and not judged))
        outcome: Outcome = "failed" if self._signals.stop_request is None else "interrupted"
        return self._attempts.report(outcome, code or 1, verification, fixed_form)

    def _with_other_nodes(
        self, monitor: Monitor, job: Job | None, decision: Decision, objection: str | None
    ) -> Decision:
        site = monitor.site_of(job)
        if site is None:
            return decision.unless(objection)
        from .cluster.agreement import Standpoint, agree  # Late, so that a healthy run does not load pydantic.

        own = Standpoint(monitor, job, self._attempts.open.launch, self._options, decision, objection)
        return agree(site, own, lambda: bool(self._signals.received))

    def _relaunch(self, fix: Fix, job: Job | None, trained: bool | None) -> bool:
        """False where a signal came during the pause before it."""
        launch = self._attempts.open.launch
        # A job that never trained has nothing to resume from.
        if trained is None:
            trained = bool(job.steps) if job else fix.risk == "retry"
        if trained:
            fix = fix.resuming(launch, self._options.resume_args)
        self._listener.relaunching(fix)
        deadline = time.monotonic() + fix.delay
        while not self._signals.received and time.monotonic() < deadline:
            self._signals.sleep(max(deadline - time.monotonic(), 0))
        if not self._signals.received:
            self._attempts.begin(launch.with_fix(fix), job, [])
        return not self._signals.received
