"""Finds its first port taken, logs the traceback and the warnings, and goes on with another port."""

import socket
import traceback
import warnings

import torch
from common import dist, join, network, train

warnings.simplefilter("always")
with socket.create_server(("127.0.0.1", 0)) as dashboard:
    try:
        join(port=dashboard.getsockname()[1])
    except dist.DistNetworkError:
        traceback.print_exc()
        join()
    try:
        torch.save({}, "no/such/folder.pt")
    except RuntimeError:
        traceback.print_exc()
    model = network()
    torch.nn.parallel.DistributedDataParallel(model, check_reduction=True)
    model.register_forward_hook(lambda *_: warnings.warn("from a hook", stacklevel=2))
    print(train(1, model=model, stock=True))
dist.destroy_process_group()
