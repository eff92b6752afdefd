"""Tells the files that may hold a job's work from those that never do. The hook and the watcher share this module."""

from __future__ import annotations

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


def is_scratch_folder(name: str) -> bool:
    return name in _SCRATCH_FOLDERS or name.startswith(_SCRATCH_PREFIXES)


def may_hold_work(path: str) -> bool:
    """Returns False for devices, caches, logs, and the copies of its settings that a job writes anew at each start."""
    *folders, name = path.replace("\\", "/").split("/")
    if path.startswith(("/dev/", "/proc/", "/sys/")) or any(map(is_scratch_folder, folders)):
        return False
    return not (name.endswith(_LOG_ENDINGS + _SETTINGS_ENDINGS) or "tfevents" in name or name.startswith(_LOG_PREFIXES))
