"""Where a job's ranks are."""

import re
from dataclasses import dataclass
from enum import Enum


class Topology(Enum):
    """Where the ranks run, as seen from this watcher."""

    LOCAL = "local"  # Every rank is on this host, under this command.
    PARTIAL = "partial"  # This command runs one node's share, and other commands run the rest.
    REMOTE = "remote"  # This command is srun or mpirun, and starts every rank on hosts that we cannot probe.
    UNKNOWN = "unknown"  # Some ranks were not seen, and may be anywhere.


@dataclass(frozen=True)
class Rendezvous:
    """What a torchrun agent was asked to start. Only the static backend is given a `node_rank`."""

    backend: str
    endpoint: str
    run_id: str
    min_nodes: int
    max_nodes: int
    ranks_per_node: int
    node_rank: int | None
    program: tuple[str, ...]

    @property
    def is_elastic(self) -> bool:
        return self.min_nodes < self.max_nodes

    @property
    def master(self) -> tuple[str, int | None]:
        return split_endpoint(self.endpoint)


def split_endpoint(endpoint: str) -> tuple[str, int | None]:
    """Returns the host and, where there is a valid one, the port."""
    match = re.fullmatch(r"(\[.*\]|[^:]*):(\d{1,5})", endpoint)
    return (match[1].strip("[]"), int(match[2])) if match and int(match[2]) < 65536 else (endpoint.strip("[]"), None)
