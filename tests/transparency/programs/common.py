"""What the programs share. Run as a script, it trains one rank for a number of steps and prints each."""

import multiprocessing
import os
import socket
import sys
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from training import Descent

FORK = multiprocessing.get_context("fork")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def join(rank=0, size=1, port=None):
    url = f"tcp://127.0.0.1:{port or free_port()}"
    dist.init_process_group("gloo", url, rank=rank, world_size=size, timeout=timedelta(seconds=60))


def network():
    torch.manual_seed(0)
    return torch.nn.Linear(4, 1)


def train(steps=3, lr=0.1, model=None, stock=False):
    """With `stock`, it uses torch's SGD, whose first use takes as long as the import of torch."""
    model = network() if model is None else model
    optimizer = torch.optim.SGD(model.parameters(), lr) if stock else Descent(model.parameters(), {"lr": lr})
    inputs = torch.eye(4)
    for _ in range(steps):
        model.zero_grad()
        loss = (model(inputs) - 1).square().mean()
        loss.backward()
        if dist.is_initialized():
            for parameter in model.parameters():
                dist.all_reduce(parameter.grad)
        optimizer.step() if stock else optimizer.step(average=False)
    return round(loss.item(), 5)


def start(worker, size, *arguments):
    """Forks the ranks, each of which calls worker(rank, port, *arguments)."""
    port = free_port()
    ranks = [FORK.Process(target=worker, args=(rank, port, *arguments)) for rank in range(size)]
    for rank in ranks:
        rank.start()
    return ranks


def codes(processes):
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


def await_file(name):
    while not os.path.exists(name):
        time.sleep(0.05)


if __name__ == "__main__":
    join()
    weights = network()
    for step in range(int(sys.argv[1])):
        print("step", step, train(1, model=weights), flush=True)
    dist.destroy_process_group()
