"""Keeps the variables that a fix set in force, whatever the script assigns, and reports those that matter."""

from __future__ import annotations

import os

from . import channel
from .patching import Call, user_frames, wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Mapping

_REPORTED = (
    "MASTER_ADDR",
    "MASTER_PORT",
    "RANK",
    "WORLD_SIZE",
    "LOCAL_RANK",
    "LOCAL_WORLD_SIZE",
    "GLOO_SOCKET_IFNAME",
    "GLOO_DEVICE_TRANSPORT",
    "NCCL_SOCKET_IFNAME",
    "NCCL_SOCKET_FAMILY",
    "NCCL_COMM_ID",
    "NCCL_DEBUG",
    "NCCL_DEBUG_FILE",
    "CUDA_VISIBLE_DEVICES",
    "TORCHELASTIC_USE_AGENT_STORE",
    "TORCHELASTIC_RESTART_COUNT",
    "TORCHELASTIC_MAX_RESTARTS",
    "OMPI_COMM_WORLD_SIZE",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "PMI_SIZE",
    "MPI_LOCALNRANKS",
    "SLURM_STEP_NUM_TASKS",
    "PYTHONPATH",
    "LD_LIBRARY_PATH",
)


def relevant(variables: Mapping[str, str] = os.environ) -> dict[str, str]:
    return {name: variables[name] for name in _REPORTED if name in variables}


def _take_armed(armed: dict[str, str | None]) -> None:
    """Variables for a job whose parent started before the fix. Set once: its launcher may change them for its ranks."""
    mark = repr(sorted(armed.items()))
    if armed and os.environ.get("DDP_WATCH_ARMED") != mark:
        os.environ["DDP_WATCH_ARMED"] = mark
        for name, value in armed.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value


def pin() -> None:
    settings = channel.settings()
    _take_armed(settings.get("armed_env", {}))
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
    channel.emit("overrode", setting=setting, found=found, value=value, frames=user_frames())
