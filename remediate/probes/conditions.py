"""Checks, before a launch, that the fault which a remembered fix cured is still there."""

import os
import socket
from collections.abc import Callable, Iterable
from pathlib import Path

from ..command.script import find_mention
from ..model.fix import Condition
from ..process import limits
from . import network


def file_stamp(path: str) -> str:
    """Changes when the file is edited, or its package is reinstalled."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_mtime_ns}:{status.st_size}"


def _interface_connects(name: str) -> bool:
    return any(map(network.can_connect, network.own_addresses().get(name, [])[:1]))


# Stored conditions name these keys, so a key may be added but never changed.
_CHECKS: dict[str, Callable[..., bool]] = {
    "variable-is": lambda name, value: os.environ.get(name) == value,
    "file-mentions": lambda file, pattern: find_mention([Path(file)], pattern) is not None,
    "file-unchanged": lambda file, stamp: file_stamp(file) == stamp != "",
    "host-name-is": lambda name: socket.gethostname() == name,
    "host-unusable": lambda host: not network.is_usable_here(host),
    "interface-connects": _interface_connects,
    "interface-fails": lambda name: name in network.own_addresses() and not _interface_connects(name),
    "interface-missing": lambda name: not any(own.startswith(name) for own in network.own_addresses()),
    "soft-limit-is": lambda name, soft: str(limits.current().get(name, [None])[0]) == soft,
}


def still_hold(conditions: Iterable[Condition]) -> bool:
    """A condition from a newer release, which we cannot check, does not hold."""
    return all(kind in _CHECKS and _CHECKS[kind](*arguments) for kind, *arguments in conditions)
