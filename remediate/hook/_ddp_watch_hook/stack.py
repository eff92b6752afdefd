"""Lets the watcher ask where a stuck rank stands."""

from __future__ import annotations

import os
import sys

from . import channel

if sys.platform == "win32":
    import _thread
    import threading

    from . import windows

    def offer() -> bool:
        """There is no signal to spare, so a thread sleeps on an event. Collectives let it run while they wait."""
        wait = windows.make_event(f"ddp-watch-stack-{channel.pid()}")
        if wait is None:
            return False

        def answer() -> None:
            while wait():
                channel.append(f"stack-{channel.pid()}", _main_stack())

        _thread.start_new_thread(answer, ())  # Unknown to `threading`, so a script that joins every thread still ends.
        return True

    def _main_stack() -> str:
        """As faulthandler writes it."""
        frame, text = sys._current_frames().get(threading.main_thread().ident or 0), ""
        while frame is not None:
            text += f'  File "{frame.f_code.co_filename}", line {frame.f_lineno} in {frame.f_code.co_name}\n'
            frame = frame.f_back
        return text

else:
    import faulthandler
    import signal

    def offer() -> bool:
        """faulthandler answers even while C code holds the interpreter."""
        # Slurm and Lightning use SIGUSR1 and SIGUSR2. SIGURG is ignored by default, so a stray one can do no harm.
        if signal.getsignal(signal.SIGURG) != signal.SIG_DFL:
            return False
        try:
            path = os.path.join(channel.FOLDER, f"stack-{channel.pid()}")
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        except OSError:
            return False
        # Other threads keep running during a dump, and reading their frames could crash the process.
        faulthandler.register(signal.SIGURG, descriptor, all_threads=False)
        return True
