"""A job is a set of ranks. A command may run several, one after another or at once."""

from dataclasses import dataclass, field
from enum import Enum

from ..model.actions import StopJob
from ..model.answer import Answer
from ..model.findings import FailurePoint
from ..model.observations import JoinProbed, StacksSampled
from .processes import TrackedProcess


class JobKind(Enum):
    """How the job came to our notice."""

    LAUNCHED = "launched"  # torchrun's agent said that it would start it.
    GROUP = "group"  # Its ranks called init_process_group.
    OWN_STORE = "own-store"  # Its ranks are building a store of their own, and have not yet said which ranks they are.
    SINGLE = "single"  # One process computes, with no group.
    EARLY_FAILURE = "early-failure"  # A worker failed before it showed whether it was a rank.


class JobStage(Enum):
    ACTIVE = "active"
    FAILED = "failed"  # Some of its processes may still be running.
    SUPERSEDED = "superseded"  # Its launcher has restarted it.
    ENDED = "ended"


@dataclass(eq=False)
class Job:
    """`meeting_place` tells it from other jobs of the same size, as by its port."""

    id: int
    kind: JobKind
    since: float
    world_size: int | None
    meeting_place: str = ""
    ranks: list[TrackedProcess] = field(default_factory=list)
    launcher: TrackedProcess | None = None
    restarts_left: int = 0
    is_superseded: bool = False
    stop: StopJob | None = None
    culprit: TrackedProcess | None = None  # The process that `stop` is about.
    probed_at: float = 0.0  # When its join was last asked to be probed.
    probe: JoinProbed | None = None
    samples: list[StacksSampled] = field(default_factory=list)  # The latest, since its last step.

    @property
    def stage(self) -> JobStage:
        if self.failed_at is not None:
            return JobStage.FAILED
        if self.is_superseded:
            return JobStage.SUPERSEDED
        return JobStage.ENDED if self.is_over else JobStage.ACTIVE

    @property
    def is_distributed(self) -> bool:
        return self.kind not in (JobKind.SINGLE, JobKind.EARLY_FAILURE)

    @property
    def processes(self) -> list[TrackedProcess]:
        return [*self.ranks, self.launcher] if self.launcher else self.ranks

    @property
    def running_ranks(self) -> list[TrackedProcess]:
        return [rank for rank in self.ranks if rank.ending is None]

    @property
    def nodes(self) -> int | None:
        """The most nodes that its launcher expects."""
        return self.launcher.rendezvous.max_nodes if self.launcher and self.launcher.rendezvous else None

    @property
    def is_complete(self) -> bool:
        """Whether every rank has been seen."""
        return len(self.ranks) == self.world_size

    @property
    def has_computed(self) -> bool:
        return any(rank.has_computed for rank in self.ranks)

    @property
    def steps(self) -> int:
        return max((rank.steps for rank in self.ranks), default=0)

    @property
    def has_trained(self) -> bool:
        """Whether it did work that a second run of the command would repeat. A lone forward pass is only a trial."""
        return self.steps > 0 or (self.is_distributed and self.has_computed)

    @property
    def standing(self) -> tuple[bool, bool, bool]:
        """Orders jobs by how well each stands for its command: one with a group first, then one that took steps."""
        return self.is_distributed and bool(self.ranks), self.steps > 0, self.has_computed

    @property
    def working_since(self) -> float | None:
        """When a rank first joined or computed. It may have trained alone, or in another group, before this one."""
        return min((rank.working_since for rank in self.ranks if rank.working_since is not None), default=None)

    @property
    def moved_at(self) -> float:
        """When a rank last took a step, or got further in joining."""
        times = [rank.work.stepped_at for rank in self.ranks if rank.work]
        return max([self.since, *times, *(rank.membership.since for rank in self.ranks)])

    @property
    def is_over(self) -> bool:
        return all(process.is_gone for process in self.processes)

    def seconds_over(self, now: float) -> float:
        return now - max((process.gone_at or now for process in self.processes), default=now)

    @property
    def first_failure(self) -> TrackedProcess | None:
        """The rank that failed first, or the launcher where no rank did."""
        if self.culprit is not None:
            return self.culprit
        failed = [rank for rank in self.ranks if rank.failed is Answer.YES]
        if not failed and self.launcher and self.launcher.ending and self.launcher.ending.is_error:
            return self.launcher
        return min(failed, key=lambda rank: rank.ended_at, default=None)

    @property
    def failed_at(self) -> float | None:
        if self.stop is not None:
            return self.stop.time
        failure = self.first_failure
        return None if failure is None or self.is_superseded else failure.ended_at

    @property
    def was_abandoned(self) -> bool:
        """Whether a rank left on purpose before the first failure, which may then be only a secondary failure."""
        failure = self.first_failure
        if failure is None or self.stop is not None:
            return False
        return any(rank.left_on_purpose and rank.ended_at <= failure.ended_at for rank in self.ranks)

    @property
    def launcher_may_restart(self) -> bool:
        return self.restarts_left > 0 and self.launcher is not None and not self.launcher.is_gone

    def failure_point(self, now: float) -> FailurePoint:
        return FailurePoint(self.steps, max((rank.seconds_computing(now) for rank in self.ranks), default=0.0))


@dataclass
class FinishedJobs:
    """The summary that is kept of jobs which ended well."""

    count: int = 0
    any_computed: bool = False
    any_trained: bool = False

    def add(self, job: Job) -> None:
        self.count += 1
        self.any_computed |= job.has_computed
        self.any_trained |= job.has_trained
