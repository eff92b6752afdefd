"""Finds another run of the command that is being watched."""

import contextlib
import os
import re
from collections.abc import Mapping, Sequence

import psutil

from ..command.launchers import program_name
from ..model.host import Holder
from ..process import tree

# A job with other values of these is another job.
_PLACE = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "SLURM_JOB_ID", "RANK")
# A watcher may have moved the other run's port, or added one.
_PORT_OPTION = re.compile(r"(?i)\0--[\w.-]*(port|endpoint|url)[=\0][^\0]*")
_INTERPRETER_OPTION = re.compile(r"(?<=\0python)(\0-[uBOsE]+)+")


def find_duplicate(
    command: Sequence[str], env: Mapping[str, str], own: tree.ProcessTree, holder: int | None
) -> Holder | None:
    """Returns a process that runs this command, in this folder and on the same GPUs.

    It must be older than this watcher, or stand behind the port's `holder`. Of two that start together, one goes on.
    """
    we, holding = psutil.Process(), tree.find(holder) if holder else None
    ours, behind_port = {we, *tree.ancestors(we)}, {holding, *tree.ancestors(holding)} if holding else set()
    wanted, age = _canonical(command), (we.create_time(), we.pid)
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process in ours or not (process in behind_port or (process.create_time(), process.pid) < age):
                continue
            # An interpreter or a watcher comes before the command, so the ends are compared.
            if not os.path.samefile(process.cwd(), ".") or not _canonical(process.cmdline()).endswith(wanted):
                continue
            if all(process.environ().get(name) == env.get(name) for name in _PLACE) and not own.holds(process):
                return Holder(process.pid, tree.name_of(process))
    return None


def _canonical(command: Sequence[str]) -> str:
    """Returns the command in a form that is the same however its paths, programs and ports are spelt."""
    text = "".join(f"\0{_canonical_word(word)}" for word in command)
    return _INTERPRETER_OPTION.sub("", _PORT_OPTION.sub("", text)).replace(
        "\0python\0-m\0torch.distributed.run", "\0torchrun"
    )


def _canonical_word(word: str) -> str:
    if word.startswith("--"):
        option, equals, value = word.partition("=")
        return option.replace("_", "-") + (f"\0{_canonical_word(value)}" if equals else "")
    name = program_name(word)
    if re.fullmatch(r"python[\d.]*", name):
        return "python"
    # A program is mostly found on PATH, and then stands in the process table with its folder.
    is_program = "." not in name and os.path.isfile(word) and os.access(word, os.X_OK)
    return name if is_program else os.path.realpath(word) if os.path.exists(word) else word
