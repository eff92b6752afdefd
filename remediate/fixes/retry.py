"""Starts a job again, unchanged, after a failure that may not recur."""

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.signatures import causes

from ..model.facts import Facts
from ..model.fix import Fix, Launch
from .remedy import Candidates, Remedy

_FIRST_DELAY, _MAX_DELAY = 2.0, 60.0
_CAUSES = tuple(cause.id for cause in causes.CAUSES.values() if cause.response == "retry")


def _plan(diagnosis: Diagnosis, facts: Facts, launch: Launch) -> Candidates:
    earlier = sum(fix.risk == "retry" for fix in launch.fixes)
    delay = min(_FIRST_DELAY * 2 ** min(earlier, 16), _MAX_DELAY)
    yield Fix(f"retry:{earlier + 1}", diagnosis.cause, "retry", f"a restart after {delay:g} s", delay=delay)


REMEDY = Remedy(_CAUSES, _plan, order=1, changes_job=False)
