"""A real scheduler and two worker processes, on loopback."""

import signal
import subprocess

import pytest
from batch.samples import fill, triage
from harness import BIN, eventually

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def test_results_equal_the_local_ones_also_when_a_worker_is_killed(box):
    distributed = pytest.importorskip("distributed")
    fill(box, 500)
    local = triage(box, "--json", "logs").out
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    without_workers = distributed.LocalCluster(n_workers=0, scheduler_kwargs={"dashboard": False}, **loopback)
    with without_workers as cluster, distributed.Client(cluster) as client:
        address = cluster.scheduler_address
        worker = ["dask", "worker", address, "--host=127.0.0.1", "--nthreads=1", "--no-nanny", "--no-dashboard"]
        worker.append("--dashboard-address=127.0.0.1:0")
        workers = [box.spawn([*worker, f"--name={name}"], **QUIET) for name in ("doomed", "other")]
        client.wait_for_workers(2, timeout=120)
        # A fork would share this process's Dask client.
        command = [BIN / "ddp-watch", "triage", "--json", f"--scheduler={address}", "logs"]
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
