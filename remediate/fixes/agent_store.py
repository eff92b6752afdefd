"""Sends ranks that chose a port of their own back to torchrun's store."""

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.signatures import causes

from ..model.facts import Facts
from ..model.fix import Fix, Launch
from .remedy import Candidates, Remedy


def misses_agent(facts: Facts) -> bool:
    """Whether the ranks dial a port on which torchrun's agent does not listen."""
    job = facts.job
    has_agent = job.starting_env.get("TORCHELASTIC_USE_AGENT_STORE") == "True"
    return has_agent and not job.store_is_launchers and job.starting_env.get("MASTER_PORT") != str(job.store_port)


def _plan(diagnosis: Diagnosis, facts: Facts, launch: Launch) -> Candidates:
    if misses_agent(facts):
        yield Fix(
            "agent-store",
            diagnosis.cause,
            "safe",
            "torchrun's own port" + (f" in place of {facts.job.store_port}" if facts.job.store_port else ""),
            hook={"agent_store": True},
            edits={"agent_store": f"{facts.where('port')}, leave the address and port to torchrun"},
        )


REMEDY = Remedy((causes.MASTER_UNREACHABLE,), _plan)
