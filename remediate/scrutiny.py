"""What may be wrong with a job that runs: it can be verified, and still not be the training that was meant."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from .fix import Launch
from .jobs import Job
from .probes.gpus import DriverView
from .report import Verification

# Gradient accumulation and local SGD exchange rarely, so a running job gets this many steps to be seen doing it.
_STEPS_TO_WARN = 100


def scrutinise(verification: Verification, job: Job | None, launch: Launch, driver: DriverView | None) -> Verification:
    if job is None or verification.status == "failed":
        return verification
    if any(rank.host for rank in job.ranks):
        driver = None  # It speaks of this host's GPUs.
    warnings = (
        *_on_the_cpu(job, driver),
        *_sharing(job),
        *_fewer_ranks(job),
        *_drifting(job),
        *_capturing(job, launch),
    )
    return replace(verification, evidence=(*verification.evidence, *_corroboration(job, driver)), warnings=warnings)


def why_not_on_gpu(verification: Verification) -> str:
    if verification.status != "verified":
        return f"the run is not verified ({verification.evidence[0]})"
    return verification.evidence[0] if verification.device == "cpu" else "not every rank was seen on a GPU"


def _named(ranks: list[int | None]) -> str:
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(map(str, sorted(ranks, key=lambda rank: rank or 0)))}"


def _corroboration(job: Job, driver: DriverView | None) -> Iterator[str]:
    on_gpu = [rank for rank in job.ranks if (rank.device or "").startswith("cuda")]
    listed = [rank for rank in on_gpu if driver is not None and rank.pid in driver.pids]
    if listed:
        yield f"NVML lists {len(listed)} of the {len(on_gpu)} ranks on a GPU"
    elif on_gpu:
        yield "NVML could not confirm it, as is usual in containers, under WSL and on ROCm"


def _on_the_cpu(job: Job, driver: DriverView | None) -> Iterator[str]:
    on_cpu = [rank for rank in job.ranks if rank.device == "cpu"]
    if on_cpu and any(rank.device not in (None, "cpu") for rank in job.ranks):
        yield f"only some ranks are on a GPU: not {_named([rank.rank for rank in on_cpu])}"
    elif on_cpu and driver is not None and driver.gpus and on_cpu[0].env.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"):
        reason = "" if on_cpu[0].is_gpu_build else "; this torch was built for the CPU only"
        yield f"the job computes on the CPU, though this host has a GPU ({driver.gpus[0]}){reason}"


def _sharing(job: Job) -> Iterator[str]:
    users = defaultdict(list)
    for rank in job.ranks:
        if rank.gpu is not None:
            users[rank.host, rank.gpu].append(rank.rank)
    for ranks in users.values():
        if len(ranks) > 1:
            yield f"{_named(ranks)} share one GPU; call torch.cuda.set_device(LOCAL_RANK) in each"


def _fewer_ranks(job: Job) -> Iterator[str]:
    for rank in job.ranks[:1]:
        started = rank.starting_env.get("WORLD_SIZE", "")
        if started.isdecimal() and int(started) > (job.world_size or 1):
            yield f"{started} ranks were started, but this job has {job.world_size or 1}"
    for rank in [rank for rank in job.ranks if rank.computed and rank.caught and rank.initialised_at is None][:1]:
        yield f"rank {rank.rank} went on alone after it could not join: {rank.caught.splitlines()[0][:200]}"


def _drifting(job: Job) -> Iterator[str]:
    alone = [rank for rank in job.ranks if rank.exchanges is False and (rank.ending or rank.steps >= _STEPS_TO_WARN)]
    if alone and len(alone) == len(job.ranks):
        yield "the ranks step, but were never seen to exchange gradients; is the model that they call wrapped in DDP?"


def _capturing(job: Job, launch: Launch) -> Iterator[str]:
    if any(fix.cause == "cuda-graph" for fix in launch.fixes):
        for rank in [rank for rank in job.ranks if rank.capture is not None][:1]:
            yield f"CUDA graphs are still captured{rank.capture.where if rank.capture else ''}, in spite of the switch"
