"""Where the watchers of one job meet. Each works it out alone, from launch settings that all nodes share."""

import getpass
import hashlib
import json
import os
import re
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

from ..jobs import Job, Rendezvous
from ..launchers import find_launcher, program_name
from ..probes import network, ports
from ..roster import Roster

_PORTS_TRIED = 3
_DEFAULT_PORTS = {"c10d": 29400, "static": 29500}


@dataclass(frozen=True)
class Site:
    """`key` tells this attempt of this job from every other. `job_port` is that of the launcher's own store."""

    python: str
    host: str
    ports: tuple[int, ...]
    key: str
    nodes: int
    node_rank: int | None
    job_port: int
    is_overridden: bool
    search_paths: Mapping[str, str] = field(default_factory=dict)  # With which the launcher found torch.

    def is_here(self) -> bool:
        """May wait for a name lookup."""
        if self.node_rank is not None and not self.is_overridden:
            return self.node_rank == 0
        return self.host == socket.gethostname() or any(map(network.is_own, network.resolve(self.host)))


def node_name() -> str:
    name = os.environ.get("SLURMD_NODENAME") or socket.gethostname()
    return re.sub(r"[^\w.-]", "", name, flags=re.ASCII).lstrip("-")[:253] or "unnamed"


def find_site(
    job: Job | None, roster: Roster, command: Sequence[str], attempt: int, meet_at: str | None
) -> Site | None:
    """None where this watcher has no peers: on one host, around a single rank, or outside the job's Slurm step."""
    member = job.launcher if job else roster.last_to_fail
    plan = (member.rendezvous if job else _from_command(command)) if member else None
    if member is None or plan is None or plan.most_nodes == 1 or not member.python:
        return None
    if member.env.get("SLURM_STEP_NUM_TASKS") != os.environ.get("SLURM_STEP_NUM_TASKS"):
        return None
    host, job_port = split_endpoint(plan.endpoint)
    if not meet_at and (plan.backend not in _DEFAULT_PORTS or not host or "/" in plan.endpoint):
        return None
    job_port = job_port or _DEFAULT_PORTS.get(plan.backend, 0)
    # The master's address is left out, since the master may call itself by another name than its peers do.
    shared = [job_port, plan.run_id, plan.most_nodes, [*_alike_on_every_node(plan)]]
    digest = hashlib.sha256(json.dumps([*shared, _user(), os.environ.get("SLURM_JOB_ID"), attempt]).encode()).digest()
    choices = [
        ports.CANDIDATES[int.from_bytes(digest[4 * n : 4 * n + 4], "big") % len(ports.CANDIDATES)] for n in range(4)
    ]
    host, fixed_port = split_endpoint(meet_at) if meet_at else (host, None)
    tried = [fixed_port] if fixed_port else [port for port in choices if port != job_port][:_PORTS_TRIED]
    paths: dict[str, str] = {name: member.env[name] for name in ("PYTHONPATH", "LD_LIBRARY_PATH") if name in member.env}
    nodes = member.nodes_met or plan.most_nodes
    return Site(
        member.python, host, tuple(tried), digest[16:].hex(), nodes, plan.node_rank, job_port, bool(meet_at), paths
    )


def split_endpoint(endpoint: str) -> tuple[str, int | None]:
    match = re.fullmatch(r"(\[.*\]|[^:]*):(\d{1,5})", endpoint)
    return (match[1].strip("[]"), int(match[2])) if match and int(match[2]) < 65536 else (endpoint.strip("[]"), None)


def _user() -> str:
    with suppress(OSError, KeyError, ImportError):
        return getpass.getuser()
    return ""


def _alike_on_every_node(plan: Rendezvous) -> Iterator[str]:
    """The script's name and its arguments, without the node's rank."""
    words = [word for word in plan.program if word not in ("-u", "-m")]
    yield from map(program_name, words[:1])
    for before, word in pairwise(words):
        option, _, value = word.partition("=") if word.startswith("--") else (before, "", word)
        is_own = re.fullmatch(r"--(node|machine)[-_]?rank", option) or (option, value) == (
            "--rank",
            str(plan.node_rank),
        )
        yield option if is_own else word


def _from_command(command: Sequence[str]) -> Rendezvous | None:
    """accelerate refuses a taken port before it calls torchrun."""
    call = find_launcher(command)
    if call is None or call.launcher.name != "accelerate":
        return None
    nodes, rank = call.value("--num-machines") or "", call.value("--machine-rank") or "0"
    if not nodes.isdecimal() or not rank.isdecimal():
        return None
    endpoint = f"{call.value('--main-process-ip') or ''}:{call.value('--main-process-port') or 29500}"
    return Rendezvous("static", endpoint, "none", int(nodes), int(nodes), 1, int(rank), tuple(command[call.end :]))
