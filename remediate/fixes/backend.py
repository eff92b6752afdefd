"""Puts gloo in place of a backend that is missing, or beside NCCL for tensors on the CPU."""

import re

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.signatures import causes

from ..model.facts import Facts
from ..model.fix import Fix, Launch, NoFix
from .remedy import Candidates, Remedy

_BOTH = "cpu:gloo,cuda:nccl"


def _plan(diagnosis: Diagnosis, facts: Facts, launch: Launch) -> Candidates:
    job = facts.job
    built = ("gloo",) if job.built_backends is None else job.built_backends
    if "gloo" not in built:
        yield NoFix("this build of torch has no gloo to fall back on")
        return
    # NCCL is there and has a GPU, but was handed tensors on the CPU.
    if job.backend == "nccl" and "nccl" in built and diagnosis.details.get("gpus") != "0":
        yield _change(_BOTH, "gloo beside nccl, for tensors on the CPU", None, diagnosis, facts, launch)
        return
    warning = "gloo can be much slower than NCCL on GPUs; tensors stay on their device"
    missing = job.backend if job.backend not in (None, "gloo") else "nccl"
    yield _change("gloo", f"the gloo backend in place of {missing}", warning, diagnosis, facts, launch)


def _change(backend: str, change: str, warning: str | None, diagnosis: Diagnosis, facts: Facts, launch: Launch) -> Fix:
    return Fix(
        id=f"backend:{backend}",
        cause=diagnosis.cause,
        risk="slower",
        change=change,
        command=_with_backend(launch.command, backend) if backend == "gloo" else None,
        hook={"backend": backend},
        edits={"backend": f"{facts.where('backend')}, change the backend to {backend!r}"},
        warning=warning,
    )


def _with_backend(command: tuple[str, ...], backend: str) -> tuple[str, ...] | None:
    replaced = tuple(re.sub(r"(?i)(backend[=\0])nccl\b", rf"\g<1>{backend}", "\0".join(command)).split("\0"))
    return replaced if replaced != command else None


REMEDY = Remedy((causes.BACKEND_UNAVAILABLE,), _plan)
