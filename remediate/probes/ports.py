"""Who holds a port, and which port is free. Nothing here connects to the holder."""

import contextlib
import errno
import os
import random
import re
import socket
import sys
from collections.abc import Mapping, Sequence

import psutil

from ..command.launchers import program_name
from ..model.answer import Answer
from ..model.host import Holder
from ..process import tree

# Below every system's range for outgoing connections, which could take the port before the job binds it.
CANDIDATES = range(20_000, 32_000)
_TRIES = 200
_MAX_CLAIMS = 16
_claims: list[socket.socket] = []


def can_bind(port: int) -> bool:
    """Binds as torch's store does: on every address, of both families."""
    addresses = [(socket.AF_INET, "0.0.0.0"), (socket.AF_INET6, "::")]
    if sys.platform != "linux":  # Elsewhere that succeeds beside a holder of loopback, who then gets the ranks' calls.
        addresses.append((socket.AF_INET, "127.0.0.1"))
    for family, address in addresses:
        try:
            listener = socket.socket(family)
        except OSError:
            continue  # This host lacks the family.
        with listener:
            if os.name == "posix":  # On Windows the option would let us take a port that is in use.
                listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                listener.bind((address, port))
            except (OSError, OverflowError):
                return False
    return True


def free_port() -> int | None:
    """Returns a random free port, since watchers that lose the same port must not move to the same one."""
    choices = random.SystemRandom().sample(CANDIDATES, _TRIES)
    return next((port for port in choices if can_bind(port) and claim(port)), None)


def claim(port: int) -> bool:
    """Holds the UDP port of that number: it hinders no store, other watchers see it, and it ends with us."""
    holder = socket.socket(type=socket.SOCK_DGRAM)
    try:
        holder.bind(("127.0.0.1", port))
    except OSError as error:
        holder.close()
        return error.errno != errno.EADDRINUSE
    _claims.append(holder)
    while len(_claims) > _MAX_CLAIMS:
        _claims.pop(0).close()
    return True


def unprobed_port() -> int:
    """Returns a port for a master on another host. Few of these are taken anywhere."""
    return random.SystemRandom().choice(CANDIDATES)


def holding_process(port: int) -> psutil.Process | None:
    with contextlib.suppress(psutil.Error, OSError):
        bound = [c for c in psutil.net_connections("tcp") if c.pid and c.laddr and c.laddr.port == port]
        for connection in sorted(bound, key=lambda connection: connection.status != psutil.CONN_LISTEN):
            return tree.find(connection.pid or 0)
    return None


def find_holder(port: int, command: Sequence[str], env: Mapping[str, str]) -> Holder | None:
    if can_bind(port):
        return None
    process = holding_process(port)
    if process is None:
        return Holder()
    try:
        ours = {psutil.Process(), *psutil.Process().parents()}
        lineage = [ancestor for ancestor in (process, *process.parents()) if ancestor not in ours]
        is_same = Answer.any(_runs(ancestor, command, env) for ancestor in lineage)
        return Holder(process.pid, tree.name_of(process), is_same)
    except psutil.Error:
        return Holder()


def find_duplicate(command: Sequence[str], env: Mapping[str, str], own: tree.ProcessTree) -> Holder | None:
    """Finds another run of this command. A port's holder may be on another host while its launcher is here."""
    ours = {psutil.Process(), *psutil.Process().parents()}
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            is_duplicate = process not in ours and _runs(process, command, env) is Answer.YES and not own.holds(process)
            if is_duplicate and process.environ().get("SLURM_JOB_ID") == env.get("SLURM_JOB_ID"):
                return Holder(process.pid, tree.name_of(process), Answer.YES)
    return None


def _runs(process: psutil.Process, command: Sequence[str], env: Mapping[str, str]) -> Answer:
    """Whether it is this command, in this folder, on the same GPUs."""
    try:
        # An interpreter comes before a script such as torchrun, so compare from the end.
        theirs = process.cmdline()[-len(command) :]
        if not theirs or theirs[1:] != list(command[1:]) or _unversioned(theirs[0]) != _unversioned(command[0]):
            return Answer.NO
        their_env = process.environ()
        gpus = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
        has_same_gpus = all(their_env.get(name) == env.get(name) for name in gpus)
        return Answer.of(has_same_gpus and os.path.samefile(process.cwd(), "."))
    except (psutil.Error, OSError):
        return Answer.UNKNOWN


def _unversioned(program: str) -> str:
    return re.sub(r"[\d.]+$", "", program_name(program))
