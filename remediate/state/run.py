"""The state of one start of the command. It holds several attempts where the command starts a job again itself."""

from dataclasses import dataclass, field

from ddp_watch.analyzer.diagnosis import Diagnosis

from ..command.launchers import find_remote_launcher
from ..hook._ddp_watch_hook.events import StartedAfresh, WeightsNotFinite, WeightsUnchanged
from ..model import actions, observations
from ..model.findings import FailurePoint
from ..model.fix import Fix, Launch
from ..model.progress import Progress
from ..model.report import JobResult
from .grouping import JobTable
from .jobs import Failure, Job
from .processes import EndingKind, TrackedProcess
from .saves import Saves


@dataclass
class OpenAttempt:
    """The attempt in progress. `done` holds the kinds of action taken in it, and `topics` what was told."""

    number: int
    launch: Launch
    previous_failure: FailurePoint
    earlier_jobs: frozenset[int] = frozenset()
    rerun: Job | None = None  # The job that a running command started again, which began this attempt.
    failure: Failure | None = None  # The one that was investigated when the command exited.
    driver: observations.DriverSeen | None = None
    log_diagnosis: Diagnosis | None = None
    done: set[type[actions.Action]] = field(default_factory=set)
    topics: set[str] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)
    conditions: list[str] = field(default_factory=list)  # Those of the warnings that stay in the report.


@dataclass(frozen=True)
class ClosedAttempt:
    launch: Launch
    exit_code: int
    diagnosis: Diagnosis | None
    appended: tuple[str, ...] = ()


@dataclass
class Peers:
    """What this node has had to do with the watchers of the other nodes."""

    monitored: actions.MonitorPeers | None = None
    failed_node: str | None = None
    shared_address: observations.AddressShared | None = None
    shared: observations.FailureShared | None = None
    votes: observations.VotesCounted | None = None


@dataclass
class FinishedJobs:
    """What is kept of the jobs that no longer matter to any decision: each one's result, by its start."""

    results: list[tuple[float, JobResult]] = field(default_factory=list)
    any_worked: bool = False


@dataclass
class Deferral:
    """The fixes that wait for the next run of one script, and the latest failure that led to them."""

    names: list[str]
    fixes: list[Fix]
    failure: Failure


@dataclass(frozen=True)
class WrittenFile:
    time: float
    after_work: bool
    writer: TrackedProcess


@dataclass
class Output:
    """What the command is known to have made. `working_since` is the first join or computation, of any process."""

    checkpoint: str | None = None  # The first. Its path is empty where it went to a buffer.
    files: dict[str, WrittenFile] = field(default_factory=dict)
    stores: set[str] = field(default_factory=set)  # The files through which ranks met.
    working_since: float | None = None
    computing_since: float | None = None
    backup: str | None = None  # The name to which it moved the work of an earlier run.
    checked: observations.FilesChecked | None = None
    fallback: str | None = None  # A result that the command wrote after its job had failed.

    @property
    def has_saved(self) -> bool:
        """A file that turned out to be gone or empty, as tempfile's trial of its folder is, does not count."""
        return self.checkpoint is not None or any(
            file.after_work and (self.checked is None or path in self.checked.reported or file.writer.host is not None)
            for path, file in self.files.items()
        )


@dataclass
class Resuming:
    """What this start of the command has shown about where it began, and what was found out about its checkpoints."""

    read: set[str] = field(default_factory=set)  # The checkpoints of earlier attempts that it opened.
    newest_read: float = 0.0  # When the newest file that it read was written.
    first_weights: set[str] = field(default_factory=set)
    trainings: dict[int, int] = field(default_factory=dict)  # The steps taken before each call of a trainer.
    afresh: StartedAfresh | None = None
    checked: observations.CheckpointsChecked | None = None
    changes_kept: int = 0  # How many of the changes to its saves are stored for a requeue.


class RunState:
    """Everything that the policy may know. Only `fold` changes it."""

    def __init__(self, start: observations.CommandStarted) -> None:
        self.start, self.options = start, start.options
        self.command = start.launch.command
        self.remote_launcher = find_remote_launcher(self.command, start.env)
        self.exit: observations.CommandExited | None = None
        self.attempt = OpenAttempt(start.attempt, start.launch, start.previous_failure)
        self.closed_attempts: list[ClosedAttempt] = []

        self.processes: dict[int, TrackedProcess] = {}
        self.stubs: dict[int, int] = {}  # On Windows, the Python behind each stub that started one.
        self.has_departures = False
        self.table = JobTable()
        self.finished = FinishedJobs()
        self.failed_scripts: list[TrackedProcess] = []  # They raised before they could be seen as a job.
        self.output = Output()
        self.saves, self.resume = Saves(), Resuming()
        self.earlier: Progress = start.previous_failure.progress
        self.allocation = start.allocation
        self.requeued: observations.Requeued | None = None
        self.unhooked: dict[int, str] = {}  # The interpreters of processes that loaded torch and sent no report.
        self.remote_program: str | None = None
        self.applied_settings: set[str] = set()
        self.weights: dict[type, WeightsNotFinite | WeightsUnchanged] = {}  # The first report of each kind.
        self.hook_error: str | None = None
        self.lost_events: str | None = None  # Why some events are missing.

        self.signals: list[observations.SignalReceived] = []
        self.resumed_at = 0.0
        self.output_at = self.report_at = self.news_at = start.time
        self.is_batch_file_paused = False

        self.log = start.attempt  # The attempt whose log is being written.
        self.diagnosed: list[observations.Investigated] = []  # The latest few in that log.
        self.failure_without_job: Failure | None = None
        self.deferrals: dict[str, Deferral] = {}  # By script.
        self.request: actions.Request | None = None  # The one that has no reply yet.
        self.command_stop: actions.StopCommand | None = None
        self.survivors: list[int] = []
        self.peers = Peers()
        self.relaunch: actions.PrepareRelaunch | None = None

    @property
    def jobs(self) -> list[Job]:
        """The jobs of the open attempt."""
        return [job for job in self.table.jobs if job.id not in self.attempt.earlier_jobs]

    @property
    def principal_job(self) -> Job | None:
        """The job to judge the attempt by: the latest with a group, else the latest that trained, else the latest."""
        current = (job for job in reversed(self.jobs) if not job.is_superseded)
        return max(current, key=lambda job: job.standing, default=None)

    @property
    def failed_job(self) -> Job | None:
        """The job that a failure of the command is down to.

        A job after which the command went on to another has been dealt with. Of the rest, it is the one that stands
        best for the command, or else the last, if that did not end well.
        """
        jobs = self.jobs
        failed = [
            job
            for job in jobs
            if job.failed_at is not None
            and not any(other.started > job.failed_at and other.standing >= job.standing for other in jobs)
        ]
        if failed:
            return max(failed, key=lambda job: (job.standing, -(job.failed_at or 0)))
        if self.exit is None or self.exit.code == 0 or not jobs:
            return None
        ended_well = all(process.ending is not None and process.ending.code == 0 for process in jobs[-1].processes)
        return None if ended_well and jobs[-1].has_computed else jobs[-1]

    def failure_of(self, job_id: int | None) -> Failure | None:
        job = self.table.find(job_id)
        return job.failure if job else self.failure_without_job

    def place_in_logs(self, job: Job | None) -> tuple[int, int]:
        """Returns the attempt whose log holds the job's failure, and the offset before which other failures lie."""
        if job is not None and job.failure is not None:
            return job.failure.log, job.failure.log_start
        failed_at = (job.failed_at if job else None) or float("inf")
        earlier = (one.log_size for one in self.diagnosed if one.job is not None and one.time < failed_at)
        return self.log, max(earlier, default=0)

    @property
    def last_to_fail(self) -> TrackedProcess | None:
        """The latest process that failed, for a failure outside any job, as of a script that never came to join."""
        failed = [process for process in self.processes.values() if process.ending and process.ending.is_error]
        return max(failed, key=lambda process: process.started, default=None)

    @property
    def last_to_fail_or_vanish(self) -> TrackedProcess | None:
        """A crash reports nothing, so where none is known to have failed, the latest to vanish is the likeliest."""
        vanished = [one for one in self.processes.values() if one.ending and one.ending.kind is EndingKind.UNSEEN]
        return self.last_to_fail or max(vanished, key=lambda process: process.started, default=None)

    @property
    def root_process(self) -> TrackedProcess | None:
        return self.processes.get(self.stubs.get(self.start.pid, self.start.pid))

    @property
    def unhooked_python(self) -> str | None:
        """The interpreter of the latest process that loaded torch without the hook."""
        return next(reversed(self.unhooked.values()), None)

    @property
    def is_asked_to_stop(self) -> bool:
        return any(signal.is_stop_request for signal in self.signals)

    @property
    def is_interrupted(self) -> bool:
        """Whether we were asked to stop, or the command has died of another signal that we passed on."""
        return self.is_asked_to_stop or any(self.exit and self.exit.code == -signal.number for signal in self.signals)

    @property
    def is_ended_by_signal(self) -> bool:
        """Whether a signal of ours accounts for the end. One that only asked for a save, and was obeyed, does not."""
        failure = self.attempt.failure
        return self.is_interrupted or bool(self.signals and failure and failure.findings.was_asked_to_end)

    def has_done(self, kind: type[actions.Action]) -> bool:
        return kind in self.attempt.done

    def close_attempt(self, exit_code: int, diagnosis: Diagnosis | None) -> None:
        self.closed_attempts.append(ClosedAttempt(self.attempt.launch, exit_code, diagnosis, self.earlier.appended))
