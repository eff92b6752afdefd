"""Wraps a function so that a fault of ours cannot reach the job."""

from __future__ import annotations

import functools
import os
import sys

from . import channel, events

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any, Callable, Sequence

_HOOK_FOLDER = os.path.dirname(__file__)
_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_MAX_FRAMES = 8
# `warnings` and `logging` pass over the frames of such a file, so a warning still points at the job's own line.
_UNSEEN_FILE = "<frozen importlib._bootstrap: _ddp_watch_hook>"


class Call:
    """The arguments of one call, by name, however they were passed."""

    def __init__(self, names: Sequence[str], args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self._positions = {name: index for index, name in enumerate(names[: len(args)])}
        self.args, self.kwargs = list(args), dict(kwargs)
        self.result: Any = None
        self.note: object = None  # For `before` to tell `after` something.

    def get(self, name: str, default: Any = None) -> Any:
        return self.args[self._positions[name]] if name in self._positions else self.kwargs.get(name, default)

    def set(self, name: str, value: Any) -> None:
        if name in self._positions:
            self.args[self._positions[name]] = value
        else:
            self.kwargs[name] = value


def safely(function: Callable[..., object] | None, *args: Any) -> None:
    try:
        if function is not None:
            function(*args)
    except Exception as error:
        channel.emit(events.HookFailed(where=getattr(function, "__name__", ""), error=repr(error)))


def wrap(
    owner: Any,
    name: str,
    *,
    before: Callable[[Call], object] | None = None,
    after: Callable[[Call], object] | None = None,
    failed: Callable[[Call, BaseException], object] | None = None,
    names: Sequence[str] | None = None,
) -> None:
    """`before` may change the arguments. `names` lists the parameters of a function that has no signature."""
    original = getattr(owner, name)
    signature = None
    if names is None:
        import inspect

        signature = inspect.signature(original)
        names = list(signature.parameters)
    parameters = names

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = Call(parameters, args, kwargs)
        safely(before, call)
        try:
            call.result = original(*call.args, **call.kwargs)
        except BaseException as error:
            safely(failed, call, error)
            if error.__traceback__ is not None:  # Keeps this frame out of the job's traceback.
                error.__traceback__ = error.__traceback__.tb_next
            raise
        safely(after, call)
        return call.result

    stand_in: Any = wrapper
    if signature is not None and not hasattr(original, "__wrapped__"):
        stand_in.__signature__ = signature  # `getfullargspec` does not follow `__wrapped__`.
        stand_in.__defaults__ = getattr(original, "__defaults__", None)
    if hasattr(stand_in.__code__, "replace"):  # From Python 3.8.
        stand_in.__code__ = stand_in.__code__.replace(co_filename=_UNSEEN_FILE)
    setattr(owner, name, stand_in)


def user_frames() -> list[str]:
    """Where the user's own code stands, innermost first, as `file:line`."""
    found: list[str] = []
    frame: FrameType | None = sys._getframe()
    while frame is not None and len(found) < _MAX_FRAMES:
        file = frame.f_code.co_filename
        if not file.startswith(("<", _HOOK_FOLDER, _STANDARD_LIBRARY)) and "-packages" not in file:
            found.append(f"{os.path.abspath(file)}:{frame.f_lineno}")
        frame = frame.f_back
    return found


def describe(error: BaseException | None) -> str:
    return f"{type(error).__name__}: {error}"[:1000]
