"""A supervisor loses a worker, kills the other one, and starts both again from the checkpoint."""

import os
import signal
import time

import torch
from common import codes, dist, join, network, start, train


def worker(rank, port, generation):
    join(rank, 2, port)
    model = network()
    if generation:
        model.load_state_dict(torch.load("last.pt"))
    loss = train(model=model)
    if rank == 0:
        torch.save(model.state_dict(), "last.pt")
        print("generation", generation, loss, flush=True)
    dist.barrier()
    if generation == 0:
        time.sleep(0.5 if rank else 60)
        os.kill(os.getpid(), signal.SIGKILL)
    dist.destroy_process_group()


first = start(worker, 2, 0)
first[1].join()
first[0].kill()
print(codes(first))
print(codes(start(worker, 2, 1)))
