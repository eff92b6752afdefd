"""Tries NCCL in a child that is allowed to fail, and then trains on what works. It records which that was."""

import os
from pathlib import Path

from common import codes, dist, join, start, train


def probe(rank, port):
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    dist.init_process_group("nccl", f"tcp://127.0.0.1:{port}", rank=rank, world_size=1)


for when in ("before", "after"):
    works = codes(start(probe, 1)) == [0]
    Path(f"nccl-{when}.txt").write_text(str(works))
    join()
    print(when, works, train())
    dist.destroy_process_group()
