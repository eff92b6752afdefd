"""How to add an extra to the environment that ddp-watch itself runs in, which is often not the active one."""

import os
import re
import sys
from pathlib import Path


def how_to_install(extra: str) -> str:
    """Returns the command that installs the extra's packages."""
    from importlib.metadata import requires

    wanted = [line.partition(";")[0] for line in requires("ddp-watch") or () if f'extra == "{extra}"' in line]
    words = ["pipx", "inject", Path(sys.prefix).name] if _is_under_pipx() else [sys.executable, "-m", "pip", "install"]
    # Double quotes mean the same to every shell, cmd included.
    return " ".join(f'"{word}"' if re.search(r"[\s<>\[]", word) else word for word in (*words, *wanted))


def _is_under_pipx() -> bool:
    return os.path.isfile(Path(sys.prefix, "pipx_metadata.json"))
