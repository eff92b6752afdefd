"""Finds the nodes on which the infrastructure fails more often than elsewhere. docs/bulk-triage.md has the method."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.batch.jobs.hostlists import is_address
from ddp_watch.batch.jobs.root_cause import is_node_fault

_FALSE_ALARMS = 0.05
_JOBS_THAT_CLEAR = 20
_MAX_INSEPARABLE = 2


class Fault(NamedTuple):
    """A fault of the infrastructure. `nodes` are those on which it may have arisen, and `line` is its evidence."""

    job: str
    time: float | None
    cause: str
    line: str
    nodes: frozenset[str]
    proves: bool


@dataclass(frozen=True)
class Suspect:
    """`jobs` are known to have run on the node, and `jobs_since` of them ran well after its last fault."""

    name: str
    faults: list[Fault]
    jobs: int
    jobs_since: int

    @property
    def is_to_exclude(self) -> bool:
        """A node that has run many jobs since has probably been repaired, and Slurm takes no address."""
        return self.jobs_since < _JOBS_THAT_CLEAR and not is_address(self.name)


class Nodes:
    def __init__(self) -> None:
        self._starts: dict[str, array[float]] = defaultdict(lambda: array("d"))
        self._faults: list[Fault] = []
        self._jobs = 0

    def add_job(self, nodes: Iterable[str], start: float | None, *, ended_well: bool) -> None:
        """Only a job that ended well shows that a node works, so only its start is kept."""
        self._jobs += 1
        for node in nodes:
            self._starts[node].append(start if start and ended_well else 0)

    def add_fault(self, job: str, time: float | None, diagnosis: Diagnosis, nodes: Iterable[str]) -> None:
        """Notes a failure that the cluster owns. A guess counts against no node."""
        if diagnosis.confidence != "low":
            line = diagnosis.evidence[0].text if diagnosis.evidence else diagnosis.summary
            where = frozenset([diagnosis.host] if diagnosis.host else nodes)
            proves = is_node_fault(diagnosis) and diagnosis.host is not None
            self._faults.append(Fault(job, time, diagnosis.cause, line, where, proves))

    def suspects(self) -> list[Suspect]:
        """Returns the suspects, the one with the highest share of faults first."""
        names = {node for fault in self._faults if fault.proves for node in fault.nodes}
        # A bad node explains the faults of the jobs that it was in, which must not count against their other nodes.
        while found := self._likeliest([fault for fault in self._faults if names.isdisjoint(fault.nodes)]):
            names.update(found)
        suspects = [self._suspect(name, faults) for name, faults in _by_node(self._faults).items() if name in names]
        return sorted(suspects, key=lambda one: (not one.is_to_exclude, -len(one.faults) / (one.jobs + 1), one.name))

    def _likeliest(self, faults: list[Fault]) -> list[str]:
        """Returns the node whose faults are least likely to be chance, with any that ran the very same jobs."""
        chances = {}
        for node, own in _by_node(faults).items():
            jobs = max(len(self._starts[node]), len(own))
            rate_elsewhere = (len(faults) - len(own) + 0.5) / (max(self._jobs - jobs, len(faults) - len(own)) + 1)
            if len(own) > 1:
                chances[node] = _chance_of_at_least(len(own), jobs, rate_elsewhere)
        least = min(chances.values(), default=1)
        tied = [node for node, chance in chances.items() if chance == least]
        is_significant = least < _FALSE_ALARMS / max(len(self._starts), 1)
        by_node = _by_node(faults)
        alike = [node for node in tied if by_node[node] == by_node[tied[0]]]
        return alike if is_significant and len(alike) <= _MAX_INSEPARABLE else []

    def _suspect(self, name: str, faults: list[Fault]) -> Suspect:
        starts = self._starts[name]
        last = max(fault.time or math.inf for fault in faults)
        newest_first = sorted(faults, key=lambda fault: (not fault.proves, -(fault.time or 0)))
        return Suspect(name, newest_first, max(len(starts), len(faults)), sum(start > last for start in starts))


def _by_node(faults: list[Fault]) -> dict[str, list[Fault]]:
    by_node = defaultdict(list)
    for fault in faults:
        for node in fault.nodes:
            by_node[node].append(fault)
    return by_node


def _chance_of_at_least(faults: int, jobs: int, rate: float) -> float:
    """Returns the upper tail of the binomial distribution."""
    if faults <= jobs * rate:
        return 1
    ways = math.lgamma(jobs + 1) - math.lgamma(faults + 1) - math.lgamma(jobs - faults + 1)
    term = total = math.exp(ways + faults * math.log(rate) + (jobs - faults) * math.log1p(-rate))
    for count in range(faults, min(jobs, faults + 200)):
        term *= (jobs - count) / (count + 1) * rate / (1 - rate)
        total += term
    return total
