"""The record that describes a remedy."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum

from ddp_watch.analyzer.diagnosis import Diagnosis

from ..model.facts import Facts, Need
from ..model.findings import CanaryUse
from ..model.fix import Fix, Launch, NoFix

Candidates = Iterator[Fix | NoFix]


class Scope(Enum):
    """How a remedy applies to a job that has a watcher on each node."""

    ALL_NODES = "all-nodes"  # Every node must make the same change.
    EACH_NODE = "each-node"  # Every node makes the change that fits it.
    FAILED_NODE = "failed-node"  # The other nodes may need no change at all.


@dataclass(frozen=True)
class Remedy:
    """`plan` yields its fixes, best first, and may end with the reason that there are no more.

    It chooses by the diagnosis's cause and `details`, never by its rule, so that a user's own rule gets the fix too.
    """

    causes: tuple[str, ...]
    plan: Callable[[Diagnosis, Facts, Launch], Candidates]
    needs: Need = Need.NOTHING
    canary: CanaryUse | None = None
    scope: Scope = Scope.ALL_NODES
    order: int = 0  # Of several remedies for one cause, the lowest is tried first.
    changes_job: bool = True  # One that does not may act on an uncertain diagnosis.
