"""Gathers all that planning needs, so that planning itself touches nothing."""

import os
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ddp_watch.analyzer.diagnosis import Diagnosis

from ..fix import Condition
from ..graph_switches import BUILT_IN, GraphSwitch
from ..process import limits
from . import gpus, network, ports, script
from .conditions import file_stamp
from .job import JobFacts

_PORT_CAUSES = ("port-in-use", "port-denied", "rendezvous-env")
_NETWORK_CAUSES = ("wrong-interface", "no-interface", "bad-hostname", "address-family", "master-unreachable")
_GPU_CAUSES = ("rendezvous-env", "gpu-assignment")
_SCRIPT_CAUSES = ("cuda-graph", "launcher-args")
_SOUGHT = ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME", "GLOO_DEVICE_TRANSPORT", "MASTER_ADDR", "MASTER_PORT")


@dataclass(frozen=True)
class Agreed:
    """What the watchers of all nodes found together. `address` is ours, and has carried a connection between nodes."""

    address: str | None
    is_master: bool
    taken_port: int
    is_launchers_port: bool
    free_port: int | None
    is_root: bool


@dataclass(frozen=True)
class Facts:
    """`mentions` maps a setting to the `file:line` where the user's code gives its value.

    `same_torch` and `same_script` hold for as long as those files stay as they are.
    """

    job: JobFacts = field(default_factory=JobFacts)
    agreed: Agreed | None = None
    can_shim: bool = False
    holder: ports.Holder | None = None
    free_port: int | None = None
    interfaces: tuple[network.Interface, ...] = ()
    host_name: str = ""
    unusable_hosts: tuple[str, ...] = ()
    interface_towards_peers: str | None = None
    gpus: int | None = None
    limits: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    script_position: int | None = None
    script_options: tuple[script.Option, ...] = ()
    graph_switches: tuple[GraphSwitch, ...] = BUILT_IN
    mentions: Mapping[str, str] = field(default_factory=dict)
    same_torch: tuple[Condition, ...] = ()
    same_script: tuple[Condition, ...] = ()

    def where(self, setting: str) -> str:
        return f"in {self.mentions[setting]}" if setting in self.mentions else "where it is set"


def gather(
    diagnosis: Diagnosis, job: JobFacts, command: Sequence[str], env: Mapping[str, str], agreed: Agreed | None = None
) -> Facts:
    cause = diagnosis.cause
    if agreed is not None and agreed.free_port is not None:
        job = replace(job, store_port=agreed.taken_port, store_is_launchers=agreed.is_launchers_port)
    facts = _from_files(cause, job, command)
    if job.is_spread:
        return replace(facts, free_port=ports.unprobed_port(), same_torch=(), same_script=())
    port = job.store_port
    facts = replace(
        facts,
        agreed=agreed,
        can_shim=os.name == "posix",
        gpus=gpus.count_gpus(job.python, env) if cause in _GPU_CAUSES and job.python else None,
        limits=limits.current(),
    )
    if cause == "port-in-use" and port:
        is_elsewhere = agreed is not None and not agreed.is_root
        facts = replace(facts, holder=ports.Holder() if is_elsewhere else ports.find_holder(port, command, env))
    if cause in _PORT_CAUSES:
        facts = replace(facts, free_port=agreed.free_port if agreed else ports.free_port())
    return _with_network(facts) if cause in _NETWORK_CAUSES else facts


def _from_files(cause: str, job: JobFacts, command: Sequence[str]) -> Facts:
    position, file = script.find_script(command) or (None, None)
    # A launcher's own file is no script of the user's, and a web UI's is not the one that trains.
    if job.script is not None and "-packages" not in str(job.script) and (file is None or not _same(file, job.script)):
        position, file = None, job.script
    return Facts(
        job=job,
        script_position=position,
        script_options=script.read_options(file) if file and cause in _SCRIPT_CAUSES else (),
        mentions=_find_mentions(job, [*job.sources, *([file] if file else []), *script.wrapper_files(command)]),
        same_torch=_unchanged(job.torch_file),
        same_script=_unchanged(file and file.resolve()),
    )


def _same(one: Path, other: Path) -> bool:
    return one.resolve() == other.resolve()


def _unchanged(file: Path | str | None) -> tuple[Condition, ...]:
    return (("file-unchanged", str(file), file_stamp(str(file))),) if file else ()


def _find_mentions(job: JobFacts, sources: Sequence[Path]) -> dict[str, str]:
    patterns = {name: rf"\b{name}\b" for name in _SOUGHT}
    patterns.update(port=rf"\b{job.store_port}\b", backend=rf"""(?i)["'.:]{job.backend}\b""")
    patterns.update(ddp=r"\b(DDP|DistributedDataParallel)\(", loader=r"\bnum_workers\b", local_rank=r"--local[-_]rank")
    return {name: found for name, pattern in patterns.items() if (found := script.find_mention(sources, pattern))}


def _with_network(facts: Facts) -> Facts:
    name, master = socket.gethostname(), facts.job.store_host
    hosts = dict.fromkeys(host for host in (master, name) if host is not None)
    routed = network.source_address(master) if master and not facts.job.is_whole else None
    return replace(
        facts,
        interfaces=network.probe_interfaces(),
        host_name=name,
        unusable_hosts=tuple(host for host in hosts if not network.is_usable_here(host)),
        interface_towards_peers=network.interface_of(facts.agreed.address if facts.agreed else routed),
    )
