"""Fixes that a rank must work out on its own node, because the watcher is on another."""

from __future__ import annotations

import contextlib
import os
import re
import socket
import struct
import sys

from . import environment
from .variables import OPEN_MPI

_SIOCGIFADDR = 0x8915
_VIRTUAL = ("lo", "docker", "br-", "veth", "virbr", "cni", "flannel", "cali", "tun", "tap", "tailscale", "wg", "zt")


def step_hosts() -> list[str]:
    """The first nodes of the Slurm step, from a list such as `gpu[08-11,20],big1`."""
    names = []
    for item in re.findall(r"(?:[^,\[]|\[[^\]]*\])+", os.environ.get("SLURM_STEP_NODELIST", "")):
        names.append(re.sub(r"\[(\d+)[^\]]*\]", r"\1", item))
        names.append(re.sub(r"\[(?:[^\]]*[-,])?(\d+)\]", r"\1", item))
    return list(dict.fromkeys(names))[:3]


def _is_one_node() -> bool:
    if OPEN_MPI.size in os.environ:
        return os.environ[OPEN_MPI.size] == os.environ.get(OPEN_MPI.local_size or "")
    return os.environ.get("SLURM_STEP_NUM_NODES") == os.environ.get("SLURM_JOB_NUM_NODES") == "1"


def _interfaces() -> dict[str, str]:
    """By IPv4 address."""
    found: dict[str, str] = {}
    if sys.platform == "linux":
        import fcntl

        with socket.socket() as probe:
            for _, name in socket.if_nameindex():
                with contextlib.suppress(OSError):
                    reply = fcntl.ioctl(probe, _SIOCGIFADDR, struct.pack("256s", name.encode()))
                    found[socket.inet_ntoa(reply[20:24])] = name
    return found


def _route(host: str) -> tuple[str, str]:
    """Our address and theirs. No packet is sent."""
    try:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.connect((host, 9))
            return probe.getsockname()[0], probe.getpeername()[0]
    except (OSError, UnicodeError):
        return "", ""


def use_interface_towards(master: str, peers: list[str]) -> None:
    interfaces = _interfaces()
    real = {address: name for address, name in interfaces.items() if not name.startswith(_VIRTUAL)}
    routes = [_route(host) for host in (master, *peers, *step_hosts()) if host]
    outward = [interfaces.get(own) for own, theirs in routes if own != theirs and not own.startswith("127.")]
    # The master itself may know of no other node.
    fallbacks = [real.get(own) for own, _ in routes] + (list(real.values()) if len(real) == 1 else [])
    name = "lo" if _is_one_node() else next(filter(None, outward + fallbacks), None)
    if name is not None:
        environment.report_override("find_interface", os.environ.get("GLOO_SOCKET_IFNAME"), name)
        os.environ.update(GLOO_SOCKET_IFNAME=name, NCCL_SOCKET_IFNAME=f"={name}")
