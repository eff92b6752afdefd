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
    if "torch._C" in sys.modules and os.environ.get("TESTS_SAVE_TIME"):
        libc = sys.modules["ctypes"].CDLL(None)
        if hasattr(libc, "on_exit"):
            libc.on_exit(libc._exit, None)


class QuickModuleLookup:
    """torch looks up the module of a hundred frames as it loads, and `inspect` searches every module for each."""

    @staticmethod
    def find_spec(name, path=None, target=None):
        if name == "torch._C":
            import inspect

            search = inspect.getmodule
            inspect.getmodule = lambda thing, *file: (
                sys.modules.get(thing.f_globals.get("__name__")) if inspect.isframe(thing) else search(thing, *file)
            )


class TorchForbidden:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name == "torch._C":
            raise SystemExit("this test loads torch, but lacks the `torch` marker")


def add_up_threads(process):
    """Wine gives the caller's own CPU time for any process. Its times of threads are right."""
    from types import SimpleNamespace

    threads = process.threads()
    user, system = sum(one.user_time for one in threads), sum(one.system_time for one in threads)
    return SimpleNamespace(user=user, system=system, children_user=0.0, children_system=0.0)


if os.environ.pop("TESTS_CPU_FROM_THREADS", None):  # Only the watcher gets it.
    import psutil

    psutil.Process.cpu_times = add_up_threads

if os.environ.get("TESTS_FORBID_TORCH"):
    sys.meta_path.insert(0, TorchForbidden)
elif os.environ.get("TESTS_SAVE_TIME"):
    sys.meta_path.insert(0, QuickModuleLookup)

# A torchrun that forks logs its rank's traceback, and torch's own log format loads the compiler to print one.
if "--start-method=fork" in sys.argv:
    os.environ["TORCH_LOGS_FORMAT"] = "%(levelname).1s %(filename)s:%(lineno)d] %(message)s"
