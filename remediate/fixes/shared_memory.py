"""Makes the job need less of /dev/shm."""

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.signatures import causes

from ..model.facts import Facts
from ..model.fix import Fix, Launch
from .remedy import Candidates, Remedy


def _plan(diagnosis: Diagnosis, facts: Facts, launch: Launch) -> Candidates:
    component = diagnosis.details.get("component")
    if component == "nccl":
        warning = "GPUs without peer access now talk through the network stack; a larger /dev/shm is the real cure"
        yield Fix.of_variables("nccl-shm-off", diagnosis.cause, "slower", {"NCCL_SHM_DISABLE": "1"}, warning)
    elif component == "dataloader":
        yield Fix(
            "no-loader-workers",
            diagnosis.cause,
            "ask",
            "no DataLoader workers",
            hook={"no_loader_workers": True},
            edits={"no_loader_workers": f"enlarge /dev/shm, or {facts.where('loader')}, pass num_workers=0"},
            warning="data now loads in the main process, which is slower and changes random augmentation",
        )


REMEDY = Remedy((causes.SHM_EXHAUSTED,), _plan)
