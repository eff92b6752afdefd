"""Tells a kill for memory from any other SIGKILL, by the kernel's counters."""

from dataclasses import replace

from ddp_watch.analyzer.diagnosis import Diagnosis, Evidence
from ddp_watch.signatures import causes

from ..model.findings import BARE_KILLS
from ..model.host import MemoryKills

_OTHER_KILLERS = (
    "Find out who sent it: a person, a script's `kill -9` or `timeout`, or a scheduler whose grace period ran out.",
    "earlyoom and systemd-oomd kill for memory before the kernel does. `journalctl | grep -i oom` shows their kills.",
)


def explain_kill(diagnosis: Diagnosis, before: MemoryKills, after: MemoryKills) -> Diagnosis:
    """A kill elsewhere on the host proves nothing either way, and leaves the diagnosis as it is."""
    if diagnosis.signature not in BARE_KILLS:
        return diagnosis
    if before.in_group is not None and after.in_group is not None and after.in_group > before.in_group:
        seen = Evidence(0, "the kernel counted a kill for memory in the job's control group")
        return replace(
            diagnosis,
            confidence="high",
            summary="The kernel killed a process of the job for lack of host memory.",
            evidence=(*diagnosis.evidence, seen),
            advice=tuple(advice for advice in diagnosis.advice if "dmesg" not in advice),
        )
    if before.on_host is not None and after.on_host == before.on_host:
        seen = Evidence(0, "the kernel counted no kill for memory on this host while the command ran")
        return replace(
            diagnosis,
            cause=causes.TERMINATED,
            confidence="medium",
            summary="A process was killed with SIGKILL, but not by the kernel for lack of memory.",
            evidence=(*diagnosis.evidence, seen),
            advice=_OTHER_KILLERS,
            cures=(),
            details={**diagnosis.details, "exit": "SIGKILL"},
        )
    return diagnosis
