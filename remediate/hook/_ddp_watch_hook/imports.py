"""Patches a module just after it has run, before anyone can import a name from it."""

from __future__ import annotations

import sys

from . import channel, events

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any


class _Finder:
    def __init__(self, targets: dict[str, str]) -> None:
        self._targets = targets
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        # Other import hooks delegate as we do, and would call back into us.
        if name not in self._targets or name in self._finding:
            return None
        self._finding.add(name)
        try:
            for finder in list(sys.meta_path):
                spec: Any = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
                if spec is not None:
                    if hasattr(spec.loader, "exec_module"):
                        spec.loader = _Loader(spec, self._targets[name])
                    return spec
            return None
        finally:
            self._finding.discard(name)


class _Loader:
    """Stands in for the real loader until the module runs, and leaves no trace of itself on it."""

    def __init__(self, spec: Any, patcher: str) -> None:
        self._spec, self._real, self._patcher = spec, spec.loader, patcher

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_real"), name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._real
        self._real.exec_module(module)
        _patch(module, self._patcher)


def _patch(module: ModuleType, patchers: str) -> None:
    for patcher in patchers.split():
        owner, function = patcher.split(".")
        try:
            getattr(__import__(f"{__package__}.{owner}", fromlist=[function]), function)(module)
        except Exception as error:
            channel.emit(events.HookFailed(where=patcher, error=repr(error)))


def is_watching() -> bool:
    return any(isinstance(finder, _Finder) for finder in sys.meta_path)


def watch(targets: dict[str, str]) -> None:
    sys.meta_path.insert(0, _Finder(targets))
    for name, patcher in targets.items():
        if name in sys.modules:
            _patch(sys.modules[name], patcher)
