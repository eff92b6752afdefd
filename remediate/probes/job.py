"""What is known of the job that failed, from the hook where it reported, else from the command and the log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ddp_watch.analyzer.diagnosis import Diagnosis

from ..jobs import Job, Member, StoreCall
from ..launchers import find_launcher
from ..roster import Roster

_OUTER_WORLD_SIZES = ("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")


@dataclass(frozen=True)
class JobFacts:
    """`is_whole` when every rank is on this host and under this command. `env` is as the rank last had it."""

    is_whole: bool = True
    is_hooked: bool = False
    world_size: int | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    store_host: str | None = None
    store_port: int | None = None
    store_is_launchers: bool = False
    uses_torchrun: bool = False
    backend: str | None = None
    built_backends: tuple[str, ...] | None = None
    sources: tuple[Path, ...] = ()


def describe_job(
    job: Job | None, roster: Roster, diagnosis: Diagnosis, command: Sequence[str], env: Mapping[str, str]
) -> JobFacts:
    call = find_launcher(command)
    is_torchrun = call is not None and call.launcher.name == "torchrun"
    port = diagnosis.details.get("port", "")
    logged_port = int(port) if port.isdecimal() else None
    if job is None or not job.members:
        return JobFacts(
            is_whole=not _is_part(command, env),
            is_hooked=bool(roster.members),
            env=env,
            store_host=diagnosis.details.get("address"),
            store_port=logged_port,
            store_is_launchers=call is not None,
            uses_torchrun=is_torchrun,
            backend=diagnosis.details.get("backend"),
        )
    member = job.first_failure or job.members[0]
    store = _troubled_store(job, member)
    frames = [*(store.frames if store else []), *member.frames]
    script = [str(Path(member.cwd, name)) for name in member.argv[:1] if name.endswith(".py")]
    given_port = member.starting_env.get("MASTER_PORT")
    return JobFacts(
        is_whole=is_whole(job, roster, command, env),
        is_hooked=True,
        world_size=job.world_size,
        env=member.env,
        store_host=store.host if store else diagnosis.details.get("address"),
        store_port=store.port if store else logged_port,
        store_is_launchers=store is None or member is job.launcher or given_port == str(store.port) or not given_port,
        uses_torchrun=is_torchrun or job.launcher is not None,
        backend=member.backend or diagnosis.details.get("backend"),
        built_backends=None if member.built is None else tuple(member.built),
        sources=tuple(map(Path, dict.fromkeys([*(frame.rpartition(":")[0] for frame in frames), *script]))),
    )


def _troubled_store(job: Job, first: Member) -> StoreCall | None:
    """A failed bind, else any store that did not open, else the latest."""
    calls = [call for member in (first, *job.members) for call in reversed(member.stores)]
    return min(calls, key=lambda call: (not (call.error and call.serves), call.is_open), default=None)


def is_whole(job: Job, roster: Roster, command: Sequence[str], env: Mapping[str, str]) -> bool:
    if job.nodes is not None:
        return job.nodes == 1
    if job.world_size is None:
        return not _is_part(command, env)
    if job.is_complete:
        return True
    rank = job.ranks[0]
    if "LOCAL_WORLD_SIZE" in rank.env and "LOCAL_WORLD_SIZE" not in env:
        return rank.env["LOCAL_WORLD_SIZE"] == str(job.world_size)
    return not _is_part(command, env) and roster.family_size(rank) >= job.world_size


def _is_part(command: Sequence[str], env: Mapping[str, str]) -> bool:
    """Whether the command or its environment says that there are ranks elsewhere."""
    call = find_launcher(command)
    if call is not None:
        return call.may_span_hosts or env.get("PET_NNODES", "1").rpartition(":")[2] != "1"
    return any(env.get(name, "1") != "1" for name in _OUTER_WORLD_SIZES)
