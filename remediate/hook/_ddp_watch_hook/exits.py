"""Sees the calls of sys.exit and os._exit, which leave no other trace of the exit code inside the process.

The stand-ins are in place before the program's first line, so that it never holds the originals.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

# By the function's name. `lifecycle` fills it in once the process has loaded torch.
listeners: dict[str, Callable[[Any], None]] = {}


class _BuiltIn:
    """Behaves as a built-in function does: it does not bind as a method, and it pickles by its name."""

    def __init__(self, module: Any, name: str) -> None:
        self._original = getattr(module, name)
        self.__module__, self.__doc__ = module.__name__, self._original.__doc__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        listener = listeners.get(self._original.__name__)
        if listener is not None:
            listener(args[0] if args else kwargs.get("status"))
        try:
            return self._original(*args, **kwargs)
        except BaseException as error:
            error.__traceback__ = None  # Keeps this frame out of the job's traceback.
            raise

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._original)

    def __reduce_ex__(self, protocol: object) -> str:
        return str(self._original.__name__)

    def __repr__(self) -> str:
        return repr(self._original)


def install() -> None:
    for module, name in ((sys, "exit"), (os, "_exit")):
        setattr(module, name, _BuiltIn(module, name))
