"""Waits before the join: ended on proof, and on nothing less."""

import pytest
from harness import FORKING_TORCHRUN, TORCHRUN, job, on_url, spawned, unused_port

pytestmark = pytest.mark.torch

# By the fast watcher's clock, far longer than the first probes take to conclude.
SLOW = 6


@pytest.mark.journal("silent-holder")
def test_a_silent_program_on_the_rendezvous_endpoint(box):
    endpoint = f"--rdzv-endpoint=127.0.0.1:{box.hold_port()}"
    result = box.watch(
        *FORKING_TORCHRUN, "--rdzv-backend=c10d", endpoint, "--local-addr=127.0.0.1", "plain.py", fast=True
    )
    result.assert_recovered("port-in-use")
    assert not box.leftovers()


@pytest.mark.journal("past-the-agent")
def test_workers_that_dial_past_their_agent(box):
    call = f"dist.init_process_group('gloo', 'tcp://127.0.0.1:{unused_port()}', None, 2, int(os.environ['RANK']))"
    box.write("train.py", job(f"{call}\ntrain()"))
    result = box.watch(*FORKING_TORCHRUN, f"--master-port={unused_port()}", "train.py", fast=True)
    result.assert_recovered("master-unreachable")
    assert result.report["permanent"] == ["in train.py:4, leave the address and port to torchrun"]


@pytest.mark.journal("foreign-master")
def test_a_master_address_that_is_not_ours_though_every_rank_is(box):
    box.write("train.py", spawned("dist.init_process_group('gloo', rank=rank, world_size=2)"))
    env = {"MASTER_ADDR": "10.9.0.200", "MASTER_PORT": 23000}
    result = box.watch_isolated("adapter eth0 10.9.0.1/24", "python", "train.py", env=env, fast=True)
    result.assert_recovered("master-unreachable")
    assert "MASTER_ADDR=127.0.0.1" in result.report["permanent"][0]


@pytest.mark.journal("dead-address")
def test_an_address_whose_packets_vanish(box):
    box.write("train.py", on_url(23000))
    network = "adapter eth1 169.254.9.9/16; own_name_is 169.254.9.9; swallow 169.254.9.9 eth1"
    box.watch_isolated(network, "python", "train.py", fast=True).assert_recovered("wrong-interface")


def test_torchrun_with_a_host_name_that_does_not_resolve(box):
    box.watch_isolated("own_name_is", *TORCHRUN, "plain.py", fast=True).assert_recovered("bad-hostname")


@pytest.mark.journal("slow-rank")
def test_a_slow_rank_0_is_waited_for(box):
    setup = f"""
        time.sleep({SLOW} * (rank == 0))
        dist.init_process_group("gloo", "tcp://127.0.0.1:{unused_port()}", rank=rank, world_size=2)"""
    box.write("train.py", spawned(setup))
    box.watch("python", "train.py", fast=True).assert_trained("ok")


def test_a_remote_master_that_cannot_be_reached_yet_is_no_proof(box):
    env = {"MASTER_ADDR": "10.9.0.2", "MASTER_PORT": 23000, "WORLD_SIZE": 2, "RANK": 1}
    late_master = f"(sleep {SLOW + 2}; ip address add 10.9.0.2/24 dev eth0; RANK=0 python plain.py >/dev/null 2>&1) &"
    result = box.watch_isolated(f"adapter eth0 10.9.0.1/24; {late_master}", "python", "plain.py", env=env, fast=True)
    assert (result.code, result.report["outcome"], len(result.errors)) == (0, "ok", 1)
    assert result.report["verification"]["evidence"][0].startswith("this node's rank joined a group of 2")


def test_with_a_hang_timeout_the_missing_rank_is_named(box):
    setup = f"""
        time.sleep(600 * (rank == 1))
        dist.init_process_group("gloo", "tcp://127.0.0.1:{unused_port()}", rank=rank, world_size=2)"""
    box.write("train.py", spawned(setup))
    result = box.watch("python", "train.py", options=["--hang-timeout=10"], fast=True)
    result.assert_not_relaunched("ranks-missing")
    assert not box.leftovers()


def test_a_rank_that_fails_before_it_joins_does_not_leave_the_other_waiting(box):
    body = f"""
        def worker(rank):
            assert rank == 0, "no shard for this rank"
            dist.init_process_group("gloo", "tcp://127.0.0.1:{unused_port()}", rank=rank, world_size=2)
        children = [forking.Process(target=worker, args=(rank,)) for rank in range(2)]
        [child.start() for child in children]
        [child.join() for child in children]"""
    box.write("train.py", job(body))
    box.watch("python", "train.py", fast=True).assert_not_relaunched("user-error", "no shard")
    assert not box.leftovers()
