"""One watcher around srun or mpirun, on a host that is none of the job's nodes."""

import pytest
from harness import job

from ddp_watch.remediate.command.launchers import find_remote_launcher
from ddp_watch.remediate.model.fix import Fix, Launch
from ddp_watch.remediate.tracking.remote_launch import export_fixes

MASTER = {"MASTER_ADDR": "node0", "MASTER_PORT": 29500}
RANK = ["bash", "-c", "RANK=$SLURM_PROCID WORLD_SIZE=2 exec python plain.py"]


@pytest.mark.torch
def test_each_node_finds_its_interface_and_none_gets_ours(box):
    result = box.watch_isolated("nodes eno1 enp5s0; each_calls_itself 127.0.1.1", "./srun", *RANK, env=MASTER)
    result.assert_recovered("wrong-interface")
    assert "on node1" in result.report["verification"]["evidence"][2]
    assert "switch" not in result.said


@pytest.mark.torch
@pytest.mark.journal("srun")
def test_a_node_that_waits_for_a_failed_master_is_stopped_and_the_port_moves(box):
    result = box.watch_isolated("nodes eth0 eth0; hold 0 29500", "./srun", *RANK, env=MASTER, fast=True)
    result.assert_recovered("port-in-use")
    assert "node0 has failed, and node1 would wait for it in vain" in result.said


@pytest.mark.torch
def test_tasks_that_were_not_told_their_ranks_are_one_job(box):
    result = box.watch_isolated("nodes eth0 eth0", "./srun", "python", "plain.py", options=["--no-fix"])
    assert [job["cause"] for job in result.report["jobs"]] == ["rendezvous-env"], result.said


@pytest.mark.torch
def test_a_failure_that_the_script_deals_with_is_none(box):
    box.write("first.py", job("dist.init_process_group('gloo')\nraise MemoryError"))
    line = "export RANK=$SLURM_PROCID WORLD_SIZE=2; python first.py || MASTER_PORT=29501 python plain.py"
    box.watch_isolated("nodes eth0 eth0", "./srun", "bash", "-c", line, env=MASTER).assert_trained("ok")


@pytest.mark.torch
def test_srun_inside_a_script_is_not_taken_for_one_host(box):
    result = box.watch("bash", "-c", "SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=0 python plain.py; exit $?")
    result.assert_not_relaunched("rendezvous-env", "directly before srun")


@pytest.mark.torch
def test_a_quiet_job_is_stopped_only_once_its_steps_end(box):
    box.write("srun", '#!/bin/sh\nexec "$@"')
    steps = "import training\ntraining.STEPS = 100\ntrain(lambda *_: time.sleep(0.1))"
    box.write("train.py", job(f"{steps}\nprint('stepped', flush=True); time.sleep(600)"))
    # Loading torch is silent too, and takes long on a busy machine.
    loading = "(until grep -qs Computing $DDP_WATCH_CHANNEL/*; do echo >&2; sleep 1; done) & exec python train.py"
    result = box.watch("./srun", "sh", "-c", loading, options=["--hang-timeout", 6])
    result.assert_not_relaunched("collective-timeout", "no step")
    assert result.out.endswith("\nstepped\n")


def test_the_same_srun_is_not_doubled(box):
    box.write(
        "srun",
        "#!/bin/sh\nmkdir first && echo up >up && sleep 600\necho 'RuntimeError: Address already in use'; exit 1",
    )
    box.spawn(["./srun", "python", "plain.py"])
    box.await_file("up")
    box.watch("./srun", "python", "plain.py").assert_not_relaunched("port-in-use", "same command is already running")


@pytest.mark.torch
def test_a_broken_gpu_gets_the_exclude_line(box):
    failure = "raise RuntimeError('CUDA error: uncorrectable ECC error encountered')"
    box.write("plain.py", job(f"dist.init_process_group('gloo')\nif dist.get_rank():\n    {failure}\ntrain()"))
    result = box.watch_isolated("nodes eth0 eth0", "./srun", *RANK, env=MASTER)
    result.assert_not_relaunched("gpu-hardware", "sbatch --exclude=node1 ...")


@pytest.mark.parametrize("reason", ["TIME LIMIT", "PREEMPTION"])
def test_what_slurm_ends_stays_ended(box, reason):
    line = f"slurmstepd: error: *** STEP 7.0 ON node0 CANCELLED AT 2026-01-01T00:00:00 DUE TO {reason} ***"
    box.write("srun", f"#!/bin/sh\necho '{line}' >&2; exit 143")
    result = box.watch("./srun", "python", "plain.py", options=["--resumable"])
    result.assert_not_relaunched("terminated", "for the scheduler to undo")
    assert result.code == 143


@pytest.mark.parametrize(
    "notice",
    [
        "slurmstepd: error: *** STEP 2.0 ON node0 CANCELLED AT 2026-01-01T00:00:00 ***",
        "srun: Job step aborted: Waiting up to 32 seconds for job step to finish.",
    ],
    ids=["slurmstepd", "srun"],
)
def test_a_step_that_is_cancelled_and_then_killed_stays_ended(box, notice):
    lines = f"{notice}\nsrun: error: node0: task 0: Killed"
    box.write("srun", f"#!/bin/sh\necho '{lines}' >&2; exit 137")
    result = box.watch("./srun", "python", "plain.py", options=["--resumable"])
    result.assert_not_relaunched("terminated", "for the scheduler to undo")


def test_open_mpi_is_told_to_pass_on_only_what_a_fix_needs(tmp_path):
    for name in ("mpirun", "ompi_info"):
        (tmp_path / name).touch(0o700)
    launch, env = (
        Launch(("mpirun", "--mca", "btl", "tcp", "-v", "-H", "a:4,b:4", "python", "x.py")),
        {"PATH": str(tmp_path)},
    )
    call = find_remote_launcher(launch.command, env)
    assert export_fixes(launch, call, env)[0] == list(launch.command)
    by_variable = launch.with_fix(Fix("a", "unknown", "safe", "", env={"NCCL_DEBUG": "INFO"}))
    assert export_fixes(by_variable, call, env)[0] == ["mpirun", "-x", "NCCL_DEBUG", *launch.command[1:]]
    command, carried = export_fixes(
        launch.with_fix(Fix("b", "unknown", "safe", "", hook={"find_interface": True})), call, env
    )
    assert "PYTHONPATH" in command and '"peers": ["a", "b"]' in carried["DDP_WATCH_CARRIED"]
    assert find_remote_launcher(("mpirun", "-n", "2", "python", "x.py", "--host", "a"), env) is None
    assert find_remote_launcher(("mpirun", "-n", "2", "python"), {"SLURM_JOB_NUM_NODES": "2"})
