"""Stands in for `python` and the launchers on PATH, to put the hook back where a script has dropped it.

Run as a script, this file restores PYTHONPATH and becomes the real program.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

_PYTHONS = ("python", "python3", *(f"python3.{minor}" for minor in range(7, 20)))


def install(folder: Path, launchers: list[str], search_path: str) -> None:
    folder.mkdir()
    for name in (*_PYTHONS, *launchers):
        if shutil.which(name, path=search_path):
            (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(through_shim(folder, name))} "$@"\n')
            (folder / name).chmod(0o700)


def through_shim(folder: Path, program: str) -> list[str]:
    return [sys.executable, "-I", "-S", str(Path(__file__).resolve()), str(folder), program]


def _without_isolation(python: str, arguments: list[str], env: dict[str, str]) -> list[str]:
    """Replaces -I and -E by settings with the same effect that leave room for the hook's folder."""
    count = next((n for n, argument in enumerate(arguments) if not re.fullmatch("-[bBdEIOPqsuv]+", argument)), 0)
    flags = set("".join(arguments[:count])) - {"-"}
    if "I" in flags:
        # Only from Python 3.11 can the script's folder be kept off the path without -I.
        if subprocess.run([python, "-P", "-c", ""], capture_output=True, check=False).returncode:
            return arguments
    elif "E" not in flags:
        return arguments
    for name in [name for name in env if name.startswith("PYTHON")]:
        del env[name]
    kept = [flag.replace("I", "sP").replace("E", "") for flag in arguments[:count]]
    return [*(flag for flag in kept if flag != "-"), *arguments[count:]]


def _become(folder: str, name: str, arguments: list[str]) -> None:
    env = dict(os.environ)
    search_path = os.pathsep.join(entry for entry in env.get("PATH", "").split(os.pathsep) if entry != folder)
    program = shutil.which(name, path=search_path)
    if program is None:
        print(f"{name}: command not found", file=sys.stderr)
        sys.exit(127)
    if os.path.basename(name).startswith("python"):
        arguments = _without_isolation(program, arguments, env)
    hook = str(Path(__file__).parents[1] / "hook")
    others = [entry for entry in env.get("PYTHONPATH", "").split(os.pathsep) if entry != hook]
    env["PYTHONPATH"] = os.pathsep.join([hook, *others] if env.get("PYTHONPATH") else [hook])
    env["DDP_WATCH_CHANNEL"] = os.path.dirname(folder)
    if env.get("DDP_WATCH_SHIMMED") == str(os.getpid()):
        env["PATH"] = search_path  # Another shim, such as pyenv's, searched the path again and came back here.
    env["DDP_WATCH_SHIMMED"] = str(os.getpid())
    os.execve(program, [program, *arguments], env)


if __name__ == "__main__":
    _become(sys.argv[1], sys.argv[2], sys.argv[3:])
