"""The GPUs: as the job's own torch counts them, and as NVIDIA's driver sees them."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass

from .canary import TorchProblem, describe_torch


@dataclass(frozen=True)
class DriverView:
    """`pids` hold a context on some GPU. In containers and under WSL they are missing or another namespace's."""

    version: str
    gpus: tuple[str, ...]
    pids: frozenset[int]


def count_gpus(python: str, env: Mapping[str, str]) -> int | None:
    found = describe_torch(python, env)
    return None if isinstance(found, TorchProblem) else len(found["gpus"])


def ask_driver() -> DriverView | None:
    """None where NVML is absent or broken, which does not mean that there is no GPU."""
    try:
        import pynvml

        pynvml.nvmlInit()
    except Exception:
        return None
    try:
        handles = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]
        pids: set[int] = set()
        for handle in handles:
            for query in (pynvml.nvmlDeviceGetComputeRunningProcesses, pynvml.nvmlDeviceGetMPSComputeRunningProcesses):
                with contextlib.suppress(pynvml.NVMLError):
                    pids.update(process.pid for process in query(handle))
        names = tuple(str(pynvml.nvmlDeviceGetName(handle)) for handle in handles)
        return DriverView(str(pynvml.nvmlSystemGetDriverVersion()), names, frozenset(pids))
    except pynvml.NVMLError:
        return None
    finally:
        with contextlib.suppress(pynvml.NVMLError):
            pynvml.nvmlShutdown()
