"""Finds a command as cmd would, and builds the command line that starts it."""

import errno
import os
import re
import subprocess
from collections.abc import Mapping, Sequence

from ddp_watch.analyzer.shells import cmd_word

_BATCH = (".bat", ".cmd")
_RUNNABLE = (".com", ".exe", *_BATCH)
# cmd expands a variable even inside quotes, but does not look again at what it got.
_PERCENT = "DDP_WATCH_PERCENT"


def find_program(name: str, env: Mapping[str, str]) -> str:
    """Returns the path of the program that cmd would run for this name.

    Windows' own search would miss batch files, and would take `python` from ddp-watch's own folder.
    """
    here = [] if "NODEFAULTCURRENTDIRECTORYINEXEPATH" in env else [""]
    folders = [""] if os.path.dirname(name) else [*here, *filter(None, env.get("PATH", "").split(os.pathsep))]
    names = [name] if name.lower().endswith(_RUNNABLE) else [name + ending for ending in _RUNNABLE]
    candidates = [os.path.join(folder.strip('"'), file) for folder in folders for file in names]
    # The Store's python.exe is a link that only Windows itself can follow.
    found = next((path for path in [*candidates, name] if os.path.lexists(path) and not os.path.isdir(path)), None)
    if found is None:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), name)
    return os.path.abspath(found)


def command_line(command: Sequence[str], env: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """Returns the command line to start, and the environment that it needs."""
    words = [find_program(command[0], env), *command[1:]]
    if not words[0].lower().endswith(_BATCH):
        return subprocess.list2cmdline(words), dict(env)
    if any(re.search("[\r\n]", word) for word in words):
        raise OSError(errno.EINVAL, "a batch file's argument cannot hold a line break")
    shell = env.get("COMSPEC") or find_program("cmd.exe", env)
    line = " ".join([f'"{words[0]}"', *map(cmd_word, words[1:])]).replace("%", f"%{_PERCENT}%")
    return f'"{shell}" /s /c "{line}"', {**env, _PERCENT: "%"} if "%" in line else dict(env)
