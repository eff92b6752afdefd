"""A linear fit that checks its own result against the same training done without any process group."""

import inspect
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


class Descent(torch.optim.Optimizer):
    """Averages the ranks' gradients and steps. Unlike DDP and SGD, it does not load torch's compiler."""

    add_param_group = inspect.unwrap(torch.optim.Optimizer.add_param_group)
    state_dict = inspect.unwrap(torch.optim.Optimizer.state_dict)

    def step(self, average=True):
        for parameter in self.param_groups[0]["params"]:
            if parameter.grad is None:
                continue
            if average and dist.is_initialized():
                dist.all_reduce(parameter.grad.div_(dist.get_world_size()))
            parameter.data -= self.defaults.get("lr", RATE) * parameter.grad


def train(each_step=lambda step, rank: None, stock=False):
    """With `stock`, it uses DDP and SGD. That doubles a rank's start-up, so it is for the tests that are about them."""
    grouped = dist.is_initialized()
    rank, world_size = (dist.get_rank(), dist.get_world_size()) if grouped else (0, 1)
    bare = new_model()
    model = DistributedDataParallel(bare) if grouped and stock else bare
    optimizer = torch.optim.SGD(model.parameters(), lr=RATE) if stock else Descent(model.parameters(), {})
    for step in range(STEPS):
        each_step(step, rank)
        model.zero_grad()
        loss_of(model, step, rank).backward()
        optimizer.step()
    distance = (bare.weight - reference_weights(world_size)).abs().max().item()
    print(f"rank {rank} finished, off by {distance:.1e}\n", end="", flush=True)
    if grouped:
        dist.barrier()


def spawn(worker, ranks=2):
    torch.multiprocessing.start_processes(worker, nprocs=ranks, start_method="fork")
