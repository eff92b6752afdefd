"""Keeps the variables that a fix set in force, whatever the script assigns."""

from __future__ import annotations

import os

from . import channel, events, variables
from .patching import Call, user_frames, wrap


def relevant() -> dict[str, str]:
    return variables.relevant(os.environ)


def _apply_deferred(deferred: dict[str, str | None]) -> None:
    """Sets the variables of a fix that came after the parent started.

    They are set only once, because the job's launcher may change them for its ranks.
    """
    mark = repr(sorted(deferred.items()))
    if deferred and os.environ.get("DDP_WATCH_DEFERRED") != mark:
        os.environ["DDP_WATCH_DEFERRED"] = mark
        for name, value in deferred.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value


def pin() -> None:
    settings = channel.settings()
    _apply_deferred(settings.get("deferred_env", {}))
    for name, value in settings.get("env", {}).items():
        found = os.environ.get(name)
        if found == value:
            continue
        if value is None:
            del os.environ[name]
        else:
            os.environ[name] = value
        report_override(name, found, value)


def guard(pinned: dict[str, str | None]) -> None:
    """NCCL may read a variable without any call of torch's in between, so an assignment is undone at once."""

    def after_assignment(call: Call) -> None:
        name = call.get("key")
        if name in pinned and call.get("value") != pinned[name] and call.get("self") is os.environ:
            pin()

    wrap(type(os.environ), "__setitem__", after=after_assignment, names=("self", "key", "value"))


def report_override(setting: str, found: object, value: object) -> None:
    channel.emit(events.SettingApplied(setting=setting, found=str(found), value=str(value), frames=user_frames()))
