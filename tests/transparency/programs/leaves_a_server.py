"""Trains, and leaves a server behind, which keeps the terminal's streams and logs to them later."""

import os

import torch
from common import await_file, dist, join, network, train

join()
model = network()
print(train(model=model), flush=True)
dist.destroy_process_group()
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        await_file("release")
        print("serving a request", flush=True)
        torch.save(model(torch.ones(4)).tolist(), "answer.pt")
    os._exit(0)
os.wait()
