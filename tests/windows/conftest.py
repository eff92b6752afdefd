"""Real processes on Windows, or under Wine through scripts/wine-test."""

import json
import os
import shutil
import sys
import threading
from importlib import metadata
from pathlib import Path

import pytest
from harness import BIN, Result, Sandbox


class WindowsSandbox(Sandbox):
    def __init__(self, folder):
        super().__init__(folder)
        shutil.copytree(Path(__file__).with_name("jobs"), folder, dirs_exist_ok=True)
        del self.env["GLOO_SOCKET_IFNAME"]

    def spawn(self, command, env=None, **popen):
        program = BIN / "ddp-watch.exe" if command[0] == "ddp-watch" else command[0]
        return super().spawn([program, *command[1:]], env, **popen)

    def finish(self, process, feed=None):
        out, err = process.communicate(feed, timeout=400)
        path = self.folder / "report.json"
        report = json.loads(path.read_text()) if path.exists() else None
        return Result(process.returncode, *((data or b"").decode(errors="replace") for data in (out, err)), report)


@pytest.fixture
def box(tmp_path):
    if sys.platform != "win32":
        pytest.skip("needs Windows; scripts/wine-test runs it under Wine")
    folder = tmp_path / "RVC beta (1)"  # As a second download of a web UI is named.
    sandbox = WindowsSandbox(folder)
    timeout = threading.Timer(600, sandbox.close)  # Only keeps a broken build from hanging the suite.
    timeout.start()
    yield sandbox
    timeout.cancel()
    sandbox.close()


@pytest.fixture
def python_with():
    """The interpreter that has this version of torch: one from TORCH_PYTHONS (`VERSION=PATH;...`), or our own."""
    known = dict(item.split("=", 1) for item in os.environ.get("TORCH_PYTHONS", "").split(";") if item)
    for own in metadata.distributions(name="torch"):
        known.setdefault(own.version.partition("+")[0], sys.executable)
    return lambda version: known.get(version) or pytest.skip(f"needs the Windows wheel of torch {version}")
