"""Reads the names of nodes."""

import re
from collections.abc import Iterator
from itertools import islice

_MAX_NODES = 50_000
_ITEM = re.compile(r"(?:[^,\[]|\[[^\]]*\])+")
_RANGES = re.compile(r"\[([\d,-]+)\]")
_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,63}", re.ASCII)


def expand(node_list: str) -> list[str]:
    """Returns the nodes in one of Slurm's lists, such as `gpu[08-11,20],big1`, and nothing that is not a name."""
    names = (name for item in _ITEM.findall(node_list) for name in _names(item))
    return [short_name(name) for name in islice(names, _MAX_NODES) if _NAME.fullmatch(name)]


def _names(item: str) -> Iterator[str]:
    if not (match := _RANGES.search(item)):
        yield item
        return
    for low, high in re.findall(r"(\d{1,9})(?:-(\d{1,9}))?", match[1]):
        for number in range(int(low), max(int(low), int(high or low)) + 1):
            yield from _names(f"{item[: match.start()]}{number:0{len(low)}}{item[match.end() :]}")


def is_address(host: str) -> bool:
    return host.replace(".", "").isdecimal()


def short_name(host: str) -> str:
    """Returns the name that a scheduler knows a host by. torchrun adds the domain."""
    return host if is_address(host) else host.partition(".")[0]
