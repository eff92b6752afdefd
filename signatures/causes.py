"""The causes that a diagnosis can name, and what is true of each. Their ids are public and stable.

Each constant is a cause's id. This module uses only the standard library, because every run loads it.
"""

from dataclasses import dataclass
from typing import Any, Literal

Response = Literal["safe", "slower", "ask", "retry", "explain"]
Owner = Literal["cluster", "user", "nobody"]


@dataclass(frozen=True)
class Cause:
    """One cause. `response` is the mildest class of fix that it has, and `advice` is given when no rule has any."""

    id: str
    meaning: str
    response: Response
    advice: str
    # Who must act on it. It is None where the failure does not show whose fault it is. A rule can name another.
    owner: Owner | None = "user"
    # It keeps a job from training, so training after it shows that the job got past it.
    at_startup: bool = False
    # The other ranks report it after one rank has ended, whatever ended that one.
    is_secondary: bool = False
    # The other nodes can report it after one has ended, but it is more often a fault of its own.
    may_be_secondary: bool = False
    # The rank lost a peer or never met it, so the original error is in another log.
    fault_is_elsewhere: bool = False
    # It says that the job ended, but not what went wrong.
    is_vague: bool = False
    # The store could not listen on its port.
    is_bind_failure: bool = False
    # The store's address and port belong in its details, even where only another line of the log names them.
    involves_store: bool = False
    # The job may wait without end, until a person or a time limit stops it.
    can_hang: bool = False
    # No rank of the group can go on training after it.
    stops_the_group: bool = False
    # Something outside the job killed it.
    comes_from_outside: bool = False
    # It also arises while a program cleans up after another exception, and then means nothing.
    arises_in_cleanup: bool = False
    # A program on one GPU can have it too, so it shows no distributed job.
    strikes_any_program: bool = False
    # The words after "Rank 3" when it followed another rank's failure.
    as_consequence: str | None = None


CAUSES: dict[str, Cause] = {}


def _define(id: str, meaning: str, response: Response, advice: str, **traits: Any) -> str:
    CAUSES[id] = Cause(id, meaning, response, advice, **traits)
    return id


PORT_IN_USE = _define(
    "port-in-use",
    "The store or rendezvous port is taken.",
    "safe",
    "Choose a free port, the same for every rank.",
    at_startup=True,
    is_bind_failure=True,
    involves_store=True,
)
PORT_DENIED = _define(
    "port-denied",
    "The OS refuses to bind the port, or the port is invalid.",
    "safe",
    "Choose a port from 1024 to 65535, the same for every rank.",
    at_startup=True,
    is_bind_failure=True,
    involves_store=True,
)
WRONG_INTERFACE = _define(
    "wrong-interface",
    "NCCL or gloo uses a local address that its peers cannot reach.",
    "safe",
    "Set NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME to an interface that every node can reach.",
    at_startup=True,
    can_hang=True,
)
NO_INTERFACE = _define(
    "no-interface",
    "There is no usable interface or gloo transport, or the named one is missing.",
    "safe",
    "Unset NCCL_SOCKET_IFNAME, GLOO_SOCKET_IFNAME and GLOO_DEVICE_TRANSPORT, or name an interface that exists.",
    at_startup=True,
)
BAD_HOSTNAME = _define(
    "bad-hostname",
    "The host name is empty, or does not resolve to a usable address.",
    "safe",
    "Give the master's IP address instead of its name, and name the interface in GLOO_SOCKET_IFNAME.",
    at_startup=True,
    involves_store=True,
)
ADDRESS_FAMILY = _define(
    "address-family",
    "The ranks mix IPv4 and IPv6.",
    "safe",
    "Use one address family for the master's address and for every rank's interface.",
    at_startup=True,
)
MASTER_UNREACHABLE = _define(
    "master-unreachable",
    "A rank cannot reach the store.",
    "safe",
    "Check that the master's address and port are the same on every node, and that no firewall blocks them.",
    owner=None,
    at_startup=True,
    fault_is_elsewhere=True,
    involves_store=True,
    can_hang=True,
    as_consequence="could not reach the store",
)
RANKS_MISSING = _define(
    "ranks-missing",
    "Not all ranks joined.",
    "explain",
    "Read the logs of the ranks that did not join, and check that the world size equals the number of ranks started.",
    owner=None,
    at_startup=True,
    fault_is_elsewhere=True,
    involves_store=True,
    can_hang=True,
    as_consequence="waited in vain for the others to join",
)
RENDEZVOUS_ENV = _define(
    "rendezvous-env",
    "RANK, WORLD_SIZE, MASTER_ADDR or MASTER_PORT is missing or invalid.",
    "safe",
    "Start the script with torchrun, which sets these variables.",
    at_startup=True,
)
LIBUV_MISSING = _define(
    "libuv-missing",
    "This torch was built without libuv.",
    "safe",
    "Set USE_LIBUV=0. torchrun's own store ignores it, so start the ranks without torchrun.",
    at_startup=True,
)
BACKEND_UNAVAILABLE = _define(
    "backend-unavailable",
    "The backend is not built into this torch, or cannot serve the device.",
    "slower",
    "Use the gloo backend, or install a build of torch that has the backend.",
    at_startup=True,
)
LAUNCHER_ARGS = _define(
    "launcher-args",
    "The launcher and the script disagree on arguments.",
    "safe",
    "Accept both --local-rank and --local_rank in the script, or read LOCAL_RANK and start it with torchrun.",
    at_startup=True,
)
GPU_ASSIGNMENT = _define(
    "gpu-assignment",
    "Two ranks share a GPU, or there are more ranks than GPUs.",
    "ask",
    "Start one rank per visible GPU, and call torch.cuda.set_device(local_rank) in each.",
    at_startup=True,
    strikes_any_program=True,
)
MISSING_SETTING = _define(
    "missing-setting",
    "A variable that a library reads is missing, invalid or left over from another set-up.",
    "safe",
    "Set or unset the variable that the error names.",
    at_startup=True,
    strikes_any_program=True,
)
LIBRARY_CONFLICT = _define(
    "library-conflict",
    "Two libraries or runtimes clash in one process.",
    "safe",
    "Make the job load one copy of the library: check LD_LIBRARY_PATH, LD_PRELOAD and `python -m pip check`.",
    at_startup=True,
    strikes_any_program=True,
)
COMPILE_CACHE = _define(
    "compile-cache",
    "A cache of compiled kernels or extensions is raced, stale, locked, full or read-only.",
    "safe",
    "Point TRITON_CACHE_DIR, TORCHINDUCTOR_CACHE_DIR and TORCH_EXTENSIONS_DIR at a private folder on a local disk.",
    can_hang=True,
    strikes_any_program=True,
)
START_METHOD = _define(
    "start-method",
    "A process was forked where that is unsafe, or spawn cannot pickle what it must pass on.",
    "safe",
    "Start processes with spawn, and give them only objects that are defined at the top level of a module.",
    strikes_any_program=True,
)
DOWNLOAD_FAILED = _define(
    "download-failed",
    "A hub, a tracker or a data server cannot be reached, or limits the rate.",
    "retry",
    "Download what the job needs beforehand, on a host that has a network, and run the job from that copy.",
    strikes_any_program=True,
)
STORAGE_ERROR = _define(
    "storage-error",
    "A file system failed a read or a write, or refused a lock.",
    "retry",
    "Check the mount on the node that failed, with `df` and `dmesg`, and keep caches and locks on a local disk.",
    strikes_any_program=True,
)
BAD_CHECKPOINT = _define(
    "bad-checkpoint",
    "A checkpoint is truncated or corrupt, or its loader refuses it.",
    "explain",
    "Resume from the checkpoint before it, or download the file again.",
    strikes_any_program=True,
)
DIVERGED = _define(
    "diverged",
    "The loss or the weights became NaN or infinite.",
    "explain",
    "Resume from a checkpoint before that step, with a lower learning rate, gradient clipping, or bf16 for fp16.",
    strikes_any_program=True,
)
NATIVE_CRASH = _define(
    "native-crash",
    "A process crashed in native code.",
    "explain",
    "Rerun with PYTHONFAULTHANDLER=1, which shows the line of Python that was running.",
    is_vague=True,
    as_consequence="crashed",
    strikes_any_program=True,
)
PROCESS_GROUP_MISUSE = _define(
    "process-group-misuse",
    "The process group is not initialised, or is initialised twice.",
    "explain",
    "Call init_process_group once in each rank, before any other torch.distributed call.",
    arises_in_cleanup=True,
)
CUDA_GRAPH = _define(
    "cuda-graph",
    "The job failed in, or because of, CUDA graph capture.",
    "slower",
    "Turn CUDA graphs off with the program's own switch.",
    strikes_any_program=True,
)
SHM_EXHAUSTED = _define(
    "shm-exhausted",
    "/dev/shm is too small.",
    "slower",
    "Enlarge /dev/shm: `docker run --shm-size=8g`, or an emptyDir with `medium: Memory` on Kubernetes.",
    strikes_any_program=True,
)
P2P_FAILURE = _define(
    "p2p-failure",
    "Setting up peer access, IPC, cuMem or NVLS between GPUs failed.",
    "slower",
    "Try NCCL_NVLS_ENABLE=0, then NCCL_CUMEM_ENABLE=0, then NCCL_P2P_DISABLE=1 with NCCL_SHM_DISABLE=1.",
    can_hang=True,
)
INFINIBAND = _define(
    "infiniband",
    "InfiniBand, RoCE or EFA failed.",
    "safe",
    "Check `ulimit -l` and `ibstat` on every node. NCCL_IB_DISABLE=1 falls back to slower sockets.",
    owner="cluster",
    may_be_secondary=True,
    can_hang=True,
)
VERSION_MISMATCH = _define(
    "version-mismatch",
    "The driver, CUDA, NCCL or other libraries do not fit together.",
    "explain",
    "Compare `nvidia-smi` with `python -m torch.utils.collect_env`, and install a torch built for this GPU.",
    strikes_any_program=True,
)
GPU_HARDWARE = _define(
    "gpu-hardware",
    "A GPU or its link has a hardware fault.",
    "explain",
    "Take the node out of service, and read `nvidia-smi -q` and `dmesg | grep Xid` on it.",
    owner="cluster",
    can_hang=True,
    strikes_any_program=True,
)
GPU_OOM = _define(
    "gpu-oom",
    "GPU memory ran out.",
    "safe",
    "Lower the batch size, or use activation checkpointing or sharding. Check `nvidia-smi` for other processes.",
    strikes_any_program=True,
)
HOST_OOM = _define(
    "host-oom",
    "A process was killed for lack of host memory.",
    "retry",
    "Give the job more memory, or use fewer ranks and DataLoader workers per host.",
    comes_from_outside=True,
    strikes_any_program=True,
)
CUDA_KERNEL_ERROR = _define(
    "cuda-kernel-error",
    "A CUDA kernel made an illegal access or failed an assertion.",
    "explain",
    "Rerun with CUDA_LAUNCH_BLOCKING=1 to find the call, and check its indices and labels against their ranges.",
    strikes_any_program=True,
)
RESOURCE_LIMIT = _define(
    "resource-limit",
    "The job ran out of open files, disk, threads or paging file.",
    "safe",
    "Check `ulimit -a` and `df -h` where the job runs, and raise the limit that it hit.",
    strikes_any_program=True,
)
COLLECTIVE_TIMEOUT = _define(
    "collective-timeout",
    "A collective timed out or is stuck.",
    "retry",
    "Find the rank that did not reach the collective: run `py-spy dump --pid PID` on each while the job hangs.",
    owner=None,
    is_secondary=True,
    fault_is_elsewhere=True,
    can_hang=True,
    stops_the_group=True,
    as_consequence="timed out in a collective",
)
COLLECTIVE_MISMATCH = _define(
    "collective-mismatch",
    "The ranks disagree on shapes, parameters or the order of collectives.",
    "explain",
    "Rerun with TORCH_DISTRIBUTED_DEBUG=DETAIL, which names the first collective that differs.",
    stops_the_group=True,
)
PEER_DIED = _define(
    "peer-died",
    "A peer closed the connection, and this log does not show why.",
    "retry",
    "Read the log of the rank that stopped first; this one only saw it go.",
    owner=None,
    is_secondary=True,
    fault_is_elsewhere=True,
    arises_in_cleanup=True,
    as_consequence="lost its connection to a peer",
)
UNUSED_PARAMETERS = _define(
    "unused-parameters",
    "DDP did not get exactly one gradient for each parameter.",
    "ask",
    "Pass find_unused_parameters=True to DistributedDataParallel, or freeze the parameters that the loss skips.",
)
TERMINATED = _define(
    "terminated",
    "The job was stopped from outside.",
    "retry",
    "Find what sent the signal (the scheduler, a closed terminal, a person), and resume from the last checkpoint.",
    owner="nobody",
    is_secondary=True,
    is_vague=True,
    comes_from_outside=True,
    as_consequence="was stopped by a signal",
    strikes_any_program=True,
)
USER_ERROR = _define(
    "user-error",
    "The program raised an exception of its own.",
    "explain",
    "Start from the exception, at the innermost frame that is in your own code.",
    as_consequence="raised an exception too",
)
UNKNOWN = _define(
    "unknown",
    "The job failed, and the log does not hold the cause.",
    "explain",
    "Rerun with NCCL_DEBUG=INFO and keep the output of every rank.",
    owner=None,
    is_secondary=True,
    is_vague=True,
    as_consequence="failed too, without saying why",
)
NONE = _define("none", "The log shows no failure.", "explain", "There is nothing to fix.", owner=None)
