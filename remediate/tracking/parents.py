"""Tells whether anything could still restart a rank that has failed."""

import os
from collections.abc import Sequence

import psutil

from ..model.answer import Answer
from ..process import tree
from ..state.processes import TrackedProcess
from ..state.run import RunState
from .channel import Channel

# These have no way to pause but to start a child, so one with no new child is waiting for an old one.
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "make", "cmd")


def parents_only_wait(
    failed: TrackedProcess, peers: Sequence[psutil.Process], state: RunState, own: tree.ProcessTree, channel: Channel
) -> Answer:
    """Looks at each ancestor of the failed rank, up to the first that it shares with its blocked peers."""
    try:
        lines = [[peer, *(parent for parent in tree.ancestors(peer) if own.holds(parent))] for peer in peers]
        lineage = {process for line in lines for process in line}
        parent = tree.find(failed.ppid)
        if parent is None or not own.holds(parent) or not tree.is_alive(parent):
            # Whoever could restart it is above the peers too.
            above = lines[0][1:] if lines else []
            parents = above[: next((n for n, one in enumerate(above) if not _is_shell(one)), len(above)) + 1]
        else:
            line = [parent, *(one for one in tree.ancestors(parent) if own.holds(one))]
            parents = line[: next((n for n, one in enumerate(line) if one in lineage), len(line)) + 1]
        answers = [_is_busy(one, failed, lineage, state, channel) for one in parents if one not in peers]
    except (psutil.Error, OSError):
        return Answer.UNKNOWN
    is_busy = Answer.any(answers) if peers else Answer.UNKNOWN
    return is_busy if is_busy is Answer.UNKNOWN else Answer.of(is_busy is Answer.NO)


def _is_busy(
    parent: psutil.Process, failed: TrackedProcess, lineage: set[psutil.Process], state: RunState, channel: Channel
) -> Answer:
    if parent.pid in state.stubs:
        return Answer.NO
    # A parent starts a child and then waits, so its wait must be seen before its children are listed.
    is_sleeping, awaited = parent.status() == psutil.STATUS_SLEEPING, channel.awaited_child(parent.pid)
    children = [child for child in parent.children() if tree.is_alive(child)]
    blocked = [child for child in children if child in lineage]
    if not blocked:
        return Answer.YES
    # A newer child may be the replacement, or the pause before it.
    newest = max((child.create_time(), child.pid) for child in blocked)
    others = [
        child for child in children if child not in lineage and state.stubs.get(child.pid, child.pid) != failed.pid
    ]
    if any((child.create_time(), child.pid) > newest for child in others):
        return Answer.YES
    if _is_shell(parent):
        return Answer.of(os.name == "posix" and not is_sleeping)
    return Answer.NO if awaited in {process.pid for process in lineage} else Answer.UNKNOWN


def _is_shell(process: psutil.Process) -> bool:
    """Goes by the program, because a script's process is named after the script."""
    return os.path.basename(tree.executable(process)).lower().removesuffix(".exe") in _SHELLS
