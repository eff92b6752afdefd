"""Tests what a job that waits to join is waiting on. Only this host's own addresses are dialled."""

import contextlib
import socket
from collections.abc import Mapping

import psutil

from ..model.actions import ProbeJoin
from ..model.answer import Answer
from ..model.observations import AddressStatus, JoinProbed, PortHolder
from ..process.clock import Clock
from ..process.tree import ProcessTree, runs_torch
from . import network, ports


def probe_join(request: ProbeJoin, ranks: Mapping[int, psutil.Process], tree: ProcessTree, clock: Clock) -> JoinProbed:
    """May wait for a name lookup."""
    holders = {port: _other_holder(address, port, tree, clock) for address, port in request.stores}
    dead = {pid: _dead_address(process) for pid, process in ranks.items()}
    return JoinProbed(
        job=request.job,
        started=request.time,
        host_name=socket.gethostname(),
        addresses={address: _status(address) for address in request.addresses},
        holders={port: holder for port, holder in holders.items() if holder is not None},
        dead_addresses={pid: address for pid, address in dead.items() if address is not None},
    )


def _status(host: str) -> AddressStatus:
    if network.is_usable_here(host):
        return AddressStatus.USABLE
    addresses = network.resolve(host)
    if not addresses:
        return AddressStatus.UNRESOLVED
    return AddressStatus.UNREACHABLE if any(map(network.is_own, addresses)) else AddressStatus.FOREIGN


def _other_holder(address: str, port: int, tree: ProcessTree, clock: Clock) -> PortHolder | None:
    if not network.is_usable_here(address) or ports.can_bind(port):
        return None
    holder = ports.holding_process(port)
    if holder is None:
        return PortHolder(None, Answer.UNKNOWN)
    return None if tree.holds(holder) else PortHolder(clock.now() - clock.at(holder.create_time()), runs_torch(holder))


def _dead_address(process: psutil.Process) -> str | None:
    """Returns one of this host's addresses from which neither the process nor a test connection gets an answer."""
    dialled = set()
    with contextlib.suppress(psutil.Error):
        waiting = (c for c in process.net_connections("tcp") if c.status == psutil.CONN_SYN_SENT)
        dialled = {c.raddr.ip.removeprefix("::ffff:") for c in waiting if c.raddr}
    return next((one for one in sorted(dialled) if network.is_own(one) and not network.can_connect(one)), None)
