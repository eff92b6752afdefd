"""The causes that a diagnosis can name. Their ids are public and stable. Standard library only."""

from dataclasses import dataclass
from typing import Literal

Response = Literal["safe", "slower", "ask", "retry", "explain"]


@dataclass(frozen=True)
class Cause:
    """`response` is the mildest class of fix that the cause has; `advice` is given when no rule has any.

    A cause that is `at_startup` keeps a job from training, so training after it shows that the job got past it.
    """

    id: str
    meaning: str
    response: Response
    advice: str
    at_startup: bool = False


_STARTUP: tuple[tuple[str, str, Response, str], ...] = (
    ("port-in-use", "The store or rendezvous port is taken.", "safe",
     "Choose a free port, the same for every rank."),
    ("port-denied", "The OS refuses to bind the port, or the port is invalid.", "safe",
     "Choose a port from 1024 to 65535, the same for every rank."),
    ("wrong-interface", "NCCL or gloo uses a local address that its peers cannot reach.", "safe",
     "Set NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME to an interface that every node can reach."),
    ("no-interface", "There is no usable interface or gloo transport, or the named one is missing.", "safe",
     "Unset NCCL_SOCKET_IFNAME, GLOO_SOCKET_IFNAME and GLOO_DEVICE_TRANSPORT, or name an interface that exists."),
    ("bad-hostname", "The host name is empty, or does not resolve to a usable address.", "safe",
     "Give the master's IP address instead of its name, and name the interface in GLOO_SOCKET_IFNAME."),
    ("address-family", "The ranks mix IPv4 and IPv6.", "safe",
     "Use one address family for the master's address and for every rank's interface."),
    ("master-unreachable", "A rank cannot reach the store.", "safe",
     "Check that the master's address and port are the same on every node, and that no firewall blocks them."),
    ("ranks-missing", "Not all ranks joined.", "explain",
     "Read the logs of the ranks that did not join, and check that the world size equals the number of ranks started."),
    ("rendezvous-env", "RANK, WORLD_SIZE, MASTER_ADDR or MASTER_PORT is missing or invalid.", "safe",
     "Start the script with torchrun, which sets these variables."),
    ("libuv-missing", "This torch was built without libuv.", "safe",
     "Set USE_LIBUV=0. torchrun's own store ignores it, so start the ranks without torchrun."),
    ("backend-unavailable", "The backend is not built into this torch, or cannot serve the device.", "slower",
     "Use the gloo backend, or install a build of torch that has the backend."),
    ("launcher-args", "The launcher and the script disagree on arguments.", "safe",
     "Accept both --local-rank and --local_rank in the script, or read LOCAL_RANK and start it with torchrun."),
    ("gpu-assignment", "Two ranks share a GPU, or there are more ranks than GPUs.", "ask",
     "Start one rank per visible GPU, and call torch.cuda.set_device(local_rank) in each."),
)  # fmt: skip

_ANY_TIME: tuple[tuple[str, str, Response, str], ...] = (
    ("process-group-misuse", "The process group is not initialised, or is initialised twice.", "explain",
     "Call init_process_group once in each rank, before any other torch.distributed call."),
    ("cuda-graph", "The job failed in, or because of, CUDA graph capture.", "slower",
     "Turn CUDA graphs off with the program's own switch."),
    ("shm-exhausted", "/dev/shm is too small.", "slower",
     "Enlarge /dev/shm: `docker run --shm-size=8g`, or an emptyDir with `medium: Memory` on Kubernetes."),
    ("p2p-failure", "Setting up peer access, IPC, cuMem or NVLS between GPUs failed.", "slower",
     "Try NCCL_NVLS_ENABLE=0, then NCCL_CUMEM_ENABLE=0, then NCCL_P2P_DISABLE=1 with NCCL_SHM_DISABLE=1."),
    ("infiniband", "InfiniBand, RoCE or EFA failed.", "safe",
     "Check `ulimit -l` and `ibstat` on every node. NCCL_IB_DISABLE=1 falls back to slower sockets."),
    ("version-mismatch", "The driver, CUDA, NCCL or other libraries do not fit together.", "explain",
     "Compare `nvidia-smi` with `python -m torch.utils.collect_env`, and install a torch built for this GPU."),
    ("gpu-hardware", "A GPU or its link has a hardware fault.", "explain",
     "Take the node out of service, and read `nvidia-smi -q` and `dmesg | grep Xid` on it."),
    ("gpu-oom", "GPU memory ran out.", "explain",
     "Lower the batch size, or use activation checkpointing or sharding. Check `nvidia-smi` for other processes."),
    ("host-oom", "A process was killed for lack of host memory.", "retry",
     "Give the job more memory, or use fewer ranks and DataLoader workers per host."),
    ("cuda-kernel-error", "A CUDA kernel made an illegal access or failed an assertion.", "explain",
     "Rerun with CUDA_LAUNCH_BLOCKING=1 to find the call, and check its indices and labels against their ranges."),
    ("resource-limit", "The job ran out of open files, disk, threads or paging file.", "safe",
     "Check `ulimit -a` and `df -h` where the job runs, and raise the limit that it hit."),
    ("collective-timeout", "A collective timed out or is stuck.", "retry",
     "Find the rank that did not reach the collective: run `py-spy dump --pid PID` on each while the job hangs."),
    ("collective-mismatch", "The ranks disagree on shapes, parameters or the order of collectives.", "explain",
     "Rerun with TORCH_DISTRIBUTED_DEBUG=DETAIL, which names the first collective that differs."),
    ("peer-died", "A peer closed the connection, and this log does not show why.", "retry",
     "Read the log of the rank that stopped first; this one only saw it go."),
    ("unused-parameters", "DDP did not get exactly one gradient for each parameter.", "ask",
     "Pass find_unused_parameters=True to DistributedDataParallel, or freeze the parameters that the loss skips."),
    ("terminated", "The job was stopped from outside.", "retry",
     "Find what sent the signal (the scheduler, a closed terminal, a person), and resume from the last checkpoint."),
    ("user-error", "The program raised an exception of its own.", "explain",
     "Fix the exception; the distributed set-up is not at fault."),
    ("unknown", "The job failed, and the log does not hold the cause.", "explain",
     "Rerun with NCCL_DEBUG=INFO and keep the output of every rank."),
    ("none", "Nothing failed.", "explain",
     "There is nothing to fix."),
)  # fmt: skip

CAUSES: dict[str, Cause] = {
    **{row[0]: Cause(*row, at_startup=True) for row in _STARTUP},
    **{row[0]: Cause(*row) for row in _ANY_TIME},
}

_PEER_GONE = ("peer-died", "collective-timeout")
# What a rank says when it has lost a peer, or never met it: another log holds the fault.
FAULT_ELSEWHERE = (*_PEER_GONE, "master-unreachable", "ranks-missing")
# What the other ranks print after one has ended.
AFTERMATH = (*_PEER_GONE, "terminated", "unknown")
