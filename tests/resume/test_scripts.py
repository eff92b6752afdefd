"""Scripts that save by themselves, and resume when they are told where from."""

import os
import signal

import pytest
from harness import FORKING, KILLED, job
from resume.resuming import WITH_CHECKPOINT, assert_resumed, starts, two_ranks, weights

pytestmark = pytest.mark.torch


@pytest.mark.journal("resumed")
def test_a_resumed_script_ends_with_the_weights_of_an_unbroken_run(box):
    unbroken = box.finish(box.spawn([*FORKING, "saving.py"]))
    result = box.watch(*two_ranks("saving.py", "--die", 8), options=WITH_CHECKPOINT)
    assert_resumed(result, 6)
    assert weights(result) == weights(unbroken)
    assert "resumed from out/step-6.pt; about 2 steps lost" in result.said
    training = result.report["training"]
    assert (training["resumed_from"], training["steps_lost"]) == ([str(box.folder / "out/step-6.pt")], 2)
    assert training["seconds_lost"] > 0 and 0 < training["kept_share"] < 1
    assert "in all: 2 attempts; about 2 steps lost" in result.said


def test_without_consent_the_checkpoint_and_the_command_are_named(box):
    result = box.watch("python", "saving.py", "--die", 6)
    result.assert_not_relaunched(KILLED, "the latest whole checkpoint is out/step-6.pt; no step was seen")
    assert "to resume from it: python saving.py --die 6 --resume out/step-6.pt" in result.said
    assert result.report["training"]["checkpoint"] == str(box.folder / "out/step-6.pt")


@pytest.mark.parametrize(
    "command", [["make", "-s"], ["sh", "-c", "python -m saving --die 7 && python saving.py --style in-place"]]
)
def test_the_checkpoint_reaches_the_failed_script_and_no_later_one(box, command):
    box.write("Makefile", "all:\n\tpython saving.py --die 7\n\tpython saving.py --style in-place\n")
    assert_resumed(box.watch(*command, options=WITH_CHECKPOINT), 6, 0)


@pytest.mark.parametrize("style", ["renamed", "rotated"])
def test_a_save_that_was_cut_short_is_passed_over(box, style):
    assert_resumed(box.watch("python", "saving.py", "--style", style, "--tear", 9, options=WITH_CHECKPOINT), 6)


@pytest.mark.parametrize(
    ("style", "whole"), [("numbered", "out/step-6.pt"), ("pickle", "out/step-6.pkl"), ("copied", "out/step-6.pt")]
)
def test_a_save_that_was_cut_short_is_not_named_as_the_checkpoint(box, style, whole):
    result = box.watch("python", "saving.py", "--style", style, "--tear", 9)
    result.assert_not_relaunched(KILLED, f"the latest whole checkpoint is {whole};")


@pytest.mark.parametrize("style", ["shards", "dcp"])
def test_a_checkpoint_that_one_rank_did_not_finish_is_passed_over(box, style):
    result = box.watch(*FORKING, "saving.py", "--style", style, "--tear", 9, options=WITH_CHECKPOINT)
    assert_resumed(result, 6)
    assert "out/step-9 was not completed" in result.said and "resumed from out/step-6;" in result.said


def test_a_job_that_tore_its_only_checkpoint_is_not_started_afresh(box):
    result = box.watch("python", "saving.py", "--style", "in-place", "--tear", 9, options=WITH_CHECKPOINT)
    result.assert_not_relaunched(KILLED, "no whole checkpoint")


def test_a_cache_of_samples_and_bare_weights_are_not_taken_for_the_checkpoint(box):
    body = """
        def cache(batch):
            torch.save({"step": 9}, f"sample{batch[0]}.pt")
        def save(step, rank):
            step == 1 and torch.save({"step": 1}, "full.pt")
            step == 2 and torch.save(new_model().state_dict(), "weights.pt")
        train(save)
        list(torch.utils.data.DataLoader([1], num_workers=1, collate_fn=cache))
        1 / 0"""
    box.write("train.py", job(body))
    box.watch("python", "train.py").assert_not_relaunched("user-error", "the latest whole checkpoint is full.pt")


@pytest.mark.parametrize(
    ("saves", "expected"),
    [
        ('torch.save(*(({"all": [full]}, "last.pt") if step == 1 else ({"step": step}, "weights.pt")))', "last.pt"),
        ('torch.save({"step": step}, "last.pt" if step == 2 else f"val_preds_{step}.pt")', "last.pt"),
        (
            'os.mkdir(to := f"step-{step}"); torch.save(full, f"{to}/w"); step < 30 and open(f"{to}/a", "w")',
            "step-29/w",
        ),
    ],
    ids=["best-weights", "results", "unfinished-folder"],
)
def test_the_checkpoint_is_the_latest_that_holds_all_that_a_resume_needs(box, saves, expected):
    body = f"""
        model = new_model()
        optimizer = Descent(model.parameters(), {{}})
        full = optimizer.state_dict()
        for step in range(1, 31):
            model(torch.ones(3)).sum().backward()
            optimizer.step()
            {saves}
        1 / 0"""
    box.write("train.py", job(body))
    box.watch("python", "train.py").assert_not_relaunched("user-error", f"the latest whole checkpoint is {expected};")


def test_the_last_save_of_a_job_that_ends_well_is_whole(box):
    result = box.watch("python", "saving.py", "--style=pickle")
    assert result.report["training"]["checkpoint"] == str(box.folder / "out/step-12.pkl")


def test_a_temporary_file_is_not_taken_for_something_to_resume_from(box):
    body = """
        import tempfile
        from faults import die_once
        train()
        tempfile.NamedTemporaryFile(dir=".").close()
        tempfile.gettempdir()
        die_once("late")"""
    box.write("train.py", job(body))
    result = box.watch("python", "train.py", options=["--resumable"], fast=True)
    assert (result.report["outcome"], result.report["verification"]["warnings"]) == ("recovered", [])


def test_a_checkpoint_that_the_script_cannot_load_gives_way_to_the_one_before(box):
    result = box.watch("python", "saving.py", "--spoil", 6, "--die", 7, options=WITH_CHECKPOINT)
    assert_resumed(result, 3)
    assert len(result.causes) == 3 and "out/step-6.pt could not be loaded" in result.said
    assert result.report["training"]["resumed_from"] == [str(box.folder / "out/step-3.pt")]


@pytest.mark.parametrize(
    ("arguments", "evidence"),
    [
        (["--style=numbered"], "about to save step 3"),
        (["--style=pickle"], "about to write"),
        (["--style=weights"], "the same weights as the first attempt"),
        (["--clean"], "about to delete out"),
    ],
)
def test_a_job_that_starts_afresh_is_stopped_before_it_harms_a_checkpoint(box, arguments, evidence):
    box.write("run.sh", "ls -l --full-time out > seen.log 2>&1; exec python saving.py --die 7 " + " ".join(arguments))
    result = box.watch("sh", "run.sh", options=["--resumable"])
    assert (result.code != 0, result.causes) == (True, [KILLED, "user-error"]), result.said
    assert evidence in result.said and "--resume-args '--resume {checkpoint}'" in result.said
    assert box.finish(box.spawn(["ls", "-l", "--full-time", "out"])).out == (box.folder / "seen.log").read_text()


def test_a_job_that_resumes_unseen_runs_on_and_is_not_confirmed(box):
    result = box.watch("python", "saving.py", "--style=in-place", "--unseen", "--die", 7, options=["--resumable"])
    assert (result.code, result.report["outcome"], starts(result)) == (0, "recovered", [0, 6]), result.said
    assert "the resume is not confirmed" in result.said and "resumed from" not in result.said
    assert result.report["training"]["steps_lost"] is None


def test_each_new_checkpoint_refills_the_attempts(box):
    """Only the first crash, which comes before any checkpoint, costs a pause. The third comes before the next one."""
    result = box.watch("python", "saving.py", "--die", 2, 4, 5, 7, options=WITH_CHECKPOINT, fast=True)
    assert_resumed(result, 0, 3, 3, 6)
    assert result.said.count("restarting in") == 1


def test_four_attempts_that_get_no_further_end_the_run(box):
    box.write("train.py", "import os\nos.kill(os.getpid(), 9)")
    result = box.watch("python", "train.py", options=["--resumable"], fast=True)
    assert result.causes == [KILLED] * 4 and "4 attempts in a row have got no further" in result.said


def test_a_given_number_of_attempts_is_a_hard_total(box):
    result = box.watch("python", "saving.py", "--die", 4, 7, options=[*WITH_CHECKPOINT, "--max-attempts=2"])
    assert (result.causes, starts(result)) == ([KILLED] * 2, [0, 3])
    assert "--max-attempts is 2" in result.said


def test_two_failures_at_one_step_end_the_run(box):
    result = box.watch("python", "saving.py", "--die", 8, "--always", options=WITH_CHECKPOINT)
    assert (result.causes, starts(result)) == ([KILLED] * 2, [0, 6])
    assert "failed twice in the same way after 8 steps" in result.said


def test_a_signal_that_asks_for_a_save_bans_no_later_relaunch(box):
    body = """
        import signal
        from faults import die_once
        asked = []
        signal.signal(signal.SIGUSR1, lambda *_: asked.append(1))
        train()
        with open("ready.log", "w") as file: file.write("yes")
        while not asked and not os.path.exists("died-later.log"): time.sleep(0.05)
        die_once("later")"""
    box.write("train.py", job(body))
    watcher = box.start("python", "train.py", options=["--resumable"], fast=True)
    box.await_file("ready.log")
    os.kill(watcher.pid, signal.SIGUSR1)
    result = box.finish(watcher)
    assert (result.code, result.causes) == (0, [KILLED, "none"]), result.said
