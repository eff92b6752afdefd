"""When ddp-watch must not relaunch, or must not interfere at all."""

import signal
import subprocess

import pytest
from harness import TORCHRUN, curable, job, on_url, unused_port

pytestmark = pytest.mark.torch

LATE_FAULT = """
    dist.init_process_group("gloo", "tcp://127.0.0.1:{port}", rank=0, world_size=1)
    train()
    {work}
    os.environ["GLOO_SOCKET_IFNAME"] = "absent0"
    dist.new_group(backend="gloo")"""


def test_a_users_bug_is_explained_once(box):
    body = """
        def fault(step, rank):
            return {}["label"] if (step, rank) == (2, 1) else None
        dist.init_process_group("gloo")
        train(fault)"""
    box.write("train.py", job(body))
    result = box.watch(*TORCHRUN, "--standalone", "--local-addr=127.0.0.1", "train.py")
    result.assert_not_relaunched("user-error", "train.py:5")
    assert result.report["attempts"][0]["diagnosis"]["rank"] == 1
    assert result.report["verification"]["status"] == "failed"


def test_a_failure_behind_exit_code_0_exits_1_shows_its_fix_and_leaves_nothing(box):
    box.write("train.py", on_url(box.hold_port()))
    result = box.watch("sh", "-c", "setsid sleep 600 & python train.py; true", options=["--no-fix"])
    result.assert_not_relaunched("port-in-use", "to fix it yourself: in train.py:5, change port")
    assert (result.code, result.report["attempts"][0]["exit_code"]) == (1, 0)
    assert not box.leftovers()


@pytest.mark.journal("checkpoint")
def test_a_checkpoint_is_not_put_at_risk(box):
    box.write("train.py", job(LATE_FAULT.format(port=unused_port(), work="torch.save({}, 'last.pt')")))
    box.watch("python", "train.py").assert_not_relaunched("no-interface", "saved a checkpoint (last.pt)")


@pytest.mark.journal("two-stages")
def test_an_earlier_stage_is_not_run_twice(box):
    box.write("first.py", job("train()"))
    box.write("second.py", on_url(box.hold_port()))
    result = box.watch("sh", "-c", "python first.py && python second.py")
    result.assert_not_relaunched("port-in-use", "an earlier job")
    assert len(result.errors) == 1


def test_piped_input_is_not_lost(box):
    box.write("train.py", "input()\n" + curable())
    result = box.finish(box.start("python", "train.py", stdin=subprocess.PIPE), b"settings\n")
    result.assert_not_relaunched("missing-setting", "piped input")


def test_input_from_a_file_is_read_again(box):
    box.write("train.py", "assert input() == 'settings'\n" + curable())
    box.write("input", "settings\n")
    with open(box.folder / "input") as file:
        box.watch("python", "train.py", stdin=file).assert_recovered("missing-setting", ranks=1)


def test_the_same_command_is_not_doubled(box):
    body = f"""
        dist.init_process_group("gloo", "tcp://127.0.0.1:{unused_port()}", rank=0, world_size=1)
        open("up", "w").write("yes")
        time.sleep(600)"""
    box.write("train.py", job(body))
    first = box.spawn(["python", "train.py"])
    box.await_file("up")
    box.watch("python", "train.py").assert_not_relaunched("port-in-use", "already running")
    assert first.poll() is None


def test_one_rank_of_several_is_not_moved_alone(box):
    env = {"RANK": 0, "WORLD_SIZE": 2, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": box.hold_port()}
    box.watch("python", "plain.py", env=env).assert_not_relaunched("port-in-use", "only some of the job's ranks")


def test_no_relaunch_follows_a_signal(box):
    wait = "import signal\nsignal.signal(signal.SIGTERM, lambda *_: None)\nopen('up', 'w').write('yes')\n"
    box.write("train.py", wait + on_url(box.hold_port(), ranks=1))
    process = box.start("python", "train.py")
    box.await_file("up")
    process.send_signal(signal.SIGTERM)
    result = box.finish(process)
    assert (result.code != 0, result.report["outcome"], len(result.causes)) == (True, "interrupted", 1), result.said


def test_an_error_that_the_job_survives_is_no_failure(box):
    body = f"""
        import traceback
        try:
            dist.init_process_group("gloo", "tcp://127.0.0.1:{box.hold_port()}", rank=0, world_size=1)
        except RuntimeError:
            traceback.print_exc()
            sys.excepthook(*sys.exc_info())
            dist.init_process_group("gloo", "tcp://127.0.0.1:{unused_port()}", rank=0, world_size=1)
        try:
            sys.exit(3)
        except SystemExit:
            train()"""
    box.write("train.py", job(body))
    result = box.watch("python", "train.py")
    result.assert_trained("ok", ranks=1)
    assert len(result.said.splitlines()) == 1


def test_a_helper_whose_failure_the_program_deals_with_is_no_failure(box):
    body = """
        helper = forking.Process(target=lambda: 1 / 0)
        helper.start()
        helper.join()
        time.sleep(2)
        train()"""
    box.write("train.py", job(body))
    result = box.watch("python", "train.py", fast=True)
    result.assert_trained("ok", ranks=1)
    assert len(result.said.splitlines()) == 1


def test_a_parent_that_trains_after_its_trial_run_failed_keeps_its_exit_code(box):
    body = """
        trial = forking.Process(target=lambda: (new_model()(torch.ones(3)), 1 / 0))
        trial.start()
        trial.join()
        train()"""
    box.write("train.py", job(body))
    result = box.watch("python", "train.py")
    assert (result.code, result.report["verification"]["status"]) == (0, "verified")


def test_training_before_the_group_that_fails_is_not_thrown_away(box):
    join = f"dist.init_process_group('gloo', 'tcp://127.0.0.1:{box.hold_port()}', rank=0, world_size=1)"
    box.write("train.py", job(f"train()\ntime.sleep(0.2)\n{join}"))
    box.watch("python", "train.py", options=["--max-lost=0.1"]).assert_not_relaunched("port-in-use", "--max-lost")
