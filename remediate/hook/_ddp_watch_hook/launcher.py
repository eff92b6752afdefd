"""Reports what torchrun's agent was asked to start, however deep in scripts it is called."""

from __future__ import annotations

from . import channel, progress
from .patching import Call, wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType


def patch(api: ModuleType) -> None:
    wrap(api, "launch_agent", before=_before_launch)


def _before_launch(call: Call) -> None:
    config = call.get("config")
    progress.state.is_launcher = True
    channel.emit(
        "launching",
        nodes=config.max_nodes,
        ranks_per_node=config.nproc_per_node,
        rendezvous=config.rdzv_backend,
        max_restarts=config.max_restarts,
    )
