"""Reads where a rank stands from its stack."""

import re
from dataclasses import dataclass

from ddp_watch.analyzer.collectives import users_frame

from ..command.script import shown_path
from ..model.observations import StacksSampled
from .processes import TrackedProcess

# DDP waits for its peers in the backward pass, and at the start of the forward pass.
_IN_MODEL = re.compile(r"[/\\]torch[/\\](nn[/\\]parallel|autograd)[/\\]")
_DISTRIBUTED = re.compile(r"[/\\]torch[/\\]distributed[/\\]")
_LOADER = re.compile(r"[/\\]torch[/\\]utils[/\\]data[/\\]dataloader\.py")
_SUBPROCESS = re.compile(r"[/\\]subprocess\.py")
# These wake now and then while they wait, as for a DataLoader's worker.
_POLLS = re.compile(rf"[/\\](threading|queue|selectors|multiprocessing[/\\]\w+)\.py|{_LOADER.pattern}")


@dataclass(frozen=True)
class Stack:
    """Frames as file and line, innermost first. There are none where the rank did not answer."""

    frames: tuple[tuple[str, int], ...]
    awaits_collective: bool = False

    @classmethod
    def of(cls, rank: TrackedProcess, sample: StacksSampled | None) -> "Stack":
        """Without a sample, it is the stack with which the rank last reported that it stands still."""
        report = rank.no_progress
        frames = sample.stacks.get(rank.pid, ()) if sample else report.frames if report else ()
        is_reported = report is not None and report.is_blocked and bool(report.has_unfinished)
        awaits = rank.awaits_collective or (is_reported and rank.backend == "nccl")
        return cls(tuple(frame for frame in frames if "_ddp_watch_hook" not in frame[0]), awaits)

    @property
    def is_in_model(self) -> bool:
        return bool(self.frames) and _IN_MODEL.search(self.frames[0][0]) is not None

    @property
    def is_in_collective(self) -> bool:
        """Whether it waits for its peers. On NCCL it may do that at any line, such as its next `.item()`."""
        is_in_call = bool(self.frames) and _DISTRIBUTED.search(self.frames[0][0]) is not None
        return self.awaits_collective or self.is_in_model or is_in_call

    @property
    def is_in_distributed(self) -> bool:
        """Whether it is inside a call of torch.distributed's. A functional collective goes on through an operator."""
        return any(_DISTRIBUTED.search(file) for file, _ in self.frames[:2])

    @property
    def is_polling(self) -> bool:
        return bool(self.frames) and _POLLS.search(self.frames[0][0]) is not None

    @property
    def waits_for_loader(self) -> bool:
        return self.is_polling and any(_LOADER.search(file) for file, _ in self.frames)

    @property
    def waits_for_program(self) -> bool:
        return any(_SUBPROCESS.search(file) for file, _ in self.frames[:3])

    @property
    def position(self) -> list[tuple[str, int]]:
        """The frames that change only when the rank gets further."""
        return [frame for frame in self.frames if not _POLLS.search(frame[0])]

    def place(self, cwd: str) -> str | None:
        frame = users_frame(self.frames)
        return f"{shown_path(frame[0], cwd)}:{frame[1]}" if frame else None
