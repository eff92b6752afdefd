"""Helps ranks meet: the store's address and kind, and the variables and flag that tell a rank its place."""

from collections.abc import Iterator
from dataclasses import replace

from ddp_watch.analyzer.diagnosis import Diagnosis

from ..fix import Fix, Launch, NoFix
from ..probes.facts import Facts
from ..probes.job import SCHEDULER_SIZES
from .backend import socket_free_group
from .interface import choose_interface

_ONE_RANK = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1", "LOCAL_WORLD_SIZE": "1"}


def reach_master(diagnosis: Diagnosis, facts: Facts, launch: Launch) -> Iterator[Fix | NoFix]:
    job = facts.job
    agents_port = job.starting_env.get("MASTER_PORT")
    has_agent = job.starting_env.get("TORCHELASTIC_USE_AGENT_STORE") == "True"
    if has_agent and not job.store_is_launchers and agents_port != str(job.store_port):
        edit = f"{facts.where('port')}, leave the address and port to torchrun"
        change = f"torchrun's own port in place of {job.store_port}"
        yield Fix(
            "agent-store", diagnosis.cause, "safe", change, hook={"agent_store": True}, edits={"agent_store": edit}
        )
    elif (job.is_whole and job.store_host in facts.unusable_hosts) or _meets_by_name(facts):
        yield from choose_interface(diagnosis, facts, launch)
    else:
        yield from socket_free_group(diagnosis, facts)


def _meets_by_name(facts: Facts) -> bool:
    """The watchers reached the master, so the way to it is not the fault."""
    return facts.agreed is not None and facts.job.rendezvous is not None and facts.job.rendezvous.backend == "c10d"


def supply_variables(diagnosis: Diagnosis, facts: Facts, launch: Launch) -> Iterator[Fix | NoFix]:
    job = facts.job
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(facts.free_port)}
    missing: dict[str, str | None] = {name: value for name, value in meeting.items() if not job.env.get(name)}
    if facts.free_port is None or job.uses_torchrun:
        return
    if any(name in job.env for name in SCHEDULER_SIZES) and "RANK" not in job.env:
        yield Fix(
            "derive-ranks",
            diagnosis.cause,
            "safe",
            "RANK, WORLD_SIZE and LOCAL_RANK taken from the scheduler's own variables",
            env={name: missing[name] for name in missing if job.is_whole or (job.is_spread and name == "MASTER_PORT")},
            hook={"derive_ranks": True},
            edits={"derive_ranks": _derivation(facts)},
        )
    elif missing and job.is_whole and job.world_size is not None and job.world_size > 1:
        yield Fix("master-address", diagnosis.cause, "safe", _listed(missing), env=missing)
    elif job.is_whole and job.world_size in (None, 1) and (not job.is_worker or job.world_size == 1):
        # One of several workers that lacks its rank must not become a job of its own.
        missing.update({name: value for name, value in _ONE_RANK.items() if not job.env.get(name)})
        if missing:
            yield _one_rank(diagnosis, facts, missing)


def _derivation(facts: Facts) -> str:
    if "OMPI_COMM_WORLD_SIZE" in facts.job.env:
        names = ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK")
    elif "PMI_SIZE" in facts.job.env:
        names = ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID")
    else:
        names = ("SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID")
    return "in each rank, set RANK=${} WORLD_SIZE=${} LOCAL_RANK=${}, and the same MASTER_ADDR and MASTER_PORT".format(
        *names
    )


def _listed(env: dict[str, str | None]) -> str:
    return " ".join(f"{name}={value}" for name, value in env.items())


def _one_rank(diagnosis: Diagnosis, facts: Facts, env: dict[str, str | None]) -> Fix:
    fix = Fix("one-rank", diagnosis.cause, "safe", f"one rank ({_listed(env)})", env=env)
    if facts.job.world_size == 1 or (facts.gpus is not None and facts.gpus <= 1):
        return fix
    have = "may have several GPUs" if facts.gpus is None else f"has {facts.gpus} GPUs"
    return replace(fix, risk="ask", warning=f"this host {have}, and one rank uses one; torchrun starts a rank on each")


def use_classic_store(diagnosis: Diagnosis, facts: Facts, launch: Launch) -> Iterator[Fix]:
    edit = (
        "torchrun's own store ignores USE_LIBUV, so keep running under ddp-watch, or start the ranks without torchrun"
    )
    yield Fix(
        "classic-store",
        diagnosis.cause,
        "safe",
        "the classic store in place of libuv's",
        env={"USE_LIBUV": "0"},
        hook={"classic_store": True, "env": {"USE_LIBUV": "0"}},
        edits={"classic_store": edit} if facts.job.uses_torchrun else {},
        conditions=facts.same_torch,
    )


def respell_local_rank(diagnosis: Diagnosis, facts: Facts, launch: Launch) -> Iterator[Fix | NoFix]:
    """`--use-env` would also silence the error, but leave every rank on the flag's default device."""
    if diagnosis.signature != "launcher.local-rank":
        return
    refused = "--local-rank" if any("--local-rank=" in item.text for item in diagnosis.evidence) else "--local_rank"
    spelling = "--local_rank" if refused == "--local-rank" else "--local-rank"
    flags = {flag for option in facts.script_options for flag in option.flags}
    if flags and spelling not in flags:
        yield NoFix(f"the script has no {spelling} option either")
        return
    yield Fix(
        "local-rank-flag",
        diagnosis.cause,
        "safe",
        f"{spelling} in place of {refused}",
        hook={"local_rank_flag": spelling},
        edits={"local_rank_flag": f"{facts.where('local_rank')}, accept both --local_rank and --local-rank"},
        conditions=facts.same_script and (*facts.same_script, *facts.same_torch),
    )
