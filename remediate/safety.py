"""When a relaunch could lose or double work, or cannot be ours to make."""

from collections.abc import Sequence
from dataclasses import dataclass

from .jobs import Job
from .launchers import find_launcher
from .options import Options
from .probes.facts import Facts

_RESUMABLE = "pass --resumable if this command resumes by itself"


@dataclass(frozen=True)
class Stakes:
    """What the command had done by the time it failed. `seconds` counts from joining, or from launch unobserved."""

    seconds: float = 0.0
    checkpoint: str | None = None
    other_job_trained: bool = False
    consumed_input: bool = False


def weigh(failed: Job | None, jobs: Sequence[Job], *, launched: float, ended: float, consumed_input: bool) -> Stakes:
    if failed is None:
        since = launched if not jobs else ended
        return Stakes(ended - since, None, any(job.computed for job in jobs), consumed_input)
    # A launcher's restarts are one job, and what any of them did is at stake.
    runs = [job for job in jobs if job is failed or (job.launcher and job.launcher is failed.launcher)]
    saved = [rank.saved for job in runs for rank in job.ranks if rank.saved is not None]
    joined = min((job.joined_at for job in runs if job.joined_at), default=None)
    return Stakes(
        seconds=0.0 if joined is None else (failed.failed_at or ended) - joined,
        checkpoint=saved[0] if saved else None,
        other_job_trained=any(job.steps or (job.key and job.computed) for job in jobs if job not in runs),
        consumed_input=consumed_input,
    )


def objection_to_fixing(command: Sequence[str], facts: Facts) -> str | None:
    """Reasons that hold even where nothing would be started again by us."""
    call = find_launcher(command)
    if call is not None and call.launcher.is_out_of_reach:
        name = call.launcher.name
        return f"the job runs out of reach, under {name}; put `ddp-watch --` before the command that {name} runs"
    if facts.holder is not None and facts.holder.is_same_command:
        return f"this same command is already running in this folder on the same GPUs ({facts.holder})"
    if not facts.job.is_whole:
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
    if stakes.seconds > options.max_lost:
        return f"the job ran for {stakes.seconds:.0f} s, more than --max-lost {options.max_lost:g}; {_RESUMABLE}"
    return None
