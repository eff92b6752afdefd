"""What the policy asks about a failure, whether or not the command has exited."""

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.signatures.causes import CAUSES, NONE

from ..model.actions import Action, TellBlocker, TellFailure
from ..state.run import Failure, RunState
from .relaunch import Blocker


def is_secondary(failure: Failure) -> bool:
    """Whether ranks only complained of a peer that had finished and left, which is no failure."""
    cause = failure.findings.diagnosis.cause
    return failure.job is not None and failure.job.was_abandoned and (CAUSES[cause].is_secondary or cause == NONE)


def is_certain_setup_fault(diagnosis: Diagnosis) -> bool:
    """Whether a log is enough to show a failure, where the hook saw nothing and the exit code says nothing."""
    return CAUSES[diagnosis.cause].at_startup and diagnosis.confidence == "high"


def tell_failure(state: RunState, diagnosis: Diagnosis) -> Action | None:
    if state.has_done(TellFailure):
        return None
    return TellFailure(diagnosis=diagnosis, why="the attempt has failed")


def tell_blocker(state: RunState, failure: Failure, diagnosis: Diagnosis, blocker: Blocker) -> Action | None:
    if state.has_done(TellBlocker):
        return None
    fixed_form = state.attempt.launch.fixed_form(failure.findings.fix)
    return TellBlocker(diagnosis=diagnosis, reason=blocker.reason, fixed_form=fixed_form, why=blocker.kind.value)
