"""Judging ranks on GPUs. Their reports and the driver's view are given; tests/gpu has the real ones."""

import pytest

from ddp_watch.remediate.fix import Launch
from ddp_watch.remediate.jobs import Job, Member
from ddp_watch.remediate.probes.gpus import DriverView
from ddp_watch.remediate.scrutiny import scrutinise
from ddp_watch.remediate.verify import FailurePoint, verify


def judge(places, pids=None):
    ranks = [
        Member(100 + n, rank=n, backend="nccl", joined_at=1.0, computing_since=1.0, steps=5, devices=devices, gpu=gpu)
        for n, (devices, gpu) in enumerate(places)
    ]
    job = Job(("port", len(ranks)), 0.0, len(ranks), ranks)
    driver = None if pids is None else DriverView("580.1", ("L4", "L4"), frozenset(pids))
    return scrutinise(verify(job, FailurePoint()), job, Launch(("a",)), driver)


@pytest.mark.parametrize(
    ("pids", "words"), [([100, 101], "NVML lists 2 of the 2"), ([7], "could not confirm"), (None, "could not confirm")]
)
def test_a_blind_driver_never_makes_a_gpu_run_a_cpu_one(pids, words):
    verification = judge([(["cuda:0"], "A"), (["cpu", "cuda:0"], "B")], pids)
    assert (verification.status, verification.device, verification.warnings) == ("verified", "gpu", ())
    assert words in verification.evidence[-1]


def test_ranks_on_one_gpu_are_noticed():
    (warning,) = judge([(["cuda:0"], "A"), (["cuda:0"], "A"), (["cuda:1"], "B")]).warnings
    assert warning.startswith("ranks 0, 1 share one GPU")


def test_one_rank_on_the_cpu_makes_the_job_no_gpu_job():
    verification = judge([(["cuda:0"], "A"), (["cpu"], None)])
    assert (verification.device, verification.warnings) == ("cpu", ("only some ranks are on a GPU: not rank 1",))


def test_a_cpu_run_draws_a_warning_only_beside_a_gpu():
    assert judge([(["cpu"], None)]).warnings == ()
    assert "this torch was built for the CPU only" in judge([(["cpu"], None)], pids=[]).warnings[0]
