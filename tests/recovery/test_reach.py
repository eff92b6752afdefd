"""Jobs behind scripts, with output in files, or in interpreters that shut the hook out."""

import json
import subprocess
import sys
import sysconfig

import pytest
from harness import TORCHRUN, job, on_url, unused_port

pytestmark = pytest.mark.torch

HERE = "import sys; sys.path.insert(0, '.')\n"


def test_a_port_in_a_script_that_overwrites_pythonpath(box):
    box.write("run.sh", f"export PYTHONPATH=.\ntorchrun --master_port {box.hold_port()} plain.py")
    result = box.watch("bash", "run.sh")
    result.assert_recovered("port-in-use", ranks=1)
    (permanent,) = result.report["permanent"]
    assert permanent.startswith("in run.sh:2, change port")


@pytest.mark.skipif(sys.version_info < (3, 11), reason="-I has an equivalent only from Python 3.11")
def test_an_isolated_python_is_entered_and_stays_isolated(box):
    isolated = (
        "import os, sys; assert sys.flags.no_user_site and os.getcwd() not in sys.path and not sys.flags.optimize\n"
    )
    box.write("train.py", isolated + HERE + on_url(box.hold_port()))
    box.watch(sys.executable, "-I", "train.py", env={"PYTHONOPTIMIZE": 1}).assert_recovered("port-in-use")


def test_where_nothing_gets_in_the_pth_file_is_offered_and_works(box):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", box.folder / "runtime"], check=True)
    (site,) = (box.folder / "runtime").glob("lib/*/site-packages")
    (site / "torch.pth").write_text(sysconfig.get_path("purelib"))
    python = str(box.folder / "runtime/bin/python")
    box.write("train.py", HERE + on_url(box.hold_port()))
    box.write("go.sh", f"{python} -I train.py; echo finished")

    unseen = box.watch("sh", "go.sh")
    assert unseen.code == 0 and f"ddp-watch hook install --python {python}" in unseen.said

    assert box.run("hook", "install", "--python", python).code == 0
    box.watch("sh", "go.sh").assert_recovered("port-in-use")
    outside = box.finish(box.spawn([python, "-c", "import sys; print('_ddp_watch_hook' in sys.modules)"]))
    assert (outside.out, outside.err) == ("False\n", "")

    box.run("hook", "uninstall", "--python", python)
    assert [path.name for path in site.iterdir()] == ["torch.pth"]


def test_a_job_that_fails_before_it_loads_torch_is_not_said_to_shut_the_hook_out(box):
    box.write("train.py", "raise RuntimeError('Distributed package doesn\\'t have NCCL built in')")
    result = box.watch("python", "train.py")
    assert "saw no process load torch" in result.said and "did not load" not in result.said


def test_installing_into_something_that_is_no_python_is_refused(box):
    result = box.run("hook", "install", "--python", "/no/python")
    assert (result.code, result.err) == (1, "ddp-watch: cannot run /no/python: No such file or directory\n")


def test_a_healthy_job_without_the_hook_is_not_called_verified(box):
    box.write("train.py", job("train()\ntime.sleep(2)"))
    result = box.watch("python", "-E", "train.py")
    assert (result.code, result.report["verification"]["status"]) == (0, "unverified")
    assert result.said.startswith("ddp-watch: not verified: the start-up hook did not load")


def test_torchruns_redirected_output_is_read_and_its_folder_is_one_job_to_triage(box):
    box.write("train.py", job("dist.init_process_group('gloo')\ntrain(lambda step, rank: 1 / (1 - rank))"))
    result = box.watch(*TORCHRUN, f"--master-port={unused_port()}", "--redirects=3", "--log-dir=logs", "train.py")
    result.assert_not_relaunched("user-error", "train.py:5")
    assert "ZeroDivisionError" not in result.err.partition("ddp-watch:")[0]

    (row,) = map(json.loads, box.run("triage", "--json", "--join-ranks", "logs").out.splitlines())
    assert (row["path"].endswith("attempt_0"), row["cause"], row["rank"]) == (True, "user-error", 1)
    evidence = row["evidence"][0]
    lines = (box.folder / row["path"] / evidence["file"]).read_text().splitlines()
    assert (evidence["file"], "ZeroDivisionError" in lines[evidence["line"] - 1]) == ("1/stderr.log", True)


def test_output_that_a_script_redirects_is_read(box):
    box.write("train.py", job("raise KeyError('label')"))
    box.watch("sh", "-c", "python train.py >out.txt 2>&1").assert_not_relaunched("user-error", "train.py:4")


def test_nccls_debug_file_is_read(box):
    """NCCL needs a GPU, so the job writes NCCL's line itself."""
    body = f"""
        dist.init_process_group("gloo", "tcp://127.0.0.1:{unused_port()}", rank=0, world_size=1)
        with open(f"nccl.{{os.getpid()}}", "w") as file:
            file.write("host:1:1 [0] NCCL WARN Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 1")
        sys.exit(1)"""
    box.write("train.py", job(body))
    box.watch("python", "train.py", env={"NCCL_DEBUG_FILE": "nccl.%p"}).assert_not_relaunched("gpu-assignment")


@pytest.mark.parametrize(("write", "cause"), [(">>", "gpu-oom"), (">", "gpu-oom"), ("# ", "unknown")])
def test_only_what_is_new_in_a_named_log_counts(box, write, cause):
    box.write("old.log", "RuntimeError: Distributed package doesn't have NCCL built in\n" * 3)
    script = f"printf 'torch.OutOfMemoryError: CUDA out of memory.' >/dev/null {write} old.log\nexit 1"
    box.watch("sh", "-c", script, options=["--log", "*.log"]).assert_not_relaunched(cause)


@pytest.mark.parametrize("command", [["./ssh", "node"], ["sh", "-c", "./ssh node; exit 1"]])
def test_a_remote_job_is_only_diagnosed(box, command):
    """A script named ssh stands in for the real one, and prints what a remote job would."""
    box.write("ssh", '#!/bin/sh\nsleep 2\necho "RuntimeError: Distributed package doesn\'t have NCCL built in"; exit 1')
    (box.folder / "ssh").chmod(0o755)
    box.watch(*command).assert_not_relaunched("backend-unavailable", "ssh HOST ddp-watch -- COMMAND")
