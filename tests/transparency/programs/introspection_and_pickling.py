"""Builds its settings from signatures, as configuration libraries do, and pickles and copies what it trains."""

import copy
import gc
import inspect
import os
import pickle
import sys
import weakref

import torch
from common import dist, join, network, train
from torch.nn.parallel import DistributedDataParallel

for thing in (dist.init_process_group, dist.all_reduce, dist.new_group, torch.save, DistributedDataParallel.__init__):
    print(thing.__module__, thing.__qualname__, list(inspect.signature(thing).parameters))
    print(inspect.getfullargspec(thing).args, thing.__defaults__ is None, inspect.getsource(thing)[:40].split())
    print(pickle.loads(pickle.dumps(thing)) is thing)
print(dist.init_process_group is dist.distributed_c10d.init_process_group, torch.save is torch.serialization.save)
print(inspect.isclass(dist.TCPStore), dist.TCPStore.__module__, type(torch.__loader__).__name__)

join()
model = DistributedDataParallel(network())
optimizer = torch.optim.Adam(model.parameters())
print(train(model=model, stock=True), sorted(vars(optimizer)), sorted(vars(model.module)))
torch.save(copy.deepcopy(model).module, "whole.pt")
torch.save(copy.deepcopy(optimizer).state_dict(), "optimizer.pt")
watch = weakref.ref(model)
del model, optimizer
gc.collect()
print("freed:", watch() is None)
dist.destroy_process_group()

for function in (sys.exit, os._exit):
    print(function, inspect.isbuiltin(function), inspect.isfunction(function))
    print(pickle.loads(pickle.dumps(function)) is function)


class Application:
    leave, abort = sys.exit, os._exit  # A built-in does not become a method.


try:
    Application().leave(3)
except SystemExit as leaving:
    print("left with", leaving.code, flush=True)
Application().abort(0)
