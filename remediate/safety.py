"""When a relaunch could lose or double work, or cannot be ours to make."""

from collections.abc import Sequence
from dataclasses import dataclass

from .fix import Fix, Launch
from .jobs import Job
from .launchers import OUT_OF_REACH, find_launcher
from .options import Options
from .probes.facts import Facts

_RESUMABLE = "pass --resumable if this command resumes by itself"
_WRAPPER_PLACES = {
    "docker": "docker run ... IMAGE ddp-watch -- COMMAND",
    "ssh": "ssh HOST ddp-watch -- COMMAND",
    "kubectl": "start the container's command with `ddp-watch --`",
    "srun": "put `ddp-watch --` directly before srun",
    "sbatch": "put `ddp-watch --` before the training command in the batch script",
}


@dataclass(frozen=True)
class Stakes:
    """What the command had done by the time it failed. `seconds` counts from joining, or from launch unobserved."""

    seconds: float = 0.0
    checkpoint: str | None = None
    other_job_trained: bool = False
    consumed_input: bool = False
    trained_unseen: bool = False


def weigh(failed: Job | None, jobs: Sequence[Job], *, launched: float, ended: float, consumed_input: bool) -> Stakes:
    if failed is None:
        return Stakes(ended - launched, None, any(job.computed for job in jobs), consumed_input)
    # A launcher's restarts are one job, and what any of them did is at stake.
    runs = [job for job in jobs if job is failed or (job.launcher and job.launcher is failed.launcher)]
    saved = [rank.saved for job in runs for rank in job.ranks if rank.saved is not None]
    joined = min((job.working_since for job in runs if job.working_since), default=None)
    return Stakes(
        seconds=0.0 if joined is None else (failed.failed_at or ended) - joined,
        checkpoint=saved[0] if saved else None,
        other_job_trained=any(job.steps or (job.key and job.computed) for job in jobs if job not in runs),
        consumed_input=consumed_input,
        trained_unseen=not failed.is_complete and any(rank.host and rank.steps for rank in failed.ranks),
    )


def out_of_reach(command: Sequence[str], program_seen: str | None) -> str | None:
    """`program_seen` is one that a script started, in a run in which no rank reported."""
    call = find_launcher(command)
    if call is not None and call.launcher.name in ("srun", "mpirun"):
        return None
    name = call.launcher.name if call is not None and call.launcher.name in OUT_OF_REACH else program_seen
    if name is None:
        return None
    place = _WRAPPER_PLACES.get(name, f"{name} ... ddp-watch -- COMMAND")
    return f"the job runs out of reach, under {name}; the wrapper belongs inside: {place}"


def lack_of_consent(fix: Fix, launch: Launch, options: Options) -> str | None:
    if options.no_fix:
        return "--no-fix is set"
    if fix.risk == "ask" and fix.cause not in options.allow:
        return f"the fix, {fix.change}, changes how the job trains; pass --allow {fix.cause} to apply it"
    if fix.risk == "retry" and not options.resumable:
        return f"the same command might get further; {_RESUMABLE}"
    if len(launch.fixes) - launch.remembered + 1 >= options.max_attempts:
        return f"--max-attempts is {options.max_attempts}"
    return None


def objection_to_fixing(facts: Facts) -> str | None:
    """Reasons that hold even where nothing would be started again by us."""
    if facts.holder is not None and facts.holder.is_same_command:
        return f"this same command is already running in this folder on the same GPUs ({facts.holder})"
    if not (facts.job.is_whole or facts.job.is_spread or facts.agreed):
        return "only some of the job's ranks run under this command, and all must change together"
    return None


def objection_to_relaunching(stakes: Stakes, options: Options) -> str | None:
    if stakes.consumed_input:
        return "the command may have read piped input, which it cannot read again"
    if stakes.other_job_trained:
        return "an earlier job in this command has trained, and would run again"
    if options.resumable:
        return None
    if stakes.checkpoint is not None:
        name = f" ({stakes.checkpoint})" if stakes.checkpoint else ""
        return f"the job saved a checkpoint{name} that a fresh start might overwrite; {_RESUMABLE}"
    if stakes.trained_unseen:
        return f"the job trained, and a rank that was not seen may have saved a checkpoint; {_RESUMABLE}"
    if stakes.seconds > options.max_lost:
        return f"the job ran for {stakes.seconds:.0f} s, more than --max-lost {options.max_lost:g}; {_RESUMABLE}"
    return None
