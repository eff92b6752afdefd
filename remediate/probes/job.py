"""What is known of the job that failed, from the hook where it reported, else from the command and the log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ddp_watch.analyzer.diagnosis import Diagnosis

from ..cluster.spread import spreading_call
from ..jobs import Capture, Job, Member, Rendezvous, StoreCall
from ..launchers import find_launcher
from ..roster import Roster

SCHEDULER_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")


@dataclass(frozen=True)
class JobFacts:
    """`is_whole` when every rank is on this host and under this command. `env` is as the rank last had it.

    It `is_spread` when every rank is under this command, but on hosts that we cannot probe.
    """

    is_whole: bool = True
    is_spread: bool = False
    rendezvous: Rendezvous | None = None
    is_hooked: bool = False
    is_worker: bool = False
    world_size: int | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    starting_env: Mapping[str, str] = field(default_factory=dict)
    store_host: str | None = None
    store_port: int | None = None
    store_is_launchers: bool = False
    uses_torchrun: bool = False
    backend: str | None = None
    built_backends: tuple[str, ...] | None = None
    is_on_gpu: bool = False
    capture: Capture | None = None
    packages: frozenset[str] = frozenset()
    python: str | None = None
    torch_file: str | None = None
    script: Path | None = None
    arguments: tuple[str, ...] = ()
    sources: tuple[Path, ...] = ()


def describe_job(
    job: Job | None, roster: Roster, diagnosis: Diagnosis, command: Sequence[str], env: Mapping[str, str]
) -> JobFacts:
    call = find_launcher(command)
    port = diagnosis.details.get("port", "")
    facts = JobFacts(
        is_whole=not _is_part(command, env) if job is None else is_whole(job, roster, command, env),
        env=env,
        starting_env=env,
        store_host=diagnosis.details.get("address"),
        store_port=int(port) if port.isdecimal() else None,
        store_is_launchers=call is not None,
        uses_torchrun=call is not None and call.launcher.name == "torchrun",
        backend=diagnosis.details.get("backend"),
    )
    plan = next((member.rendezvous for member in reversed(roster.members.values()) if member.rendezvous), None)
    if spreading_call(command, env):
        names_torchrun = any("torchrun" in word or "torch.distributed." in word for word in command)
        facts = replace(
            facts, is_whole=False, is_spread=True, rendezvous=plan, uses_torchrun=bool(plan) or names_torchrun
        )
        facts = replace(facts, is_hooked=bool(roster.members))
    elif job is not None and job.launcher is not None:
        facts = replace(facts, rendezvous=job.launcher.rendezvous)
    member = (job.first_failure or next(iter(job.members), None)) if job else roster.last_to_fail
    if member is None:
        return facts
    # Ranks of a launcher or a server may capture in processes that never form a job.
    facts = replace(
        facts, capture=next((m.capture for m in (member, *reversed(roster.members.values())) if m.capture), None)
    )
    if job is not None and member is job.launcher:
        workers = [other for other in roster.members.values() if other.ppid == member.pid]
        facts = _with_member(facts, workers[-1] if workers else member)
        facts = replace(facts, is_hooked=bool(workers or member.stores))
    else:
        facts = _with_member(facts, member)
    return facts if job is None else _with_job(facts, job, member)


def _with_member(facts: JobFacts, member: Member) -> JobFacts:
    script = next((Path(member.cwd, name) for name in member.argv[:1] if name.endswith(".py")), None)
    frames = [*(frame for call in member.stores[-1:] for frame in call.frames), *member.frames]
    sources = [*(Path(frame.rpartition(":")[0]) for frame in frames), *([script] if script else [])]
    return replace(
        facts,
        is_hooked=True,
        is_worker=member.is_worker,
        env=member.env,
        starting_env=member.starting_env,
        backend=member.backend or facts.backend,
        built_backends=None if member.built is None else tuple(member.built),
        is_on_gpu=member.device not in (None, "cpu"),
        packages=frozenset(member.packages),
        python=member.python or None,
        torch_file=member.torch_file or None,
        script=script,
        arguments=tuple(member.argv[1:]),
        sources=tuple(dict.fromkeys(sources)),
    )


def _with_job(facts: JobFacts, job: Job, member: Member) -> JobFacts:
    facts = replace(facts, world_size=job.world_size, uses_torchrun=facts.uses_torchrun or job.launcher is not None)
    store = _troubled_store(job, member)
    if store is None:
        return facts
    is_launchers = member.rendezvous is not None or member.starting_env.get("MASTER_PORT") in (None, str(store.port))
    return replace(facts, store_host=store.host, store_port=store.port, store_is_launchers=is_launchers)


def _troubled_store(job: Job, first: Member) -> StoreCall | None:
    """The one that we gave up on, else a failed bind, else any that did not open, else the latest."""
    if job.verdict is not None and first.stores:
        return first.stores[-1]
    calls = [call for member in (first, *job.members) for call in reversed(member.stores)]
    return min(calls, key=lambda call: (not (call.error and call.serves), call.is_open), default=None)


def is_in_a_step_of_its_own(member: Member, env: Mapping[str, str]) -> bool:
    """A script has run srun, and this is one of the tasks that happen to be on our host."""
    return member.host is None and member.env.get("SLURM_STEP_NUM_TASKS", "1") not in (
        "1",
        env.get("SLURM_STEP_NUM_TASKS"),
    )


def is_whole(job: Job, roster: Roster, command: Sequence[str], env: Mapping[str, str]) -> bool:
    if any(member.host for member in job.members):
        return False
    if job.nodes is not None:
        return job.nodes == 1
    if job.is_complete:
        return True
    rank = job.ranks[0]
    if is_in_a_step_of_its_own(rank, env):
        return False
    for everywhere, here in (("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"), ("PMI_SIZE", "MPI_LOCALNRANKS")):
        if here in rank.env and here not in env:
            return rank.env[here] == rank.env.get(everywhere)
    if job.world_size is None:
        return not _is_part(command, env)
    if "LOCAL_WORLD_SIZE" in rank.env and "LOCAL_WORLD_SIZE" not in env:
        return rank.env["LOCAL_WORLD_SIZE"] == str(job.world_size)
    return not _is_part(command, env) and roster.grouping.family_size(rank) >= job.world_size


def is_partial(job: Job, command: Sequence[str], env: Mapping[str, str]) -> bool:
    """Whether the job is meant to have ranks under other commands, as opposed to ranks that we merely do not see."""
    if job.key is None or job.is_complete or any(member.host for member in job.members):
        return False
    return job.nodes > 1 if job.nodes is not None else _is_part(command, env) and find_launcher(command) is None


def _is_part(command: Sequence[str], env: Mapping[str, str]) -> bool:
    """Whether the command or its environment says that there are ranks elsewhere."""
    call = find_launcher(command)
    if call is not None:
        spreads = spreading_call(command, env) is not None
        return spreads or call.may_span_hosts or env.get("PET_NNODES", "1").rpartition(":")[2] != "1"
    return any(env.get(name, "1") != "1" for name in ("WORLD_SIZE", *SCHEDULER_SIZES))
