"""The record of a watched run: its closed attempts, and the one that is open."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from ddp_watch.analyzer.diagnosis import Diagnosis

from .decision import Decision
from .fix import Launch
from .jobs import Job
from .logs import RunLogs
from .probes.gpus import DriverView
from .report import Attempt, Outcome, Report, Verification
from .verify import FailurePoint


@dataclass
class OpenAttempt:
    """`decision` is set once its job has failed under a command that lives on, and `is_told` once we have said so."""

    number: int
    launch: Launch
    log: Path
    point: FailurePoint
    earlier_jobs: list[Job] = field(default_factory=list)
    is_announced: bool = False
    driver: DriverView | None = None
    warned: set[str] = field(default_factory=set)
    decision: Decision | None = None
    is_told: bool = False

    def own(self, jobs: list[Job]) -> list[Job]:
        return [job for job in jobs if job not in self.earlier_jobs]


class Attempts:
    def __init__(self, launch: Launch, logs: RunLogs) -> None:
        self._logs = logs
        self._closed: list[Attempt] = []
        self.open = OpenAttempt(1, launch, logs.create(1), FailurePoint())

    def next_log(self) -> Path:
        return self._logs.create(self.open.number + 1)

    def close(self, exit_code: int, diagnosis: Diagnosis | None) -> None:
        attempt = self.open
        log = None if attempt.log == Path(os.devnull) else str(attempt.log)
        del self._closed[attempt.number - 1 :]  # It may be closed again, after an error of ours.
        self._closed.append(Attempt(attempt.launch.command, attempt.launch.fixes, _as_shell(exit_code), log, diagnosis))

    def begin(self, launch: Launch, failed: Job | None, earlier_jobs: list[Job]) -> None:
        self.open = OpenAttempt(self.open.number + 1, launch, self.next_log(), FailurePoint.of(failed), earlier_jobs)

    def report(
        self, outcome: Outcome, code: int, verification: Verification, permanent: tuple[str, ...] = ()
    ) -> Report:
        self._logs.finish(last_attempt=len(self._closed))
        return Report(outcome, _as_shell(code), tuple(self._closed), verification, permanent)


def _as_shell(code: int) -> int:
    return 128 - code if code < 0 else code
