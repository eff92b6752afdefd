"""The demo's training script: two ranks fit a small network, meeting on the port given as the last argument."""

import sys

import torch
import torch.distributed as dist
import torch.multiprocessing
from torch.nn.parallel import DistributedDataParallel

_RANKS = 2
_STEPS = 100


def _train(rank: int, port: int) -> None:
    gpus = torch.cuda.device_count()
    device = torch.device("cuda", rank % gpus) if gpus else torch.device("cpu")
    if gpus:
        torch.cuda.set_device(device)
    # NCCL refuses two ranks on one GPU.
    backend = "nccl" if gpus >= _RANKS and dist.is_nccl_available() else "gloo"
    dist.init_process_group(backend, f"tcp://127.0.0.1:{port}", rank=rank, world_size=_RANKS)
    torch.manual_seed(rank)
    torch.set_num_threads(1)
    layers = torch.nn.Sequential(torch.nn.Linear(4, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1))
    model = DistributedDataParallel(layers.to(device))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for step in range(1, _STEPS + 1):
        points = torch.randn(64, 4, device=device)
        loss = torch.nn.functional.mse_loss(model(points), points.norm(dim=1, keepdim=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if rank == 0 and step % 25 == 0:
            print(f"step {step:3}  loss {loss.item():.4f}", flush=True)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.spawn(_train, args=(int(sys.argv[-1]),), nprocs=_RANKS)
