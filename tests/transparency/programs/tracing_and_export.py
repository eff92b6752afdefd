"""Traces, scripts, exports and compiles a model before its first eager pass, and then compiles a collective."""

import warnings
from pathlib import Path

import torch
import torch.fx
from common import dist, join, network, train

warnings.simplefilter("ignore", DeprecationWarning)
join()
model, inputs = torch.nn.Sequential(network(), torch.nn.ReLU()), torch.ones(2, 4)
print(torch.compile(model, backend="eager", fullgraph=True)(inputs).tolist())
Path("exported.txt").write_text(torch.export.export(model, (inputs,), strict=True).graph_module.code)
Path("fx.txt").write_text(torch.fx.symbolic_trace(model).code)
Path("traced.txt").write_text(torch.jit.trace(model, inputs).code)
Path("scripted.txt").write_text(torch.jit.script(model).code)


@torch.compile(backend="eager", fullgraph=True)
def summed(values):
    values = model(values)
    dist.all_reduce(values)
    return values


with torch.no_grad():
    print(summed(inputs).tolist())
print(train(model=model, stock=True))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
torch.compile(optimizer.step, backend="eager")()
print(dict(torch._dynamo.utils.counters["stats"]))
dist.destroy_process_group()
