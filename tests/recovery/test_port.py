import os

import pytest
from harness import FORKING_TORCHRUN, TORCHRUN, job, on_url, spawned, unused_port

pytestmark = pytest.mark.torch


@pytest.mark.journal("port-taken")
def test_torchruns_flag_is_changed_and_the_holder_named(box):
    port = box.hold_port()
    result = box.watch(*TORCHRUN, "--master-port", port, "plain.py")
    result.assert_recovered("port-in-use")
    *start, new, script = result.report["attempts"][1]["command"]
    assert (start, script) == ([*TORCHRUN, "--master-port"], "plain.py") and new != str(port)
    assert f"pid {os.getpid()})" in result.said
    assert result.report["permanent"] == [f"torchrun --nproc-per-node 2 --master-port {new} plain.py"]
    assert not box.leftovers()


def test_a_port_from_the_environment_is_changed_there(box):
    box.write("train.py", spawned("dist.init_process_group('gloo', rank=rank, world_size=2)"))
    result = box.watch("python", "train.py", env={"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": box.hold_port()})
    result.assert_recovered("port-in-use")
    (permanent,) = result.report["permanent"]
    assert permanent.startswith("MASTER_PORT=") and permanent.endswith(" python train.py")


@pytest.mark.journal("port-in-script")
def test_a_port_that_the_script_assigns_is_overridden_and_its_line_shown(box):
    port = box.hold_port()
    setup = f"""
        os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="{port}")
        dist.init_process_group("gloo", rank=rank, world_size=2)"""
    box.write("train.py", spawned(setup))
    result = box.watch("python", "train.py")
    result.assert_recovered("port-in-use")
    (permanent,) = result.report["permanent"]
    assert permanent.startswith(f"in train.py:5, change port {port} to ")


def test_a_scripts_own_store_is_moved(box):
    setup = f"""
        store = dist.TCPStore("127.0.0.1", {box.hold_port()}, 2, rank == 0)
        dist.init_process_group("gloo", store=store, rank=rank, world_size=2)"""
    box.write("train.py", spawned(setup))
    box.watch("python", "train.py").assert_recovered("port-in-use")


def test_a_side_store_is_moved_without_touching_torchruns_port(box):
    body = f"""
        dist.init_process_group("gloo")
        if dist.get_rank() == 0:
            side = dist.TCPStore("127.0.0.1", {box.hold_port()}, 1, True)
        train()"""
    box.write("train.py", job(body))
    command = [*FORKING_TORCHRUN, f"--master-port={unused_port()}", "train.py"]
    result = box.watch(*command)
    result.assert_recovered("port-in-use")
    assert result.report["attempts"][1]["command"] == command


def test_stacked_faults_are_fixed_one_after_the_other(box):
    box.write("train.py", on_url(box.hold_port(), backend="nccl"))
    result = box.watch("python", "train.py", env={"GLOO_SOCKET_IFNAME": "absent0"})
    result.assert_recovered("port-in-use", "backend-unavailable", "no-interface")
    assert [len(attempt["fixes"]) for attempt in result.report["attempts"]] == [0, 1, 2, 3]
    assert len({attempt["log"] for attempt in result.report["attempts"]}) == 4


def test_a_job_that_collides_with_itself_gets_one_fresh_port(box):
    port = unused_port()
    box.write("train.py", job(f"stores = [dist.TCPStore('127.0.0.1', {port}, None, True) for _ in range(2)]"))
    result = box.watch("python", "train.py")
    assert result.causes == ["port-in-use", "port-in-use"]
    assert "collides with itself" in result.said


def test_the_demo_recovers(box):
    result = box.run("demo", "--report", "report.json")
    assert (result.code, result.causes) == (0, ["port-in-use", "none"])
    assert "verified on the CPU: 2 of 2 ranks" in result.said


def test_a_port_out_of_range_is_replaced(box):
    setup = """
        os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="123456")
        dist.init_process_group("gloo", rank=rank, world_size=2)"""
    box.write("train.py", spawned(setup))
    box.watch("python", "train.py").assert_recovered("port-denied")
