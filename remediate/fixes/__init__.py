"""Planning: a pure function of the diagnosis, the probed facts, the command and what was tried."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from ddp_watch.analyzer.diagnosis import Diagnosis

from ..fix import Fix, Launch, NoFix
from ..probes.facts import Facts
from ..unhooked import install_hint
from . import backend, graphs, interface, nccl, port, rendezvous, resources, retry, training

# A planner yields its candidates, best first, and may end with the reason that there are no more.
Planner = Callable[[Diagnosis, Facts, Launch], Iterator[Fix | NoFix]]

PLANNERS: dict[str, Planner] = {
    "port-in-use": port.move_port,
    "port-denied": port.move_port,
    "wrong-interface": interface.choose_interface,
    "no-interface": interface.choose_interface,
    "bad-hostname": interface.choose_interface,
    "address-family": interface.choose_interface,
    "master-unreachable": rendezvous.reach_master,
    "rendezvous-env": rendezvous.supply_variables,
    "libuv-missing": rendezvous.use_classic_store,
    "launcher-args": rendezvous.respell_local_rank,
    "backend-unavailable": backend.use_gloo,
    "cuda-graph": graphs.switch_off,
    "shm-exhausted": resources.spare_shared_memory,
    "resource-limit": resources.raise_limit,
    "p2p-failure": nccl.narrow_peer_access,
    "infiniband": nccl.repair_infiniband,
    "unknown": nccl.ask_for_details,
    "gpu-assignment": training.match_ranks_to_gpus,
    "unused-parameters": training.find_unused_parameters,
    **dict.fromkeys(("host-oom", "collective-timeout", "peer-died", "terminated"), retry.try_again),
}


def plan(diagnosis: Diagnosis, facts: Facts, launch: Launch) -> Fix | NoFix:
    planner = PLANNERS.get(diagnosis.cause)
    candidates = list(planner(diagnosis, facts, launch)) if planner else []
    if not candidates:
        return NoFix("")
    changes_nothing = planner in (retry.try_again, nccl.ask_for_details)
    if diagnosis.confidence == "low" and not changes_nothing:
        return NoFix("the diagnosis is too uncertain to act on")
    tried = {fix.id: fix for fix in launch.fixes}
    for candidate in candidates:
        if isinstance(candidate, NoFix):
            return candidate
        if candidate.id not in tried:
            return candidate if facts.job.is_hooked or not candidate.hook else _without_hook(candidate, facts, launch)
        if tried[candidate.id].hook and not facts.job.is_hooked:
            return NoFix(install_hint(facts.job.python))
    return NoFix("every fix for this cause has been tried")


def every_candidate(diagnosis: Diagnosis, facts: Facts, launch: Launch) -> tuple[Fix, ...]:
    """The fixes that `plan` would give in turn, if each failed."""
    planner = PLANNERS.get(diagnosis.cause)
    tried = {fix.id for fix in launch.fixes}
    found = planner(diagnosis, facts, launch) if planner else ()
    return tuple({fix.id: fix for fix in found if isinstance(fix, Fix) and fix.id not in tried}.values())


def _without_hook(fix: Fix, facts: Facts, launch: Launch) -> Fix | NoFix:
    if facts.can_shim and not launch.hook_settings.get("shim"):
        return replace(fix, hook={**fix.hook, "shim": True})
    return fix if fix.env or fix.command or facts.job.is_spread else NoFix(install_hint(facts.job.python))
