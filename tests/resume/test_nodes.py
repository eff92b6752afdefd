"""All nodes resume from the same step, or none does."""

import pytest
from harness import KILLED
from multinode.nodes import WATCH, forking, run_nodes
from resume.resuming import WITH_CHECKPOINT, assert_resumed

pytestmark = pytest.mark.torch
RESUMING = f"{WATCH} --resume-args '--resume {{checkpoint}}' --"


def test_all_nodes_pass_over_a_checkpoint_that_one_did_not_finish_and_then_one_that_is_refused(box):
    for result in run_nodes(box, [forking("saving.py --style shards --tear 9 --spoil 6", watch=RESUMING)] * 2):
        assert_resumed(result, 3)
        assert len(result.causes) == 3 and "out/step-6 could not be loaded" in result.said
        assert "resumed from out/step-3" in result.said


def test_a_checkpoint_that_one_node_cannot_see_keeps_all_from_resuming(box):
    (box.folder / "out").mkdir()
    line = forking("saving.py --die 8", watch=RESUMING)
    for result in run_nodes(box, [line, f"mount -t tmpfs none out; {line}"]):
        result.assert_not_relaunched(KILLED, "the nodes cannot all see the same checkpoint")


def test_one_watcher_around_srun(box):
    rank = ["bash", "-c", "RANK=$SLURM_PROCID WORLD_SIZE=2 exec python saving.py --style shards --tear 9"]
    master = {"MASTER_ADDR": "node0", "MASTER_PORT": 29500}
    assert_resumed(box.watch_isolated("nodes eth0 eth0", "./srun", *rank, env=master, options=WITH_CHECKPOINT), 6)
