"""The host: its name, interfaces, ports, shared memory and limits."""

import os
import shutil
import socket
import sys
from collections.abc import Iterator, Sequence

from ..command.ulimit import ulimit_command
from ..fixes.interface import nccl_name
from ..model.host import Interface
from ..probes import choices, network, ports
from ..process import limits
from .check import Check

_DEFAULT_PORTS = (29500, 29400)
_MIN_SHARED_MEMORY = 1 << 30
_MIN_OPEN_FILES = 4096
_MIN_LOCKED_MEMORY = 1 << 30


def check_network(nccl_version: Sequence[int] | None) -> Iterator[Check]:
    interfaces = network.probe_interfaces()
    yield _host_name()
    listed = ", ".join(f"{i.name} ({i.address}{'' if i.connects else ', unreachable'})" for i in interfaces)
    if any(interface.connects for interface in interfaces):
        yield Check("interfaces", "ok", listed)
    else:
        yield Check("interfaces", "problem", listed or "none is up", "Bring loopback up: `ip link set lo up`.")
    yield _choice("gloo", choices.gloo_choice(os.environ), interfaces)
    if sys.platform == "linux":
        picked = choices.nccl_choice(os.environ, nccl_version) if nccl_version else choices.nccl_choice(os.environ)
        yield _choice("nccl", picked, interfaces)
    given = os.environ.get("MASTER_PORT", "")
    for port in dict.fromkeys([*([int(given)] if given.isdecimal() else []), *_DEFAULT_PORTS]):
        yield _port(port)


def _host_name() -> Check:
    name = socket.gethostname()
    addresses = network.resolve(name)
    if not name:
        return Check("host-name", "problem", "it is empty", "Give this computer a name.")
    if not network.is_usable_here(name):
        detail = (
            f"{name} leads to {', '.join(addresses)}, which cannot be dialled"
            if addresses
            else f"{name} does not resolve"
        )
        fix = f"Add `127.0.0.1 {name}` to the hosts file (on a cluster, the node's real address)."
        return Check("host-name", "problem", detail, fix)
    return Check("host-name", "ok", f"{name} is {', '.join(addresses)}")


def _choice(backend: str, choice: choices.Choice | None, interfaces: Sequence[Interface]) -> Check:
    name, variable = f"{backend}-interface", f"{backend.upper()}_SOCKET_IFNAME"
    working = sorted((i for i in interfaces if i.connects), key=lambda i: (i.is_dubious, i.is_loopback))
    best = working[0] if working else None
    value = None if best is None else nccl_name(best.name, interfaces) if backend == "nccl" else best.name
    fix = value and f"Set {variable} to {value}."
    if choice is None:
        detail = f"{backend} would find no interface ({variable} is {os.environ.get(variable, 'not set')})"
        return Check(name, "problem", detail, fix)
    picked = Interface(*choice, network.can_connect(choice[1]))
    detail = f"{backend} would pick {picked.name} ({picked.address})"
    if not picked.connects:
        return Check(name, "problem", f"{detail}, which cannot be dialled", fix)
    if best and not best.is_loopback and not best.is_dubious and (picked.is_loopback or picked.is_dubious):
        return Check(name, "warning", f"{detail}, which serves one host, but other nodes may not reach", fix)
    return Check(name, "ok", detail)


def _port(port: int) -> Check:
    holder = ports.find_holder(port)
    if holder is None:
        return Check(f"port-{port}", "ok", "free")
    fix = f"Use another, such as {ports.free_port()}; `ddp-watch --` does so by itself."
    return Check(f"port-{port}", "warning", f"taken (by {holder})", fix)


def check_resources() -> Iterator[Check]:
    if os.path.isdir("/dev/shm"):
        usage = shutil.disk_usage("/dev/shm")
        detail = f"/dev/shm has {usage.free >> 20} of {usage.total >> 20} MB free"
        fix = "Enlarge it: `docker run --shm-size=8g`, or an emptyDir with `medium: Memory` on Kubernetes."
        yield (
            Check("shared-memory", "warning", detail, fix)
            if usage.free < _MIN_SHARED_MEMORY
            else Check("shared-memory", "ok", detail)
        )
    else:
        yield Check("shared-memory", "unchecked", "this system has no /dev/shm")
    current = limits.current()
    if not current:
        yield Check("limits", "unchecked", "this system has no resource limits to read")
        return
    yield _limit("open-files", "RLIMIT_NOFILE", _MIN_OPEN_FILES, current)
    has_rdma = os.path.isdir("/sys/class/infiniband") and bool(os.listdir("/sys/class/infiniband"))
    yield _limit("locked-memory", "RLIMIT_MEMLOCK", _MIN_LOCKED_MEMORY if has_rdma else 0, current)


def _limit(name: str, resource: str, least: int, current: dict[str, tuple[int, int]]) -> Check:
    soft, hard = current[resource]
    unit = " bytes" if resource == "RLIMIT_MEMLOCK" else ""
    detail = "soft limit {}, hard limit {}".format(*("none" if one < 0 else f"{one}{unit}" for one in (soft, hard)))
    if soft < 0 or soft >= least:
        return Check(name, "ok", detail)
    if 0 <= hard < least:
        return Check(
            name, "warning", detail, "Raise the hard limit in /etc/security/limits.conf, or with `docker run --ulimit`."
        )
    wanted = hard if resource == "RLIMIT_MEMLOCK" else min(hard, 16 * least) if hard > 0 else 16 * least
    return Check(name, "warning", detail, f"Run `{ulimit_command(resource, wanted)}` before the job.")
