"""Finds the logs that a user's paths stand for."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

STANDARD_INPUT = "-"


class LogInput(NamedTuple):
    """`named` is false for a file that was only found in a folder."""

    path: str
    named: bool


def find_logs(paths: Iterable[str], on_error: Callable[[OSError], None]) -> Iterator[LogInput]:
    """Each path in the order given, and a folder's files sorted by name, without hidden ones."""
    for path in dict.fromkeys(paths):
        if path == STANDARD_INPUT or not os.path.isdir(path):
            yield LogInput(path, named=True)
            continue
        for folder, folders, files in os.walk(path, onerror=on_error):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for name in sorted(files):
                file = Path(folder, name)
                # Reading a pipe or a device would block. A broken link is passed on, to be reported.
                if not name.startswith(".") and (os.path.isfile(file) or not os.path.exists(file)):
                    yield LogInput(str(file), named=False)
