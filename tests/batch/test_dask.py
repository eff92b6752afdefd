"""A real scheduler and two worker processes, on loopback."""

import signal
import subprocess

import pytest
from batch.samples import fill, triage
from harness import BIN, eventually, unused_port

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def test_results_equal_the_local_ones_also_when_a_worker_is_killed(box):
    distributed = pytest.importorskip("distributed")
    fill(box, 500)
    address = f"tcp://127.0.0.1:{unused_port()}"
    dashboard = ["--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    box.spawn(["dask", "scheduler", f"--host={address}", *dashboard], **QUIET)
    worker = ["dask", "worker", address, "--host=127.0.0.1", "--nthreads=1", "--no-nanny", *dashboard]
    workers = [box.spawn([*worker, f"--name={name}"], **QUIET) for name in ("doomed", "other")]
    local = triage(box, "--json", "logs").out
    with distributed.Client(address, timeout=120) as client:
        client.wait_for_workers(2)
        # A fork would share this process's Dask client.
        command = [BIN / "ddp-watch", "triage", "--json", f"--scheduler={address}", "logs"]
        assert box.finish(box.spawn(command)).out == local

        (doomed,) = [where for where, info in client.scheduler_info()["workers"].items() if info["name"] == "doomed"]
        workers[0].send_signal(signal.SIGSTOP)  # Stopped, it is sure to die with work in hand.
        process = box.spawn(command)
        eventually(lambda: client.processing().get(doomed))
        workers[0].kill()
        result = box.finish(process)
    assert (result.code, result.out) == (0, local)


def test_a_bad_address_gets_one_line(box):
    fill(box, 1)
    result = triage(box, "--scheduler=nowhere://127.0.0.1:1", "logs")
    assert (result.code, len(result.err.splitlines())) == (1, 1)
