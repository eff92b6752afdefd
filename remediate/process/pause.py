"""Notices a batch file that waits for a key, as most do at their end to keep the window open."""

import time

import psutil

from .tree import ProcessTree, name_of

_SHELL = ("cmd", "conhost")
_LOOK_SECONDS = 0.3  # Between two commands, too, only the shell is there; but not for this long.


class PauseWatch:
    def __init__(self, tree: ProcessTree) -> None:
        self._tree = tree
        self._next_look = 0.0
        self._looks_with_shell_alone = 0

    def is_waiting(self) -> bool:
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + _LOOK_SECONDS
            self._looks_with_shell_alone = self._looks_with_shell_alone + 1 if self._is_shell_alone() else 0
        return self._looks_with_shell_alone > 1

    def _is_shell_alone(self) -> bool:
        """Also true of a command that has just ended, which must not seem to have gone on."""
        try:
            return all(name_of(process).lower().removesuffix(".exe") in _SHELL for process in self._tree.refresh())
        except (psutil.Error, OSError):
            return self._looks_with_shell_alone > 0
