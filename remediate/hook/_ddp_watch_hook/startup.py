"""Fixes that must be in place before the script's first line."""

from __future__ import annotations

import os
import re
import sys

from . import environment
from .patching import safely

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# How each scheduler names RANK, WORLD_SIZE and LOCAL_RANK. mpirun comes first, since it may run inside a Slurm job.
_SCHEDULERS = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"),
)


def apply(settings: dict[str, Any], targets: dict[str, str]) -> None:
    """`targets` are the modules that the hook waits for, to which a fix may add."""
    safely(environment.pin)
    for name, fix in (
        ("env", environment.guard),
        ("derive_ranks", _derive_ranks),
        ("limits", _raise_limits),
        ("local_rank_flag", _respell_local_rank),
        ("arguments", _edit_arguments),
        (
            "keywords",
            lambda switches: targets.update({s["module"]: "graphs.patch_keywords" for s in switches.values()}),
        ),
    ):
        if settings.get(name):
            safely(fix, settings[name])


def _derive_ranks(_: object) -> None:
    for rank, size, local_rank in _SCHEDULERS:
        if rank in os.environ and size in os.environ and "RANK" not in os.environ:
            found = os.environ
            found.update(RANK=found[rank], WORLD_SIZE=found[size], LOCAL_RANK=found.get(local_rank, found[rank]))
            environment.report_override("derive_ranks", None, found[rank])
            if "SLURM_STEP_NODELIST" in found:
                from .nodes import step_hosts

                found.setdefault("MASTER_ADDR", step_hosts()[0])


def _raise_limits(limits: dict[str, int]) -> None:
    if sys.platform == "win32":
        return
    import resource

    for name, soft in limits.items():
        kind = getattr(resource, name)
        resource.setrlimit(kind, (soft, resource.getrlimit(kind)[1]))


def _respell_local_rank(spelling: str) -> None:
    for index, argument in enumerate(sys.argv):
        if re.match(r"--local[-_]rank=", argument) and not argument.startswith(spelling):
            sys.argv[index] = spelling + argument[len(spelling) :]
            environment.report_override("local_rank_flag", argument, sys.argv[index])


def _edit_arguments(edits: dict[str, Any]) -> None:
    """Changes the arguments of a script that something other than the command itself starts."""
    edit = edits.get(os.path.abspath(sys.argv[0]))
    if edit is None:
        return
    rest, start = sys.argv[1:], 0
    for word in edit["remove"]:
        # A value such as "1" may also belong to an earlier option, so look from where its flag stood.
        if word not in rest:
            return
        start = rest.index(word, 0 if word.startswith("-") else start)
        del rest[start]
    sys.argv[1:] = edit["add"] + rest if edit["first"] else rest + edit["add"]
    environment.report_override("arguments", edit["remove"], edit["add"])
