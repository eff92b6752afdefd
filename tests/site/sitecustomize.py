"""Runs at the start of every Python that a test starts."""

import atexit
import gc
import os
import sys

# A third of the time that a short job takes goes to collecting garbage, while torch loads and as Python ends.
gc.set_threshold(1_000_000)
atexit.register(gc.freeze)


class TorchForbidden:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name == "torch._C":
            raise SystemExit("this test loads torch, but lacks the `torch` marker")


if os.environ.get("TESTS_FORBID_TORCH"):
    sys.meta_path.insert(0, TorchForbidden)
