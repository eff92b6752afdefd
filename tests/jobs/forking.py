"""Runs a script on two ranks, which are forked from one import of torch. Usage: forking.py SCRIPT [ARGUMENT...]"""

import os
import runpy
import socket
import sys
from importlib import import_module

from training import spawn

# What else each rank would spend seconds on importing, by a word of its command line.
PRELOADED = {
    "unwell.py": "torch._dynamo",
    "hf_trainer.py": "transformers.trainer",
    "dcp": "torch.distributed.checkpoint",
}


def run(rank):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")


for word in PRELOADED.keys() & sys.argv:
    import_module(PRELOADED[word])
with socket.create_server(("127.0.0.1", 0)) as listener:
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(listener.getsockname()[1]))
spawn(run)
