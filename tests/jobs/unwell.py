"""Trains with DDP until the file `enough` exists. The argument names what goes wrong on the last rank at step 20.

With `worsening`, that rank is slow until the file `pause` exists, pauses until `release` does, and then runs out of
batches before a barrier.
"""

import argparse
import os
import time
from datetime import timedelta

import torch
import torch.distributed as dist
import training

parser = argparse.ArgumentParser()
parser.add_argument("fault")
parser.add_argument("--gpu", action="store_true")
parser.add_argument("--timeout", type=int, default=600)
args = parser.parse_args()
if args.gpu:
    __import__("on_gpu").use_gpu()
dist.init_process_group("nccl" if args.gpu else "gloo", timeout=timedelta(seconds=args.timeout))
fault = args.fault if dist.get_rank() == dist.get_world_size() - 1 else None


def await_release():
    while not os.path.exists("release"):
        time.sleep(0.5)


class Samples(torch.utils.data.IterableDataset):
    def __iter__(self):
        for index in range(20 if fault in ("uneven", "uneven-barrier") else 10**6):
            if (fault, index) == ("loader", 20):
                await_release()
            if fault == "worsening" and os.path.exists("pause"):
                await_release()
                yield from torch.rand(3, 3)
                open("went-on.log", "w").close()
                return
            yield torch.rand(3)


model = torch.nn.parallel.DistributedDataParallel(training.new_model())
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step, batch in enumerate(torch.utils.data.DataLoader(Samples(), num_workers=int(args.fault == "loader"))):
    if (fault, step) == ("pause", 20):
        await_release()
    time.sleep(0.3 if fault in ("slow", "worsening") and step >= 20 else 0.03)
    loss = model(batch).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if step % 25 == 24:
        is_enough = torch.tensor(int(os.path.exists("enough")), device=next(model.parameters()).device)
        dist.all_reduce(is_enough)
        if is_enough:
            break
if args.fault in ("uneven-barrier", "worsening"):
    dist.barrier()
dist.destroy_process_group()
