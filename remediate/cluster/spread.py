"""A command such as srun, which starts the ranks on other hosts. Nothing about this host holds for them."""

import json
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..channel import SETTINGS_VARIABLE, VARIABLE
from ..fix import Launch
from ..launchers import LauncherCall, find_launcher

_MOST_PEERS = 2
_HOOK_VARIABLES = (VARIABLE, SETTINGS_VARIABLE, "DDP_WATCH_HOOK", "PYTHONPATH")


def spreading_call(command: Sequence[str], env: Mapping[str, str]) -> LauncherCall | None:
    call = find_launcher(command)
    if call is None or call.launcher.name not in ("srun", "mpirun"):
        return None
    # Inside an allocation, mpirun spreads over its nodes without being told to.
    is_allocated = env.get("SLURM_JOB_NUM_NODES", "1") != "1" or any(
        name in env for name in ("PBS_NODEFILE", "LSB_HOSTS", "PE_HOSTFILE", "OMPI_MCA_orte_default_hostfile")
    )
    return call if call.launcher.name == "srun" or is_allocated or call.may_span_hosts else None


def carrying(
    launch: Launch, call: LauncherCall, env: Mapping[str, str], hang_timeout: float | None = None
) -> tuple[list[str], dict[str, str]]:
    """The command and environment that take the fixes to the other hosts, which may share no folder with us."""
    command, settings = list(launch.command), launch.hook_settings
    if "find_interface" in settings:
        settings["peers"] = _named_hosts(call)
    # Our PYTHONPATH would replace the other hosts' own, so it is added only for a fix that needs the hook.
    names = [
        *(name for name, value in launch.env_changes.items() if value is not None),
        *_HOOK_VARIABLES * bool(settings),
    ]
    if names and _is_open_mpi(call, env):
        command[call.start : call.start] = [word for name in names for word in ("-x", name)]
    if hang_timeout is not None:
        settings["beat_seconds"] = hang_timeout / 4
    return command, {**env, SETTINGS_VARIABLE: json.dumps(settings)}


def _is_open_mpi(call: LauncherCall, env: Mapping[str, str]) -> bool:
    """srun and MPICH pass every variable on; Open MPI passes on those that are named."""
    program = shutil.which(call.command[call.start - 1], path=env.get("PATH"))
    return bool(program and re.search("orterun|prterun|openmpi", os.path.basename(os.path.realpath(program)))) or bool(
        program and call.launcher.name == "mpirun" and Path(os.path.realpath(program)).with_name("ompi_info").exists()
    )


def _named_hosts(call: LauncherCall) -> list[str]:
    for option in filter(call.has, call.launcher.host_options):
        listed = call.value(option) or ""
        if "file" in option:
            try:
                listed = re.sub(r"[ \t#].*", "", Path(listed).read_text(errors="replace"))
            except OSError:
                continue
        names = (re.sub(r":\d+$", "", name) for name in re.split(r"[,\s]+", listed) if name)
        return list(dict.fromkeys(names))[:_MOST_PEERS]
    return []
