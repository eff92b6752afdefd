"""Turns off NCCL's ways of reaching another GPU directly, the narrowest first."""

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.signatures import causes

from ..model.facts import Facts
from ..model.findings import CanaryUse
from ..model.fix import Fix, Launch
from .remedy import Candidates, Remedy

_Variables = dict[str, str | None]
# By the `component` that the diagnosis names.
_NARROW: dict[str, tuple[str, _Variables]] = {
    "nvls": ("nvls", {"NCCL_NVLS_ENABLE": "0"}),
    "cumem": ("cumem", {"NCCL_CUMEM_ENABLE": "0", "NCCL_CUMEM_HOST_ENABLE": "0"}),
    "mnnvl": ("mnnvl", {"NCCL_MNNVL_ENABLE": "0"}),
    "disabled-p2p": ("ignore-disabled", {"NCCL_IGNORE_DISABLED_P2P": "1"}),
    "accelerate": ("p2p-and-ib", {"NCCL_P2P_DISABLE": "1", "NCCL_IB_DISABLE": "1"}),
    "rocm-ipc": ("rocm-ipc", {"HSA_ENABLE_IPC_MODE_LEGACY": "0"}),
}
_BROAD: list[tuple[str, _Variables]] = [
    ("p2p", {"NCCL_P2P_DISABLE": "1"}),
    ("p2p-and-shm", {"NCCL_P2P_DISABLE": "1", "NCCL_SHM_DISABLE": "1"}),
]


def _plan(diagnosis: Diagnosis, facts: Facts, launch: Launch) -> Candidates:
    component = diagnosis.details.get("component")
    if component == "application":
        return  # torch's own IPC and a server's own all-reduce ignore NCCL's switches.
    components = ["mnnvl", "cumem"] if component == "mnnvl" else [component]  # MNNVL is built on cuMem.
    for name, variables in (*(_NARROW[one] for one in components if one in _NARROW), *_BROAD):
        warning = "collectives between GPUs may be slower"
        yield Fix.of_variables(f"nccl:{name}", diagnosis.cause, "slower", variables, warning)


REMEDY = Remedy((causes.P2P_FAILURE,), _plan, canary=CanaryUse.CHOOSE)
