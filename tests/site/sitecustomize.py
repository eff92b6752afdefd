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


@atexit.register
def skip_libtorchs_destructors():
    """They run after Python has finished, and take a tenth of a short job's time."""
    if "torch._C" in sys.modules and os.environ.get("TESTS_SKIP_DESTRUCTORS"):
        libc = sys.modules["ctypes"].CDLL(None)
        if hasattr(libc, "on_exit"):
            libc.on_exit(libc._exit, None)


class TorchForbidden:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name == "torch._C":
            raise SystemExit("this test loads torch, but lacks the `torch` marker")


if os.environ.get("TESTS_FORBID_TORCH"):
    sys.meta_path.insert(0, TorchForbidden)
