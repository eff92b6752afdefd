"""The same command on every node, each under a watcher of its own."""

import pytest
from harness import job
from multinode.nodes import FAST_WATCH, WATCH, changed, forking, run_nodes, torchrun

pytestmark = pytest.mark.torch

C10D = "--rdzv-backend=c10d --rdzv-id=7 --rdzv-endpoint=10.88.0.1:29500"
DOCKER = """for n in $NODES; do
  on $n 'ip link add docker0 type bridge; ip address add 172.17.0.1/16 dev docker0; ip link set docker0 up'
done; each_calls_itself 172.17.0.1"""
FAILS_ON_RANK_1 = """
dist.init_process_group("gloo")
def fail(step, rank):
    if step == 2:
        {before}
        if rank == 1:
            {failure}
train(fail)
"""


def test_three_nodes_each_find_their_own_interface(box):
    names = ["eno1", "enp5s0", "ib0"]
    results = run_nodes(box, [forking(nodes=3)] * 3, DOCKER, " ".join(names))
    for result in results:
        result.assert_recovered("wrong-interface", ranks=3)
    assert [changed(result, r"interface (\w+)") for result in results] == names
    assert len({result.report["attempts"][0]["diagnosis"]["host"] for result in results}) == 1
    assert "this node's rank joined a group of 3" in results[2].said


@pytest.mark.journal("two-nodes")
def test_a_port_taken_on_the_master_moves_on_every_pod(box):
    pod = torchrun(rendezvous="", watch=f"PET_NODE_RANK=$NODE {WATCH} --")
    results = run_nodes(box, [pod] * 2, "hold 0 29500", env={"PET_MASTER_ADDR": "node0", "PET_MASTER_PORT": 29500})
    for result in results:
        result.assert_recovered("port-in-use")
        assert "On node0: Port 29500 is taken (by python" in result.said
    assert changed(results[0], r"port (\d+)") == changed(results[1], r"port (\d+)")


def test_a_c10d_master_that_does_not_know_its_own_address(box):
    line = forking(rendezvous=f"{C10D} --rdzv-conf=read_timeout=8")
    results = run_nodes(box, [line] * 2, "each_calls_itself 127.0.1.1")
    for result in results:
        result.assert_recovered("master-unreachable")
    assert ["is_host=1" in result.said for result in results] == [True, False]


@pytest.mark.parametrize("failing", [0, 1])
def test_a_node_that_hangs_after_the_join_learns_why(box, failing):
    # gloo notices a dead peer and NCCL may not, so the survivor waits in torch for a key that never comes.
    hang = "dist.distributed_c10d._store_based_barrier(rank, dist.HashStore(), 'x', 2, timedelta(hours=1))"
    body = FAILS_ON_RANK_1.format(
        before=f"rank == {failing} or {hang}", failure="raise KeyError('token=hunter2hunter2')"
    )
    box.write("train.py", job("from datetime import timedelta" + body.replace("if rank == 1", f"if rank == {failing}")))
    for result in run_nodes(box, [forking("train.py", watch=f"{FAST_WATCH} --")] * 2):
        result.assert_not_relaunched("user-error", f"On node{failing}: Rank {failing} raised KeyError")
        assert result.report["attempts"][0]["diagnosis"]["host"] == f"node{failing}"
        assert "hunter2" not in result.said


def test_a_checkpoint_on_one_node_keeps_all_from_relaunching(box):
    (box.folder / ".node0").mkdir()  # The nodes share a folder here, but a hidden one is not searched.
    save = "rank or torch.save({}, '.node0/model.pt'); dist.barrier()"
    failure = "raise RuntimeError('NCCL WARN Error while creating shared memory segment /dev/shm/nccl-x (size 9)')"
    box.write("train.py", job(FAILS_ON_RANK_1.format(before=save, failure=failure)))
    first, second = run_nodes(box, [forking("train.py")] * 2)
    first.assert_not_relaunched("shm-exhausted", "not relaunching, because the job saved a checkpoint")
    second.assert_not_relaunched("shm-exhausted", "not relaunching, because on node0, the job saved a checkpoint")


def test_a_late_node_without_a_watcher_does_a_healthy_job_no_harm_and_the_store_closes(box):
    stores = "sum('store_process.py' in ' '.join(p.info['cmdline'] or ()) for p in psutil.process_iter(['cmdline']))"
    wait = f"while step == 2 and {stores}: time.sleep(0.1)"
    box.write(
        "train.py", job(f"import psutil\ndef wait(step, _):\n    {wait}\ndist.init_process_group('gloo')\ntrain(wait)")
    )
    late = "until on 0 'ss -Hltn' | grep -qv :29500; do sleep 0.2; done; " + forking("train.py", watch="")
    first, _ = run_nodes(box, [forking("train.py", watch=f"{FAST_WATCH} --"), late])
    first.assert_trained("ok")
    assert [line for line in first.said.splitlines() if "verified" not in line and "still waiting" not in line] == []


def test_a_watcher_that_stays_alone_explains_and_does_not_relaunch(box):
    box.write("train.py", "raise RuntimeError('use_libuv was requested but PyTorch was build without libuv support')")
    line = torchrun("train.py", watch=f"SLURM_JOB_ID=7$NODE {WATCH} --")  # The watchers of two jobs never meet.
    results = run_nodes(box, [line] * 2, env={"DDP_WATCH_MEET_TIMEOUT": 1})
    for result, because in zip(results, ["only 1 of the 2 nodes", "no watcher answered at 10.88.0.1"], strict=True):
        result.assert_not_relaunched("libuv-missing", because)
        assert "to fix it yourself: USE_LIBUV=0" in result.said


def test_the_death_of_the_masters_watcher_frees_the_others(box):
    # The third node has no watcher, so the others would wait for ever.
    box.write("train.py", "raise KeyError('labels')")
    has_follower = "ss -Htnp state established | grep -v -e :29500 -e 127.0.0.1 | grep -q python"
    master = torchrun("train.py", 3) + f" & until {has_follower}; do sleep 0.2; done; sleep 3; kill -9 $!"
    lines = [master, torchrun("train.py", 3), torchrun("train.py", 3, watch="")]
    results = run_nodes(box, lines, env={"DDP_WATCH_MEET_TIMEOUT": 9999})
    results[1].assert_not_relaunched("user-error", "the connection between the watchers was lost")
