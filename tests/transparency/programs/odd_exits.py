"""Jobs that finish their work and then leave by unusual doors. The parent ends by becoming another program."""

import ctypes
import os
import signal
import sys

from common import codes, join, start, train

DOORS = {
    "_exit": lambda: os._exit(0),
    "libc": lambda: ctypes.CDLL(None)._exit(0),
    "exec": lambda: os.execvp("true", ["true"]),
    "message": lambda: sys.exit("target reached, stopping early"),
    "kill, to skip a slow teardown": lambda: os.kill(os.getpid(), signal.SIGKILL),
}


def worker(rank, port, door):
    join(rank, 1, port)
    print(door, train(), flush=True)
    DOORS[door]()


for door in DOORS:
    print(codes(start(worker, 1, door)), flush=True)
os.execvp("echo", ["echo", "all done"])
