"""Picks out the fixes that were deferred for this process's script. Other scripts of the command must not get them."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .settings import HookSettings

# Names the scripts whose fixes this process inherits, as a launcher's ranks and a script's workers do.
_VARIABLE = "DDP_WATCH_DEFERRED_FOR"


def merge(settings: HookSettings) -> HookSettings:
    merged: Any = dict(settings)
    words = [*getattr(sys, "argv", ()), *getattr(sys, "orig_argv", ())]
    own = {*words, *(os.path.abspath(word) for word in words if word.endswith(".py")), os.environ.get(_VARIABLE)}
    for entry in settings.get("deferred", ()):
        if own.isdisjoint(entry["names"]):
            continue
        merged["deferred_env"] = {**merged.get("deferred_env", {}), **entry["env"], _VARIABLE: entry["names"][0]}
        for name, value in entry["settings"].items():
            merged[name] = {**merged.get(name, {}), **value} if isinstance(value, dict) else value
    result: HookSettings = merged
    return result
