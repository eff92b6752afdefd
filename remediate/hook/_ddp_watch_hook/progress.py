"""How far this process has come: joined, and computing on which device."""

from __future__ import annotations

import os
import sys
import time

from . import channel, environment

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class State:
    def __init__(self, started: float) -> None:
        self.started = started
        self.children = 0
        self.is_rank = False
        self.is_launcher = False
        self.connects_lazily = False  # The group exists, but no traffic has yet shown that it works.
        self.has_saved = False
        self.steps = 0
        self.next_beat = 0.0
        self.seen: set[tuple[str, str]] = set()


state = State(channel.STARTED)


def reset() -> None:
    global state
    state = State(time.time())


def become_rank() -> None:
    if not state.is_rank:
        from . import stack

        state.is_rank = True
        channel.emit(
            "rank",
            ppid=os.getppid(),
            started=state.started,
            children=state.children,
            answers_for_stack=stack.offer(),
            **whereabouts(),
            env=environment.relevant(),
            starting_env=environment.relevant(channel.STARTING_ENV),
        )


def whereabouts() -> dict[str, object]:
    torch = sys.modules["torch"]
    argv = getattr(sys, "argv", [])[:100]
    return {"argv": argv, "cwd": os.getcwd(), "python": sys.executable, "torch_file": torch.__file__}


def note_traffic() -> None:
    """Something returned that could not have without a working group."""
    if state.connects_lazily:
        state.connects_lazily = False
        channel.emit("joined")


def note_computing(how: str, tensor: Any) -> None:
    """Reads only the tensor's metadata, so it neither creates a GPU context nor waits for one."""
    device = str(tensor.device)
    if (how, device) in state.seen or device == "meta" or type(tensor).__name__ == "FakeTensor":
        return
    state.seen.add((how, device))
    become_rank()
    channel.emit("computing", how=how, device=device)
