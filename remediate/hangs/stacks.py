"""Reads where a rank stands from samples of its stack."""

import re
from dataclasses import dataclass

from ..command.script import shown_path
from ..model.observations import StacksSampled
from ..state.jobs import Job
from ..state.processes import TrackedProcess

_LIBRARY = re.compile(r"-packages[/\\]|[/\\]lib[/\\]python\d|\\Lib\\|_ddp_watch_hook|^<")
# DDP waits for its peers in the backward pass, and at the start of the forward pass.
_WAITS_FOR_PEERS = re.compile(r"[/\\]torch[/\\](distributed|nn[/\\]parallel|autograd)[/\\]")
_FRESH_SECONDS = 5.0


@dataclass(frozen=True)
class Stack:
    """Frames as file and line, innermost first. There are none where the rank did not answer."""

    frames: tuple[tuple[str, int], ...]

    @classmethod
    def of(cls, rank: TrackedProcess, sample: StacksSampled) -> "Stack":
        return cls(sample.stacks.get(rank.pid, ()))

    @property
    def is_in_collective(self) -> bool:
        return bool(self.frames) and _WAITS_FOR_PEERS.search(self.frames[0][0]) is not None

    def place(self, cwd: str) -> str | None:
        """Returns the innermost line of the user's own code, or else the innermost line."""
        own = [frame for frame in self.frames if not _LIBRARY.search(frame[0])]
        return next((f"{shown_path(file, cwd)}:{line}" for file, line in own or self.frames), None)


def samples_since(job: Job, time: float) -> list[StacksSampled]:
    return [sample for sample in job.samples if sample.time >= time]


def is_fresh(sample: StacksSampled, now: float) -> bool:
    """Whether a job may be stopped for what this sample shows."""
    return now - sample.time < _FRESH_SECONDS
