"""The responses beyond port, interface, backend and graphs."""

import resource

import pytest
from harness import FORKING_TORCHRUN, TORCHRUN, job, spawned, unused_port

pytestmark = pytest.mark.torch

# Linux builds have libuv. This makes the real TCPStore refuse it, beneath the hook, in the words of a Windows build.
NO_LIBUV = """
import torch.distributed
hook = torch.distributed.TCPStore.__init__
real = hook.__wrapped__
def refusing(*args, use_libuv=True, **kwargs):
    if use_libuv:
        raise RuntimeError("use_libuv was requested but PyTorch was built without libuv support")
    real(*args, use_libuv=False, **kwargs)
hook.__closure__[hook.__code__.co_freevars.index("original")].cell_contents = refusing
"""


def test_a_script_run_without_its_launcher_becomes_one_rank(box):
    box.write("train.py", job("os.environ['LOCAL_RANK']\ndist.init_process_group('gloo')\ntrain()"))
    box.watch("python", "train.py").assert_recovered("rendezvous-env", ranks=1)


def test_spawned_ranks_get_the_missing_address(box):
    box.write("train.py", spawned("dist.init_process_group('gloo', rank=rank, world_size=2)"))
    box.watch("python", "train.py").assert_recovered("rendezvous-env")


def test_spawned_workers_that_lack_their_rank_do_not_become_separate_jobs(box):
    box.write("train.py", spawned("dist.init_process_group('gloo')"))
    box.watch("python", "train.py").assert_not_relaunched("rendezvous-env")


def test_ranks_are_derived_from_mpis_variables(box):
    """The variables are those that Open MPI gives; a shell stands in for mpirun."""
    rank = "OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_SIZE=2 OMPI_COMM_WORLD_RANK={} python plain.py"
    box.watch("sh", "-c", f"{rank.format(0)} & {rank.format(1)}; wait").assert_recovered("rendezvous-env")


def test_the_local_rank_flag_is_respelt_and_keeps_its_value(box):
    parsing = """if True:
        import argparse, os
        parser = argparse.ArgumentParser()
        parser.add_argument("--local_rank", type=int, default=0)
        assert parser.parse_args().local_rank == int(os.environ["LOCAL_RANK"])\n"""
    box.write("train.py", parsing + job("dist.init_process_group('gloo')\ntrain()"))
    launcher = ["python", "-m", "torch.distributed.launch", *TORCHRUN[1:], f"--master-port={unused_port()}"]
    result = box.watch(*launcher, "train.py")
    result.assert_recovered("launcher-args")


def test_the_classic_store_is_used_by_torchrun_too(box):
    (box.folder / "site").mkdir()
    box.write("site/sitecustomize.py", NO_LIBUV)
    result = box.watch(*FORKING_TORCHRUN, f"--master-port={unused_port()}", "plain.py", env={"PYTHONPATH": "site"})
    result.assert_recovered("libuv-missing")


@pytest.mark.skipif(0 < resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 1024, reason="the hard limit is too low")
def test_the_soft_limit_on_open_files_is_raised(box):
    box.write("train.py", "held = [open('train.py') for _ in range(300)]\n" + job("train()"))
    result = box.finish(box.spawn(["sh", "-c", "ulimit -Sn 200; ddp-watch --report report.json -- python train.py"]))
    result.assert_recovered("resource-limit", ranks=1)
    assert result.report["permanent"][0].startswith("ulimit -S -n ")


def test_a_small_dev_shm_is_spared_when_allowed(box):
    body = """
        workers = dict(num_workers=1, prefetch_factor=3, timeout=60, multiprocessing_context=forking)
        list(torch.utils.data.DataLoader([torch.zeros(1 << 20)] * 8, 4, **workers))
        train()"""
    box.write("train.py", job(body))
    small = "mount -t tmpfs -o size=4m tmpfs /dev/shm"
    result = box.watch_isolated(small, "python", "train.py", options=["--allow", "shm-exhausted"])
    result.assert_recovered("shm-exhausted", ranks=1)


def test_unused_parameters_are_looked_for_only_when_allowed(box):
    setup = f"""
        import training
        model = new_model()
        spare = torch.nn.Parameter(torch.zeros(1))
        models = iter([model, new_model()])
        model.spare, training.new_model = spare, lambda: next(models)
        dist.init_process_group("gloo", "tcp://127.0.0.1:{unused_port()}", rank=rank, world_size=2)"""
    box.write("train.py", spawned(setup, stock=True))
    box.watch("python", "train.py").assert_not_relaunched("unused-parameters", "--allow unused-parameters")
    box.watch("python", "train.py", options=["--allow=unused-parameters"]).assert_recovered("unused-parameters")


@pytest.mark.journal("launcher-restart")
def test_a_launcher_with_restarts_left_goes_first(box):
    body = """
        dist.init_process_group("gloo", f"file://{os.getcwd()}/store-{os.environ['TORCHELASTIC_RESTART_COUNT']}",
                                rank=int(os.environ["RANK"]), world_size=2)
        assert os.environ["TORCHELASTIC_RESTART_COUNT"] == "1"
        train()"""
    box.write("train.py", job(body))
    box.watch(*FORKING_TORCHRUN, f"--master-port={unused_port()}", "--max-restarts=1", "train.py").assert_trained("ok")
