"""Has NCCL say what went wrong, after an error that names no cause."""

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.signatures import causes

from ..model.facts import Facts
from ..model.fix import Fix, Launch
from .remedy import Candidates, Remedy


def _plan(diagnosis: Diagnosis, facts: Facts, launch: Launch) -> Candidates:
    is_verbose = facts.job.env.get("NCCL_DEBUG", "").upper() in ("INFO", "TRACE")
    if diagnosis.details.get("component") == "nccl" and not is_verbose:
        change = "NCCL_DEBUG=INFO, so that NCCL says what went wrong"
        yield Fix("nccl:debug", diagnosis.cause, "safe", change, env={"NCCL_DEBUG": "INFO"})


REMEDY = Remedy((causes.UNKNOWN,), _plan, changes_job=False)
