"""Runs the real command line on real processes."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent, indent

import forked
import psutil
import pytest

from ddp_watch.remediate.probes.memory_kills import count_memory_kills

BIN = Path(sys.executable).parent
JOBS = Path(__file__).with_name("jobs")
TORCHRUN = ["torchrun", "--nproc-per-node", "2"]
# These two fork their ranks, which takes a third of the time. The first is torchrun, and the second no known launcher.
FORKING_TORCHRUN = ["python", "-m", "torch.distributed.run", "--start-method=fork", "--run-path", *TORCHRUN[1:]]
FORKING = ["python", "forking.py"]
# The cause of a SIGKILL that a test sends. Only Linux can show that it was not for memory.
KILLED = "host-oom" if count_memory_kills().on_host is None else "terminated"
_NAMESPACES = ["unshare", "--net", "--uts", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]


@dataclass
class Result:
    code: int
    out: str
    err: str
    report: dict | None

    @property
    def causes(self):
        return [attempt["cause"] for attempt in self.report["attempts"]]

    @property
    def said(self):
        lines = [line for line in self.err.splitlines() if line.startswith("ddp-watch:")]
        return "\n".join(line for line in lines if "writing the debug log" not in line)

    @property
    def errors(self):
        """The distance of each rank's final weights from those that plain, undistributed training gives."""
        return [float(value) for value in re.findall(r"finished, off by (\S+)", self.out)]

    def assert_trained(self, outcome, ranks=2):
        assert (self.code, self.report["outcome"]) == (0, outcome), self.err
        assert self.report["verification"]["status"] == "verified", self.report["verification"]
        assert len(self.errors) == ranks and max(self.errors) < 1e-5, self.out

    def assert_recovered(self, *causes, ranks=2):
        self.assert_trained("recovered", ranks)
        assert self.causes == [*causes, "none"], self.said

    def assert_not_relaunched(self, cause, because=""):
        assert self.code != 0 and self.report["outcome"] == "failed", self.err
        assert self.causes == [cause], self.said
        assert because in self.said


class Sandbox:
    """A folder with the test jobs, and a state folder of its own."""

    def __init__(self, folder):
        self.folder = folder
        self.forks = os.name == "posix"
        if self.forks:
            forked.warm_up()  # Now, before the test breaks a part of ddp-watch on purpose.
        shutil.copytree(JOBS, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
        (folder / "tmp").mkdir()
        inherited = ("DDP_WATCH_", "MASTER_", "GLOO_", "NCCL_", "PET_", "PYTHON", "XDG_")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(inherited)}
        self.env.update(
            PATH=f"{BIN}{os.pathsep}{os.environ['PATH']}",
            DDP_WATCH_HOME=str(folder / "state"),
            XDG_CONFIG_HOME=str(folder / "config"),
            TMPDIR=str(folder / "tmp"),
            GLOO_SOCKET_IFNAME="lo0" if sys.platform == "darwin" else "lo",
            CUDA_VISIBLE_DEVICES="",
            OMP_NUM_THREADS="1",
            # Where torch comes from a module or a container's image, it may be found only through this.
            PYTHONPATH=os.pathsep.join(filter(None, [str(JOBS.with_name("site")), os.environ.get("PYTHONPATH")])),
        )
        self._older_processes = set(psutil.pids())
        self._started = []
        self._sockets = []

    def write(self, name, text):
        (self.folder / name).write_text(text)

    def hold_port(self):
        listener = socket.create_server(("127.0.0.1", 0))
        self._sockets.append(listener)
        return listener.getsockname()[1]

    def spawn(self, command, env=None, **popen):
        """The command `ddp-watch` is forked from this process. To start it afresh, give its path."""
        popen = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **popen}
        merged = {name: str(value) for name, value in {**self.env, **(env or {})}.items() if value is not None}
        command = list(map(str, command))
        if command[0] in ("ddp-watch", forked.FAST_WATCHER) and self.forks:
            popen["preexec_fn"] = forked.instead_of_exec(command, merged, popen.get("preexec_fn"))
        process = subprocess.Popen(command, cwd=self.folder, env=merged, start_new_session=True, **popen)
        self._started.append(process)
        return process

    def run(self, *arguments, env=None, **popen):
        return self.finish(self.spawn(["ddp-watch", *arguments], env, **popen))

    def start(self, *command, options=(), fast=False, **popen):
        return self.spawn(_watched(command, options, fast), **popen)

    def finish(self, process, feed=None):
        out, err = process.communicate(feed, timeout=240)
        path = self.folder / "report.json"
        report = json.loads(path.read_text()) if path.exists() else None
        return Result(process.returncode, (out or b"").decode(errors="replace"), (err or b"").decode(), report)

    def watch(self, *command, **keywords):
        return self.finish(self.start(*command, **keywords))

    def watch_isolated(self, setup, *command, options=(), env=None, fast=False):
        return self.isolated(setup, *_watched(command, options, fast), env=env)

    def isolated(self, setup, *command, env=None):
        """In namespaces of its own, where `setup` may use the words of network.sh."""
        can_isolate = shutil.which("unshare") and shutil.which("ip")
        if not can_isolate or subprocess.run([*_NAMESPACES, "true"], capture_output=True).returncode:
            give_up = pytest.fail if os.environ.get("TESTS_REQUIRE_NAMESPACES") else pytest.skip
            give_up("needs unshare, ip, and the privilege to make namespaces")
        script = f"set -e; . ./network.sh; {setup}\nset +e; {shlex.join(map(str, command))}; exit $?"
        return self.finish(
            self.spawn([*_NAMESPACES, "bash", "-c", script], {"GLOO_SOCKET_IFNAME": None, **(env or {})})
        )

    def await_file(self, name):
        path = self.folder / name
        eventually(lambda: path.exists() and path.read_text())
        return path.read_text()

    def leftovers(self):
        """The processes that still carry this sandbox's environment."""
        found = []
        for pid in sorted(set(psutil.pids()) - self._older_processes):
            try:
                process = psutil.Process(pid)
                if process.environ().get("TMPDIR") == self.env["TMPDIR"] and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
            except psutil.Error:
                continue
        return found

    def close(self):
        for process in self.leftovers():
            try:
                process.kill()
            except psutil.Error:
                continue
        for process in self._started:
            process.kill()
            process.wait()
        for listener in self._sockets:
            listener.close()


def _watched(command, options, fast):
    """With `fast`, the watcher's clock runs at five times the speed."""
    return [
        forked.FAST_WATCHER if fast else "ddp-watch",
        "--report",
        "report.json",
        *map(str, options),
        "--",
        *map(str, command),
    ]


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition, timeout=120):
    """The limit only keeps a broken build from hanging the suite."""
    deadline, pause = time.monotonic() + timeout, 0.005
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value


def job(body):
    """The text of a training script; `body` follows the usual imports, and begins on line 4."""
    return (
        "import os, sys, time, torch\nimport torch.distributed as dist\nfrom training import *\n"
        + dedent(body).lstrip()
    )


def curable():
    """A script for tests that any curable fault serves. Its `missing-setting` comes before torch is loaded."""
    return "import os\nprint('\\u2713'.encode(os.environ.get('PYTHONIOENCODING', 'cp1252')))\n" + job("train()")


def spawned(setup, ranks=2, stock=False):
    """A script whose workers each run `setup`, which begins on line 5, and then train."""
    body = indent(f"{dedent(setup).strip()}\ntrain(stock={stock})", "    ")
    preload = "import torch._dynamo; " * stock  # DDP needs it, and one import before the fork serves every rank.
    return job(f"def worker(rank):\n{body}\n{preload}spawn(worker, {ranks})\n")


def on_url(port, ranks=2, backend="gloo"):
    call = f"dist.init_process_group('{backend}', 'tcp://127.0.0.1:{port}', rank=rank, world_size={ranks})"
    return spawned(call, ranks)
