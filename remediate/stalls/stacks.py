"""Where a rank stands."""

import contextlib
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass

import psutil

from ..channel import Channel
from ..jobs import Member
from ..probes.script import shown_path
from ..process.tree import ask_for_stack

_FRAME = re.compile(r'File "(.+)", line (\d+) in ')
_LIBRARY = re.compile(r"-packages[/\\]|[/\\]lib[/\\]python\d|\\Lib\\|_ddp_watch_hook|^<")
# DDP waits for its peers in the backward pass, and at the start of the forward pass.
_WAITS_FOR_PEERS = re.compile(r"[/\\]torch[/\\](distributed|nn[/\\]parallel|autograd)[/\\]")
_ANSWER_SECONDS = 1.0


@dataclass(frozen=True)
class Stack:
    """Innermost frame first; empty where the rank did not answer."""

    frames: tuple[tuple[str, str], ...] = ()

    @property
    def is_in_collective(self) -> bool:
        return any(_WAITS_FOR_PEERS.search(file) for file, _ in self.frames[:1])

    @property
    def place(self) -> str | None:
        own = [frame for frame in self.frames if not _LIBRARY.search(frame[0])]
        return next((f"{shown_path(file)}:{line}" for file, line in own or self.frames), None)


def take_stacks(ranks: Sequence[Member], channel: Channel) -> dict[Member, Stack]:
    texts = {rank: "" for rank in ranks if rank.answers_for_stack and rank.process is not None}
    for rank in texts:
        channel.take_stack(rank.pid)
        with contextlib.suppress(psutil.Error):
            if rank.process is not None:
                ask_for_stack(rank.process)
    deadline = time.monotonic() + _ANSWER_SECONDS
    while texts and time.monotonic() < deadline:
        time.sleep(0.1)
        before = dict(texts)
        texts = {rank: f"{text}\n{channel.take_stack(rank.pid)}".strip() for rank, text in texts.items()}
        if all(texts.values()) and texts == before:
            break
    return {rank: Stack(tuple(_FRAME.findall(texts.get(rank, "")))) for rank in ranks}
