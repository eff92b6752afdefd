"""Changes the backend: to gloo, or for one rank to a group that needs no network at all."""

import re
from collections.abc import Iterator

from ddp_watch.analyzer.diagnosis import Diagnosis

from ..fix import Condition, Fix, Launch, NoFix
from ..probes.facts import Facts

_BOTH = "cpu:gloo,cuda:nccl"


def use_gloo(diagnosis: Diagnosis, facts: Facts, launch: Launch) -> Iterator[Fix | NoFix]:
    job = facts.job
    built = ("gloo",) if job.built_backends is None else job.built_backends
    if "gloo" not in built:
        yield from socket_free_group(diagnosis, facts)
        yield NoFix("this build of torch has no gloo to fall back on")
        return
    # NCCL is there and has a GPU, but was handed tensors on the CPU.
    if job.backend == "nccl" and "nccl" in built and diagnosis.signature != "c10d.nccl-without-gpus":
        yield _change(_BOTH, "gloo beside nccl, for tensors on the CPU", None, diagnosis, facts, launch)
        return
    warning = "gloo can be much slower than NCCL on GPUs; tensors stay on their device"
    missing = job.backend if job.backend not in (None, "gloo") else "nccl"
    yield _change("gloo", f"the gloo backend in place of {missing}", warning, diagnosis, facts, launch)
    yield from socket_free_group(diagnosis, facts)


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


def socket_free_group(diagnosis: Diagnosis, facts: Facts, conditions: tuple[Condition, ...] = ()) -> Iterator[Fix]:
    """With several ranks, skipping the collectives would train the wrong model."""
    if facts.job.world_size == 1 and facts.job.is_hooked:
        yield Fix(
            id="socket-free-group",
            cause=diagnosis.cause,
            risk="safe",
            change="a process group of one rank that opens no socket",
            hook={"socket_free": True},
            edits={"socket_free": "keep running under ddp-watch, or skip DDP in the script when there is one rank"},
            conditions=conditions,
        )
