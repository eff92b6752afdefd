"""Supplies the variables that tell a rank its place and where to meet."""

from dataclasses import replace

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.signatures import causes

from ..hook._ddp_watch_hook.variables import Scheduler, scheduler_of
from ..model.facts import Facts, Need
from ..model.fix import Fix, Launch
from ..model.topology import Topology
from .remedy import Candidates, Remedy

_ONE_RANK = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1", "LOCAL_WORLD_SIZE": "1"}
_Variables = dict[str, str | None]


def _plan(diagnosis: Diagnosis, facts: Facts, launch: Launch) -> Candidates:
    job, scheduler = facts.job, scheduler_of(facts.job.env)
    if facts.free_port is None or job.uses_torchrun:
        return
    master = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(facts.free_port)}
    missing: _Variables = {name: value for name, value in master.items() if not job.env.get(name)}
    if scheduler is not None and "RANK" not in job.env:
        yield _from_scheduler(diagnosis, scheduler, job.topology, missing)
    elif job.topology is not Topology.LOCAL:
        return
    elif job.world_size is not None and job.world_size > 1:
        if missing:
            yield Fix("master-address", diagnosis.cause, "safe", _listed(missing), env=missing)
    # One of several workers that lacks its rank must not become a job of its own.
    elif job.world_size == 1 or (job.world_size is None and not job.is_worker):
        missing.update({name: value for name, value in _ONE_RANK.items() if not job.env.get(name)})
        if missing:
            yield _one_rank(diagnosis, facts, missing)


def _from_scheduler(diagnosis: Diagnosis, scheduler: Scheduler, topology: Topology, missing: _Variables) -> Fix:
    # On other hosts the hook finds the master's address, and loopback would be wrong.
    settable = {Topology.LOCAL: ("MASTER_ADDR", "MASTER_PORT"), Topology.REMOTE: ("MASTER_PORT",)}.get(topology, ())
    edit = (
        f"in each rank, set RANK=${scheduler.rank} WORLD_SIZE=${scheduler.size} LOCAL_RANK=${scheduler.local_rank}, "
        "and the same MASTER_ADDR and MASTER_PORT"
    )
    return Fix(
        "derive-ranks",
        diagnosis.cause,
        "safe",
        "RANK, WORLD_SIZE and LOCAL_RANK taken from the scheduler's own variables",
        env={name: value for name, value in missing.items() if name in settable},
        hook={"derive_ranks": True},
        edits={"derive_ranks": edit},
    )


def _listed(env: _Variables) -> str:
    return " ".join(f"{name}={value}" for name, value in env.items())


def _one_rank(diagnosis: Diagnosis, facts: Facts, env: _Variables) -> Fix:
    fix = Fix("one-rank", diagnosis.cause, "safe", f"one rank ({_listed(env)})", env=env)
    if facts.job.world_size == 1 or (facts.gpus is not None and facts.gpus <= 1):
        return fix
    have = "may have several GPUs" if facts.gpus is None else f"has {facts.gpus} GPUs"
    return replace(fix, risk="ask", warning=f"this host {have}, and one rank uses one; torchrun starts a rank on each")


REMEDY = Remedy((causes.RENDEZVOUS_ENV,), _plan, Need.FREE_PORT | Need.GPU_COUNT)
