"""Reports what torchrun's agent was asked to start, however deep in scripts it is called."""

from __future__ import annotations

from . import channel, environment, events, progress
from .patching import Call, wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any


class _Launch:
    tees = False


def patch(api: ModuleType) -> None:
    wrap(api, "launch_agent", before=_before_launch)


def patch_agent(api: ModuleType) -> None:
    names = ("self", "worker_group")
    wrap(api.SimpleElasticAgent, "_rendezvous", before=_before_rendezvous, after=_after_rendezvous, names=names)


def _before_rendezvous(call: Call) -> None:
    channel.emit(events.RendezvousStarted())


def _after_rendezvous(call: Call) -> None:
    channel.emit(events.RendezvousCompleted(nodes=call.get("worker_group").group_world_size))


def patch_workers(api: ModuleType) -> None:
    wrap(api.PContext, "__init__", after=_after_workers_planned, names=("self",))
    wrap(api, "_wrap", before=_before_worker_runs)


def _before_worker_runs(call: Call) -> None:
    """A rank that runs a function, as under `elastic_launch`, is given its variables only after it has started."""
    channel.STARTING_ENV.update(call.get("envs")[call.get("local_rank")])


def _after_workers_planned(call: Call) -> None:
    if _Launch.tees:
        return  # The output reaches the watcher anyway.
    context = call.get("self")
    for paths in (context.stdouts, context.stderrs):
        for local_rank, path in paths.items():
            if path:
                channel.emit(events.OutputRedirected(path=path, offset=0, local_rank=local_rank))


def _serve_rendezvous(config: Any) -> None:
    """torchrun knows its own host only by name, so where that leads to loopback, no node serves the store."""
    from torch.distributed.elastic.rendezvous import utils

    if not utils._matches_machine_hostname(utils.parse_rendezvous_endpoint(config.rdzv_endpoint, 0)[0]):
        environment.report_override("serves_rendezvous", None, True)
        config.rdzv_configs["is_host"] = "1"


def _program(call: Call) -> list[str]:
    """Returns the words of the ranks' command line. A function has none: its arguments can be a whole data set."""
    entrypoint = call.get("entrypoint")
    is_script = isinstance(entrypoint, str) or getattr(entrypoint, "__name__", "") == "run_script_path"
    return [str(argument) for argument in call.get("args")] if is_script else []


def _before_launch(call: Call) -> None:
    config = call.get("config")
    progress.state.is_launcher = True
    _Launch.tees = bool(getattr(getattr(config, "logs_specs", config), "_tee", None) or getattr(config, "tee", None))
    most = channel.settings().get("ranks_per_node")
    if most and config.nproc_per_node > most:
        environment.report_override("ranks_per_node", config.nproc_per_node, most)
        config.nproc_per_node = most
    if channel.settings().get("serves_rendezvous") and "is_host" not in config.rdzv_configs:
        _serve_rendezvous(config)
    channel.emit(
        events.Launching(
            backend=config.rdzv_backend,
            endpoint=config.rdzv_endpoint or "",
            run_id=str(config.run_id),
            node_rank=config.rdzv_configs.get("rank"),
            min_nodes=config.min_nodes,
            max_nodes=config.max_nodes,
            ranks_per_node=config.nproc_per_node,
            max_restarts=config.max_restarts,
            program=_program(call),
        )
    )
