"""Runs ddp-watch in a fork of the test's process, which has it loaded. Loading takes most of a short run."""

import gc
import logging
import os
import runpy
import sys
import tempfile
import traceback
from functools import cache

from ddp_watch.analyzer import splitting as splitting
from ddp_watch.analyzer.stream import diagnose_bytes
from ddp_watch.batch import answers as answers
from ddp_watch.cli import main
from ddp_watch.cli import run as run
from ddp_watch.cli import triage as triage
from ddp_watch.remediate.fixes.catalog import remedies
from ddp_watch.remediate.model import journal as journal
from ddp_watch.remediate.planning import findings as findings
from ddp_watch.store import history as history

FAST_WATCHER = "./fast_watcher.py"


@cache
def warm_up():
    """Loads and compiles here, once, what every fork would otherwise."""
    remedies()
    failure = b'Traceback (most recent call last):\n  File "a.py", line 1, in f\nRuntimeError: Address already in use\n'
    for log in (failure, b"step 1 | loss 0.5\n"):
        diagnose_bytes(log)


def instead_of_exec(command, env, first=None):
    """Returns a `preexec_fn` for Popen, which has set up the child's streams, folder and session by then.

    `first` is the caller's own `preexec_fn`.
    """

    def become_ddp_watch():
        code = 1
        try:
            if first:
                first()
            gc.freeze()  # Collecting one of the test's files would close a descriptor that is in use again.
            # pytest's log handlers would write to such a descriptor. They are kept alive, so that they close none.
            _kept, logging.root.handlers = logging.root.handlers, []
            os.closerange(3, os.sysconf("SC_OPEN_MAX"))  # Popen waits for one of these to close.
            os.environ.clear()
            os.environ.update(env)
            sys.argv, tempfile.tempdir = command, None
            sys.stdin = open(0, closefd=False)  # noqa: SIM115
            sys.stdout = open(1, "w", closefd=False)  # noqa: SIM115
            sys.stderr = open(2, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115
            try:
                runpy.run_path(FAST_WATCHER) if command[0] == FAST_WATCHER else main()
            except SystemExit as ending:
                code = ending.code
            except BaseException:
                traceback.print_exc()
            sys.stdout.flush()
        finally:
            os._exit(code)

    return become_ddp_watch
