"""A linear fit that checks its own result against the same training done without any process group."""

import os

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

STEPS = 4
RATE = 0.1
forking = torch.multiprocessing.get_context("fork") if os.name == "posix" else None


def new_model():
    torch.manual_seed(7)
    return torch.nn.Linear(3, 1)


def loss_of(model, step, rank):
    points = torch.rand(8, 3, generator=torch.Generator().manual_seed(100 * step + rank))
    return (model(points) - points.prod(dim=1, keepdim=True)).square().mean()


def reference_weights(world_size):
    weight, bias = (parameter.detach().clone().requires_grad_() for parameter in new_model().parameters())
    for step in range(STEPS):
        losses = [loss_of(lambda points: points @ weight.T + bias, step, rank) for rank in range(world_size)]  # noqa: B023
        slopes = torch.autograd.grad(sum(losses) / world_size, (weight, bias))
        weight, bias = weight - RATE * slopes[0], bias - RATE * slopes[1]
    return weight


def train(each_step=lambda step, rank: None):
    grouped = dist.is_initialized()
    rank, world_size = (dist.get_rank(), dist.get_world_size()) if grouped else (0, 1)
    bare = new_model()
    model = DistributedDataParallel(bare) if grouped else bare
    optimizer = torch.optim.SGD(model.parameters(), lr=RATE)
    for step in range(STEPS):
        each_step(step, rank)
        optimizer.zero_grad()
        loss_of(model, step, rank).backward()
        optimizer.step()
    distance = (bare.weight - reference_weights(world_size)).abs().max().item()
    print(f"rank {rank} finished, off by {distance:.1e}\n", end="", flush=True)
    if grouped:
        dist.barrier()


def spawn(worker, ranks=2):
    torch.multiprocessing.start_processes(worker, nprocs=ranks, start_method="fork")
