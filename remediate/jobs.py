"""The processes that the hook reports on, and the jobs that they form."""

from dataclasses import dataclass, field

import psutil

from ddp_watch.analyzer.diagnosis import Diagnosis


@dataclass
class StoreCall:
    """One process's construction of a TCPStore."""

    host: str
    port: int
    serves: bool
    since: float
    frames: list[str]
    is_open: bool = False
    error: str = ""


@dataclass(frozen=True)
class Capture:
    """A rank's first CUDA graph capture. `site` is the user's own `file:line`; `callers` are `module.function`."""

    site: str | None
    callers: tuple[str, ...]

    @property
    def where(self) -> str:
        return f" at {self.site}" if self.site else ""


@dataclass(frozen=True)
class Rendezvous:
    """What a torchrun agent was asked to start. Only the static backend is given a `node_rank`."""

    backend: str
    endpoint: str
    run_id: str
    least_nodes: int
    most_nodes: int
    ranks_per_node: int
    node_rank: int | None
    program: tuple[str, ...]

    @property
    def is_elastic(self) -> bool:
        return self.least_nodes < self.most_nodes


@dataclass
class Ending:
    """`error` is empty for an exit that the program chose. `seen` is false when the process just vanished."""

    time: float
    code: int | None = None
    error: str = ""
    seen: bool = True


@dataclass(eq=False)
class Member:
    """A process that loaded torch: a rank, a launcher, or neither. It has a `host` where that need not be ours."""

    pid: int
    process: psutil.Process | None = None
    host: str | None = None
    rendezvous: Rendezvous | None = None
    nodes_met: int | None = None
    ppid: int = 0
    started: float = 0.0
    children: int = 0
    argv: list[str] = field(default_factory=list)
    cwd: str = ""
    python: str = ""
    torch_file: str = ""
    answers_for_stack: bool = False
    env: dict[str, str] = field(default_factory=dict)
    starting_env: dict[str, str] = field(default_factory=dict)
    frames: list[str] = field(default_factory=list)
    stores: list[StoreCall] = field(default_factory=list)
    rank: int | None = None
    backend: str | None = None
    built: list[str] | None = None
    is_worker: bool = False
    is_suspended: bool = False
    joining_since: float | None = None
    initialised_at: float | None = None
    joined_at: float | None = None
    first_joined_at: float | None = None
    computing_since: float | None = None
    devices: list[str] = field(default_factory=list)
    gpu: str | None = None
    is_gpu_build: bool = False
    exchanges: bool | None = None
    capture: Capture | None = None
    packages: list[str] = field(default_factory=list)
    steps: int = 0
    saved: str | None = None
    caught: str = ""
    ending: Ending | None = None
    gone_at: float | None = None

    @property
    def is_gone(self) -> bool:
        return self.gone_at is not None

    @property
    def pending_store(self) -> StoreCall | None:
        call = self.stores[-1] if self.stores and self.ending is None else None
        return call if call and not call.is_open and not call.error else None

    @property
    def lost_bind(self) -> StoreCall | None:
        """A store that it failed to serve, and then dialled in vain, as the c10d rendezvous does without a word."""
        last = self.stores[-1] if self.stores and not self.stores[-1].is_open else None
        failed = (call for call in self.stores[:-1] if call.serves and call.error)
        return next((call for call in failed if last and call.port == last.port), None)

    @property
    def computed(self) -> bool:
        return self.computing_since is not None

    @property
    def device(self) -> str | None:
        """An accelerator outranks the CPU, which may hold only offloaded parameters or a trial run."""
        return next((name for name in self.devices if name != "cpu"), "cpu" if self.devices else None)

    @property
    def left_on_purpose(self) -> bool:
        ending = self.ending
        return ending is not None and ending.seen and not ending.error and (self.computed or not ending.code)

    @property
    def failed(self) -> bool:
        if self.ending is None or self.left_on_purpose:
            return False
        # Pools and servers kill workers that have done their work, so vanishing alone proves nothing.
        return self.ending.seen or not self.computed


@dataclass(frozen=True)
class Verdict:
    """Why we stopped a job that would have waited for ever. `culprit` is the member whose view explains it."""

    time: float
    diagnosis: Diagnosis
    culprit: Member


@dataclass(eq=False)
class Job:
    """A set of ranks. A process that computes with no group is a job of one rank, whose `key` is None."""

    key: tuple[object, ...] | None
    since: float
    world_size: int | None = 1
    ranks: list[Member] = field(default_factory=list)
    launcher: Member | None = None
    nodes: int | None = None
    restart: int = 0
    max_restarts: int = 0
    is_superseded: bool = False
    is_partial: bool = False  # Its other ranks are known to run under other commands.
    verdict: Verdict | None = None

    @property
    def members(self) -> list[Member]:
        return [*self.ranks, self.launcher] if self.launcher else self.ranks

    @property
    def is_complete(self) -> bool:
        return len(self.ranks) == self.world_size

    @property
    def ranks_here(self) -> int:
        """How many ranks this command is to show."""
        if self.launcher and self.launcher.rendezvous and self.is_partial:
            return self.launcher.rendezvous.ranks_per_node
        return len(self.ranks) if self.is_partial else self.world_size or len(self.ranks)

    @property
    def computed(self) -> bool:
        return any(rank.computed for rank in self.ranks)

    @property
    def steps(self) -> int:
        return max((rank.steps for rank in self.ranks), default=0)

    @property
    def is_provisional(self) -> bool:
        """A worker that failed before it showed whether it was a rank."""
        return self.key is None and self.world_size is None

    @property
    def working_since(self) -> float | None:
        """A rank may have trained alone, or in another group, before it joined this one."""
        times = [time for rank in self.ranks for time in (rank.first_joined_at, rank.computing_since)]
        return min((time for time in times if time is not None), default=None)

    @property
    def is_over(self) -> bool:
        return all(member.is_gone for member in self.members)

    @property
    def first_failure(self) -> Member | None:
        """The rank that failed first, or the launcher where none did."""
        if self.verdict is not None:
            return self.verdict.culprit
        failed = [rank for rank in self.ranks if rank.failed]
        if not failed and self.launcher and self.launcher.ending and self.launcher.ending.error:
            return self.launcher
        return min(failed, key=_ended_at, default=None)

    @property
    def was_abandoned(self) -> bool:
        """Whether a rank left on purpose before the first failure, which may then be only its echo."""
        failure = self.first_failure
        return (
            failure is not None
            and self.verdict is None
            and any(rank.left_on_purpose and _ended_at(rank) <= _ended_at(failure) for rank in self.ranks)
        )

    @property
    def failed_at(self) -> float | None:
        if self.verdict is not None:
            return self.verdict.time
        failure = self.first_failure
        return None if failure is None or self.is_superseded else _ended_at(failure)

    @property
    def launcher_may_restart(self) -> bool:
        return self.restart < self.max_restarts and self.launcher is not None and not self.launcher.is_gone


def _ended_at(member: Member) -> float:
    return member.ending.time if member.ending else float("inf")
