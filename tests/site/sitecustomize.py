"""Runs at the start of every Python that a test starts."""

import atexit
import gc
import os
import sys
import time

# A third of the time that a short job takes goes to collecting garbage, while torch loads and as Python ends.
gc.set_threshold(1_000_000)
atexit.register(gc.freeze)


@atexit.register
def let_nccl_settle():
    """torch aborts if the process ends before NCCL's watchdog, which looks every 0.1 s, sees the last collective."""
    cuda = sys.modules.get("torch.cuda")
    if cuda is not None and cuda.is_initialized():
        time.sleep(0.4)


def lengthen_time_slice(milliseconds):
    """Many ranks load torch at once on few cores, and in short slices each evicts the others from the caches.

    Kernels before Linux 6.12 ignore the request.
    """
    import ctypes
    import struct

    sched_setattr = {"x86_64": 314, "aarch64": 274}.get(os.uname().machine)
    if sched_setattr:
        attributes = struct.pack("IIQiIQQQ", 48, os.SCHED_OTHER, 0, os.nice(0), 0, milliseconds * 10**6, 0, 0)
        ctypes.CDLL(None).syscall(sched_setattr, 0, attributes, 0)


class BeforeTorchLoads:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name != "torch._C":
            return
        if os.environ.get("TESTS_FORBID_TORCH"):
            raise SystemExit("this test loads torch, but lacks the `torch` marker")
        if sys.platform == "linux":
            lengthen_time_slice(40)


sys.meta_path.insert(0, BeforeTorchLoads)
