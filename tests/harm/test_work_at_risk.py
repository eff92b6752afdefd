"""A command is relaunched only when it is known that nothing would be overwritten or done twice."""

import pytest
from harness import curable, job, unused_port

pytestmark = pytest.mark.torch

# No optimizer and no module takes part. The fault at the end has a safe fix.
UPDATES_BY_HAND = """
    import pickle, shutil, numpy
    print("started with", sys.argv[1:], flush=True)
    dist.init_process_group("gloo", "tcp://127.0.0.1:{port}", rank=0, world_size=1)
    weights = torch.ones(3, requires_grad=True)
    for _ in range(3):
        weights.data -= 0.1 * torch.autograd.grad(weights.square().sum(), weights)[0]
    {save}
    os.environ["GLOO_SOCKET_IFNAME"] = "absent0"
    dist.new_group(backend="gloo")"""
PICKLE = "with open('weights.pkl', 'wb') as file: pickle.dump(weights.tolist(), file)"
SAVERS = {
    "pickle": PICKLE,
    "numpy": "numpy.save('weights.npy', weights.detach().numpy())",
    "plain-write": "with open('weights.txt', 'w') as file: file.write(str(weights.tolist()))",
    "named-like-settings": "with open('weights.params.json', 'w') as file: file.write(str(weights.tolist()))",
    "forked-child": "(child := forking.Process(target=torch.save, args=(weights, 'weights.pt'))).start(); child.join()",
    "another-program": "os.system('head -c 64 /dev/zero > weights.bin')",
}


def write_training(box, save):
    box.write("train.py", job(UPDATES_BY_HAND.format(port=unused_port(), save=save)))


def assert_ran_once(result):
    assert (result.code, len(result.causes), result.out.count("started")) == (1, 1, 1), result.said


@pytest.mark.parametrize("saver", SAVERS)
def test_weights_are_not_overwritten_however_they_were_saved(box, saver):
    write_training(box, SAVERS[saver])
    result = box.watch("python", "train.py")
    assert_ran_once(result)
    result.assert_not_relaunched("no-interface", next(box.folder.glob("weights.*")).name)


def test_weights_are_not_overwritten_after_a_compiled_update(box):
    body = f"""
        print("started", flush=True)
        weights = torch.ones(3)
        torch.compile(lambda: weights.sub_(0.1), backend="eager")()
        torch.save(weights, "weights.pt")
        dist.init_process_group("gloo", "tcp://127.0.0.1:{box.hold_port()}", rank=0, world_size=1)"""
    box.write("train.py", job(body))
    result = box.watch("python", "train.py")
    assert_ran_once(result)
    result.assert_not_relaunched("port-in-use", "weights.pt")


def test_nothing_is_relaunched_once_the_temporary_folder_was_cleaned(box):
    clean = "shutil.rmtree(os.environ['TMPDIR']); os.mkdir(os.environ['TMPDIR'])"
    write_training(box, f"{clean}; torch.save(weights, 'weights.pt')")
    assert_ran_once(box.watch("python", "train.py"))


def test_nothing_is_relaunched_after_a_report_that_could_not_be_read(box):
    damage = "print('{', end='', file=open(os.environ['DDP_WATCH_CHANNEL'] + '/events.jsonl', 'a'), flush=True)"
    write_training(box, f"{damage}; torch.save(weights, 'weights.pt')")
    assert_ran_once(box.watch("python", "train.py"))


def test_an_earlier_stage_that_only_ran_inference_is_not_run_twice(box):
    box.write("label.py", job("with torch.no_grad():\n    print('started', new_model()(torch.ones(3)))"))
    box.write(
        "train.py", job(f"dist.init_process_group('gloo', 'tcp://127.0.0.1:{box.hold_port()}', rank=0, world_size=1)")
    )
    result = box.watch("sh", "-c", "python label.py && python train.py")
    assert_ran_once(result)
    result.assert_not_relaunched("port-in-use", "an earlier job")


def test_a_job_that_was_moved_to_another_port_is_not_doubled_under_another_spelling(box):
    body = f"""
        dist.init_process_group("gloo", "tcp://127.0.0.1:{box.hold_port()}", rank=0, world_size=1)
        assert not os.path.exists("up"), "a second copy is training"
        open("up", "w").write("yes")
        time.sleep(600)"""
    box.write("train.py", job(body))
    first = box.start("python", "train.py")
    box.await_file("up")
    box.watch("python", "./train.py").assert_not_relaunched("port-in-use", "already running")
    assert first.poll() is None


@pytest.mark.parametrize("command", [["bash", "-c", "python train.py"], ["sh", "run.sh"]], ids=["bash-c", "script"])
def test_resume_args_reach_the_training_through_a_shell_that_would_drop_them(box, command):
    box.write("run.sh", "python train.py\n")
    write_training(box, PICKLE)
    result = box.watch(*command, options=["--resumable", "--resume-args=--resume 'last one'"])
    assert result.out.splitlines() == ["started with []", "started with ['--resume', 'last one']"], result.said
    assert (result.code, result.report["outcome"]) == (0, "recovered")


@pytest.mark.parametrize("reads", ["'data.txt'", "sys.argv[2]"], ids=["ignores-them", "resumes"])
def test_a_script_that_ignores_its_resume_args_draws_a_warning(box, reads):
    body = f"""
        if sys.argv[1:]:
            open({reads}).read()
        else:
            open("data.txt", "w").write("downloaded")
            time.sleep(0.1)
        train()
        if not sys.argv[1:]:
            torch.save(1, "first.pt")
            open("last.txt", "w").write("step 4")
            os.kill(os.getpid(), 9)"""
    box.write("train.py", job(body))
    result = box.watch("python", "train.py", options=["--resume-args=--resume last.txt"], fast=True)
    warnings = result.report["verification"]["warnings"]
    assert (result.report["outcome"], len(warnings)) == ("recovered", int("data" in reads)), result.said
    assert ("may have started afresh" in result.said) == bool(warnings)


@pytest.mark.parametrize("backup", ["ckpt.bak", "last_ckpt"])
def test_a_script_that_rotates_its_checkpoints_is_not_run_twice(box, backup):
    (box.folder / "ckpt").mkdir()
    box.write("ckpt/model.pt", "precious")
    box.write("train.py", curable())
    result = box.watch("sh", "-ec", f"rm -rf {backup}; mv ckpt {backup}; mkdir ckpt; python train.py")
    result.assert_not_relaunched("missing-setting", f"has put {backup} aside")
    assert (box.folder / backup / "model.pt").read_text() == "precious"


@pytest.mark.parametrize(("old", "new"), [("out", "out_last"), ("out/model.pt", "out/first.pt")])
def test_earlier_work_that_python_puts_aside_is_kept_whatever_its_new_name(box, old, new):
    """Only the first rename is a risk. Of the others, one gets a new name each time, and one moves what is new."""
    body = f"""
        os.rename("{old}", "{new}")
        os.rename("runs", time.strftime("runs_archived_%Y%m%d_%H%M%S"))
        os.mkdir("unpacked"), open("unpacked/data", "w").close(), os.utime("unpacked/data", (0, 0))
        os.rename("unpacked", "data")
        print("\\u2713")"""
    for folder in ("out", "runs"):
        (box.folder / folder).mkdir()
        box.write(f"{folder}/model.pt", "precious")
    box.write("train.py", job(body))
    result = box.watch("python", "train.py", env={"PYTHONIOENCODING": "ascii"})
    result.assert_not_relaunched("missing-setting", f"has put {new} aside")


def test_a_folder_that_is_put_aside_and_cannot_be_listed_may_hold_work(box):
    """Root can list any folder, so the refusal is faked."""
    body = """
        from unittest import mock
        with mock.patch("os.scandir", side_effect=PermissionError):
            os.rename("out", "out_last")
        print("\\u2713")"""
    (box.folder / "out").mkdir()
    box.write("train.py", job(body))
    result = box.watch("python", "train.py", env={"PYTHONIOENCODING": "ascii"})
    result.assert_not_relaunched("missing-setting", "has put out_last aside")


def test_a_row_that_is_appended_just_after_training_is_not_doubled(box):
    body = """
        results, model = open("results.csv", "a"), new_model()
        model(torch.ones(3))
        print("0.9", file=results, flush=True)
        print("\\u2713")"""
    box.write("train.py", job(body))
    box.watch("python", "train.py", env={"PYTHONIOENCODING": "ascii"}).assert_not_relaunched("missing-setting")
    assert (box.folder / "results.csv").read_text() == "0.9\n"


def test_resume_args_are_not_remembered_with_a_fix(box):
    body = f"""
        print("started with", sys.argv[1:], flush=True)
        train()
        dist.init_process_group("gloo", "tcp://127.0.0.1:{unused_port()}", rank=0, world_size=1)"""
    box.write("train.py", job(body))
    command, env = ["sh", "-c", "python train.py; exit $?"], {"GLOO_SOCKET_IFNAME": "absent0"}
    assert "['--resume']" in box.watch(*command, env=env, options=["--resume-args=--resume"]).out
    again = box.watch(*command, env=env)
    assert "--resume" not in again.out + again.said, again.said


def test_resume_args_that_cannot_be_delivered_forbid_the_relaunch(box):
    write_training(box, PICKLE)
    result = box.watch("sh", "-c", "python - < train.py", options=["--resumable", "--resume-args=--resume last"])
    assert_ran_once(result)
    result.assert_not_relaunched("no-interface", "--resume-args cannot reach")
