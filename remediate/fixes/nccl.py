"""NCCL's switches, the narrowest first."""

from collections.abc import Iterator

from ddp_watch.analyzer.diagnosis import Diagnosis

from ..fix import Fix, Launch
from ..probes.facts import Facts
from .resources import raised_limit

_PEER_SWITCHES: dict[str, dict[str, str | None]] = {
    "nvls": {"NCCL_NVLS_ENABLE": "0"},
    "cumem": {"NCCL_CUMEM_ENABLE": "0", "NCCL_CUMEM_HOST_ENABLE": "0"},
    "mnnvl": {"NCCL_MNNVL_ENABLE": "0"},
    "ignore-disabled": {"NCCL_IGNORE_DISABLED_P2P": "1"},
    "p2p-and-ib": {"NCCL_P2P_DISABLE": "1", "NCCL_IB_DISABLE": "1"},
    "rocm-ipc": {"HSA_ENABLE_IPC_MODE_LEGACY": "0"},
    "p2p": {"NCCL_P2P_DISABLE": "1"},
    "p2p-and-shm": {"NCCL_P2P_DISABLE": "1", "NCCL_SHM_DISABLE": "1"},
}
# By the start of the signature's id.
_FIRST_SWITCHES = {
    "nccl.nvls": "nvls",
    "nccl.cumem-mnnvl": "mnnvl",
    "nccl.cumem": "cumem",
    "nccl.p2p-off-despite-nvlink": "ignore-disabled",
    "nccl.p2p-refused-by-accelerate": "p2p-and-ib",
    "rccl.": "rocm-ipc",
}


def narrow_peer_access(diagnosis: Diagnosis, facts: Facts, launch: Launch) -> Iterator[Fix]:
    signature = diagnosis.signature or ""
    if not signature.startswith(("nccl.", "rccl.")):
        return  # torch's own IPC and a server's own all-reduce ignore NCCL's switches.
    first = [name for prefix, name in _FIRST_SWITCHES.items() if signature.startswith(prefix)]
    for name in (*first, "p2p", "p2p-and-shm"):
        warning = "collectives between GPUs may be slower"
        yield Fix.of_variables(f"nccl:{name}", diagnosis.cause, "slower", _PEER_SWITCHES[name], warning)


def repair_infiniband(diagnosis: Diagnosis, facts: Facts, launch: Launch) -> Iterator[Fix]:
    if (diagnosis.signature or "").startswith("ib.memlock"):
        yield from filter(None, [raised_limit("RLIMIT_MEMLOCK", "locked memory", diagnosis, facts)])
    # NCCL_IB_DISABLE alone leaves a network plugin, such as EFA's, in charge.
    sockets: dict[str, str | None] = {"NCCL_IB_DISABLE": "1", "NCCL_NET": "Socket"}
    yield Fix.of_variables("nccl:sockets", diagnosis.cause, "ask", sockets, "sockets can be many times slower")


def ask_for_details(diagnosis: Diagnosis, facts: Facts, launch: Launch) -> Iterator[Fix]:
    is_verbose = facts.job.env.get("NCCL_DEBUG", "").upper() in ("INFO", "TRACE")
    if (diagnosis.signature or "").startswith("nccl.bare") and not is_verbose:
        change = "NCCL_DEBUG=INFO, so that NCCL says what went wrong"
        yield Fix("nccl:debug", diagnosis.cause, "safe", change, env={"NCCL_DEBUG": "INFO"})
