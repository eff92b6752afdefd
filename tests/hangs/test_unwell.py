"""Jobs that leave no stack trace: stalls, deadlocks, a slow rank, and weights that are NaN or rest."""

import json
import re
import signal

import pytest
from hangs.unwell import BACKWARD, BARRIER, PAUSED, forked, touching_after, watch_until
from harness import eventually, job
from multinode.nodes import forking, run_nodes

pytestmark = pytest.mark.torch
LEFT_LOOP = "ank 1 left its loop after 20 steps while rank 0 was in step 21"


def test_a_stall_is_shown_once_with_the_line_of_the_loaders_worker(box):
    result = watch_until(box, "Nothing is stopped", forked("loader"), options=["--on-event", "cat >>events.log"])
    assert (result.code, result.report["verification"]["warnings"]) == (0, [])
    heading, odd, others = result.said.splitlines()[1:4]
    assert "the job has taken no step for 3" in heading and result.said.count("no step") == 1
    assert "rank 1 waits at" in odd and f"for a DataLoader, whose worker stands at {PAUSED}" in odd
    assert f"rank 0 waits for its peers at {BACKWARD}, in all_reduce, after 20 steps" in others
    events = [json.loads(line)["event"] for line in (box.folder / "events.log").read_text().splitlines()]
    assert events == ["verified", "stalled", "finished"]


def test_a_job_that_is_told_to_stop_while_stalled_says_where_it_stood(box):
    watcher = box.start(*forked("pause"), options=["--debug"])
    eventually(
        lambda: sum(one.read_text().count("StacksSampled") for one in box.folder.glob("state/*/*/*.journal")) > 1
    )
    watcher.send_signal(signal.SIGTERM)
    result = box.finish(watcher)
    assert result.report["outcome"] == "interrupted"
    assert "when it was told to stop" in result.said and f"rank 1 stands at {PAUSED}" in result.said


@pytest.mark.journal("deadlock")
def test_a_deadlock_is_stopped_with_both_calls_and_not_retried(box):
    result = box.watch(*forked("uneven-barrier"), options=["--resumable"])
    result.assert_not_relaunched("collective-mismatch", LEFT_LOOP)
    assert f"rank 1 in barrier at {BARRIER}, but rank 0 in all_reduce at {BACKWARD}" in result.said
    assert not box.leftovers()


def test_a_rank_that_runs_out_of_batches_is_named(box):
    box.watch(*forked("uneven"), options=["--resumable"]).assert_not_relaunched("collective-mismatch", LEFT_LOOP)


def test_after_torchs_time_out_the_missing_rank_is_named(box):
    result = box.watch(*forked("pause", "--timeout=15"))
    result.assert_not_relaunched("collective-timeout", f"it was last seen at {PAUSED}")
    assert result.report["attempts"][0]["diagnosis"]["rank"] == 1


def test_a_slow_rank_is_a_warning_with_its_cost(box):
    result = watch_until(box, "is slow", forked("slow"))
    (warning,) = result.report["verification"]["warnings"]
    assert (
        result.code == 0
        and warning.startswith("rank 1, on ")
        and re.search(r"wait for it for about [23]\d\d ms", warning)
    )


@pytest.mark.parametrize(
    ("setup", "each_step", "warning"),
    [
        ("", "step == 50 and model.weight.data.fill_(float('nan'))", "the weights turned NaN"),
        ("", "model.zero_grad(set_to_none=False)", "have not changed"),
        (
            "model.mask = torch.nn.Parameter(torch.full([3], -torch.inf))",
            "step in (63, 66) and model.bias.data.fill_(float('nan') if step == 63 else 0)",
            None,
        ),
    ],
    ids=["NaN", "no-gradients", "a-mask-and-NaN-that-is-mended"],
)
def test_weights_that_stay_nan_or_never_move_are_a_warning(box, setup, each_step, warning):
    body = f"""
        model = new_model()
        {setup}
        optimizer = Descent(model.parameters(), {{}})
        for step in range(300):
            model.zero_grad()
            model(torch.ones(3)).sum().backward()
            {each_step}
            optimizer.step()"""
    box.write("train.py", job(body))
    result = box.watch("python", "train.py")
    assert [warning in one for one in result.report["verification"]["warnings"]] == ([True] if warning else [])
    assert result.code == 0


def test_the_watchers_of_two_nodes_name_a_slow_rank_show_a_stall_and_prove_a_deadlock(box):
    line = forking("unwell.py worsening")
    prompts = touching_after("is slow", "pause") + touching_after("Nothing is stopped", "release")
    first, second = run_nodes(box, [prompts + line, line])
    assert "rank 1, on node1, is slow" in first.said
    assert f"rank 0 waits for its peers at {BACKWARD}" in first.said
    assert (box.folder / "went-on.log").exists()
    for result in (first, second):
        result.assert_not_relaunched("collective-mismatch", f"rank 1 in barrier at {BARRIER}")


def test_one_watcher_around_srun_proves_a_deadlock(box):
    rank = ["bash", "-c", "RANK=$SLURM_PROCID WORLD_SIZE=2 exec python unwell.py uneven-barrier"]
    result = box.watch_isolated("nodes eth0 eth0", "./srun", *rank, env={"MASTER_ADDR": "node0", "MASTER_PORT": 29500})
    result.assert_not_relaunched("collective-mismatch", LEFT_LOOP)
