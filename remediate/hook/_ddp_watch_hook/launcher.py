"""Reports what torchrun's agent was asked to start, however deep in scripts it is called."""

from __future__ import annotations

from . import channel, environment, progress
from .patching import Call, wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType


class _Launch:
    tees = False


def patch(api: ModuleType) -> None:
    wrap(api, "launch_agent", before=_before_launch)


def patch_workers(api: ModuleType) -> None:
    wrap(api.PContext, "__init__", after=_after_workers_planned, names=("self",))


def _after_workers_planned(call: Call) -> None:
    context = call.get("self")
    for paths in () if _Launch.tees else (context.stdouts, context.stderrs):
        for local_rank, path in paths.items():
            if path:
                channel.emit("redirected", path=path, offset=0, local_rank=local_rank)


def _before_launch(call: Call) -> None:
    config = call.get("config")
    progress.state.is_launcher = True
    _Launch.tees = bool(getattr(getattr(config, "logs_specs", config), "_tee", None) or getattr(config, "tee", None))
    most = channel.settings().get("ranks_per_node")
    if most and config.nproc_per_node > most:
        environment.report_override("ranks_per_node", config.nproc_per_node, most)
        config.nproc_per_node = most
    channel.emit(
        "launching",
        nodes=config.max_nodes,
        ranks_per_node=config.nproc_per_node,
        rendezvous=config.rdzv_backend,
        max_restarts=config.max_restarts,
    )
