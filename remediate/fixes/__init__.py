"""Planning: a pure function of the diagnosis, the probed facts, the command and what was tried."""

from collections.abc import Callable, Iterator

from ddp_watch.analyzer.diagnosis import Diagnosis

from ..fix import Fix, Launch, NoFix
from ..probes.facts import Facts
from . import backend, graphs, interface, port

# A planner yields its candidates, best first, and may end with the reason that there are no more.
Planner = Callable[[Diagnosis, Facts, Launch], Iterator[Fix | NoFix]]

PLANNERS: dict[str, Planner] = {
    "port-in-use": port.move_port,
    "port-denied": port.move_port,
    "wrong-interface": interface.choose_interface,
    "no-interface": interface.choose_interface,
    "bad-hostname": interface.choose_interface,
    "backend-unavailable": backend.use_gloo,
    "cuda-graph": graphs.switch_off,
}


def plan(diagnosis: Diagnosis, facts: Facts, launch: Launch) -> Fix | NoFix:
    planner = PLANNERS.get(diagnosis.cause)
    if planner is None:
        return NoFix("")
    if diagnosis.confidence == "low":
        return NoFix("the diagnosis is too uncertain to act on")
    tried = {fix.id for fix in launch.fixes}
    for candidate in planner(diagnosis, facts, launch):
        if isinstance(candidate, NoFix) or candidate.id not in tried:
            return candidate
    return NoFix("every fix for this cause has been tried")
