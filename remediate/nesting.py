"""ddp-watch inside ddp-watch: the inner one sees the ranks, so the outer one leaves the job to it."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from .channel import VARIABLE, Channel
from .launchers import program_name

OBJECTION = "another ddp-watch inside this command is in charge of the job"
_SIGN = "inner-watcher"


def tell_outer_watcher() -> None:
    if folder := os.environ.get(VARIABLE):
        with contextlib.suppress(OSError):
            Path(folder, _SIGN).touch()


def has_inner_watcher(channel: Channel, command: Sequence[str]) -> bool:
    """One on another host may be unable to leave its sign."""
    is_named = channel.is_shared and any(program_name(word) == "ddp-watch" for word in command)
    return is_named or os.path.exists(channel.folder / _SIGN)
