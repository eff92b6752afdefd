"""Lets the watcher ask where a stuck rank stands. faulthandler answers even while C code holds the interpreter."""

from __future__ import annotations

import faulthandler
import os
import signal

from . import channel


def offer() -> bool:
    # Slurm and Lightning use SIGUSR1 and SIGUSR2. SIGURG is ignored by default, so a stray one can do no harm.
    if not hasattr(faulthandler, "register") or signal.getsignal(signal.SIGURG) != signal.SIG_DFL:
        return False
    try:
        path = os.path.join(channel.FOLDER, f"stack-{os.getpid()}")
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    except OSError:
        return False
    # Other threads keep running during a dump, and reading their frames could crash the process.
    faulthandler.register(signal.SIGURG, descriptor, all_threads=False)
    return True
