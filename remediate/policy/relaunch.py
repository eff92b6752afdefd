"""Answers "may this be relaunched?". Every reason against a relaunch is in this module."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

from ddp_watch.analyzer.wording import counted
from ddp_watch.signatures import causes

from ..command.script import shown_path
from ..model.actions import SkipCheckpoint
from ..model.answer import Answer
from ..model.fix import Fix
from ..model.topology import Topology
from ..state.jobs import Failure, Job
from ..state.progress import progress_after, symptom_of
from ..state.run import RunState
from ..state.topology import launcher_out_of_reach, topology_of
from .resuming import CannotResume, plan_resume
from .work_at_risk import earlier_work, written_work

_SLOW_EXIT_SECONDS = 120.0  # A failing command may still upload its metrics.
_MAX_FRUITLESS_ATTEMPTS = 4
_ADD_RESUMABLE = "If this command resumes from its checkpoint, add --resumable"


class BlockerKind(Enum):
    NO_FIX = "there is no fix"
    NOT_OURS = "the job is not ours to change"
    NO_CONSENT = "the user's settings do not allow it"
    WORK_AT_RISK = "work could be lost or done twice"
    NOT_SEEN = "not enough was seen"
    OTHER_NODES = "the nodes did not agree"
    STOPPED = "the job was stopped on purpose"


@dataclass(frozen=True)
class Blocker:
    """`reason` completes "not relaunching, because". It is empty where the advice says all there is to say."""

    kind: BlockerKind
    reason: str


def find_blocker(state: RunState, failure: Failure, now: float) -> Blocker | None:
    """Returns why the fix may not be applied, or None if it may.

    While the command is running, applying the fix means handing it to the command's next job.
    """
    for heard in (state.peers.shared, state.peers.votes):
        if heard is not None and heard.refusal is not None:
            return Blocker(BlockerKind.OTHER_NODES, f"all nodes must relaunch together, but {heard.refusal}")
    own = next(_own_blockers(state, failure, now), None)
    votes = state.peers.votes
    if votes is None or votes.objector is None or (own is not None and own.reason):
        return own
    if votes.objection:
        return Blocker(BlockerKind.OTHER_NODES, f"on {votes.objector}, {votes.objection}")
    return own or Blocker(BlockerKind.OTHER_NODES, f"{votes.objector} has no fix for it")


def _own_blockers(state: RunState, failure: Failure, now: float) -> Iterator[Blocker]:
    """Yields them in the order in which they are worth telling."""
    findings = failure.findings
    if launcher := launcher_out_of_reach(state, failure.job):
        reason = f"the job runs out of reach, under {launcher.name}. ddp-watch belongs inside: {launcher.wrapper_hint}"
        yield Blocker(BlockerKind.NOT_OURS, reason if findings.has_remedy else "")
    if findings.fix is not None or findings.why_no_fix:
        yield from _not_ours_to_change(state, failure)
    if findings.fix is None:
        yield Blocker(BlockerKind.NO_FIX, findings.why_no_fix)
        return
    yield from _no_consent(state, findings.fix)
    yield from _out_of_attempts(state, failure.job, now)
    if state.exit is None:
        yield from _not_ours_to_defer(state, failure, findings.fix)
    else:
        yield from _not_ours_to_restart(state, failure, now)
        yield from _work_at_risk(state, failure.job)
        yield from _stopped_on_purpose(state, failure)
        yield from _same_failure_again(state, failure, findings.fix, now)
        yield from _cannot_resume(state, failure.job, findings.fix, now)
    if state.lost_events is not None:
        yield Blocker(BlockerKind.NOT_SEEN, f"some of the job's reports are missing ({state.lost_events})")


def blocker_of_requeue(state: RunState, job: Job | None, now: float) -> str | None:
    """Returns why Slurm may not be asked to start the whole batch job again, or None if it may."""
    reasons = [one.reason for one in (*_out_of_attempts(state, job, now), *_cannot_resume(state, job, None, now))]
    if state.options.no_fix:
        reasons.append("--no-fix is set")
    if state.is_asked_to_stop:
        reasons.append("ddp-watch was sent a signal")
    if state.lost_events is not None:
        reasons.append(f"some of the job's reports are missing ({state.lost_events})")
    if earlier := earlier_work(state, state.table.runs_of(job)):
        reasons.append(f"an earlier job in this command {earlier}, and would run again")
    return next(iter(reasons), None)


def _out_of_attempts(state: RunState, job: Job | None, now: float) -> Iterator[Blocker]:
    limit, launch = state.options.max_attempts, state.attempt.launch
    if limit is not None:
        if state.earlier.requeued_attempts + len(launch.fixes) - launch.remembered + 1 >= limit:
            yield Blocker(BlockerKind.NO_CONSENT, f"--max-attempts is {limit}")
    elif progress_after(state, job, now).fruitless_attempts + len(state.closed_attempts) >= _MAX_FRUITLESS_ATTEMPTS:
        reason = f"{_MAX_FRUITLESS_ATTEMPTS} attempts in a row have got no further. For more, set --max-attempts"
        yield Blocker(BlockerKind.NO_CONSENT, reason)


def _same_failure_again(state: RunState, failure: Failure, fix: Fix, now: float) -> Iterator[Blocker]:
    earlier, progress, job = state.earlier, progress_after(state, failure.job, now), failure.job
    is_same_place = progress.are_steps_counted and job is not None and job.steps > 0 and progress.fruitless_attempts
    is_same = earlier.symptom == symptom_of(failure) and earlier.reached.steps == progress.reached.steps
    if fix.risk == "retry" and is_same_place and is_same and not state.has_done(SkipCheckpoint):
        reason = f"the job has failed twice in the same way after {counted(progress.reached.steps, 'step')}"
        yield Blocker(BlockerKind.NO_FIX, reason)


def _cannot_resume(state: RunState, job: Job | None, fix: Fix | None, now: float) -> Iterator[Blocker]:
    try:
        plan_resume(state, job, fix, now)
    except CannotResume as error:
        yield Blocker(BlockerKind.WORK_AT_RISK, str(error))


def _not_ours_to_change(state: RunState, failure: Failure) -> Iterator[Blocker]:
    if duplicate := failure.findings.duplicate:
        reason = f"this same command is already running in this folder on the same GPUs ({duplicate})"
        yield Blocker(BlockerKind.NOT_OURS, reason)
    if topology_of(state, failure.job) not in (Topology.LOCAL, Topology.REMOTE) and state.peers.shared is None:
        reason = "only some of the job's ranks run under this command, and all must change together"
        yield Blocker(BlockerKind.NOT_OURS, reason)


def _not_ours_to_defer(state: RunState, failure: Failure, fix: Fix) -> Iterator[Blocker]:
    job, findings = failure.job, failure.findings
    if state.is_batch_file_paused or job is None:
        return  # The command has ended, but for a key press.
    is_in_parent = job.main_process.program.is_forked and job.main_process.ppid == state.stubs.get(
        state.start.pid, state.start.pid
    )
    holder = findings.port_holder
    if findings.diagnosis.cause == causes.PORT_IN_USE and (holder is None or holder.is_ours):
        yield Blocker(BlockerKind.NOT_OURS, "the port is the command's own, or is free again")
    if not (fix.hook or fix.env) or is_under_test(state, job) or (is_in_parent and not findings.has_web_ui):
        yield Blocker(BlockerKind.NOT_OURS, "the command keeps running, and starts its jobs by itself")


def is_under_test(state: RunState, job: Job) -> bool:
    """Whether a test inside the command started the job. A test may well want it to fail."""
    test = job.main_process.program.env.get("PYTEST_CURRENT_TEST")
    return test is not None and test != state.start.env.get("PYTEST_CURRENT_TEST")


def _no_consent(state: RunState, fix: Fix) -> Iterator[Blocker]:
    options = state.options
    reasons = []
    if options.no_fix:
        reasons.append("--no-fix is set")
    if fix.risk == "ask" and fix.cause not in options.allow:
        reasons.append(f"the fix, {fix.change}, changes how the job trains. To apply it, add --allow {fix.cause}")
    if fix.risk == "retry" and not options.resumable:
        reasons.append(f"the job would start again from the beginning. {_ADD_RESUMABLE}")
    return (Blocker(BlockerKind.NO_CONSENT, reason) for reason in reasons)


def _not_ours_to_restart(state: RunState, failure: Failure, now: float) -> Iterator[Blocker]:
    assert state.exit is not None
    if state.exit.has_inner_watcher:
        yield Blocker(BlockerKind.NOT_OURS, "another ddp-watch inside this command is in charge of the job")
    # Such a command was closed by its user, or has done other work since.
    job = failure.job
    is_late = state.exit.code == 0 or job is None or job.seconds_over(now) > _SLOW_EXIT_SECONDS
    if state.closed_attempts or (failure.was_told and is_late):
        yield Blocker(BlockerKind.NOT_OURS, "the command kept running after its job failed")
    if state.survivors:
        yield Blocker(BlockerKind.WORK_AT_RISK, f"process {state.survivors[0]} of the failed attempt would not end")


def _work_at_risk(state: RunState, job: Job | None) -> Iterator[Blocker]:
    assert state.exit is not None
    if state.exit.consumed_input is not Answer.NO:
        yield Blocker(BlockerKind.WORK_AT_RISK, "the command may have read piped input, which it cannot read again")
    runs = state.table.runs_of(job)
    if earlier := earlier_work(state, runs):
        yield Blocker(BlockerKind.WORK_AT_RISK, f"an earlier job in this command {earlier}, and would run again")
    if backup := state.output.backup or (state.output.checked and state.output.checked.backup):
        name = shown_path(backup, state.start.cwd)
        yield Blocker(BlockerKind.WORK_AT_RISK, f"the command has put {name} aside, and a second run might replace it")
    if state.options.resumable:
        return
    has_written, what = written_work(state)
    if has_written is not Answer.NO:
        kind = BlockerKind.WORK_AT_RISK if has_written is Answer.YES else BlockerKind.NOT_SEEN
        yield Blocker(kind, f"{what}. {_ADD_RESUMABLE}")
    if job is not None and _unseen_rank_saved(job) is Answer.UNKNOWN:
        reason = f"the job trained, and a rank that was not seen may have saved a checkpoint. {_ADD_RESUMABLE}"
        yield Blocker(BlockerKind.NOT_SEEN, reason)
    seconds = _seconds_at_risk(state, job, runs)
    if seconds > state.options.max_lost:
        reason = f"the job ran for {seconds:.0f} s, more than --max-lost {state.options.max_lost:g}. {_ADD_RESUMABLE}"
        yield Blocker(BlockerKind.WORK_AT_RISK, reason)


def _unseen_rank_saved(job: Job) -> Answer:
    """Ranks on a host that shares no folder with us cannot report."""
    may_have = not job.is_complete and any(rank.host and rank.steps for rank in job.ranks)
    return Answer.UNKNOWN if may_have else Answer.NO


def _seconds_at_risk(state: RunState, job: Job | None, runs: list[Job]) -> float:
    """Returns the time from joining to the failure, or the command's whole time where no job was seen."""
    assert state.exit is not None
    if job is None:
        return state.exit.time - state.start.time
    since = min((run.working_since for run in runs if run.working_since), default=None)
    return 0.0 if since is None else (job.failed_at or state.exit.time) - since


def _stopped_on_purpose(state: RunState, failure: Failure) -> Iterator[Blocker]:
    if failure.findings.ended_by_slurm:
        reason = "the job was stopped from outside, and under Slurm that is for the scheduler to undo"
        yield Blocker(BlockerKind.STOPPED, reason)
    if state.is_ended_by_signal:
        yield Blocker(BlockerKind.STOPPED, "ddp-watch was sent a signal")
