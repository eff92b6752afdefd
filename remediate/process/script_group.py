"""Makes `kill -- -$$` work in a launch script.

Started from a terminal, the script would lead a process group, and that line would end its helpers. Under ddp-watch
the watcher leads the group, which must stay so for Ctrl-C, Ctrl-Z and the shell's job control. So a second group gets
the script's pid as its id. Its one member is an idle `cat`, and the signal that ends it is passed on to the job.
"""

import contextlib
import os
import re
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

import psutil

from .tree import ProcessTree

_KILLS_OWN_GROUP = re.compile(r"""kill\b[^\n;]*\s["']?-["']?\$\{?\$""")
_MAX_SCRIPT_BYTES = 1 << 20


class ScriptGroup:
    @staticmethod
    def is_needed(command: Sequence[str]) -> bool:
        """Only such a script gets the group, because a process whose pid is a group's id cannot call setsid."""
        if sys.platform == "win32" or os.getpgrp() != os.getpid():
            return False
        return any(_KILLS_OWN_GROUP.search(word) or _KILLS_OWN_GROUP.search(_script_text(word)) for word in command[:4])

    def __init__(self) -> None:
        self._pid_pipe, self._go_pipe = os.pipe(), os.pipe()
        self._member: subprocess.Popen[bytes] | None = None
        self._passing: threading.Thread | None = None
        self._joining = threading.Thread(target=self._add_member, daemon=True)
        self._joining.start()

    def create_in_child(self) -> None:
        """Runs between fork and exec. The child leads the new group only until that has its other member."""
        if sys.platform != "win32":
            ours = os.getpgrp()
            os.setpgid(0, 0)
            os.write(self._pid_pipe[1], b"%d" % os.getpid())
            os.read(self._go_pipe[0], 1)
            os.setpgid(0, ours)

    def _add_member(self) -> None:
        with contextlib.suppress(OSError, ValueError, subprocess.SubprocessError):
            group = int(os.read(self._pid_pipe[0], 32))
            if sys.platform != "win32":
                self._member = subprocess.Popen(
                    ["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, preexec_fn=lambda: os.setpgid(0, group)
                )
        os.write(self._go_pipe[1], b".")

    def pass_signals_to(self, tree: ProcessTree) -> None:
        self._passing = threading.Thread(target=self._pass_on, args=(tree,), daemon=True)
        self._passing.start()

    def _pass_on(self, tree: ProcessTree) -> None:
        code = self._member.wait() if self._member is not None else 0
        if sys.platform == "win32" or code >= 0:
            return
        for process in tree.members():
            with contextlib.suppress(psutil.Error, OSError):
                if os.getpgid(process.pid) == os.getpgrp():
                    process.send_signal(-code)

    def close(self) -> None:
        """Returns once a last signal, as from the script's EXIT trap, has been passed on."""
        os.close(self._pid_pipe[1])
        self._joining.join()
        if self._member is not None and self._member.stdin is not None:
            self._member.stdin.close()
        if self._passing is not None:
            self._passing.join()
        for descriptor in (self._pid_pipe[0], *self._go_pipe):
            os.close(descriptor)


def _script_text(word: str) -> str:
    try:
        is_small_file = os.path.isfile(word) and os.path.getsize(word) <= _MAX_SCRIPT_BYTES
        return Path(word).read_text(errors="replace") if is_small_file else ""
    except (OSError, ValueError):
        return ""
