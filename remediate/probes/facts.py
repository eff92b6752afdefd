"""Gathers all that planning needs, so that planning itself touches nothing."""

import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ddp_watch.analyzer.diagnosis import Diagnosis

from . import network, ports, script
from .job import JobFacts

_PORT_CAUSES = ("port-in-use", "port-denied")
_NETWORK_CAUSES = ("wrong-interface", "no-interface", "bad-hostname", "master-unreachable")
_ASSIGNED = ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME", "GLOO_DEVICE_TRANSPORT", "MASTER_ADDR")


@dataclass(frozen=True)
class Facts:
    """`mentions` maps a setting to the `file:line` where the user's code gives its value."""

    job: JobFacts = field(default_factory=JobFacts)
    holder: ports.Holder | None = None
    free_port: int | None = None
    interfaces: tuple[network.Interface, ...] = ()
    host_name: str = ""
    unusable_hosts: tuple[str, ...] = ()
    address_towards_master: str | None = None
    script_position: int | None = None
    script_options: tuple[script.Option, ...] = ()
    mentions: Mapping[str, str] = field(default_factory=dict)


def gather(diagnosis: Diagnosis, job: JobFacts, command: Sequence[str], env: Mapping[str, str]) -> Facts:
    cause, port = diagnosis.cause, job.store_port
    position, file = script.find_script(command) or (None, None)
    patterns = {"port": rf"\b{port}\b", "backend": rf"""(?i)["'.:]{job.backend}\b"""}
    patterns.update({name: rf"\b{name}\b" for name in _ASSIGNED})
    sources = [*job.sources, *([file] if file else [])]
    on_network = cause in _NETWORK_CAUSES
    hosts = dict.fromkeys(host for host in (job.store_host, socket.gethostname()) if host is not None)
    master = job.store_host if on_network and not job.is_whole else None
    return Facts(
        job=job,
        holder=ports.find_holder(port, command, env) if cause == "port-in-use" and port else None,
        free_port=ports.free_port() if cause in _PORT_CAUSES else None,
        interfaces=network.probe_interfaces() if on_network else (),
        host_name=socket.gethostname(),
        unusable_hosts=tuple(host for host in hosts if on_network and not network.is_usable_here(host)),
        address_towards_master=network.source_address(master) if master else None,
        script_position=position,
        script_options=script.read_options(file) if file and cause == "cuda-graph" else (),
        mentions={
            name: found for name, pattern in patterns.items() if (found := script.find_mention(sources, pattern))
        },
    )
