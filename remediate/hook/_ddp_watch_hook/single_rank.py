"""A process group of one member that opens no socket. With nobody to talk to, every collective is a copy."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import _create_work_from_future

from . import backends, channel, environment

if TYPE_CHECKING:
    from .patching import Call

BACKEND = "socket_free"


def _flatten(tensors: Any) -> list[Any]:
    if isinstance(tensors, torch.Tensor):
        return [tensors]
    return [tensor for item in tensors for tensor in _flatten(item)]


def _done(result: Any) -> Any:
    future = torch.futures.Future()
    future.set_result(result)
    return _create_work_from_future(future)


class _Group(dist.ProcessGroup):  # type: ignore[misc]
    def __init__(self, store: Any, rank: int, world_size: int, timeout: Any) -> None:
        if world_size != 1:
            raise ValueError("the socket-free group serves exactly one rank")
        super().__init__(rank, world_size)

    def getBackendName(self) -> str:
        return BACKEND

    @property
    def group_name(self) -> str:
        return str(dist.distributed_c10d._world.pg_names[self])

    def barrier(self, *options: Any, **named: Any) -> Any:
        return _done([])

    def _keep(self, tensors: Any, *options: Any, **named: Any) -> Any:
        return _done(_flatten(tensors))

    def _copy(self, outputs: Any, inputs: Any, *options: Any, **named: Any) -> Any:
        for target, source in zip(_flatten(outputs), _flatten(inputs)):
            target.detach().copy_(source.detach().reshape(target.shape))
        return _done(_flatten(outputs))

    allreduce = allreduce_coalesced = broadcast = reduce = _keep
    allgather = allgather_coalesced = gather = scatter = reduce_scatter = alltoall = _copy
    # torch has renamed these over time.
    _allgather_base = all_gather_single = allgather_into_tensor_coalesced = all_gather_single_coalesced = _copy
    _reduce_scatter_base = reduce_scatter_single = _copy
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced = _copy
    alltoall_base = all_to_all_single = _copy


def use_for(call: Call) -> None:
    """Turns a call of `init_process_group` into one that needs neither a port nor an interface."""
    try:
        dist.Backend.register_backend(BACKEND, _Group, devices=["cpu", "cuda"])
    except TypeError:  # Before torch 2.1.
        if not hasattr(dist.Backend, BACKEND.upper()):
            dist.Backend.register_backend(BACKEND, _Group)
    environment.report_override("socket_free", str(call.get("backend")), BACKEND)
    backends.use(call, BACKEND)
    # HashStore does not exist on Windows.
    store = dist.FileStore(os.path.join(channel.FOLDER, f"store-{channel.pid()}-{os.urandom(4).hex()}"), 1)
    for parameter, value in (("init_method", None), ("store", store), ("rank", 0), ("world_size", 1)):
        call.set(parameter, value)
