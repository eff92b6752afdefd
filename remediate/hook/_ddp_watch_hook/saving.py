"""Reports a checkpoint. These savers write from native code, which raises no audit event."""

from __future__ import annotations

import os

from . import channel, events, paths, progress
from .patching import Call, wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType


def patch_torch(serialization: ModuleType) -> None:
    wrap(serialization, "save", after=_on_torch_save)


def patch_sharded(saver: ModuleType) -> None:
    for name in ("save", "async_save", "save_state_dict"):
        if hasattr(saver, name):
            wrap(saver, name, after=lambda call: _report(call.get("checkpoint_id")))


def patch_safetensors(safetensors: ModuleType) -> None:
    wrap(safetensors, "save_file", after=lambda call: _report(call.get("filename")))


def _on_torch_save(call: Call) -> None:
    # Pickling a tensor saves its storage. Other saves to memory count: Lightning writes its checkpoints that way.
    if not type(call.get("obj")).__name__.endswith("Storage"):
        _report(call.get("f"))


def _report(target: object) -> None:
    name = target if isinstance(target, (str, os.PathLike)) else getattr(target, "name", "")
    path = str(name) if isinstance(name, (str, os.PathLike)) else ""
    # Libraries also save to buffers and caches, so that counts only once the work has begun.
    counts = progress.has_begun_work() or (bool(path) and paths.may_hold_work(os.path.abspath(path)))
    if counts and not progress.state.has_saved:
        progress.state.has_saved = True
        channel.emit(events.Saved(path=path))
