"""Where each attempt's log is kept."""

import os
import tempfile
import time
from pathlib import Path


class RunLogs:
    """Falls back to a temporary folder, and then to no log at all, since the job must run regardless."""

    def __init__(self, home: Path) -> None:
        self._folder = _make_folder(home)

    def create(self, attempt: int) -> Path:
        if self._folder is not None:
            path = self._folder / f"attempt-{attempt}.log"
            try:
                path.touch(0o600)
                return path
            except OSError:
                pass
        return Path(os.devnull)


def _make_folder(home: Path) -> Path | None:
    stamp = time.strftime("%Y%m%d-%H%M%S-")
    try:
        home.mkdir(0o700, parents=True, exist_ok=True)
        (home / "logs").mkdir(0o700, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix=stamp, dir=home / "logs"))
    except OSError:
        try:
            return Path(tempfile.mkdtemp(prefix=f"ddp-watch-logs-{stamp}"))
        except OSError:
            return None
