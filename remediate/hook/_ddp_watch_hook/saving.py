"""Reports a checkpoint, which a relaunch from scratch might overwrite."""

from __future__ import annotations

from . import channel, events, progress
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
    state = progress.state
    if state.steps and not state.has_saved:
        state.has_saved = True
        is_path = isinstance(target, str) or hasattr(target, "__fspath__")
        channel.emit(events.Saved(path=str(target if is_path else getattr(target, "name", ""))))
