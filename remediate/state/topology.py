"""Works out where a job's ranks are, and whether this watcher can reach them and their other watchers."""

from dataclasses import dataclass

from ..command.known_launchers import BY_PROGRAM, Launcher, Reach
from ..command.launchers import find_launcher
from ..hook._ddp_watch_hook.variables import SCHEDULERS, SLURM
from ..model.topology import Rendezvous, Topology
from .jobs import Job
from .processes import TrackedProcess
from .run import RunState

MASTER_PORTS = {"c10d": 29400, "static": 29500}  # By rendezvous backend. The others have no master.


def topology_of(state: RunState, job: Job | None) -> Topology:
    """Returns the job's topology, or the command's where no job was seen."""
    if state.remote_launcher is not None:
        return Topology.REMOTE
    if job is None:
        return Topology.UNKNOWN if _expects_other_commands(state) else Topology.LOCAL
    if any(process.host for process in job.processes):
        return Topology.UNKNOWN
    if job.nodes == 1 or (job.nodes is None and _has_all_ranks_here(state, job)):
        return Topology.LOCAL
    if not job.is_distributed or job.is_complete:
        return Topology.UNKNOWN
    if job.nodes is not None or (_expects_other_commands(state) and find_launcher(state.command) is None):
        return Topology.PARTIAL
    return Topology.UNKNOWN


def expected_ranks(state: RunState, job: Job) -> int:
    """Returns how many ranks this command should show."""
    if topology_of(state, job) is not Topology.PARTIAL:
        return job.world_size or len(job.ranks)
    return job.launcher.rendezvous.ranks_per_node if job.launcher and job.launcher.rendezvous else len(job.ranks)


def _has_all_ranks_here(state: RunState, job: Job) -> bool:
    if job.is_complete:
        return True
    rank, ours = job.ranks[0], state.start.env
    env = rank.program.env
    if _is_in_nested_step(state, rank):
        return False
    for scheduler in SCHEDULERS:
        if scheduler.local_size and scheduler.local_size in env and scheduler.local_size not in ours:
            return env[scheduler.local_size] == env.get(scheduler.size)
    if job.world_size is None:
        return not _expects_other_commands(state)
    if "LOCAL_WORLD_SIZE" in env and "LOCAL_WORLD_SIZE" not in ours:
        return env["LOCAL_WORLD_SIZE"] == str(job.world_size)
    return not _expects_other_commands(state) and state.table.started_beside(rank) >= job.world_size


def _expects_other_commands(state: RunState) -> bool:
    """Whether the command or its environment says that there are ranks elsewhere."""
    env, call = state.start.env, find_launcher(state.command)
    if call is not None:
        return call.may_span_hosts or env.get("PET_NNODES", "1").rpartition(":")[2] != "1"
    return any(env.get(name, "1") != "1" for name in ("WORLD_SIZE", *(scheduler.size for scheduler in SCHEDULERS)))


def _is_in_nested_step(state: RunState, process: TrackedProcess) -> bool:
    """Whether a script has run srun, and this is one of the tasks that happen to be on our host."""
    tasks = process.program.env.get(SLURM.size, "1")
    return process.host is None and tasks not in ("1", state.start.env.get(SLURM.size))


def launcher_out_of_reach(state: RunState, job: Job | None) -> Launcher | None:
    """Returns the program, such as docker or ssh, that has taken the job out of our reach."""
    call = find_launcher(state.command)
    if call is not None and call.launcher.reach is not Reach.THIS_HOST:
        return call.launcher if call.launcher.reach is Reach.OUT_OF_REACH else None
    is_complete = job is not None and job.is_complete
    if not is_complete and any(_is_in_nested_step(state, process) for process in state.processes.values()):
        return BY_PROGRAM["srun"]
    if job is None and state.last_to_fail is None and state.remote_program is not None:
        return BY_PROGRAM.get(state.remote_program)
    return None


@dataclass(frozen=True)
class Node:
    """This node's part in a job that has a watcher on each node."""

    launcher: TrackedProcess
    rendezvous: Rendezvous


def node_of(state: RunState, job: Job | None) -> Node | None:
    """Returns None where this watcher has no peers: on one host, around one rank, or outside the job's Slurm step."""
    if state.remote_launcher is not None or not state.options.meet_timeout:
        return None
    launcher = job.launcher if job else state.last_to_fail
    if launcher is None or not launcher.program.python:
        return None
    rendezvous = launcher.rendezvous if job else _rendezvous_in_command(state)
    if rendezvous is None or rendezvous.max_nodes == 1:
        return None
    if launcher.program.env.get(SLURM.size) != state.start.env.get(SLURM.size):
        return None
    has_master = rendezvous.backend in MASTER_PORTS and rendezvous.master[0] and "/" not in rendezvous.endpoint
    return Node(launcher, rendezvous) if has_master or state.options.meet_at else None


def _rendezvous_in_command(state: RunState) -> Rendezvous | None:
    call = find_launcher(state.command)
    if call is None or call.launcher.node_rank_option is None:
        return None
    launcher = call.launcher
    options = launcher.nodes_option, launcher.node_rank_option, launcher.address_option, launcher.port_option
    nodes, rank, address, port = (call.value(option or "") or "" for option in options)
    if not nodes.isdecimal() or not (rank or "0").isdecimal():
        return None
    endpoint = f"{address}:{port or MASTER_PORTS['static']}"
    return Rendezvous("static", endpoint, "none", int(nodes), int(nodes), 1, int(rank or 0), state.command[call.end :])
