"""Does the arithmetic of torch's out-of-memory message, to tell what took the GPU's memory."""

import math
import re
from typing import NamedTuple

from ddp_watch.analyzer.patterns import compile_late

_GIB = 2**30
_UNITS = {"bytes": 1, "KiB": 2**10, "MiB": 2**20, "GiB": _GIB, "TiB": 2**40}
_SIZE = r"(\d{1,12}(?:\.\d{1,4})?) ?(bytes|[KMGT]iB)"
# The second wording of a figure is that of torch before 2.1, and of Ascend.
_FIGURES = {
    "wanted": [rf"Tried to allocate {_SIZE}"],
    "capacity": [rf"total capaci?ty of {_SIZE}", rf"{_SIZE} total capacity"],
    "free": [rf"{_SIZE} is free", rf"{_SIZE} free"],
    "allocated": [rf"{_SIZE} is allocated by", rf"{_SIZE} already allocated"],
    "unused": [rf"{_SIZE} is reserved by PyTorch but", rf"{_SIZE} cached\)"],
    "reserved": [rf"{_SIZE} reserved in total"],
    "own": [rf"this process has {_SIZE}"],
    "allowed": [rf"{_SIZE} allowed"],
}
_PROCESS = rf"Process \d+ has {_SIZE}"
_START = compile_late(r"(CUDA|HIP|XPU|NPU) out of memory\. Tried to allocate")
_MESSAGE_CHARACTERS = 1500
# What a process usually holds beside torch's pool: its context, and the buffers of NCCL and cuBLAS.
_USUAL_OVERHEAD = 1.5 * _GIB
# Winning back a smaller share of the GPU would only put the failure off.
_LEAST_SHARE = {"fragmented": 0.05, "other-processes": 0.12, "outside-torch": 0.2}
_LEAST_SPARE_SHARE = 0.15


class Shortage(NamedTuple):
    """Why an allocation failed. `values` select the advice, and `sentence` gives the numbers."""

    values: dict[str, str]
    sentence: str


def read_shortage(text: str) -> Shortage | None:
    """Returns what the first out-of-memory message in one process's text shows, or None if it has too few figures."""
    if not (start := _START.search(text)):
        return None
    following = _START.search(text, start.end())
    message = text[start.start() : following.start() if following else None][:_MESSAGE_CHARACTERS]
    sizes = _sizes(message)
    if "wanted" not in sizes or not (kind := _kind(sizes)):
        return None
    is_old = start[1] != "NPU" and "already allocated" in message
    values = {"shortage": kind, "allocator": "old" if is_old else start[1]}
    if kind != "fragmented" and sizes.get("unused", 0) >= max(sizes["wanted"] - sizes.get("free", 0), _GIB / 4):
        values["unused"] = _worded(sizes["unused"])
    return Shortage(values, _sentence(kind, {name: _worded(size) for name, size in sizes.items()}))


def _sizes(message: str) -> dict[str, float]:
    """Returns the message's figures in bytes, with those that follow from them."""
    sizes = {}
    for name, patterns in _FIGURES.items():
        if match := next(filter(None, (re.search(pattern, message) for pattern in patterns)), None):
            sizes[name] = float(match[1]) * _UNITS[match[2]]
    if "allocated" not in sizes:
        return sizes
    sizes.setdefault("unused", max(0, sizes.get("reserved", 0) - sizes["allocated"]))
    pool = sizes["allocated"] + sizes["unused"]
    # In a container, torch does not recognise its own process, and lists it among the others.
    listed = [float(number) * _UNITS[unit] for number, unit in re.findall(_PROCESS, message)]
    if sizes.get("own", 0) > sizes.get("capacity", math.inf):
        del sizes["own"]  # On Windows and WSL the driver does not know, and torch prints 16 EiB.
    own = sizes.get("own") or min((size for size in listed if 0 <= size - pool < 4 * _USUAL_OVERHEAD), default=None)
    if own:
        sizes["outside"] = max(0, own - pool)
    if "capacity" in sizes and "free" in sizes:
        overhead = min(_USUAL_OVERHEAD, sizes["capacity"] / 8)
        sizes["others"] = max(0, sizes["capacity"] - sizes["free"] - (own or pool + overhead))
    return sizes


def _kind(sizes: dict[str, float]) -> str | None:
    wanted = sizes["wanted"]
    if wanted > sizes.get("capacity", wanted):
        return "one-tensor"
    if "allocated" not in sizes:
        return None
    pool = sizes["allocated"] + sizes["unused"]
    if "allowed" in sizes and pool + wanted > sizes["allowed"] and sizes.get("free", 0) > wanted:
        return "capped"
    capacity = sizes.get("capacity", pool)
    if sizes.get("free", 0) > wanted + _LEAST_SPARE_SHARE * capacity:
        return "refused"
    # A failed request was larger than what was free, so without that figure half of it is a fair guess.
    missing = wanted - sizes.get("free", wanted / 2)
    held = {
        "fragmented": sizes["unused"],
        "other-processes": sizes.get("others", 0),
        "outside-torch": sizes.get("outside", 0),
    }
    enough = [kind for kind, size in held.items() if size > 0 and size >= max(missing, _LEAST_SHARE[kind] * capacity)]
    return max(enough, key=held.__getitem__, default="too-big")


def _sentence(kind: str, sizes: dict[str, str]) -> str:
    of_all = f" of its {sizes['capacity']}" if "capacity" in sizes else ""
    free = f", and {sizes['free']} is free" if "free" in sizes else ""
    return {
        "one-tensor": "That one request is larger than the whole GPU, which has {capacity}.",
        "capped": "This process may use only {allowed}{of_all}{free}.",
        "refused": "The driver refused it although {free_size} is free.",
        "fragmented": "Its memory is fragmented: torch holds {unused} unused, beside {allocated} of tensors.",
        "other-processes": "Other processes hold about {others}{of_all}, and this one has {allocated} of tensors.",
        "outside-torch": "This process holds {outside}{of_all} outside torch, beside {allocated} of tensors.",
        "too-big": "The job needs more than the GPU has: tensors take {allocated}{of_all}{free}.",
    }[kind].format_map(sizes | {"of_all": of_all, "free": free, "free_size": sizes.get("free", "")})


def _worded(size: float) -> str:
    return f"{size / _GIB:.2f} GiB" if size >= _GIB else f"{size / 2**20:.0f} MiB"
