"""What the watcher sees for itself, beside the hook's reports. Some of these events answer a request of the policy."""

from dataclasses import dataclass
from enum import Enum

from ddp_watch.analyzer.diagnosis import Diagnosis

from ..hook._ddp_watch_hook.events import Event
from .answer import Answer
from .findings import FailurePoint, Findings, Occasion
from .fix import Launch
from .host import Allocation, MemoryKills
from .options import Options
from .progress import Checkpoint
from .ranks import RankView


class CommandStarted(Event):
    """The first event of every journal. `previous_failure` is how far the attempt before had come."""

    launch: Launch
    options: Options
    attempt: int
    previous_failure: FailurePoint
    pid: int
    cwd: str
    env: dict[str, str]
    host: str = ""
    memory_kills: MemoryKills = MemoryKills()
    allocation: Allocation | None = None
    requeued_from: Checkpoint | None = None  # The one with which this start of the Slurm job began.


class CommandExited(Event):
    """`code` is negative for a signal."""

    code: int
    consumed_input: Answer
    has_inner_watcher: bool


class Tick(Event):
    """The policy was asked what to do."""


class SignalReceived(Event):
    number: int
    is_stop_request: bool


class Resumed(Event):
    """The watcher woke from Ctrl-Z, a suspended Slurm job or a sleeping computer."""


class ProcessGone(Event):
    pid: int


class StepsCounted(Event):
    """Each holds all that the earlier ones did, because the journal keeps only some."""

    pid: int
    steps: int
    step_seconds: float | None = None  # The median of late.
    longest_pause: float = 0.0


class OutputSeen(Event):
    """The job printed something."""


class UnhookedPythonSeen(Event):
    """A process has loaded torch and sent no report."""

    pid: int
    python: str


class RemoteProgramSeen(Event):
    """The command started a program, such as ssh, that takes a job out of our reach."""

    name: str


class BatchFileSeen(Event):
    """A Windows batch file has begun, or has ceased, to wait for a key."""

    is_paused: bool


class PeerFailed(Event):
    """The watcher of another node has reported a failure."""

    node: str


class PeerRanksSeen(Event):
    """The watchers of other nodes have shown their ranks of this job."""

    job: int
    views: list[RankView]


class AddressShared(Event):
    """The ranks of another node listen for NCCL at an address that is also this host's, as a container bridge's is."""

    node: str
    address: str


class EventsLost(Event):
    """An event was dropped, or could not be sent. From here on, what was not seen may still have happened."""

    reason: str


class WatcherFailed(Event):
    """An error of ddp-watch's own ended the observation."""

    traceback: str


class AddressStatus(Enum):
    USABLE = "usable"
    UNRESOLVED = "unresolved"
    UNREACHABLE = "unreachable"  # It is this host's, but a test connection failed.
    FOREIGN = "foreign"


@dataclass(frozen=True)
class PortHolder:
    """A process, not one of the command's, that holds a port. `age` is None where the system will not say."""

    age: float | None
    runs_torch: Answer


class JoinProbed(Event):
    """Answers `ProbeJoin`, some time later. `dead_addresses` are this host's own, which a rank dials in vain."""

    job: int
    started: float
    host_name: str
    addresses: dict[str, AddressStatus]
    holders: dict[int, PortHolder]
    dead_addresses: dict[int, str]
    connected_ports: tuple[int, ...] = ()  # Those to which a process of the job has a connection.


class Reply(Event):
    """Answers the request that the policy is waiting for."""


@dataclass(frozen=True)
class Usage:
    """What a rank has used so far. The first two are its main thread's, where the system tells threads apart."""

    cpu_seconds: float = 0.0
    wake_ups: int = 0
    megabytes: int = 0  # Read and written. The count is coarse, since our own stack dumps are writes too.
    child_cpu_seconds: float = 0.0  # Of all its descendants. It is read only while the rank waits for a program.


class StacksSampled(Reply):
    """`stacks` hold each rank's frames as file and line, innermost first. They are empty where it did not answer.

    `workers` are the stacks of DataLoader workers that are fetching a batch, each with the pid of the rank that waits.
    """

    job: int
    stacks: dict[int, tuple[tuple[str, int], ...]]
    usage: dict[int, Usage]
    workers: tuple[tuple[int, tuple[tuple[str, int], ...]], ...] = ()


class ParentsProbed(Reply):
    """Whether every process that could restart the failed rank is doing nothing but wait for its blocked peers."""

    job: int
    only_wait: Answer


FILE_TIME_STEP = 0.01  # The kernel stamps files by a coarse clock, which can be this far behind.


@dataclass(frozen=True)
class FileState:
    modified: float
    is_binary: bool


class FilesChecked(Reply):
    """`reported` holds the files that exist and are not empty. `found` is a binary file that the search turned up."""

    reported: dict[str, FileState]
    found: str | None
    search_is_complete: bool
    backup: str | None = None  # A file or folder from before the command, which the command has renamed to this.


class FallbackSought(Reply):
    found: str | None


class CheckpointsChecked(Reply):
    """`resume_option` is the script's own option for a checkpoint's path, if it has one that we recognise."""

    missing: list[str]
    damaged: list[str]
    resume_option: str | None


class Requeued(Reply):
    """With an `allocation`, the time limit has been raised, and Slurm was not asked."""

    error: str | None
    allocation: Allocation | None


class DriverSeen(Reply):
    """What NVIDIA's driver lists. Both are empty where it is absent, which does not mean that there is no GPU."""

    gpus: tuple[str, ...]
    pids: tuple[int, ...]


class LogDiagnosed(Reply):
    diagnosis: Diagnosis


class Investigated(Reply):
    job: int | None
    occasion: Occasion
    findings: Findings
    log_size: int


class LeftoversCleared(Reply):
    """`survivors` would not end."""

    survivors: list[int]


class FailureShared(Reply):
    """The nodes agreed on an original error, and `findings` are for that. With a `refusal`, nobody relaunches."""

    findings: Findings | None
    any_node_trained: bool
    refusal: str | None
    checkpoints: tuple[Checkpoint, ...] = ()  # Those that are whole on every node, and that this one can see.


class VotesCounted(Reply):
    """`objector` is a node that will not relaunch. Its `objection` is empty where it has no fix."""

    objector: str | None
    objection: str
    refusal: str | None


class FixesTried(Reply):
    """The findings, with what the canary showed."""

    findings: Findings
