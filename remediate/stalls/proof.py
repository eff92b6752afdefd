"""Proof that ranks which have not joined never will. A slow rank, a held port or an absent master is no proof."""

import contextlib
import socket
import time

import psutil

from ddp_watch.analyzer.diagnosis import Diagnosis, Evidence

from ..jobs import Job, Member, StoreCall, Verdict
from ..probes import network, ports
from ..process.tree import ProcessTree, runs_torch

# A working store answers within milliseconds, but name lookups on the way to it can take seconds.
PATIENCE_SECONDS = 10.0
PATIENCE_WITH_A_STORE_SECONDS = 22.0


def waiting_since(member: Member) -> float | None:
    """Since when it has waited for a store or for its peers."""
    if member.ending is not None:
        return None
    if member.pending_store is not None:
        return member.pending_store.since
    return member.joining_since or (member.initialised_at if member.joined_at is None else None)


def prove_hopeless(job: Job, tree: ProcessTree, *, is_whole: bool) -> Verdict | None:
    for member in list(job.members):
        since, call = waiting_since(member), member.pending_store
        if since is None or time.time() - since < PATIENCE_SECONDS:
            continue
        if call is None:
            diagnosis = _dials_in_vain(member) if is_whole else None
        else:
            diagnosis = _misses_its_agent(job, member, call)
            if is_whole:
                diagnosis = diagnosis or _unusable_address(job, call)
            if is_whole or member.lost_bind:
                diagnosis = diagnosis or _silent_stranger(job, call, tree)
        if diagnosis is not None:
            return Verdict(time.time(), diagnosis, member)
    return None


def _found(cause: str, summary: str, seen: str, advice: str, **details: object) -> Diagnosis:
    values = {name: str(value) for name, value in details.items()}
    return Diagnosis(cause, "high", summary, f"stall.{cause}", (Evidence(0, seen),), (advice,), details=values)


def _waited(call: StoreCall) -> str:
    return f"waited {time.time() - call.since:.0f} s for the store at {call.host}:{call.port}"


def _is_served_by_us(job: Job, port: int) -> bool:
    return any(call.serves and call.port == port and not call.error for member in job.members for call in member.stores)


def _misses_its_agent(job: Job, member: Member, call: StoreCall) -> Diagnosis | None:
    given = member.starting_env
    if given.get("TORCHELASTIC_USE_AGENT_STORE") != "True" or member.joining_since is None or call.serves:
        return None
    agents_ports = {given.get("MASTER_PORT"), *(str(own.port) for own in (job.launcher.stores if job.launcher else []))}
    # The script may be about to serve that port itself, from a rank 0 that is not yet waiting.
    first_rank_waits = any(rank.rank == 0 and rank.pending_store for rank in job.ranks)
    if str(call.port) in agents_ports or not first_rank_waits or _is_served_by_us(job, call.port):
        return None
    return _found(
        "master-unreachable",
        f"The ranks dial port {call.port}, but torchrun's store is on port {given.get('MASTER_PORT')}.",
        f"rank {member.rank} {_waited(call)}, which nobody serves",
        "Under torchrun, leave MASTER_ADDR, MASTER_PORT and init_method to the launcher.",
        port=call.port,
        agent_port=given.get("MASTER_PORT"),
    )


def _unusable_address(job: Job, call: StoreCall) -> Diagnosis | None:
    # Only where the store is ours do we know that the address ought to lead here.
    if not _is_served_by_us(job, call.port) or network.is_usable_here(call.host):
        return None
    addresses = network.resolve(call.host)
    is_name = call.host == socket.gethostname() or not addresses
    if not addresses:
        problem = "does not resolve" if call.host else "is empty"
    else:
        problem = "cannot be dialled" if any(map(network.is_own, addresses)) else "is not an address of this host"
    return _found(
        "bad-hostname" if is_name else "master-unreachable",
        f"Every rank is on this host, but the master's {'name' if is_name else 'address'} {call.host!r} {problem}.",
        f"the job {_waited(call)}",
        "Use 127.0.0.1 as the master's address.",
        address=call.host,
        port=call.port,
    )


def _silent_stranger(job: Job, call: StoreCall, tree: ProcessTree) -> Diagnosis | None:
    """The job's own unanswered connection is the test, so nothing of ours is ever sent to the stranger."""
    if _is_served_by_us(job, call.port) or not network.is_usable_here(call.host) or ports.can_bind(call.port):
        return None
    holder = ports.holding_process(call.port)
    if holder is not None and (tree.holds(holder) or time.time() - holder.create_time() < PATIENCE_SECONDS):
        return None
    may_be_a_store = holder is None or runs_torch(holder) is not False
    if may_be_a_store and time.time() - call.since < PATIENCE_WITH_A_STORE_SECONDS:
        return None
    return held_in_silence(call)


def held_in_silence(call: StoreCall) -> Diagnosis:
    return _found(
        "port-in-use",
        f"Port {call.port} is taken, by something that does not answer as a store.",
        f"the job {_waited(call)}, and got no answer",
        "Give the job a free port.",
        port=call.port,
    )


def _dials_in_vain(member: Member) -> Diagnosis | None:
    """The backend has published one of this host's addresses, and packets to it are lost."""
    dialled = set()
    with contextlib.suppress(psutil.Error):
        connections = member.process.net_connections("tcp") if member.process else []
        dialled = {
            c.raddr.ip.removeprefix("::ffff:") for c in connections if c.status == psutil.CONN_SYN_SENT and c.raddr
        }
    for address in sorted(dialled):
        if network.is_own(address) and not network.can_connect(address):
            return _found(
                "wrong-interface",
                f"The ranks dial each other at {address}, which cannot be reached even from this host.",
                f"rank {member.rank} gets no answer from {address}, and nor did a test connection",
                "Name a working interface in GLOO_SOCKET_IFNAME and NCCL_SOCKET_IFNAME.",
                address=address,
            )
    return None
