"""Which interface NCCL and gloo would pick, by their own rules."""

import ipaddress
import os
import socket
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from . import network

_FAMILIES = {"AF_INET": socket.AF_INET, "AF_INET6": socket.AF_INET6}
_SKIPS_IDLE_AND_VIRBR = (2, 28, 3)

Choice = tuple[str, str]  # The interface, and its address.


def nccl_settings(env: Mapping[str, str]) -> dict[str, str]:
    """The environment outranks the user's file, which outranks the system's."""
    settings: dict[str, str] = {}
    for path in ("/etc/nccl.conf", env.get("NCCL_CONF_FILE") or os.path.expanduser("~/.nccl.conf")):
        try:
            lines = Path(path).read_text(errors="replace").splitlines()
        except OSError:
            continue
        settings.update(line.partition("=")[::2] for line in lines if "=" in line and not line.startswith("#"))
    return {**settings, **env}


def nccl_choice(env: Mapping[str, str], version: Sequence[int] = _SKIPS_IDLE_AND_VIRBR) -> Choice | None:
    """Returns the interface for NCCL's bootstrap. It takes the first match, and never looks at routes."""
    settings, is_new = nccl_settings(env), tuple(version) >= _SKIPS_IDLE_AND_VIRBR
    families = [_FAMILIES[name] for name in _FAMILIES if settings.get("NCCL_SOCKET_FAMILY") == name]
    states = psutil.net_if_stats()
    entries = [
        (name, entry)
        for family in families or _FAMILIES.values()
        for name, addresses in psutil.net_if_addrs().items()
        for entry in addresses
        if entry.family == family and entry.address != "::1" and (not is_new or name not in states or states[name].isup)
    ]
    if peer := settings.get("NCCL_COMM_ID"):
        peers = network.resolve(peer.rpartition(":")[0].strip("[]"))
        return next(((name, e.address) for name, e in entries if _is_on_subnet(peers, e.address, e.netmask)), None)
    named = settings.get("NCCL_SOCKET_IFNAME", "")
    steps = (
        [named] if len(named) > 1 else ["ib", "^docker,lo,virbr" if is_new else "^docker,lo", "docker", "lo", "virbr"]
    )
    return next(((name, e.address) for step in steps for name, e in entries if _matches(name, step)), None)


def _matches(name: str, expression: str) -> bool:
    excludes, listed = expression.startswith("^"), expression.removeprefix("^")
    items = [item.partition(":")[0] for item in listed.removeprefix("=").split(",") if item]
    return any(name == item if listed.startswith("=") else name.startswith(item) for item in items) != excludes


def _is_on_subnet(peers: Sequence[str], address: str, mask: str | None) -> bool:
    own, bits = ipaddress.ip_address(address.partition("%")[0]), int(ipaddress.ip_address(mask or address))
    others = [ipaddress.ip_address(peer.partition("%")[0]) for peer in peers]
    return any(other.version == own.version and int(other) & bits == int(own) & bits for other in others)


def gloo_choice(env: Mapping[str, str]) -> Choice | None:
    """The named interface, else the first address of the host name that is ours, else loopback."""
    own = network.own_addresses()
    if len(named := env.get("GLOO_SOCKET_IFNAME", "")) > 1:
        names = named.split(",")
        return (names[0], own[names[0]][0]) if all(name in own for name in names) else None
    for address in (*network.resolve(socket.gethostname()), "127.0.0.1"):
        for name, addresses in own.items():
            if address in addresses or (address.startswith("127.") and "127.0.0.1" in addresses):
                return name, address
    return None
