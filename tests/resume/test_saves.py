"""Which saves make one checkpoint, and when it is whole. The hook's reports are written out here."""

import pytest

from ddp_watch.remediate.hook._ddp_watch_hook import events
from ddp_watch.remediate.model.progress import Position
from ddp_watch.remediate.multinode.checkpoints import adopt
from ddp_watch.remediate.multinode.messages import SavedCheckpoint
from ddp_watch.remediate.state.saves import Saves, as_checkpoint, without_overwritten


def whole(story, ranks=1):
    """`story` lists paths that are saved. A `!` tears a save, `RANK:` names its rank, and `|` is a step on all."""
    saves, steps = Saves(), 1
    for word in story.split():
        if word == "|":
            steps += 1
            for rank in range(ranks):
                saves.settle(rank)
            continue
        rank, _, path = word.rstrip("!").rpartition(":")
        pid, fields = int(rank or 0), {"path": f"/out/{path}"}
        saves.begin(events.SaveBegun(pid=pid, steps=steps, is_plain=False, **fields), 1, pid, steps)
        if not word.endswith("!"):
            saves.end(events.SaveEnded(pid=pid, **fields))
    found = [as_checkpoint(one, 1, Position(one.steps), is_whole=saves.is_whole(one, ranks)) for one in saves.groups]
    return [one.path.removeprefix("/out/") for one in without_overwritten(found) if one.is_whole]


@pytest.mark.parametrize(
    ("story", "expected"),
    [
        ("a1.pt | a2.pt", ["a1.pt", "a2.pt"]),
        ("a1.pt | a2.pt!", ["a1.pt"]),
        ("last.pt | last.pt!", []),
        ("best.pt last.pt | last.pt | last.pt", ["last.pt"]),
        ("a1.pt last.pt | a2.pt last.pt!", ["a1.pt"]),
        ("model.pt optim.pt | model.pt", []),
        ("step-1/model.pt step-1/optim.pt | step-2/model.pt", ["step-1"]),
        ("step-1/model.pt | step-2/model.pt", ["step-1/model.pt", "step-2/model.pt"]),
        ("epoch100/step-1.pt | epoch100/step-2.pt", ["epoch100/step-1.pt", "epoch100/step-2.pt"]),
        ("ckpt-4f2a/optim.pt ckpt-4f2a/model.pt", ["ckpt-4f2a/model.pt"]),
        ("0/optim1.pt 0/model1.pt | 0/optim2.pt 0/model2.pt", ["0/model1.pt", "0/model2.pt"]),
        ("iter2/preds1.pt iter2/last.pt | iter2/preds2.pt", ["iter2/last.pt"]),
        ("latest/part0.pt latest/part1.pt | latest/part0.pt latest/part1.pt", ["latest"]),
        ("exp1/optim5.pt exp1/model5.pt", ["exp1/model5.pt"]),
    ],
)
def test_the_checkpoints_of_one_rank(story, expected):
    assert whole(story) == expected


def test_a_rank_that_never_began_its_shard_leaves_the_checkpoint_incomplete():
    assert whole("0:step-1/r0.pt 1:step-1/r1.pt | 0:step-2/r0.pt", ranks=2) == ["step-1"]


def test_another_nodes_path_is_used_only_if_it_was_written_here_during_the_run(tmp_path):
    (file := tmp_path / "last.pt").touch()
    written = file.stat().st_mtime

    def adopted(path, since):
        agreed = SavedCheckpoint(key=(1, 5, 0), is_whole=True, path=str(path), seconds=1, step=None, framework="")
        return [one.path for one in adopt([agreed], [], since)]

    assert adopted(file, written - 5) == [str(file)]
    assert adopted(file, written + 5) == adopted(tmp_path / "absent.pt", 0) == adopted(".", 0) == []
