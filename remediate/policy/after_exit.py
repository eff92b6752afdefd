"""The decisions from the command's exit to the end of the run, or to its relaunch."""

from dataclasses import replace

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.signatures import causes

from ..model import actions
from ..model.actions import Action
from ..model.findings import CanaryUse, Occasion
from ..model.report import Outcome, Verification
from ..model.wording import hook_install_hint
from ..state.processes import Life
from ..state.run import AttemptStage, Failure, RunState
from ..state.topology import node_of
from ..verify.verification import describe_failure, verify
from .announcing import announce, judge, lacks_gpu
from .failures import is_certain_setup_fault, is_secondary, tell_blocker, tell_failure
from .relaunch import Blocker, BlockerKind, find_blocker


def after_exit(state: RunState, now: float) -> Action | None:
    assert state.exit is not None
    attempt, failure = state.attempt, state.attempt.failure
    if failure is not None and failure.occasion is Occasion.COMMAND_EXITED:
        return _handle_failure(state, failure, now)
    if state.is_interrupted:
        return _interrupted(state, now)
    job = state.failed_job
    if state.exit.code == 0 and job is None:
        if _ran_unhooked(state) and not state.has_done(actions.DiagnoseLog):
            return actions.DiagnoseLog(why="the command exited 0, but the hook did not see its job")
        if attempt.log_diagnosis is None or not is_certain_setup_fault(attempt.log_diagnosis):
            return _succeed(state, now)
    if failure is not None and attempt.stage is AttemptStage.REPORTED and state.exit.code == 0:
        return _handle_failure(state, failure, now)
    why = (
        f"the command exited with {state.exit.code}" if state.exit.code else "the command exited 0, but its job failed"
    )
    return actions.Investigate(job=job.id if job else None, occasion=Occasion.COMMAND_EXITED, why=why)


def _ran_unhooked(state: RunState) -> bool:
    return state.unhooked_python is not None and state.exit is not None and not state.exit.has_inner_watcher


def _interrupted(state: RunState, now: float) -> Action | None:
    assert state.exit is not None
    processes = (process for job in state.table.jobs for process in job.processes)
    if state.is_asked_to_stop and any(process.life is Life.RUNNING and process.is_visible for process in processes):
        return None  # Ranks may outlive their launcher while they save.
    attempt, job = state.attempt, state.principal_job
    diagnosis = (
        attempt.failure.findings.diagnosis if attempt.failure and attempt.stage is AttemptStage.REPORTED else None
    )
    verification = describe_failure(state, job) if diagnosis else verify(state, job, now)
    code = state.exit.code or int(lacks_gpu(state, verification))
    return _finish("interrupted", code, diagnosis, verification, (), "the command was told to stop")


def _succeed(state: RunState, now: float) -> Action:
    attempt, job = state.attempt, state.principal_job
    if telling := announce(state, job, now):
        return telling
    verification = judge(state, job, now)
    if job is None and _ran_unhooked(state):
        verification = replace(verification, evidence=(hook_install_hint(state.unhooked_python),))
        if attempt.number == 1 and not state.has_done(actions.TellVerification):
            return actions.TellVerification(verification=verification, why="a process ran torch without the hook")
    permanent = attempt.launch.permanent_form(state.applied_settings)
    if not lacks_gpu(state, verification):
        outcome: Outcome = "ok" if attempt.number == 1 else "recovered"
        return _finish(outcome, 0, None, verification, permanent, "the command exited 0, and no job was seen to fail")
    if "no-gpu" not in attempt.topics:
        text = f"--require-gpu is not met: {_why_not_on_gpu(verification)}"
        return actions.Tell(topic="no-gpu", text=text, why="the exit code is about to change")
    return _finish("failed", 1, None, verification, permanent, "--require-gpu is not met")


def _why_not_on_gpu(verification: Verification) -> str:
    if verification.status != "verified":
        return f"the run is not verified ({verification.evidence[0]})"
    return verification.evidence[0] if verification.device == "cpu" else "not every rank was seen on a GPU"


def _handle_failure(state: RunState, failure: Failure, now: float) -> Action | None:
    assert state.exit is not None
    if state.exit.code == 0 and not state.has_done(actions.ClearLeftovers) and is_secondary(failure):
        return _succeed(state, now)
    diagnosis = failure.findings.diagnosis
    # A command that never came near torch is none of our business, and nor is what it left running.
    is_training = bool(state.processes or state.unhooked) or diagnosis.cause != causes.UNKNOWN
    if not is_training:
        diagnosis = replace(diagnosis, advice=())
    elif state.lost_events is None and not state.has_done(actions.ClearLeftovers):
        return actions.ClearLeftovers(why="a failed attempt leaves no process behind")
    blocker = find_blocker(state, failure, now)
    step = _ask_other_nodes(state, failure, blocker) or _try_fixes(state, failure, blocker)
    if step := step or tell_failure(state, diagnosis):
        return step
    if blocker is None:
        return _relaunch(state, failure, now)
    return tell_blocker(state, failure, diagnosis, blocker) or _fail(state, failure, diagnosis, is_training, now)


def _ask_other_nodes(state: RunState, failure: Failure, blocker: Blocker | None) -> Action | None:
    if node_of(state, failure.job) is None:
        return None
    # A node that was stopped for another's failure has heard from it already.
    if state.peers.shared is None and state.peers.failed_node is None and "other-nodes" not in state.attempt.topics:
        text = f"this node has failed; waiting up to {state.options.meet_timeout:g} s to hear from the others"
        return actions.Tell(topic="other-nodes", text=text, why="the wait can be long")
    if state.peers.shared is None:
        return actions.ShareFailure(why="all nodes must relaunch together, or none")
    if state.peers.shared.refusal is None and state.peers.votes is None:
        return actions.Vote(objection=blocker.reason if blocker else None, why="the nodes agree on the original error")
    return None


def _try_fixes(state: RunState, failure: Failure, blocker: Blocker | None) -> Action | None:
    use = failure.findings.canary
    if use is None or state.has_done(actions.TryFixes) or state.options.no_fix or state.signals:
        return None
    if use is CanaryUse.CHOOSE and blocker is None:
        return actions.TryFixes(why="there are several fixes, and a trial costs less than a relaunch")
    if use is CanaryUse.CAPTURE and (blocker is None or blocker.kind is not BlockerKind.NOT_OURS):
        return actions.TryFixes(why="to tell whether the fault is the program's or the installation's")
    return None


def _relaunch(state: RunState, failure: Failure, now: float) -> Action | None:
    fix, pending = failure.findings.fix, state.relaunch
    assert fix is not None
    if pending is not None:
        return actions.Relaunch(fix=pending.fix, why="nothing blocks it") if now >= pending.time + fix.delay else None
    # A job that never trained has nothing to resume from. All nodes must resume alike.
    if state.peers.shared is not None:
        has_trained = state.peers.shared.any_node_trained
    else:
        has_trained = failure.job.steps > 0 if failure.job else fix.risk == "retry"
    resuming = fix.resuming(state.attempt.launch, state.options.resume_args) if has_trained else fix
    added = state.options.resume_args if resuming != fix else ()
    return actions.PrepareRelaunch(fix=resuming, added=added, why="there is a fix, and nothing blocks it")


def _fail(state: RunState, failure: Failure, diagnosis: Diagnosis, is_training: bool, now: float) -> Action:
    assert state.exit is not None
    job = failure.job or state.principal_job
    # A command can also fail after its job has ended well.
    has_failed = failure.job is not None or (is_training and job is None)
    verification = describe_failure(state, job) if has_failed else verify(state, job, now)
    fixed_form = state.attempt.launch.fixed_form(failure.findings.fix)
    outcome: Outcome = "interrupted" if state.is_asked_to_stop else "failed"
    return _finish(outcome, state.exit.code or 1, diagnosis, verification, fixed_form, "the attempt is not relaunched")


def _finish(
    outcome: Outcome,
    code: int,
    diagnosis: Diagnosis | None,
    verification: Verification,
    permanent: tuple[str, ...],
    why: str,
) -> Action:
    return actions.Finish(
        outcome=outcome, exit_code=code, diagnosis=diagnosis, verification=verification, permanent=permanent, why=why
    )
