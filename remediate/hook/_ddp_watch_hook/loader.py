"""Makes a DataLoader load in the main process, where its batches need no shared memory."""

from __future__ import annotations

import inspect

from . import channel, environment
from .patching import Call, wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

# torch refuses these without workers, unless they have their defaults.
_FOR_WORKERS = ("num_workers", "timeout", "prefetch_factor", "persistent_workers", "multiprocessing_context")


def patch(module: ModuleType) -> None:
    if not channel.settings().get("no_loader_workers"):
        return
    parameters = inspect.signature(module.DataLoader.__init__).parameters

    def without_workers(call: Call) -> None:
        if call.get("num_workers"):
            environment.report_override("no_loader_workers", call.get("num_workers"), 0)
            for name in _FOR_WORKERS:
                call.set(name, parameters[name].default)

    wrap(module.DataLoader, "__init__", before=without_workers)
