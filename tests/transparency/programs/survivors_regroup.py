"""Fault-tolerant training: one of three ranks dies, and the other two form a new group and finish."""

import os
import time

from common import codes, dist, free_port, join, start, train


def worker(rank, port, spare_port):
    join(rank, 3, port)
    train()
    dist.barrier()
    if rank == 2:
        time.sleep(0.5)
        os._exit(1)
    try:
        train()
    except RuntimeError:
        dist.destroy_process_group()
    join(rank, 2, spare_port)
    loss = train()
    dist.barrier()
    if rank == 0:
        print("finished with", dist.get_world_size(), loss, flush=True)
    dist.destroy_process_group()


print(codes(start(worker, 3, free_port())))
