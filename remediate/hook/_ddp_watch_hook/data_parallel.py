"""DistributedDataParallel's constructor talks to every rank, so its return shows that the group works."""

from __future__ import annotations

from . import progress
from .patching import wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType


def patch(module: ModuleType) -> None:
    wrap(module.DistributedDataParallel, "__init__", after=lambda call: progress.note_traffic())
