"""Tells the files that may hold a job's work from those that never do. The hook and the watcher share this module."""

from __future__ import annotations

import os
from itertools import islice

_SCRATCH_FOLDERS = ("__pycache__", ".cache", ".triton", ".nv", ".pytest_cache", "wandb", "mlruns", "site-packages")
_SCRATCH_PREFIXES = (
    "ddp-watch-",
    "torchinductor_",
    "torchelastic_",
    "pymp-",
    "torch_extensions",
    "torch_compile_debug",
)
_LOG_PREFIXES = ("log.", "pytorch-errorfile-")  # In the second, a spawned rank hands its traceback to its parent.
_LOG_ENDINGS = (".log", ".out", ".err", ".journal", ".lock", ".pid", ".pyc")
_SETTINGS_ENDINGS = (".yaml", ".yml", ".toml", ".ini", ".cfg", "config.json", "args.json", "params.json")
_WEIGHTS_ENDINGS = (".pt", ".pth", ".ckpt", ".safetensors", ".pth.tar")
_DATA_ENDINGS = (".pkl", ".pickle", ".npz", ".bin", ".joblib")
_CHECKPOINT_WORDS = ("checkpoint", "ckpt", "model", "state", "weights", "last", "latest", "snapshot", "step", "epoch")
STAMP_DIGITS = 10  # A name with a date and a time has as many as the seconds since 1970.
_MAX_ENTRIES = 200


def is_scratch_folder(name: str) -> bool:
    return name in _SCRATCH_FOLDERS or name.startswith(_SCRATCH_PREFIXES)


def may_hold_work(path: str, after_work: bool = False) -> bool:
    """Returns False for devices, caches, logs, and the copies of its settings that a job writes anew at each start.

    What is written `after_work` may be a result even under such a name, as `best_params.json` is.
    """
    *folders, name = path.replace("\\", "/").split("/")
    if path.startswith(("/dev/", "/proc/", "/sys/")) or any(map(is_scratch_folder, folders)):
        return False
    is_log = name.endswith(_LOG_ENDINGS) or "tfevents" in name or name.startswith(_LOG_PREFIXES)
    return not is_log and (after_work or not name.endswith(_SETTINGS_ENDINGS))


def may_hold_checkpoint(path: str) -> bool:
    """Unlike other work, a checkpoint is often kept in a tracker's folder, or in memory under /dev/shm."""
    *folders, _ = path.replace("\\", "/").split("/")
    caches = [name for name in folders if is_scratch_folder(name) and name not in ("wandb", "mlruns", ".cache")]
    return not caches and path != os.devnull


def is_named_as_checkpoint(path: str) -> bool:
    name = os.path.basename(path).lower()
    is_telling = any(word in name for word in _CHECKPOINT_WORDS)
    return name.endswith(_WEIGHTS_ENDINGS) or (is_telling and name.endswith(_DATA_ENDINGS))


def count_digits(name: str) -> int:
    return sum(map(str.isdigit, name))


def oldest_change(folder: str) -> float:
    """Returns the earliest change of status among its entries. Unlike the time of writing, no copy keeps that."""
    try:
        with os.scandir(folder) as entries:
            return min((os.lstat(one.path).st_ctime for one in islice(entries, _MAX_ENTRIES)), default=float("inf"))
    except OSError:
        return 0.0  # What cannot be looked at may be old.


def covers(outer: str, path: str) -> bool:
    """Whether `path` is `outer`, or lies in that folder."""
    return bool(outer) and (path == outer or path.startswith(outer.rstrip(os.sep) + os.sep))
