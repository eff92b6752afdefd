"""What changes about a decision under Slurm."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..decision import Decision
from ..launchers import find_launcher

_TAIL_BYTES = 256 << 10
_ENDED_BY_SLURM = re.compile(
    rb"\*\*\* .{0,200}CANCELLED AT \S+ DUE TO (TIME LIMIT|PREEMPTION|JOB REQUEUE|NODE FAILURE)"
)


def under_slurm(decision: Decision, command: Sequence[str], log: Path) -> Decision:
    call = find_launcher(command)
    if "SLURM_JOB_ID" not in os.environ and (call is None or call.launcher.name != "srun"):
        return decision
    diagnosis = decision.diagnosis
    if diagnosis.cause == "gpu-hardware" and diagnosis.host:
        name = diagnosis.host if diagnosis.host[0].isdigit() else diagnosis.host.partition(".")[0]
        others = (advice for advice in diagnosis.advice if "--exclude" not in advice)
        advice = (f"Resume on other nodes: `sbatch --exclude={name} ...`.", *others)
        return replace(decision, diagnosis=replace(diagnosis, advice=advice))
    if diagnosis.cause == "terminated" or _was_ended_by_slurm(log):
        return decision.unless("the job was stopped from outside, and under Slurm that is for the scheduler to undo")
    return decision


def _was_ended_by_slurm(log: Path) -> bool:
    try:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - _TAIL_BYTES))
            return _ENDED_BY_SLURM.search(file.read(_TAIL_BYTES)) is not None
    except OSError:
        return False
