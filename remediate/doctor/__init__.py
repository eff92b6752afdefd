"""The probes and the canary, before any job."""

import os
from collections.abc import Iterator

from ..probes.canary import TorchProblem, describe_torch
from ..probes.gpus import ask_driver
from . import host, software
from .check import Check


def examine(python: str) -> Iterator[Check]:
    torch = describe_torch(python, os.environ)
    build = None if isinstance(torch, TorchProblem) else torch
    yield from host.check_network(build["nccl"] if build else None)
    yield from host.check_resources()
    yield from software.check_torch(python, torch)
    yield from software.check_gpus(build, ask_driver())
    yield from software.check_collectives(python, build)
