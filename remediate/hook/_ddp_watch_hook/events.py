"""What the hook reports. The hook builds these events, and the watcher checks each against its annotations.

They are not dataclasses, because importing `dataclasses` would slow the start of every interpreter in the job.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**options):
        return lambda cls: cls


@dataclass_transform(kw_only_default=True)
class _Fields:
    def __init__(self, **fields: object) -> None:
        vars(self).update(fields)

    def __repr__(self) -> str:
        return "{}({})".format(type(self).__name__, ", ".join(f"{k}={v!r}" for k, v in vars(self).items()))


class Event(_Fields):
    """Something that happened at `time`, in seconds since the epoch. The time is filled in when it is recorded."""

    time: float = 0.0


class ProcessEvent(Event):
    """A report from one of the job's processes.

    The watcher fills in the fields below `pid`.
    """

    pid: int = 0
    host: str | None = None  # Where srun or mpirun started the process.
    received: float = 0.0  # By the watcher's clock.
    is_visible: bool = False  # Whether the watcher can see the process, which from a container it may not.


class ParentEvent(ProcessEvent):
    """A report that names the process's parent. On Windows, a parent may know the process by a pid in `stubs`."""

    ppid: int | None
    stubs: list[int]


class ProgramEvent(ParentEvent):
    """A report that describes the program. `env` holds only the variables that `variables.py` selects."""

    started: float
    argv: list[str]
    command: list[str]
    is_forked: bool  # Its command is its parent's: it is a fork, or a worker of multiprocessing.
    cwd: str
    python: str
    torch_file: str
    env: dict[str, str]


class TorchLoaded(ProgramEvent):
    """The process has imported torch."""


class BecameRank(ProgramEvent):
    """The process is about to join a group or to compute. It has started `children` processes itself."""

    starting_env: dict[str, str]
    children: int
    packages: list[str]
    answers_for_stack: bool


class Launching(ProcessEvent):
    """torchrun's agent is about to start its ranks. Only the static backend is given a `node_rank`."""

    backend: str
    endpoint: str
    run_id: str
    node_rank: int | None
    min_nodes: int
    max_nodes: int
    ranks_per_node: int
    max_restarts: int
    program: list[str]


class RendezvousStarted(ProcessEvent):
    """torchrun's agent waits for the agents of the other nodes."""


class RendezvousCompleted(ProcessEvent):
    nodes: int


class StoreOpening(ProgramEvent):
    """The process is constructing a TCPStore. For a forked rank, this can be its first report.

    `frames` are the user's own lines, innermost first.
    """

    address: str
    port: int
    serves: bool
    world_size: int | None
    frames: list[str]


class StoreOpened(ProcessEvent):
    port: int


class StoreFailed(ProcessEvent):
    error: str


class Joining(ProcessEvent):
    """The process has called init_process_group. `method` is its URL, or None where it passed a store."""

    rank: int | None
    world_size: int | None
    backend: str | None
    method: str | None
    built_backends: list[str]
    env: dict[str, str]
    frames: list[str]


class GroupInitialised(ProcessEvent):
    """init_process_group has returned. NCCL has not yet connected at that point."""

    rank: int
    world_size: int
    backend: str
    cpu_backend: str | None = None  # Where the group has another one for tensors on the CPU.


class Joined(ProcessEvent):
    """The rank is connected to its peers."""


class JoinFailed(ProcessEvent):
    error: str


class SubgroupFailed(ProcessEvent):
    """new_group raised."""

    error: str
    env: dict[str, str]
    frames: list[str]


class Computing(ProcessEvent):
    """The first forward pass, or the first optimizer step, on a device. `gpu` tells GPUs apart across ranks."""

    is_step: bool
    device: str
    gpu: str | None
    is_gpu_build: bool


class Heartbeat(ProcessEvent):
    """The rank has done some work since its last report."""


class CollectivesCounted(ProcessEvent):
    """The sequence number of an NCCL rank's default group has changed, or whether it has a collective unfinished."""

    number: int
    has_unfinished: bool | None


class NoProgress(ProcessEvent):
    """For `seconds`, the rank has taken no step, and has begun and ended no collective.

    It `is_blocked` if its main thread has stood at `frames` too. From `operation` on, the fields describe the oldest
    collective that it has not finished. `members` is None for the default group, and `call` is where it was begun.
    """

    seconds: float
    steps: int
    is_blocked: bool
    frames: list[tuple[str, int]]
    has_unfinished: bool | None
    operation: str = ""
    number: int = 0
    group: str = ""
    restarts: str = ""  # The launcher's count. Each restart numbers the groups and collectives afresh.
    members: list[int] | None = None
    sizes: list[list[int]] | None = None
    types: list[str] | None = None
    call: list[tuple[str, int]] | None = None
    timeout: float = 0.0


class ProgressResumed(ProcessEvent):
    """The latest `NoProgress` no longer holds."""


class GroupLeft(ProcessEvent):
    """The rank is destroying its default group, or is ending well, after it began `collectives` operations there."""

    collectives: int
    steps: int


class Pace(ProcessEvent):
    """The rank's usual step, over the last `seconds`. It holds until the next such report.

    `waiting` is the share of that step in which it has a collective unfinished, if that says anything of its speed.
    """

    step_seconds: float
    waiting: float | None
    seconds: float
    steps: int


class WeightsNotFinite(ProcessEvent):
    """Some weights were NaN or infinite at this step, and still were several steps later."""

    step: int


class WeightsUnchanged(ProcessEvent):
    steps: int


class GradientExchange(ProcessEvent):
    """Whether a collective ran between two optimizer steps, or the rank has sent or received a tensor."""

    seen: bool


class Capturing(ProcessEvent):
    """The first CUDA graph capture. `callers` are `module.function`."""

    frames: list[str]
    callers: list[str]


class LockAwaited(ProcessEvent):
    """The main thread waits for another process to build an extension. The lock file was made at `taken`."""

    path: str
    taken: float


class LockWaitEnded(ProcessEvent):
    """The wait for a build lock is over."""


class Saved(ProcessEvent):
    """The process's first checkpoint. `path` is empty where it went to a buffer."""

    path: str


class SaveBegun(ProcessEvent):
    """The process begins to write a checkpoint, or a part of one, after `steps` optimizer steps of its own.

    `step` and `epoch` are the job's own count. A framework's saver can leave `path` empty, and then reports its files.
    A plain save is a file that was opened, and nothing shows when it is closed.
    """

    path: str
    steps: int
    is_plain: bool
    is_forked: bool
    is_part: bool = False  # Of the checkpoint that a framework's saver is writing.
    is_collective: bool = False  # Every rank takes part.
    step: int | None = None
    epoch: int | None = None
    framework: str = ""  # The module that can resume from it, given it as `keyword`.
    keyword: str = ""
    has_optimizer: bool = False
    training: int = 0  # How often the script has called a framework's trainer.


class CompanionWritten(ProcessEvent):
    """The process writes another file into the folder of a save that it has just made."""

    path: str


class TrainingBegun(ProcessEvent):
    """The script calls a framework's trainer for the `number`th time, after `steps` optimizer steps."""

    number: int
    steps: int


class SaveEnded(ProcessEvent):
    path: str


class SaveMoved(ProcessEvent):
    """The process moves a file that it or an earlier attempt has saved, or a folder above one."""

    source: str
    target: str


class SavesSettled(ProcessEvent):
    """The process has taken a step since its last save."""


class CheckpointRead(ProcessEvent):
    """The process has opened a checkpoint of an earlier attempt."""

    path: str


class FirstWeights(ProcessEvent):
    """A checksum of some of the weights with which the process takes its first step."""

    digest: str


class StartedAfresh(ProcessEvent):
    """The process has read no checkpoint, and waits to be stopped before it harms one. `evidence` is a clause."""

    evidence: str


class FileWritten(ProcessEvent):
    """The process opened a file for writing, or renamed one to this path. `after_work` is once it had computed."""

    path: str
    after_work: bool


class WorkPutAside(ProcessEvent):
    """Before it had computed, the process renamed a folder or a checkpoint from before its start to this path."""

    path: str


class FileRead(ProcessEvent):
    """Before its first step, the process read a file that was last written at `modified`, before it started."""

    path: str
    modified: float


class SignalSent(ProcessEvent):
    """The process sent a signal that ends a process. `target` is None for a group, or where it is not known."""

    target: int | None


class Exited(ParentEvent):
    """The process is ending. `exception` describes what it `raised`, where the hook could see that."""

    code: int | None
    raised: bool
    exception: str
    steps: int
    is_worker: bool
    is_in_step: bool = False  # It has computed with gradients since its last step.


class ChildReaped(ProcessEvent):
    """A child ended with a code other than 0."""

    child: int
    code: int


class OutputRedirected(ProcessEvent):
    """Output goes to a file, from `offset` on. torchrun gives the `local_rank` whose output it is."""

    path: str
    offset: int
    local_rank: int | None


class SettingApplied(ProcessEvent):
    """A fix replaced what the job had `found` or passed."""

    setting: str
    found: str
    value: str
    frames: list[str]


class HookFailed(ProcessEvent):
    where: str
    error: str
