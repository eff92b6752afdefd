"""Where the watchers of one job meet. Each works it out alone, from launch settings that all nodes share."""

import getpass
import hashlib
import json
import os
import re
import socket
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

from ..command.launchers import program_name
from ..model.topology import Rendezvous, split_endpoint
from ..probes import network, ports
from ..state.topology import MASTER_PORTS, Node

_PORTS_TRIED = 3


@dataclass(frozen=True)
class Endpoint:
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
        """Whether the store belongs on this host. May wait for a name lookup."""
        if self.node_rank is not None and not self.is_overridden:
            return self.node_rank == 0
        return self.host == socket.gethostname() or any(map(network.is_own, network.resolve(self.host)))


def node_name() -> str:
    name = os.environ.get("SLURMD_NODENAME") or socket.gethostname()
    return re.sub(r"[^\w.-]", "", name, flags=re.ASCII).lstrip("-")[:253] or "unnamed"


def find_endpoint(node: Node, attempt: int, meet_at: str | None) -> Endpoint:
    rendezvous, program = node.rendezvous, node.launcher.program
    host, job_port = rendezvous.master
    job_port = job_port or MASTER_PORTS.get(rendezvous.backend, 0)
    # The master's address is left out, since the master may call itself by another name than its peers do.
    shared = [job_port, rendezvous.run_id, rendezvous.max_nodes, [*_alike_on_every_node(rendezvous)]]
    digest = hashlib.sha256(json.dumps([*shared, _user(), os.environ.get("SLURM_JOB_ID"), attempt]).encode()).digest()
    choices = [
        ports.CANDIDATES[int.from_bytes(digest[4 * n : 4 * n + 4], "big") % len(ports.CANDIDATES)] for n in range(4)
    ]
    host, fixed_port = split_endpoint(meet_at) if meet_at else (host, None)
    return Endpoint(
        python=program.python,
        host=host,
        ports=(fixed_port,) if fixed_port else tuple(port for port in choices if port != job_port)[:_PORTS_TRIED],
        key=digest[16:].hex(),
        nodes=node.launcher.nodes_met or rendezvous.max_nodes,
        node_rank=rendezvous.node_rank,
        job_port=job_port,
        is_overridden=bool(meet_at),
        search_paths={name: program.env[name] for name in ("PYTHONPATH", "LD_LIBRARY_PATH") if name in program.env},
    )


def _user() -> str:
    with suppress(OSError, KeyError, ImportError):
        return getpass.getuser()
    return ""


def _alike_on_every_node(rendezvous: Rendezvous) -> Iterator[str]:
    """Yields the script's name and its arguments, without the node's rank."""
    words = [word for word in rendezvous.program if word not in ("-u", "-m")]
    if words:
        yield program_name(words[0])
    for before, word in pairwise(words):
        option, _, value = word.partition("=") if word.startswith("--") else (before, "", word)
        is_node_rank = option == "--rank" and value == str(rendezvous.node_rank)
        yield option if is_node_rank or re.fullmatch(r"--(node|machine)[-_]?rank", option) else word
