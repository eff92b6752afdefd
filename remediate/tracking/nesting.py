"""ddp-watch inside ddp-watch: the inner one sees the ranks, so the outer one leaves the job to it."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from ..command.launchers import program_name
from ..hook._ddp_watch_hook.variables import CHANNEL
from .channel import Channel

_MARKER = "inner-watcher"


def tell_outer_watcher() -> None:
    if folder := os.environ.get(CHANNEL):
        with contextlib.suppress(OSError):
            Path(folder, _MARKER).touch()


def has_inner_watcher(channel: Channel, command: Sequence[str]) -> bool:
    """Whether one left its marker. One on another host may be unable to, so the command is searched too."""
    is_named = channel.is_shared and any(program_name(word) == "ddp-watch" for word in command)
    return is_named or os.path.exists(channel.folder / _MARKER)
