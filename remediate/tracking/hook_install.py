"""A `.pth` file that lets the hook into an interpreter which ignores PYTHONPATH. Outside ddp-watch it does nothing."""

import os
import subprocess
from pathlib import Path

from .channel import Channel

_FILE_NAME = "ddp_watch_hook.pth"
_LOADER = """\
import sys
sys.path.append(os.environ["DDP_WATCH_HOOK"])
try:
    import _ddp_watch_hook
    _ddp_watch_hook.install()
except Exception:
    pass
sys.path.pop()
"""
# Installed copies outlive upgrades, so the variable and `install()` must keep their names.
_CONTENT = f"""\
# Lets ddp-watch observe jobs that it starts. To remove it: ddp-watch hook uninstall --python PATH
import os; os.environ.get("DDP_WATCH_HOOK") and exec({_LOADER!r}, {{"os": os}})
"""
_SECONDS = 60


class HookInstallError(Exception):
    pass


def _ask(python: str, script: str, env: dict[str, str] | None = None) -> str:
    try:
        done = subprocess.run(
            [python, "-I", "-c", script], env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise HookInstallError(f"cannot run {python}: {getattr(error, 'strerror', error)}") from None
    if done.returncode or not done.stdout.strip():
        raise HookInstallError(f"{python} is not a working Python 3")
    return os.fsdecode(done.stdout.splitlines()[-1])


def pth_file(python: str) -> Path:
    script = "import os, sys, sysconfig; sys.stdout.buffer.write(os.fsencode(sysconfig.get_path('purelib')))"
    return Path(_ask(python, script), _FILE_NAME)


def loads_in(python: str) -> bool:
    channel = Channel()
    try:
        script = "import sys; print('_ddp_watch_hook' in sys.modules)"
        return _ask(python, script, channel.environment(os.environ)) == "True"
    finally:
        channel.close()


def install(python: str) -> Path:
    path = pth_file(python)
    try:
        path.write_text(_CONTENT, encoding="ascii")
    except OSError as error:
        raise HookInstallError(f"cannot write {path}: {error.strerror}") from None
    if not loads_in(python):
        path.unlink()
        raise HookInstallError(
            f"{python} does not read .pth files; in an embedded Python, add the line `import site` to its ._pth file"
        )
    return path


def uninstall(python: str) -> Path | None:
    path = pth_file(python)
    try:
        path.unlink()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise HookInstallError(f"cannot remove {path}: {error.strerror}") from None
    return path
